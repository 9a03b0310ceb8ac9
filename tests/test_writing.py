"""Storing one's own data: the writer, and the example of a plug-in."""

import runpy
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

from hgn_converters import convert, write
from hograspnet_io import HgnError
from hograspnet_io.hub import export
from hograspnet_io.store.meshes import Mesh
from support import formats
from support.archives import write_zip
from support.command import derive, hgn
from support.stores import opened
from support.toy_dataset import installed

EXAMPLES = Path(__file__).parents[1] / "examples"
OWN = runpy.run_path(EXAMPLES / "write_own.py")
INFO, FORCE, ROWS = OWN["INFO"], OWN["FORCE"], list(OWN["rows"]())


@pytest.mark.parametrize("name", ["write_own.py", "own_format.py"])
def test_the_examples_are_short(name):
    assert len((EXAMPLES / name).read_text().splitlines()) < 60


def test_the_writers_example_makes_a_whole_store(tmp_path):
    with mock.patch.object(sys, "argv", ["write_own.py", str(tmp_path / "store")]):
        runpy.run_path(EXAMPLES / "write_own.py", run_name="__main__")
    ds = opened(tmp_path / "store")
    for given in ROWS:
        row = ds[given["key"]]
        for name in given.keys() - {"split_people", "object_names"}:
            assert_array_equal(row[name], given[name], err_msg=name)
        assert_allclose(row["joints_2d"], formats.pixels_of(row["intrinsics"], row["joints_3d"]))
    assert set(ds.split("people", "test").frames["subject"].to_pylist()) == {"p2"}
    assert np.ptp(ds.mesh(ds[0]["object_name"]).vertices) == pytest.approx(0.06)
    assert hgn("verify", tmp_path / "store", "--workers", 1).code == 0
    derive(tmp_path / "store", "phase")
    export(tmp_path / "store", tmp_path / "export", workers=1)
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    assert len(opened(tmp_path / "back")) == len(ROWS)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["back", "export", "store"]


def test_rows_are_added_and_never_changed_unasked(tmp_path):
    write(tmp_path, ROWS[:3], INFO, fields=[FORCE])
    sparse = {name: ROWS[3][name] for name in ("key", "subject", "intrinsics")}
    two = ROWS[4] | {"hand_side": ["right"] * 2, "joints_3d": ROWS[4]["joints_3d"] * 2}
    write(tmp_path, [ROWS[0], sparse, two], INFO)
    ds = opened(tmp_path)
    assert ds.read(slice(None))["hand_valid"].sum(axis=1).tolist() == [1, 1, 1, 0, 2]
    assert ds.frames["has_rgb"].to_pylist() == [True, True, True, False, True]
    assert ds[1]["grip_force"] == 0.5
    with pytest.raises(HgnError, match=r"front/1 differs .* replace=True"):
        write(tmp_path, [ROWS[1] | {"grip_force": 9}], INFO)
    write(tmp_path, [ROWS[1] | {"grip_force": 9}], INFO, replace=True)
    assert opened(tmp_path)[1]["grip_force"] == 9
    assert hgn("verify", tmp_path, "--workers", 1).code == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"key": None}, "needs a `key`"),
        ({"joints": 1}, "cannot write joints: no such field"),
        ({"joints_3d": ROWS[4]["joints_3d"][0]}, "its axes must be"),
        ({"joints_3d": [ROWS[4]["joints_3d"][0] * 1000]}, "the unit is wrong"),
        ({"joints_3d": [ROWS[4]["joints_3d"][0] * (1, -1, -1)]}, "in front of the camera"),
        ({"joints_3d": [ROWS[4]["joints_3d"][0][:20]]}, "joints_3d of shape"),
        ({"joints_3d": [np.roll(ROWS[4]["joints_3d"][0], 3, 0)]}, "order|size"),
        ({"hand_side": ["left"]}, "the left hand is the other hand"),
        ({"hand_side": ["R"]}, "among none, left, right"),
        ({"depth": np.ones((240, 320))}, "not uint16"),
        ({"depth_scale": None}, "needs depth_scale"),
        ({"frame": 1.5}, "int32 cannot hold it"),
        ({"rgb": b"GIF89a"}, "not a sound PNG"),
        ({"camera_from_object": [np.diag([1000.0, 1000, 1000, 1])]}, "not rigid"),
        ({"depth_scale": 1000}, "depth_scale in metres"),
        ({"joints_3d": [ROWS[4]["joints_3d"][0] * 1000], "hand_side": None}, "the unit is wrong"),
        ({"intrinsics": np.transpose(ROWS[4]["intrinsics"])}, "does not end with 0, 0, 1"),
        ({"hand_side": ["right", "left"]}, "hand_side has 2, joints_3d has 1"),
        ({"object_names": ["ball", "cup"]}, "object_names has 2"),
        ({"object_names": [3]}, "must be text"),
        ({"camera_from_object": None}, "needs camera_from_object"),
        ({"split_people": "valid"}, "one of train, val, test"),
    ],
)
def test_a_mistake_is_named(change, message, tmp_path):
    with pytest.raises(HgnError, match=message):
        write(tmp_path / "store", [ROWS[4] | change], INFO, fields=[FORCE])


def test_what_one_row_adds_costs_the_others_nothing(tmp_path):
    pixels = formats.pixels_of(ROWS[0]["intrinsics"], np.array([r["joints_3d"] for r in ROWS[:3]]))
    rows = [ROWS[0] | {"joints_2d": pixels[0] + 1}, ROWS[1], ROWS[2] | {"camera": np.nan}]
    write(tmp_path / "store", rows, INFO, fields=[FORCE])
    ds = opened(tmp_path / "store")
    assert_allclose(ds.read(slice(None))["joints_2d"], [pixels[0] + 1, *pixels[1:]])
    assert ds[2]["camera"] is None
    posed = [row | {"mano_pose": np.zeros((1, 45))} for row in ROWS[:2]]
    posed[0]["mano_betas"] = np.zeros((1, 10))
    with pytest.raises(HgnError, match="front/1: a slot needs all or none of mano_pose, mano_b"):
        write(tmp_path / "other", posed, INFO, fields=[FORCE])


def test_two_subjects_cannot_share_a_key(tmp_path):
    twin = ROWS[5] | {"key": ROWS[0]["key"]}
    for rows in [ROWS[0], twin], [twin]:
        with pytest.raises(HgnError, match="a row of p1 has this key"):
            write(tmp_path, rows, INFO, fields=[FORCE])
        write(tmp_path, ROWS[:1], INFO, fields=[FORCE])


def test_a_mesh_must_be_ours_and_in_metres(tmp_path):
    box = trimesh.creation.box([60] * 3)
    for mesh, message in (box, "list of"), (Mesh("ball", box.vertices, box.faces), "60 m across"):
        with pytest.raises(HgnError, match=message):
            write(tmp_path, ROWS[:1], INFO, fields=[FORCE], meshes=[mesh])


def test_a_converted_store_takes_no_written_rows(own_store):
    with pytest.raises(HgnError, match="holds hograspnet"):
        write(own_store, ROWS, INFO, fields=[FORCE])


def test_the_plug_in_is_detected_and_converts(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    rng = np.random.default_rng(0)
    joints = np.array([formats.hand(rng).joints for _ in range(3)])
    table = "\r\n".join(" ".join(map(str, 1000 * each.ravel())) for each in joints)
    photo = formats.encoded(formats.picture(rng, 640, 480), "JPEG")
    write_zip(tmp_path / "lab.zip", {"p2/lift/joints.txt": table, "p2/lift/0001.jpg": photo})
    with installed("mylab = own_format:MyLab"):
        assert "My lab's grasps" in hgn("formats").out
        convert(tmp_path / "lab.zip", tmp_path / "store", workers=1)
    test = opened(tmp_path / "store").split("people", "test")
    assert_allclose(test.read(slice(None))["joints_3d"][:, 0], joints)
    assert test.encoded("p2/lift/front/1") == photo
