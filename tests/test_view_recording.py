"""Rerun recordings, read back with Rerun's reader, and the way that its viewer is started."""

import json
import sys
from collections import defaultdict

import cv2
import numpy as np
import pytest
import trimesh
from rerun.chunk import RrdReader

import hograspnet_io
from support import staged_dataset as staged
from support.command import hgn

FRONT = "/world/cameras/front"


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return staged.make_store(tmp_path_factory.mktemp("staged"))


@pytest.fixture(scope="module")
def logged(stage, tmp_path_factory):
    return recorded(stage, tmp_path_factory.mktemp("recording"))


def recorded(store, folder, *options):
    """Return {(entity, component): {frame: values}}."""
    assert hgn("view", store, "-o", folder / "take.rrd", *options).code == 0
    reader, found = RrdReader(folder / "take.rrd"), defaultdict(dict)
    assert len(reader.blueprints()) == 1
    for chunk in reader.store().stream():
        for row in chunk.to_record_batch().to_pylist():
            for name, values in row.items():
                if ":" in name and values is not None:
                    found[chunk.entity_path, name][row.get("frame")] = np.array(values)
    return dict(found)


def in_world(frame, points):
    labels = staged.truth(f"{staged.TAKE}/front/{frame}")[0]
    return trimesh.transform_points(points, np.linalg.inv(labels["camera_from_world"]))


def decoded(blob):
    return cv2.imdecode(blob[0].astype(np.uint8), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("frame", [1, 2, 3])
def test_meshes_and_joints_are_in_the_world(logged, frame):
    labels, meshes = staged.truth(f"{staged.TAKE}/front/{frame}")
    hand, box = "/world/hands/hand_0_right", "/world/objects/object_0_lid"
    vertices = logged[f"{hand}/mesh", "Mesh3D:vertex_positions"][frame]
    assert np.allclose(vertices, in_world(frame, meshes[0][0])[meshes[0][1].ravel()], atol=1e-6)
    joints = logged[f"{hand}/skeleton", "Points3D:positions"][frame]
    assert np.allclose(joints, in_world(frame, labels["joints_3d"][0]), atol=1e-6)
    corners = logged[f"{box}/mesh", "Mesh3D:vertex_positions"][frame]
    corners = corners @ logged[box, "Transform3D:mat3x3"][frame].reshape(3, 3)
    corners += logged[box, "Transform3D:translation"][frame]
    assert np.allclose(corners, in_world(frame, meshes[-1][0])[meshes[-1][1].ravel()], atol=1e-6)


def test_contact_is_coloured(logged):
    labels, meshes = staged.truth(f"{staged.TAKE}/front/2")
    contact = labels["contact"][1][meshes[1][1].ravel()]
    rgba = logged["/world/hands/hand_1_left/mesh", "Mesh3D:vertex_colors"][2]
    is_red = (rgba >> 24) > 2 * (rgba >> 16 & 255)
    assert contact[is_red].min() > contact[~is_red].max() > 0.5
    touched = logged["/world/objects/object_0_lid/contact", "Points3D:positions"][2]
    assert len(touched) == np.count_nonzero(labels["object_contact"][0])


def test_every_cameras_points_lie_on_the_meshes(logged):
    meshes = staged.truth(f"{staged.TAKE}/front/2")[1]
    scene = trimesh.util.concatenate([trimesh.Trimesh(in_world(2, v), f) for v, f in meshes])
    for camera in "front", "side":
        points = logged[f"/world/points/{camera}", "Points3D:positions"][2]
        assert len(points) > 2000
        assert trimesh.proximity.closest_point_naive(scene, points[::100])[1].max() < 2e-4


def test_images_and_cameras_are_the_stores(logged):
    key = f"{staged.TAKE}/front/3"
    labels, pixels = staged.truth(key)[0], staged.pixels(key)
    colour = decoded(logged[f"{FRONT}/image/colour", "EncodedImage:blob"][3])
    depth = decoded(logged[f"{FRONT}/image/depth", "EncodedDepthImage:blob"][3])
    assert np.array_equal(colour, pixels["colour"])
    assert np.array_equal(depth, pixels["depth"])
    assert logged[f"{FRONT}/image/depth", "EncodedDepthImage:meter"][3] == 10_000
    pinhole = logged[f"{FRONT}/image", "Pinhole:image_from_camera"][3].reshape(3, 3).T
    assert np.allclose(pinhole[:2, 2], labels["intrinsics"][:2, 2] + 0.5)
    joints = logged[f"{FRONT}/image/joints", "Points2D:positions"][3]
    assert np.allclose(joints, labels["joints_2d"][0] + 0.5)
    assert np.allclose(logged[FRONT, "Transform3D:translation"][3], in_world(3, np.zeros((1, 3))))
    turn = logged[FRONT, "Transform3D:mat3x3"][3].reshape(3, 3)
    assert np.allclose(turn @ turn.T, np.eye(3), atol=1e-6)


def test_what_an_instant_lacks_is_taken_away(logged):
    cleared = {path: list(at) for (path, name), at in logged.items() if name.startswith("Clear")}
    for path in "hands/hand_1_left/mesh", "points/side", "cameras/side/image/joints":
        assert cleared[f"/world/{path}"] == [3]
    assert "/world/hands/hand_0_right/mesh" not in cleared
    assert not decoded(logged["/world/cameras/side/image/colour", "EncodedImage:blob"][3]).any()


def test_without_extrinsics_one_camera_is_the_world(tmp_path):
    key = f"{staged.TAKE}/side/2"
    store = staged.make_store(tmp_path / "store", ["camera_from_world"])
    logged = recorded(store, tmp_path, "--key", key)
    joints = logged["/world/hands/hand_0_right/skeleton", "Points3D:positions"][2]
    assert np.allclose(joints, staged.truth(key)[0]["joints_3d"][0], atol=1e-6)
    assert ("/world/points/front", "Points3D:positions") not in logged
    assert (f"{FRONT}/image/colour", "EncodedImage:blob") in logged


def test_a_jpeg_is_recorded_as_the_sources_own_bytes(store, tmp_path):
    ds = hograspnet_io.open(store).where(has_rgb=True).select("key", "camera", "frame")
    row = ds[0]
    logged = recorded(store, tmp_path, "--key", row["key"])
    blob = logged[f"/world/cameras/{row['camera']}/image/colour", "EncodedImage:blob"]
    assert blob[row["frame"]].astype(np.uint8).tobytes() == ds.encoded(0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_no_display_is_one_error(stage, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    done = hgn("view", stage)
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert "-o FILE.png" in done.err


def test_the_viewer_is_kept_to_this_machine_and_its_failure_is_told(stage, tmp_path, monkeypatch):
    program = tmp_path / "rerun"
    program.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "seen = sys.argv, dict(os.environ), open(sys.argv[-1], 'rb').read(3).decode()\n"
        f"json.dump(seen, open({str(tmp_path / 'seen')!r}, 'w'))\n"
        "sys.exit('Error: no graphics adapter')"
    )
    program.chmod(0o755)
    monkeypatch.setenv("RERUN_CLI_PATH", str(program))
    monkeypatch.setenv("DISPLAY", "unused")
    monkeypatch.setenv("FORCE_RERUN_ANALYTICS", "1")
    done = hgn("view", stage)
    arguments, environment, magic = json.loads((tmp_path / "seen").read_text())
    assert (arguments[arguments.index("--bind") + 1], magic) == ("127.0.0.1", "RRF")
    assert (environment["CI"], environment["FORCE_RERUN_ANALYTICS"]) == ("1", "0")
    assert (done.code, "no graphics adapter" in done.err) == (1, True)
