"""`hgn view`'s pictures and meshes, against ray-cast images, real masks and other readers."""

import json
import re
import subprocess
import sys

import cv2
import fsspec
import numpy as np
import pytest
import trimesh
from PIL import Image

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import view
from hograspnet_io.view import panels
from hograspnet_io.view.drawing import (
    FINGER_COLOURS,
    NO_DEPTH,
    Square,
    colour_depth,
    draw_skeleton,
)
from support import coded_dataset as coded
from support import staged_dataset as staged
from support import toy_dataset as toy
from support.command import hgn
from support.dexycb_files import write_real_clip

FRONT = f"{staged.TAKE}/front/2"
FORMATS = ("png", "gif", "glb", "obj", "rrd")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return staged.make_store(tmp_path_factory.mktemp("staged"))


def take_of(store, key=None):
    return view.Take(hograspnet_io.open(store), key, on_note=lambda note: None)


def shot_of(store, key):
    take = take_of(store, key)
    return take.shots(take.chosen)[0]


def test_a_skeleton_has_a_colour_for_each_finger_and_skips_what_is_unknown():
    joints = np.array([(100, 190), *((20 + 40 * (j // 4), 130 - 30 * (j % 4)) for j in range(20))])
    joints = joints.astype(float)
    joints[7], joints[20] = np.nan, (1e12, np.inf)
    image = np.zeros((200, 200, 3), np.uint8)
    draw_skeleton(image, joints, thickness=3)
    assert [tuple(image[115, 20 + 40 * finger]) for finger in range(5)] == list(FINGER_COLOURS)
    assert not image[50:90, 50:70].any()
    assert not image[:60, 170:].any()


def test_a_joint_is_drawn_to_a_fraction_of_a_pixel():
    joints, image = np.full((21, 2), np.nan), np.zeros((40, 40, 3), np.uint8)
    joints[0] = 20.3, 15.7
    draw_skeleton(image, joints, thickness=6)
    moments = cv2.moments(image[..., 0])
    assert np.allclose(
        np.array([moments["m10"], moments["m01"]]) / moments["m00"], joints[0], atol=0.2
    )


def test_depth_darkens_with_distance_and_marks_holes():
    image = colour_depth(np.array([[0.1, 0.5, 0.7, 1, 9, 0, np.nan, np.inf]]), 0.5, 1)[0]
    brightness = image[:5] @ (0.3, 0.6, 0.1)
    assert brightness[0] == brightness[1] > brightness[2] > brightness[3] == brightness[4]
    assert (image[5:] == NO_DEPTH).all()


@pytest.mark.parametrize("size", [12, 100])
def test_a_square_moves_pixels_and_labels_alike(size):
    marks = np.array([[60, 30], [92, 50], [np.nan, 0]])
    square = Square.around(marks, (coded.WIDTH, coded.HEIGHT), size)
    assert square.x + square.side / 2 == pytest.approx(coded.WIDTH - 0.5)
    assert ((square.move(marks[:2]) > -0.5) & (square.move(marks[:2]) < size - 0.5)).all()
    source = (square.cut(coded.pixels(coded.KEYS[0])["colour"])[1:-2, 1:-2, :2] - 20.0) / 2
    grid = np.mgrid[1 : size - 2, 1 : size - 2][::-1].transpose(1, 2, 0)
    assert abs(square.move(source) - grid).max() * square.side / size < 0.6


@pytest.mark.parametrize("key", staged.KEYS)
def test_meshes_cover_exactly_what_the_camera_saw(stage, key):
    shot = shot_of(stage, key)
    square = Square((staged.WIDTH - 1) / 2, (staged.HEIGHT - 1) / 2, staged.WIDTH, staged.WIDTH)
    seen = square.cut(staged.pixels(key)["depth"]) > 0
    inside = square.cut(np.ones((staged.HEIGHT, staged.WIDTH), np.uint8)) > 0
    alone = panels.mesh_panel(shot, square)
    touched = (alone != panels.BACKDROP).any(axis=-1) & inside
    assert (touched & seen).sum() > 0.998 * seen.sum()
    assert not (touched & ~cv2.dilate(seen.view(np.uint8), np.ones((3, 3))).view(bool)).any()
    assert abs(np.argwhere(touched).mean(axis=0) - np.argwhere(seen).mean(axis=0)).max() < 1
    changed = (panels.overlay_panel(shot, square) != square.cut(shot.rgb)).any(axis=-1)
    assert (changed & inside != touched).mean() < 0.002


def test_contact_is_shown_on_the_palm_of_either_hand(stage):
    for hand in shot_of(stage, FRONT).hands:
        palm, back = (panels.hand_panel(hand.flat, turn, 96).astype(int) for turn in (0, np.pi))
        warm_palm, warm_back = ((each[..., 0] > each[..., 2] + 60).sum() for each in (palm, back))
        assert warm_palm > 2 * warm_back


def test_joints_lie_on_the_hand_in_every_frame_of_the_real_clip(samples, tmp_path):
    convert(write_real_clip(samples, tmp_path / "in"), tmp_path / "store", workers=1)
    take = take_of(tmp_path / "store")
    assert len(take.instants) == 74
    for instant, row in zip(take.instants, take.dataset.select("hand_mask"), strict=True):
        (shot,) = take.shots(instant)
        square = panels.square_of(shot, 256)
        image = panels.colour_panel(shot, square)
        drawn = cv2.subtract(image, square.cut(shot.rgb)).max(axis=-1) > 90
        off_hand = cv2.distanceTransform((row["hand_mask"] == 0).view(np.uint8), cv2.DIST_L2, 0)
        misses = square.cut(off_hand)[drawn]
        assert len(misses) > 150
        # The labels put a fingertip up to 5.4 px off the mask, and its dot has a width.
        assert misses.max() < 8
        assert (misses == 0).mean() > 0.9


@pytest.mark.parametrize(
    ("key", "chosen"), [(None, FRONT), (staged.TAKE, FRONT), (staged.KEYS[3],) * 2]
)
def test_the_instant_is_the_named_or_the_one_with_most_contact(stage, key, chosen):
    take = take_of(stage, key)
    assert take.key == chosen
    assert [(each.frame, len(each.rows)) for each in take.instants] == [(1, 2), (2, 2), (3, 1)]


def test_a_take_keeps_to_the_view_and_prefers_many_cameras():
    ds = coded.opened()
    assert len(view.Take(ds).chosen.rows) == 3
    take = view.Take(ds.where(camera="left", subject="p4").select("depth"))
    assert (take.cameras, take.name[:3]) == (["left"], "p4/")
    with pytest.raises(hograspnet_io.HgnError, match="no rows"):
        view.Take(ds[:0])


def test_the_command_writes_the_sheet_and_says_once_what_it_lacks(stage, tmp_path):
    done = hgn("view", stage, "-o", tmp_path / "a.PNG", "--size", 128)
    assert (done.code, done.err.count("drawn as axes"), FRONT in done.out) == (0, 1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.PNG"]
    image = np.array(Image.open(tmp_path / "a.PNG"))
    shot = shot_of(stage, FRONT)
    for panel in panels.colour_panel, panels.depth_panel, panels.overlay_panel, panels.mesh_panel:
        middle = panel(shot, panels.square_of(shot, 128))[16:-16, 16:-16]
        assert cv2.matchTemplate(image, middle, cv2.TM_SQDIFF_NORMED).min() < 1e-4


def test_without_mano_it_says_once_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HGN_MODELS", str(tmp_path / "none"))
    store = staged.make_store(tmp_path / "store", model="mano")
    done = hgn("view", store, "-o", tmp_path / "a.glb")
    assert (done.code, done.err.count("hgn models")) == (0, 1)
    assert "hand_1_left_skeleton" in trimesh.load(tmp_path / "a.glb").geometry


@pytest.mark.parametrize("suffix", ["gif", "webp"])
def test_an_animation_has_each_instant_and_keeps_the_gaps(tmp_path, suffix):
    take = take_of(toy.make_store(tmp_path / "store", [f"p2/lift/cam/{n}" for n in (9, 10, 13)]))
    view.save(take, tmp_path / f"a.{suffix}", size=128)
    with Image.open(tmp_path / f"a.{suffix}") as animation:
        durations = []
        for frame in range(animation.n_frames):
            animation.seek(frame)
            animation.load()
            durations.append(animation.info["duration"])
    assert durations == [100, 300, 300]


@pytest.mark.parametrize("suffix", ["glb", "obj"])
def test_meshes_come_back_in_metres_with_y_up(stage, tmp_path, suffix):
    view.save(take_of(stage, FRONT), tmp_path / f"a b.{suffix}")
    scene = trimesh.load_scene(tmp_path / f"a b.{suffix}", split_objects=True, process=False)
    names = ("hand_0_right", "hand_1_left", "object_0_lid")
    loaded = [next(m for n, m in scene.geometry.items() if name in n) for name in names]
    for mesh, (vertices, faces) in zip(loaded, staged.truth(FRONT)[1], strict=True):
        assert np.allclose(mesh.triangles, vertices[faces] * (1, -1, -1), atol=1e-6)
        assert mesh.volume > 0
    box = loaded[2]
    colours, height = box.visual.to_color().vertex_colors[:, :3], box.vertices[:, 1]
    assert tuple(colours[height.argmax()]) == staged.TOP_COLOUR
    assert tuple(colours[height.argmin()]) == staged.BOTTOM_COLOUR


def test_a_glb_has_coloured_smooth_hands_that_are_not_metal(stage, tmp_path):
    view.save(take_of(stage), tmp_path / "a.glb")
    data = (tmp_path / "a.glb").read_bytes()
    tree = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])
    assert {"COLOR_0", "NORMAL"} <= tree["meshes"][0]["primitives"][0]["attributes"].keys()
    for mesh in tree["meshes"]:
        material = tree["materials"][mesh["primitives"][0]["material"]]
        assert material["pbrMetallicRoughness"]["metallicFactor"] == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("without", "expected"),
    [
        ("colour depth", "mesh"),
        ("colour", "depth overlay mesh"),
        ("depth camera_from_world joints_2d", "colour overlay mesh"),
        ("intrinsics distortion", "colour depth mesh"),
        ("camera sequence frame depth_scale", "colour overlay mesh"),
        ("joints_3d joints_2d camera_from_object", "colour depth"),
    ],
)
def test_what_a_store_lacks_is_left_out(tmp_path, without, expected):
    store = staged.make_store(tmp_path / "store", without.split(), staged.KEYS[1::3])
    shot = shot_of(store, FRONT)
    square = panels.square_of(shot, 64)
    kinds = ("colour", "depth", "overlay", "mesh")
    images = {kind: getattr(panels, f"{kind}_panel")(shot, square) for kind in kinds}
    drawn = [kind for kind, image in images.items() if image is not None and image.std() > 9]
    assert drawn == expected.split()
    for suffix in FORMATS:
        done = hgn("view", store, "-o", tmp_path / f"a.{suffix}", "--size", 128)
        is_possible = "mesh" in drawn or suffix not in ("glb", "obj")
        assert (done.code == 0) == (tmp_path / f"a.{suffix}").exists() == is_possible, done.err


def test_a_remote_store_gives_the_same_sheet(stage, tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(f"{stage}/", url, recursive=True)
    assert np.array_equal(view.sheet(take_of(url), 128), view.sheet(take_of(stage), 128))
    memory.rm(url, recursive=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.mp4"], r"a\.mp4: no such format.*\.webp"),
        (["-o", "."], "it is a folder"),
        (["-o", "absent/a.png"], "absent is not a folder"),
        (["-o", "a.png", "--size", "5"], "128 to 1024"),
        (["-o", "a.png", "--key", "p1/opn"], "'p1/opn'.*p1/open/front/1 or p1/open"),
        (["-o", "a.png", "--key", ""], "no row or take"),
        (["-o", "a.png", "--stream", "full"], "photo"),
    ],
)
def test_a_mistake_gets_one_error_and_no_file(stage, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    done = hgn("view", stage, *arguments)
    assert (done.code, done.err.count("\n")) == (1, 1)
    assert re.search(message, done.err)
    assert not list(tmp_path.iterdir())


def test_a_damaged_store_leaves_the_old_file_alone(tmp_path):
    store = staged.make_store(tmp_path / "store", keys=[FRONT])
    next(store.rglob("*.arrow")).unlink()
    (tmp_path / "a.rrd").write_text("old")
    done = hgn("view", store, "-o", tmp_path / "a.rrd")
    assert (done.code, "damaged" in done.err) == (1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.rrd", "store"]
    assert (tmp_path / "a.rrd").read_text() == "old"


def test_a_sheet_needs_neither_rerun_nor_torch(stage, tmp_path):
    code = (
        "import sys; sys.modules.update(rerun=None, torch=None); "
        "from hograspnet_io.cli import main; assert 'numpy' not in sys.modules; main()"
    )
    command = [sys.executable, "-c", code, "view", stage, "--size", "128", "-o"]
    subprocess.run([*command, tmp_path / "a.png"], check=True)
    refused = subprocess.run([*command, tmp_path / "a.rrd"], capture_output=True, text=True)
    assert "`view` extra" in refused.stderr
