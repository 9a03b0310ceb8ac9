"""What `hgn derive` computes, against smplx and trimesh."""

import json

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.hands import load_model, register
from hograspnet_io.visibility import joint_visibility
from support import dexycb_files, staged_dataset
from support.command import derive, hgn
from support.hograspnet_files import TETRAHEDRON, View, apply, write_download, write_models
from support.mano_downloads import ManoTake, ManoView, exact_distance
from support.model_files import mano_arrays, write_mano
from support.stores import opened, snapshot

VIEWS = [ManoView(camera, frame) for camera in ("mas", "sub1", "sub3") for frame in (1, 2)]
TAKES = [
    ManoTake(frames=3, unlabelled=(1,)),
    ManoTake(dexycb_files.SUBJECTS[1], side="left", ycb_ids=(20, 2), grasped=0),
]


@pytest.fixture
def mano(models, tmp_path):
    register(write_mano(tmp_path / "mano"))


def hograspnet(tmp_path, views=VIEWS):
    write_models(write_download(tmp_path / "download", views))
    convert(tmp_path / "download", tmp_path / "store", workers=1)
    return tmp_path / "store"


@pytest.fixture
def dexycb(tmp_path):
    files = dexycb_files.calibration_files() | dexycb_files.model_files()
    for take in TAKES:
        files |= take.files(images=False)
    convert(dexycb_files.write_folder(tmp_path / "dexycb", files), tmp_path / "store", workers=1)
    return tmp_path / "store"


def by_formula(distance):
    squared = (100 * distance) ** 2
    return np.where(squared < 10, 1 - squared / squared[squared < 10].max(initial=1e-9), 0)


def by_capsules(hand, mesh):
    """ContactOpt's two maps, from every pair of vertices."""
    crosses = np.repeat(mesh.triangles_cross, 3, axis=0)
    normals = trimesh.unitize(
        [crosses[mesh.faces.ravel() == n].sum(0) for n in range(len(mesh.vertices))]
    )
    gaps = np.linalg.norm(hand[:, None] - mesh.vertices, axis=-1)

    def contact(skin, own):
        top, way = mesh.vertices[own] + 0.0005 * normals[own], -0.002 * normals[own]
        share = (((skin - top) * way).sum(1) / 0.002**2).clip(0, 1)[:, None]
        return (1 / (np.linalg.norm(skin - top - share * way, axis=1) / 0.001 + 1e-4)).clip(0, 1)

    return contact(hand, gaps.argmin(1)), contact(hand[gaps.argmin(0)], slice(None))


@pytest.mark.usefixtures("mano")
def test_hograspnets_mesh_formula_holds_through_shear_and_scale(tmp_path):
    store = hograspnet(tmp_path)
    assert "Derived hand_vertices: 6 rows of 1 subject" in derive(store, "vertices")
    dataset = opened(store)
    for view in VIEWS:
        row = dataset[view.key]
        assert row["hand_scale"][0] > 1.2
        assert_allclose(
            row["hand_vertices"][0], view.in_camera(view.vertices_world_cm) / 100, atol=1e-6
        )
    assert (
        abs(np.linalg.svd(dataset[VIEWS[2].key]["camera_from_world"][:3, :3])[1] - 1).max() > 0.02
    )


@pytest.mark.usefixtures("mano")
def test_pca_poses_become_axis_angles_for_both_hands(dexycb):
    with pytest.raises(HgnError, match="hgn derive STORE vertices"):
        opened(dexycb).select("mano_pose")
    assert "No result for 2 rows" in derive(dexycb, "vertices")
    dataset = opened(dexycb)
    for take in TAKES:
        for serial in take.serials:
            pose, vertices, _ = take.hand(serial, 0)
            assert_allclose(dataset[take.key(serial)]["mano_pose"][0], pose, atol=1e-6)
            assert_allclose(dataset[take.key(serial)]["hand_vertices"][0], vertices, atol=1e-6)
    unlabelled = dataset[TAKES[0].key(frame=1)]
    assert not unlabelled["vertices_valid"].any()
    assert np.isnan(unlabelled["mano_pose"]).all()
    assert hgn("verify", dexycb, "--source", dexycb.parent / "dexycb", "--workers", 1).code == 0


@pytest.mark.usefixtures("mano")
def test_hograspnet_keeps_its_own_contact_and_gains_distances(tmp_path):
    store = hograspnet(tmp_path)
    refusal = hgn("derive", store, "contact", "--fields", "contact")
    assert "contact is the dataset's own, and is never replaced" in refusal.err
    derive(store, "contact")
    dataset = opened(store)
    mesh = dataset.mesh("wine_glass")
    assert_allclose(mesh.vertices, TETRAHEDRON * 0.008296698468)
    for view in VIEWS:
        row = dataset[view.key]
        hand = apply(np.linalg.inv(view.fit["object_mat"]), view.vertices_world_cm) / 100
        assert_allclose(
            row["contact_distance"][0], exact_distance(mesh.vertices, mesh.faces, hand), atol=1e-6
        )
        assert_array_equal(row["contact"][0], np.float32(view.fit["contact"]))


@pytest.mark.usefixtures("mano")
def test_dexycb_gains_comparable_contact_on_the_handled_object_alone(dexycb):
    derive(dexycb, "contact")
    dataset, deepest = opened(dexycb), 0
    assert "HOGraspNet's contact" in dataset.fields["contact"].description
    for take, frame in [(TAKES[0], 0), (TAKES[0], 2), (TAKES[1], 0), (TAKES[1], 1)]:
        mesh = dataset.mesh(take.ycb_ids[take.grasped])
        pose = np.linalg.inv(take.world(frame)[1][take.grasped])
        hand = apply(pose, take.hand(dexycb_files.MASTER, frame)[1])
        row = dataset[take.key(frame=frame)]
        distance = exact_distance(mesh.vertices, mesh.faces, hand)
        assert_allclose(row["contact_distance"][0], distance, atol=1e-6)
        assert_allclose(row["contact"][0], by_formula(distance), atol=1e-3)
        assert row["penetration"][0] == pytest.approx(max(-distance.min(), 0), abs=1e-6)
        to_skin = exact_distance(hand, mano_arrays(take.side)["f"], mesh.vertices)
        assert_allclose(row["object_contact"][0], by_formula(to_skin), atol=1e-3)
        assert row["object_contact_valid"].tolist() == [[True] * 4, [False] * 4, [False] * 4]
        deepest = max(deepest, row["penetration"][0])
    assert deepest > 0.005
    assert dataset.store.parts[0].row_shape("object_contact") == (1, 4)
    assert dataset.to_xarray()["object_contact"].shape == (10, 3, 4)
    assert hgn("verify", dexycb, "--workers", 1).code == 0


def test_contact_of_two_hands_with_a_hinged_object(tmp_path):
    own = ("contact", "contact_valid", "object_contact", "object_contact_valid")
    store = staged_dataset.make_store(tmp_path / "store", without=own)
    derive(store, "contact")
    for key in staged_dataset.KEYS:
        row, (labels, meshes) = opened(store)[key], staged_dataset.truth(key)
        undo = np.linalg.inv(labels["camera_from_object"][0])
        *hands, box = (trimesh.Trimesh(apply(undo, v), f, process=False) for v, f in meshes)
        assert row["distance_valid"].tolist() == [True, len(hands) == 2]
        for slot, hand in enumerate(each.vertices for each in hands):
            distance = exact_distance(box.vertices, box.faces, hand[::5])
            assert_allclose(row["contact_distance"][slot, ::5], distance, atol=1e-6)
            assert_allclose(row["contactopt_hand"][slot], by_capsules(hand, box)[0], atol=1e-5)
        both = trimesh.util.concatenate([hand.submesh([range(1538)])[0] for hand in hands])
        assert_allclose(row["contactopt_object"][0], by_capsules(both.vertices, box)[1], atol=1e-5)
        to_skin = exact_distance(both.vertices, both.faces, box.vertices)
        assert_allclose(row["object_contact"][0], by_formula(to_skin), atol=1e-4)


@pytest.mark.parametrize("what", ["vertices", "contact"])
def test_no_other_model_stands_in_for_mano(tmp_path, models, what):
    store = hograspnet(tmp_path)
    before = snapshot(store)
    assert "mano.is.tue.mpg.de" in hgn("derive", store, what).err
    register(write_mano(tmp_path / "other", seed=1))
    result = hgn("derive", store, what)
    assert (result.code, "mano-right misses this store's joints by" in result.err) == (1, True)
    assert snapshot(store) == before


@pytest.mark.usefixtures("mano")
def test_a_row_whose_parameters_miss_its_joints_gets_no_mesh(tmp_path):
    store = hograspnet(tmp_path, [*VIEWS, View(frame=3)])
    assert "No result for 1 row: " in derive(store, "vertices")
    assert opened(store).where(vertices_valid=False).frames["key"].to_pylist() == [
        View(frame=3).key
    ]


@pytest.mark.usefixtures("mano")
def test_the_store_says_how_it_was_derived_and_a_new_model_redoes_it(dexycb, tmp_path):
    derive(dexycb, "vertices")
    assert "Every subject has mano_pose, hand_vertices already" in derive(dexycb, "vertices")
    (record,) = json.loads(hgn("info", dexycb, "--json").out)["derived"]
    assert (record["what"], record["parts"]) == ("vertices", dexycb_files.SUBJECTS[:2])
    assert record["parameters"]["mano-left"] == load_model("mano", "left").sha256
    np.savez(
        tmp_path / "MANO_LEFT.npz", **mano_arrays("left") | {"f": mano_arrays("left")["f"][1:]}
    )
    register(tmp_path / "MANO_LEFT.npz")
    assert "of 2 subjects" in derive(dexycb, "vertices")


def test_visibility_of_the_real_clip(samples, tmp_path):
    convert(
        dexycb_files.write_real_clip(samples, tmp_path / "clip", 40), tmp_path / "store", workers=1
    )
    derive(tmp_path / "store", "visibility")
    dataset = opened(tmp_path / "store")
    row = dataset[30]
    images = row["depth"], 0.001, row["hand_mask"]
    visible, known = joint_visibility(row["joints_2d"], row["joints_3d"][..., 2], *images)
    assert (row["joint_visible"].tolist(), row["visibility_valid"].tolist()) == (
        visible.tolist(),
        known.tolist(),
    )
    assert 0.3 < dataset.select("joint_visible").read(slice(20, 40))["joint_visible"].mean() < 0.95


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["visibility"], "there is no depth. If the dataset"),
        (["phase"], "there is no mesh of any object"),
        (["vertices", "--fields", "rgb"], "rgb is not of vertices. Choose among: hand_vertices"),
        (["vertices", "--fields", ""], "--fields is empty"),
        (["contact", "--size", "128"], "--size is an option of crops"),
    ],
)
def test_what_cannot_be_derived_is_refused(tmp_path, arguments, cause):
    convert(write_download(tmp_path / "download", VIEWS[:1]), tmp_path / "store", workers=1)
    result = hgn("derive", tmp_path / "store", *arguments)
    assert (result.code, cause in result.err) == (1, True), result.err
