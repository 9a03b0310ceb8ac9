"""Labels move with their pixels. The truth is the stored row, OpenCV and SciPy."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

import hograspnet_io as hgn
from hgn_converters import convert
from hograspnet_io.torch import Augment
from support import coded_dataset as coded
from support import dexycb_files as dexycb
from support import toy_dataset as toy
from support.batches import everything
from support.hograspnet_files import View, dump, write_download

STILL = {"rotation_degrees": 0, "scale": 0, "shift": 0, "colour": 0}
WILD = Augment(rotation_degrees=180, scale=0.3, shift=0.1, flip=0.5, colour=0)
AUGMENTS = st.builds(
    Augment,
    rotation_degrees=st.sampled_from([180, 30, 0]),
    scale=st.floats(0, 0.5),
    shift=st.floats(0, 0.2),
    flip=st.sampled_from([0.5, 1, 0]),
    colour=st.just(0),
)
MIRROR = np.diag([-1.0, 1, 1])
VERTICES = np.random.default_rng(0).normal(size=(10, 3)) / 20


@pytest.fixture(scope="module")
def ds():
    return coded.opened()[::17]


@pytest.fixture(scope="module")
def clip(samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    convert(dexycb.write_real_clip(samples, folder / "in", 40), folder / "store", workers=1)
    return hgn.open(folder / "store")[::7]


def applied(matrix, points):
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]


def pinhole(intrinsics, points):
    return coded.project(points, intrinsics, np.zeros(4))


def at(image, pixels):
    """Look up the nearest pixels, and say which are at least 2 inside the image."""
    inside = ((pixels >= 2) & (pixels <= np.subtract(image.shape[1::-1], 3))).all(axis=1)
    x, y = pixels[inside].round().astype(int).T
    return image[y, x], inside


def pairs(view, crop, seed=0, **options):
    """Yield each stored row with what training gets for it."""
    batch = everything(view.to_torch(crop, **options), seed)
    return [(old, {name: batch[name][row] for name in batch}) for row, old in enumerate(view)]


def hands(old):
    return np.flatnonzero(old["hand_valid"])


def camera_change(old, new):
    """Fit the map between the two cameras' frames to the joints alone."""
    before, after = (row["joints_3d"][hands(old)].reshape(-1, 3) for row in (old, new))
    return np.linalg.lstsq(before, after.astype(float))[0].T


@settings(max_examples=20)
@given(AUGMENTS, st.sampled_from([None, 48, 101]), st.integers(0, 99))
def test_joints_project_to_their_own_pixels(ds, augment, crop, seed):
    seen = 0
    for old, new in pairs(ds.where(hand_valid=True), crop, seed, augment=augment):
        lens = new["intrinsics"]
        assert lens[0, 1] == lens[1, 0] == lens[2, 0] == lens[2, 1] == 0
        assert min(lens[0, 0], lens[1, 1]) > 0
        for hand in hands(old):
            pixels = new["joints_2d"][hand]
            projected = coded.project(new["joints_3d"][hand], lens, new["distortion"])
            assert_allclose(projected, pixels, atol=1e-3)
            assert_allclose(
                applied(new["image_from_stream"], old["joints_2d"][hand]), pixels, 0, 1e-3
            )
            inside = at(new["rgb"], pixels)[1] & at(old["rgb"], old["joints_2d"][hand])[1]
            shown = [
                map_coordinates(new["rgb"][..., c].astype(float), pixels[inside].T[::-1], order=1)
                for c in (0, 1)
            ]
            # Rounding the colour costs a quarter of a pixel, so a slip of a half would show.
            assert_allclose((np.transpose(shown) - 20) / 2, old["joints_2d"][hand][inside], 0, 0.35)
            assert at(new["hand_mask"], pixels)[0].all()
            seen += inside.sum()
    assert seen > 50


@settings(max_examples=15)
@given(AUGMENTS, st.sampled_from([None, 12, 80]), st.integers(0, 99))
def test_depth_and_masks_are_the_nearest_stored_pixels(ds, augment, crop, seed):
    for old, new in pairs(ds, crop, seed, augment=augment):
        assert (new["depth"].dtype, new["depth_scale"]) == (np.float32, 1)
        y, x = np.nonzero(new["depth"])
        came_from = coded.source_pixels(new["depth"][y, x])
        exact = applied(np.linalg.inv(new["image_from_stream"]), np.stack([x, y], axis=1))
        assert_allclose(came_from, exact, 0, 0.51)
        u, v = came_from.T
        assert_allclose(new["depth"][y, x], old["depth"][v, u] * coded.DEPTH_SCALE, rtol=1e-6)
        for mask in ("hand_mask", "object_mask"):
            assert_array_equal(new[mask][y, x], old[mask][v, u] == 255, strict=True)


@pytest.mark.parametrize("crop", [None, 64])
def test_poses_move_as_the_joints_do(ds, crop):
    rows = pairs(ds.where(hand_valid=True), crop, augment=WILD)
    assert {bool(new["mirrored"]) for _, new in rows} == {False, True}
    for old, new in rows:
        change, own = camera_change(old, new), MIRROR if new["mirrored"] else np.eye(3)
        assert_allclose(change @ change.T, np.eye(3), atol=1e-5)
        assert_allclose(change[2], (0, 0, 1), atol=1e-5)
        assert np.linalg.det(change) == pytest.approx(np.linalg.det(own), abs=1e-4)
        for name in ("camera_from_world", "camera_from_object"):
            before, after = (applied(row[name].reshape(4, 4), VERTICES) for row in (old, new))
            assert_allclose(after, before @ change.T, atol=1e-5)
        for hand in hands(old):
            truth = applied(old["camera_from_hand"][hand], VERTICES) @ change.T
            assert_allclose(
                applied(new["camera_from_hand"][hand], VERTICES @ own), truth, atol=1e-5
            )
            is_left = (old["hand_side"][hand] == "left") != new["mirrored"]
            assert new["hand_side"][hand] == (1 if is_left else 2)
            # As plain MANO does it: turn about the resting wrist, and then translate.
            rest = coded.REST_WRIST @ (MIRROR if is_left else np.eye(3))
            turned = Rotation.from_rotvec(new["mano_root"][hand]).apply(VERTICES @ own)
            assert_allclose(turned + rest + new["mano_translation"][hand], truth, atol=1e-5)
            before, after = (
                Rotation.from_rotvec(row["mano_pose"][hand].reshape(15, 3)).as_matrix()
                for row in (old, new)
            )
            assert_allclose(after, own @ before @ own, atol=1e-6)
            assert_allclose(new["mano_betas"][hand], old["mano_betas"][hand], rtol=1e-6)


def test_a_flip_alone_is_the_mirror_image(ds):
    for old, new in pairs(ds, None, augment=Augment(**STILL, flip=1)):
        assert_array_equal(new["rgb"], old["rgb"][:, ::-1])
        assert_allclose(new["joints_3d"], old["joints_3d"] @ MIRROR, rtol=1e-6)
        assert_allclose(new["joints_2d"][..., 0], coded.WIDTH - 1 - old["joints_2d"][..., 0], 1e-6)


def test_draws_fill_their_ranges():
    view = coded.opened().where(hand_valid=True).select("joints_3d", "hand_valid")
    plain = everything(view.to_torch(100))["image_from_stream"]
    rows = pairs(view, 100, augment=Augment(rotation_degrees=40, scale=0.2, shift=0.1, flip=0.25))
    moved = np.array([new["image_from_stream"] for _, new in rows])
    angles = [np.degrees(np.arcsin(camera_change(*row)[0, 1])) for row in rows]
    sides = np.sqrt(np.linalg.det(plain) / abs(np.linalg.det(moved))) - 1
    shifts = (plain @ np.linalg.inv(moved) @ (49.5, 49.5, 1))[:, :2] / 100 - 0.495
    for values, limit in ((angles, 40), (sides, 0.2), *((each, 0.1) for each in shifts.T)):
        assert_allclose((min(values), max(values)), (-limit, limit), rtol=0.1)
        assert max(np.abs(values)) < limit * 1.0001
    assert 0.15 < np.mean([new["mirrored"] for _, new in rows]) < 0.35


@pytest.mark.parametrize("around", ["hand", "hand_object"])
def test_a_crop_is_the_padded_square_around_its_subject(store, around):
    view = hgn.open(store)[::9].select("joints_2d", "intrinsics", "camera_from_object", "object_id")
    for old, new in pairs(view, 120, around=around, padding=1.2):
        pixels = new["joints_2d"][0]
        if around == "hand_object":
            placed = applied(new["camera_from_object"][0], view.mesh(old["object_id"]).vertices)
            pixels = np.concatenate([pixels, pinhole(new["intrinsics"], placed)])
        slack = 1e-3 if around == "hand" else 1.5
        assert np.ptp(pixels, axis=0).max() == pytest.approx(100, abs=slack)
        assert_allclose((pixels.min(axis=0) + pixels.max(axis=0)) / 2, 59.5, atol=slack)


def test_a_row_with_no_hand_gives_its_whole_image_and_stays_unknown():
    view = coded.opened().where(hand_valid=False)
    assert len(view)
    for _, new in pairs(view, 96):
        assert_array_equal(new["rgb"][12:84], coded.pixels(new["key"])["colour"])
    for _, new in pairs(view, 32, augment=WILD, points=5):
        assert not any(new[name].any() for name in ("hand_valid", "hand_side", "points_valid"))
        for name in ("joints_2d", "joints_3d", "mano_root", "camera_from_hand", "points"):
            assert np.isnan(new[name]).all(), name
        assert np.isfinite(new["intrinsics"]).all()


@pytest.mark.parametrize("around", ["hand", "hand_object"])
@pytest.mark.parametrize(("crop", "augment"), [(None, False), (64, WILD)])
def test_points_are_distinct_masked_pixels_at_their_depth(ds, around, crop, augment):
    view = ds.where(hand_valid=True)
    for old, new in pairs(view, crop, augment=augment, around=around, points=50):
        pixels = coded.project(new["points"], new["intrinsics"], new["distortion"])
        pixels = applied(np.linalg.inv(new.get("image_from_stream", np.eye(3))), pixels)
        assert_allclose(pixels, coded.source_pixels(new["points"][:, 2]), 0, 1e-3)
        x, y = pixels.round().astype(int).T
        assert (old["hand_mask"] | old["object_mask"] * (around == "hand_object"))[y, x].all()
        assert len(set(zip(x, y, strict=True))) == 50


def test_points_are_undistorted_exactly_in_the_corners(tmp_path, monkeypatch):
    plain = coded.pixels
    whole = np.full((coded.HEIGHT, coded.WIDTH), 255, np.uint8)
    monkeypatch.setattr(coded, "pixels", lambda key: plain(key) | {"hand": whole})
    view = hgn.open(coded.make_store(tmp_path, coded.KEYS[:1]))
    points = view.to_torch(points=9000)[0]["points"].numpy()
    assert len(np.unique(points, axis=0)) == np.count_nonzero(view[0]["depth"])
    assert_allclose(coded.project(points), coded.source_pixels(points[:, 2]), 0, 1e-2)


@pytest.mark.parametrize("with_pictures", [False, True])
def test_a_background_replaces_only_what_the_masks_leave(ds, tmp_path, with_pictures):
    cv2.imwrite(tmp_path / "red.png", np.full((30, 50, 3), (0, 0, 255), np.uint8))
    plain = everything(ds.to_torch(64, augment=WILD))
    options = {"background": 0.5, "backgrounds": tmp_path if with_pictures else ()}
    new = everything(
        ds.select("rgb", "depth").to_torch(64, augment=Augment(**vars(WILD) | options))
    )
    kept, changed = plain["hand_mask"] | plain["object_mask"], (new["rgb"] != plain["rgb"]).any(-1)
    assert_array_equal(new["depth"], plain["depth"])
    assert not changed[kept].any()
    replaced = changed.any(axis=(1, 2))
    assert 0 < replaced.sum() < len(ds)
    assert changed[replaced][~kept[replaced]].mean() > 0.99
    assert not with_pictures or (new["rgb"][changed] == (255, 0, 0)).all()


def test_colour_changes_touch_nothing_else(ds):
    plain, new = (
        everything(ds.to_torch(64, augment=Augment(**vars(WILD) | {"colour": c}), points=9))
        for c in (0, 0.3)
    )
    assert (abs(new.pop("rgb").astype(int) - plain.pop("rgb")).mean(axis=(1, 2, 3)) > 1).all()
    for name in plain:
        assert_array_equal(new[name], plain[name], name)


def assert_shows_the_stored_row(old, new):
    """Check one sample of real or rendered pixels, through its labels alone."""
    before, after = old["joints_2d"][0], new["joints_2d"][0].astype(float)
    assert_allclose(pinhole(new["intrinsics"], new["joints_3d"][0]), after, atol=0.05)
    back = np.linalg.lstsq(np.insert(after, 2, 1, axis=1), before)[0]
    y, x = np.indices(new["depth"].shape)[:, ::3, ::3].reshape(2, -1)
    came_from = np.stack([x, y, x * 0 + 1], axis=1) @ back
    depth, inside = at(old["depth"], came_from)
    y, x = y[inside], x[inside]
    assert np.isclose(new["depth"][y, x], depth * old["depth_scale"]).mean() > 0.98
    assert (new["hand_mask"][y, x] == (at(old["hand_mask"], came_from)[0] > 0)).mean() > 0.995
    assert abs(new["rgb"][y, x].astype(int) - at(old["rgb"], came_from)[0]).mean() < 4
    if "mask_known" in new:
        low, size = old["mask_box"].reshape(2, 2)
        known = (abs(came_from[inside] + 0.5 - low - size / 2) < size / 2).all(axis=1)
        assert (new["mask_known"][y, x] == known).mean() > 0.995
    if new["points_valid"]:
        pixels = np.insert(pinhole(new["intrinsics"], new["points"]), 2, 1, axis=1) @ back
        assert_allclose(pixels, pixels.round(), 0, 0.05)
        x, y = pixels.round().astype(int).T
        assert old["hand_mask"][y, x].all()
        assert_allclose(new["points"][:, 2], old["depth"][y, x] * old["depth_scale"], rtol=1e-6)


@pytest.fixture(scope="module")
def only_full_frames(capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("full")
    archives = [*capture.glob("*_S1_[123]_*"), *capture.glob("HOGraspNet_obj*")]
    convert(archives, folder, workers=1)
    return folder


@pytest.mark.parametrize("crop", [None, 160])
@pytest.mark.parametrize("stream", ["crop", "full", "cut"])
def test_rendered_rows_stay_whole(store, only_full_frames, stream, crop):
    view = hgn.open(only_full_frames if stream == "cut" else store)
    view = view.stream("full" if stream == "full" else "crop")
    # While the hand reaches, the object may be outside its crop.
    contact = view.select("contact").read(range(len(view)))["contact"]
    view = view.where(key=view.frames["key"].filter(contact.sum(axis=(1, 2)) > 150).to_pylist())
    for old, new in pairs(view[:: len(view) // 3], crop, augment=WILD, points=64):
        assert new["points_valid"]
        assert ("mask_known" in new) == (stream == "full")
        assert_shows_the_stored_row(old, new)
        mesh = view.mesh(old["object_name"])
        pixels = pinhole(new["intrinsics"], applied(new["camera_from_object"][0], mesh.vertices))
        drawn = np.zeros(new["depth"].shape, np.uint8)
        for corners in (pixels[mesh.faces] * 16).round().astype(np.int32):
            cv2.fillConvexPoly(drawn, corners, 1, shift=4)
        assert drawn[new["object_mask"]].mean() > 0.95
        seen = (drawn > 0) & (new["depth"] > 0) & new.get("mask_known", True)
        assert (new["object_mask"] | new["hand_mask"])[seen].mean() > 0.85


@pytest.mark.parametrize("crop", [None, 224])
def test_the_real_clip_stays_whole(clip, crop):
    for old, new in pairs(clip, crop, augment=WILD, points=64):
        assert_shows_the_stored_row(old, new)
        rest = dexycb.REST_WRIST @ (MIRROR if new["mirrored"] else np.eye(3))
        assert_allclose(new["mano_translation"][0] + rest, new["joints_3d"][0, 0], atol=1e-5)
        root = Rotation.from_rotvec(new["mano_root"][0]).as_matrix()
        assert_allclose(new["camera_from_hand"][0, :3, :3], root, atol=1e-5)
        assert "mano_pca" not in new


def test_what_cannot_be_moved_is_refused(clip):
    with pytest.raises(hgn.HgnError, match="mano_pca has no meaning after a flip"):
        clip.select("mano_pca").to_torch(augment=WILD)
    with pytest.raises(hgn.HgnError, match="image_box has no meaning"):
        clip.select("image_box").to_torch(64)


def test_images_of_any_size_and_fields_of_a_plugin_move_too(tmp_path):
    view = hgn.open(toy.make_store(tmp_path)).stream("photo").where(hand_valid=True)
    view = view.select("rgb", "joints_3d", "joints_2d", "intrinsics", "hand_box", "grip_force")
    with pytest.raises(hgn.HgnError, match="Give crop="):
        view.to_torch()
    for old, new in pairs(view, 40, augment=WILD):
        assert_allclose(
            pinhole(new["intrinsics"], new["joints_3d"][0]), new["joints_2d"][0], 0, 1e-3
        )
        assert_array_equal(new["grip_force"], old["grip_force"])
        corners = applied(new["image_from_stream"], np.array([(5, 4), (8, 4), (5, 6), (8, 6)]))
        assert_allclose(new["hand_box"][0], [*corners.min(0), *np.ptp(corners, axis=0)], 0, 1e-3)


@pytest.mark.parametrize(
    "options",
    [{"flip": 2}, {"scale": 1}, {"rotation_degrees": np.nan}, {"backgrounds": "pictures"}],
)
def test_senseless_augmentation_is_refused(options):
    with pytest.raises(hgn.HgnError, match=next(iter(options))):
        Augment(**options)


@pytest.mark.parametrize("stream", ["crop", "full"])
def test_hograspnet_joints_land_on_their_painted_dots(tmp_path, stream):
    views = [View("mas"), View("sub2"), View("sub2", frame=13)]
    unlabelled = views[2].annotation()
    unlabelled["annotations"][0]["data"] = "손 자세"
    unlabelled["hand"] = dict.fromkeys(unlabelled["hand"], "손 자세")
    replace = {views[2].member(): dump(unlabelled)}
    convert(
        write_download(tmp_path / "in", views, (1, 2, 3, 4), replace), tmp_path / "store", workers=1
    )
    view = hgn.open(tmp_path / "store").stream(stream).select("rgb", "joints_3d", "intrinsics")
    *labelled, (old, new) = pairs(view, 200, augment=WILD)
    assert np.isnan(new["joints_3d"]).all()
    assert new["rgb"].any()
    assert np.isfinite(new["intrinsics"]).all() == np.isfinite(old["intrinsics"]).all()
    for _, new in labelled:
        colours, inside = at(new["rgb"], pinhole(new["intrinsics"], new["joints_3d"][0]))
        assert inside.sum() > 15
        assert_allclose(colours.astype(int) - (255, 0, 0), 0, atol=40)


def test_a_flipped_left_hand_of_dexycb_is_a_right_one(tmp_path):
    take = dexycb.Take(side="left", unlabelled=(1,))
    files = take.files() | dexycb.calibration_files([take.subject]) | dexycb.model_files()
    convert(dexycb.write_folder(tmp_path / "in", files), tmp_path / "store", workers=1)
    augment = Augment(rotation_degrees=180, flip=1)
    for old, new in pairs(hgn.open(tmp_path / "store"), 64, augment=augment, around="hand_object"):
        assert set(np.unique(new["segmentation"])) <= set(np.unique(old["segmentation"]))
        if old["frame"] == 1:
            assert np.isnan(new["joints_2d"]).all()
            continue
        assert new["hand_side"] == 2
        placed = applied(new["camera_from_hand"][0], dexycb.MODEL_JOINTS @ MIRROR)
        assert_allclose(pinhole(new["intrinsics"], placed), new["joints_2d"][0], atol=1e-3)
        tag = camera_change(old, new) @ old["camera_from_table"][:3]
        assert_allclose(new["camera_from_table"][:3], tag, atol=1e-4)
