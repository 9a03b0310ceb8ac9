"""The mesh autoencoder, and the commands that use it."""

import json

import msgspec
import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.transform import Rotation

from hgn_models import from_pretrained
from hgn_models.estimator import Contents
from hgn_models.evaluation import predictions
from hgn_models.grasp.inputs import Inputs, in_palms_frame
from hgn_models.grasp.layers import Chebyshev, Level, operators_of
from hgn_models.grasp.thinning import coarse_faces, thinned
from hograspnet_io.hands import HandMeshes, load_model
from support import formats
from support.command import derive, hgn
from support.stores import opened
from support.training import trained, weights

BALL = trimesh.creation.icosphere(1, 0.05)


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grasp") / "run"
    changes = "steps=150", "split=trainval", "model.latent=32", "learning_rate=0.01"
    result = trained("grasp", store, folder, "--protocol", "s1", changes=changes)
    assert result.code == 0, result.err
    return folder


@pytest.mark.parametrize("is_first", [False, True])
def test_the_layers_are_comas_with_their_gradients(is_first):
    level, own = Level(42, 11), thinned(BALL.vertices, BALL.faces, 11)
    level.fill(own)
    (operators,), layer = operators_of(BALL.faces, [level]), Chebyshev(3, 5, 6)
    features, outer = torch.randn(42, 2, 3, requires_grad=not is_first), torch.randn(42, 2, 5)
    found = operators.up(operators.down(layer(features, operators.laplacian)))

    edges = torch.zeros(42, 42)
    edges[*BALL.edges.T] = 1
    values, vectors = torch.linalg.eigh(-edges / (edges.sum(0) * edges.sum(1)[:, None]).sqrt())
    spectra = torch.tensor(np.polynomial.chebyshev.chebvander(values, 5)).T.float()
    filters = vectors * spectra[:, None] @ vectors.T
    expected = torch.einsum("kuv,vbi,kio->ubo", filters, features, layer.weight) + layer.bias
    expected = (expected[own.kept][own.corners] * level.weights[..., None, None]).sum(dim=1)
    assert_allclose(found.detach(), expected.detach(), atol=1e-4)
    inputs = [*layer.parameters(), *[features] * (not is_first)]
    gradients = (torch.autograd.grad((each * outer).sum(), inputs) for each in (found, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert_allclose(ours, theirs, atol=1e-3)


def test_thinning_keeps_the_shape_and_returns_to_the_nearest_points():
    box = trimesh.creation.box((0.1, 0.2, 0.3)).subdivide().subdivide()
    assert_allclose(
        abs(box.vertices[thinned(box.vertices, box.faces, 8).kept]), [box.extents / 2] * 8
    )
    hand = load_model("builtin")
    own = thinned(hand.template, hand.faces, 195)
    coarse = trimesh.Trimesh(
        1000 * hand.template[own.kept], coarse_faces(hand.faces, own.merged), process=False
    )
    back = (coarse.vertices[own.corners] * own.weights[..., None]).sum(axis=1)
    gaps = np.linalg.norm(back - 1000 * hand.template, axis=1)
    assert_allclose(
        gaps, trimesh.proximity.closest_point(coarse, 1000 * hand.template)[1], atol=1e-3
    )
    assert gaps.mean() < 1


@given(st.integers(0, 1000), st.floats(0.7, 1.4))
def test_the_input_ignores_place_turn_and_size(seed, scale):
    rng = np.random.default_rng(seed)
    vertices = formats.hand(rng).vertices
    moved = scale * Rotation.random(rng=rng).apply(vertices) + rng.normal(size=3)
    assert_allclose(*in_palms_frame(np.array([vertices, moved]), "builtin"), atol=1e-6)


def test_it_learns_its_training_set_and_stores_nothing_of_the_hand_model(run, store):
    result = hgn("eval", run, store, "--split", "train", "--allow-leak", "--json")
    assert json.loads(result.out)["accuracy"] > 0.7
    hand = load_model("builtin")
    for each in weights(run).values():
        assert each.shape not in (hand.faces.shape, hand.weights.shape, hand.shape_dirs.shape)
        if each.shape == hand.template.shape:
            assert np.ptp(each.numpy() - hand.template, axis=0).max() > 0.01


def test_labels_are_stored_as_a_models_beside_the_datasets_own(run, own_store):
    assert "go together" in hgn("derive", own_store, "grasp").err
    before = opened(own_store).frames["grasp_id"]
    assert hgn("derive", own_store, "grasp", "--model", run, "--workers", 2).code == 0
    ds = opened(own_store)
    found = ds.select("contact", "model_grasp_id", "model_grasp_valid").read(slice(None))
    expected = np.concatenate([b["grasp_id"] for b in predictions(from_pretrained(run), ds)])
    valid = found["model_grasp_valid"][:, 0]
    assert_array_equal(valid, (found["contact"][:, 0] > 0).any(axis=1))
    assert_array_equal(found["model_grasp_id"][valid, 0], expected[valid])
    assert ds.frames["grasp_id"] == before
    assert "Model-labelled" in hgn("info", own_store, "--json").out
    assert hgn("verify", own_store, "--workers", 1).code == 0
    assert "already" in derive(own_store, "grasp", "--model", run)
    derive(own_store, "grasp", "--delete")
    assert "model_grasp_id" not in opened(own_store).fields


def test_stores_are_compared_by_their_instants(run, store, own_store, tmp_path):
    assert hgn("embed", run, store, own_store, "-o", tmp_path, "--rows", 20).code == 0
    found = np.load(tmp_path / "embeddings.npz")
    assert found["store"].tolist() == [0] * 20 + [1] * 20
    assert_array_equal(
        found["betas"],
        opened(store).select("mano_betas").read(found["key"].tolist())["mano_betas"][:, 0],
    )
    assert found["embedding"].shape == (40, 32)
    assert_array_equal(*np.split(found["grasp_tsne"], 2))
    assert np.isfinite(found["grasp_tsne"]).all()
    assert Image.open(tmp_path / "tsne.png").width > 1000


def test_a_mesh_file_gives_what_its_row_gives(run, store, tmp_path):
    ds = opened(store).where(camera="mas")
    ds = ds[ds.select("contact").read(slice(None))["contact"].sum(axis=(1, 2)).argmax() :][:1]
    (block,), row = predictions(from_pretrained(run), ds), ds[0]
    mesh, meshes = ds.mesh(row["object_name"]), HandMeshes(ds)
    hand = meshes.vertices(ds.select(*meshes.needs).read([0]))[0, 0]
    held, faces = formats.moved(row["camera_from_object"][0], mesh.vertices), meshes.faces("right")

    def predicted(vertices, held, *options):
        (tmp_path / "hand.obj").write_bytes(formats.obj(vertices, faces))
        (tmp_path / "held.obj").write_bytes(formats.obj(held, mesh.faces))
        files = tmp_path / "hand.obj", "--object", tmp_path / "held.obj", "-o", tmp_path
        result = hgn("predict", run, *files, *options)
        return result.err or json.loads((tmp_path / "hand.obj.json").read_text())

    mirror = np.array([-1, 1, 1])
    for found in predicted(hand, held), predicted(hand * mirror, held * mirror, "--left"):
        assert found["grasp_id"] == block["grasp_id"][0]
        assert_allclose(
            found["embedding"], block["embedding"][0], atol=0.02 * abs(block["embedding"]).max()
        )
    assert "is the other hand" in predicted(hand * mirror, held * mirror)
    assert "in their order" in predicted(np.random.default_rng(0).permutation(hand), held)
    assert "in metres" in predicted(1000 * hand, held)
    assert "in one frame" in predicted(hand, held + 1)
    assert "Give --object" in hgn("predict", run, tmp_path / "hand.obj").err


def test_the_touching_hand_is_read_by_hograspnets_contact_in_any_dataset(store):
    ds = opened(store)
    info = msgspec.structs.replace(ds.info, title="Other", definitions={"contact": "0 or 1"})
    rng, shape = np.random.default_rng(0), (2, 2)
    hands = [formats.hand(rng, side) for side in ("left", "right")]
    distances = np.ones((*shape, 778), np.float32)
    distances[[0, 1], [0, 1], :3] = -0.01, 0, 0.02
    batch = {
        "key": np.array(["a", "b"]),
        "hand_side": np.tile(np.uint8([1, 2]), (2, 1)),
        "hand_vertices": np.array([[each.vertices for each in hands]] * 2),
        "contact": np.ones((*shape, 778)),
        "contact_distance": distances,
    }
    found = Inputs(Contents(info, batch.keys(), None), "builtin")(batch)
    assert found["slot"].tolist() == [0, 1]
    assert_allclose(found["contact"][:, :4], [[0.75, 1, 0, 0]] * 2, atol=1e-6)
