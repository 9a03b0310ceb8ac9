"""One batch of a scaled hand, PCA poses, a left hand and missing labels, against `smplx`."""

from unittest import mock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from hgn_converters import convert
from hgn_models import from_pretrained
from hgn_models.estimator import Contents
from hgn_models.hflnet.model import Outputs
from hgn_models.training.means import total_loss
from hograspnet_io.geometry import nearest_rotation, transform_points
from hograspnet_io.hands import load_model, register
from hograspnet_io.loading.draws import Draws
from hograspnet_io.torch import Augment
from support import dexycb_files, formats
from support.command import hgn
from support.hograspnet_files import write_download, write_models
from support.mano_downloads import ManoTake, ManoView
from support.model_files import write_mano
from support.stores import opened
from support.training import as_options, built, one_batch, small

VIEWS = [ManoView(camera, 1) for camera in ("mas", "sub1")]
RIGHT = ManoTake(frames=2, unlabelled=(1,), serials=(dexycb_files.MASTER,))
LEFT = ManoTake(dexycb_files.SUBJECTS[1], side="left", ycb_ids=(20, 2), grasped=0, frames=1)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write_models(write_download(folder / "a", VIEWS, kinds=(2, 3, 4)))
    files = dexycb_files.calibration_files() | dexycb_files.model_files()
    dexycb_files.write_folder(folder / "b", files | RIGHT.files() | LEFT.files())
    formats.builds()["rhd"]().packed(folder / "c")
    for name in "abc":
        convert(folder / name, folder / f"{name}-store", workers=1)
    return [folder / f"{name}-store" for name in "abc"]


@pytest.fixture
def model(stores, models, tmp_path):
    register(write_mano(tmp_path / "mano"))
    return built("hflnet", stores[0], "model.crop=64")


def relative(points, joints):
    return points - joints[0]


def test_the_targets_are_the_labelled_meshes_as_right_hands(model, stores):
    views = list(map(opened, stores))
    batch = one_batch(model, *views)
    row_of = {key: row for row, key in enumerate(batch["key"])}
    assert views[0][0]["hand_scale"][0] > 1.2
    assert "mano_pose" not in views[1].fields
    for view in VIEWS:
        expected = relative(
            view.in_camera(view.vertices_world_cm) / 100, views[0][view.key]["joints_3d"][0]
        )
        assert_allclose(batch["vertices"][row_of[view.key]], expected, atol=1e-5)
    for take, mirror in (RIGHT, 1), (LEFT, (-1, 1, 1)):
        row = row_of[take.key(take.serials[0])]
        _, vertices, joints = take.hand(take.serials[0], 0)
        assert_allclose(batch["vertices"][row], relative(vertices, joints) * mirror, atol=1e-5)
        assert_allclose(batch["joints"][row], relative(joints, joints) * mirror, atol=1e-5)
    row = row_of[RIGHT.key()]
    assert_allclose(batch["betas"][row], dexycb_files.BETAS, atol=1e-4)
    posed = model.hand.from_rotations(batch["rotations"][row], batch["betas"][row])
    assert_allclose(posed.vertices, batch["vertices"][row], atol=1e-5)

    terms = model(batch)
    of_rhd = batch["source"] == batch["source"].max()
    unlabelled = torch.arange(len(of_rhd)) == row_of[RIGHT.key(frame=1)]
    assert terms["joints"].known.equal(~unlabelled)
    assert terms["vertices"].known.equal(~unlabelled & ~of_rhd)
    assert not terms["votes"].known[of_rhd].any()
    total_loss(terms).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


@pytest.mark.parametrize(("side", "scale"), [("left", 1), ("right", 1.3), ("left", 0.85)])
def test_pose_and_shape_targets_give_the_mesh_target(side, scale, store):
    """The built-in hand's left is its right's mirror image, and its betas are a real hand's."""
    model, ds = built("hflnet", store), opened(store)
    reading = model.reading(Contents(ds.info, {*ds.fields}, None), augment=False)
    rows = ds[:6].select(*reading.fields).to_torch(32).batches.read(Draws(np.arange(6), 0))
    hand = load_model("builtin", side)
    rows["hand_side"][:] = 1 if side == "left" else 2
    rows["mano_pose"] *= np.tile([1, -1, -1] if side == "left" else [1, 1, 1], 15)
    for placed in rows["camera_from_hand"][:, 0]:
        placed[:3, :3] = scale * nearest_rotation(placed[:3, :3])
    joints = hand.joints(rows["mano_pose"], rows["mano_betas"])
    rows["joints_3d"] = transform_points(rows["camera_from_hand"], joints)
    found = reading.options["transform"](rows)
    posed = model.hand.from_rotations(found["rotations"], found["betas"]).vertices
    assert np.linalg.norm(posed - found["vertices"], axis=-1).mean() < (
        1e-5 if scale == 1 else 2e-3
    )


def test_perfect_outputs_give_back_the_stores_labels(model, stores, monkeypatch):
    for view in map(opened, stores[:2]):
        batch = one_batch(model, view := view.where(hand_valid=True))
        cells = model.config.cells**2
        votes = batch["corners"][:, None].expand(-1, cells, -1, -1)
        exact = [batch[name] for name in Outputs._fields[:5]]
        outputs = Outputs(*exact, votes, torch.ones(votes.shape[:3]))
        monkeypatch.setattr(model, "outputs", mock.Mock(return_value=outputs))
        found, truth = model.predict(batch), view.read(batch["key"])
        assert_allclose(
            found["joints_3d"], truth["joints_3d"] - truth["joints_3d"][:, :, :1], atol=1e-5
        )
        assert_allclose(found["joints_2d"], truth["joints_2d"], atol=0.01)
        assert (
            max(term.values.max() for name, term in model(batch).items() if name != "confidence")
            < 1e-6
        )
    assert batch["left"].any()
    assert_allclose(found["camera_from_object"], truth["camera_from_object"][:, :1], atol=1e-3)


def test_a_left_hand_is_seen_as_its_mirror_image(store):
    model, ds = built("hflnet", store, "model.crop=64"), opened(store)[:5]
    reading = model.reading(Contents(ds.info, {*ds.fields}, ds.mesh), augment=False)
    still = {"rotation_degrees": 0, "scale": 0, "shift": 0, "colour": 0}
    right, left = (
        ds.select(*reading.fields)
        .to_torch(64, **reading.options, augment=Augment(flip=flip, **still))
        .__getitems__(range(5))
        .tensors
        for flip in (0, 1)
    )
    assert left["left"].all()
    assert (left["rgb"] / 1 - right["rgb"]).abs().mean() < 1
    assert (left["object_cells"] == right["object_cells"]).float().mean() > 0.95
    for name in "hand_box object_box joints vertices rotations betas pixels corners".split():
        assert_allclose(left[name], right[name], atol=1e-3, err_msg=name)


def test_each_store_has_its_protocol_and_masked_labels_are_counted(model, stores, tmp_path):
    options = "-o", tmp_path / "run", *as_options(small("hflnet", "split=trainval", "batch_size=2"))
    result = hgn("train", "hflnet", *stores, "--protocol", "s2,s1,official", *options)
    record = from_pretrained(tmp_path / "run").record
    assert [(each.protocol, each.split) for each in record.data] == [
        ("s2", "trainval"),
        ("s1", "train"),
        ("official", "trainval"),
    ]
    assert 0 < record.masked["vertices"] < record.samples == 6
    assert f"vertices had no label in {record.masked['vertices']} of 6" in result.out


def test_another_mano_file_is_refused_and_not_masked(stores, models, tmp_path):
    command = "train", "hflnet", stores[0], "--protocol", "s2", "-o", tmp_path / "run"
    options = as_options(small("hflnet", "split=trainval", "batch_size=2"))
    assert "mano.is.tue.mpg.de" in hgn(*command, *options).err
    register(write_mano(tmp_path / "mano", seed=1))
    assert "misses this store's joints" in hgn(*command, *options).err
    assert (
        "pose had no label in 6 of 6" in hgn(*command, *options, "--set", "model.hand=builtin").out
    )
