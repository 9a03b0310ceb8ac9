"""Phases and holds, against scripted motion and the synthesiser's truth."""

import json
import zipfile

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose

from hgn_converters import convert
from hgn_converters.synth import synthesise
from hograspnet_io import HgnError
from hograspnet_io.grasping.phases import grips, name_phases, number_holds
from hograspnet_io.hands import load_model
from hograspnet_io.surface import Surface
from support.command import hgn
from support.mano_downloads import exact_distance
from support.stores import opened

HAND = load_model("builtin")


def scripted(script, rate=10, noise=0.0):
    """A digit is a grip at that many 3 cm steps, `.` is no grip, and a space is a missing frame."""
    frames = np.array([n for n, mark in enumerate(script) if mark != " "])
    marks = script.replace(" ", "")
    steps = np.array([10 if mark == "." else int(mark) for mark in marks])
    joints = np.random.default_rng(0).normal(
        0.03 * steps[:, None, None] * (1, 0, 0), noise, (len(marks), 21, 3)
    )
    holds = number_holds(frames / rate, joints, steps < 10)
    phases = name_phases(frames / rate, holds)
    return "".join(
        "?><"[min(code, 2)] if code != 2 else str(n) for code, n in zip(phases, holds, strict=True)
    )


@pytest.mark.parametrize(
    ("script", "phases"),
    [
        ("..21000001..", ">>>>00000<<<"),
        ("000....111", "000<<>>111"),
        ("0000.0000", "000000000"),
        ("000030000", "000000000"),
        ("000111", "000111"),
        ("00000000111..", "00000000<<<<<"),
        ("0    0       0", "000"),
        ("0 0     3 3", "0011"),
        ("..00..", "??????"),
        (".   00   .", ">00<"),
        ("01234", "?????"),
        ("0", "?"),
        ("....", "????"),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.002])
def test_scripted_takes(script, phases, noise):
    assert scripted(script, noise=noise) == phases


def test_a_passing_touch_is_no_hold_at_a_higher_rate():
    assert set(scripted("..00000..", rate=30)) == {"?"}
    assert scripted("..0000000..", rate=30) == ">>0000000<<"


def test_a_hand_that_lies_on_an_object_does_not_grip_it():
    slab = trimesh.creation.box((0.4, 0.02, 0.1)).apply_translation((-0.2, -0.022, -0.02))
    flat = HAND.joints(np.zeros(45))
    flat[1:5, 1] = 0
    assert not grips(Surface(slab.vertices, slab.faces), flat)
    bar = trimesh.creation.cylinder(0.022, 0.2).apply_translation((-0.11, -0.03, 0))
    curled = HAND.joints(np.r_[np.tile([0, 0, 0.85], 12), np.zeros(9)])
    assert grips(Surface(bar.vertices, bar.faces), curled)


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")
    synthesise(folder / "capture", subjects=1, sequences=12, max_frames=40, images=False)
    convert(folder / "capture", folder / "store", workers=1)
    with pytest.raises(HgnError, match="hgn derive STORE phase"):
        opened(folder / "store").grasps()
    assert hgn("derive", folder / "store", "phase", "--workers", 1).code == 0
    truth = {}
    with zipfile.ZipFile(next(folder.glob("capture/*Labeling*"))) as archive:
        for name in archive.namelist():
            take, _, camera, file = name.rsplit("/", 3)
            truth[f"{take}/{camera}/{file[len(camera) + 1 : -5]}"] = json.loads(archive.read(name))[
                "info"
            ]["phase"]
    return opened(folder / "store"), truth


def test_the_holds_match_the_truth(takes):
    dataset, truth = takes
    rows = dataset.select("key", "sequence", "phase").read(slice(None))
    expected = np.array([truth[key] for key in rows["key"]])
    assert set(expected) == {"reach", "hold", "release"}
    assert (rows["phase"][:, 0] == expected).mean() > 0.99
    grasps = dataset.grasps()
    assert grasps["sequence"].tolist() == list(dict.fromkeys(rows["sequence"][expected == "hold"]))
    assert {truth[key] for key in grasps["key"]} == {"hold"}
    assert grasps["views"].sum() == len(dataset.where(phase="hold")) > grasps["instants"].sum()


def test_a_grasp_is_in_the_objects_frame(takes, tmp_path):
    dataset = takes[0]
    np.save(tmp_path / "grasps.npy", dataset.grasps())
    for grasp in np.load(tmp_path / "grasps.npy")[::6]:
        row, mesh = dataset[str(grasp["key"])], dataset.mesh(str(grasp["object_name"]))
        in_camera = trimesh.transform_points(grasp["joints"], row["camera_from_object"][0])
        assert_allclose(in_camera, row["joints_3d"][0], atol=1e-5)
        wrist = grasp["object_from_wrist"]
        assert_allclose(wrist[:3, :3] @ wrist[:3, :3].T, np.eye(3), atol=1e-9)
        vertices = grasp["hand_scale"] * HAND(grasp["mano_pose"], grasp["mano_betas"]).vertices
        assert_allclose(trimesh.transform_points(vertices, wrist), grasp["vertices"], atol=1e-5)
        distance = exact_distance(mesh.vertices, mesh.faces, grasp["vertices"][::9])
        assert_allclose(abs(grasp["contact_distance"][::9]), abs(distance), atol=1e-6)
        gaps = np.linalg.norm(grasp["contact_points"] - grasp["vertices"], axis=1)
        assert_allclose(gaps, abs(grasp["contact_distance"]), atol=1e-6)
        assert gaps.min() < 0.002
        assert grasp["first_frame"] <= grasp["frame"] <= grasp["last_frame"]


def test_grasps_keep_to_their_view(takes):
    dataset = takes[0]
    test = dataset.split("s2", "test")
    grasps = test.grasps()
    assert len(grasps) > 5
    assert all(str(key) in test for key in grasps["key"])
    assert (grasps["views"] == grasps["instants"]).all()
    assert dataset.where(phase="reach").grasps()["joints"].shape == (0, 21, 3)
    assert len(dataset[:0].grasps()) == 0


def test_with_no_hand_model_there_are_joints_and_a_wrist(takes, tmp_path):
    source = f"{takes[0].store.files.root}/../capture"
    convert(source, tmp_path / "store", fields=["joints_3d", "camera_from_object"], workers=1)
    hgn("derive", tmp_path / "store", "phase", "--workers", 1)
    with pytest.warns(UserWarning, match="no vertices or contact"):
        grasps = opened(tmp_path / "store").grasps()
    full = takes[0].grasps()
    assert "vertices" not in grasps.dtype.names
    assert_allclose(grasps["joint_distance"], full["joint_distance"])
    assert_allclose(grasps["object_from_wrist"], full["object_from_wrist"], atol=0.08)
