"""The synthetic images, against meshes rebuilt from the labels and rays cast by trimesh."""

import cv2
import numpy as np
import pytest
import trimesh

from hgn_converters.synth import synthesise
from hograspnet_io.hands import load_model
from support.synthetic import crop_corner, hand_world_cm, image, moved, read_capture, read_meshes_cm

SMALL = {"subjects": 1, "sequences": 3, "max_frames": 1}
K1 = 0.4


def written(factory, **options):
    folder = factory.mktemp("capture")
    synthesise(folder, **SMALL | options)
    capture = read_capture(folder)
    capture.meshes_cm = read_meshes_cm(folder)
    return capture


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return written(tmp_path_factory)


@pytest.fixture(scope="module")
def distorted(tmp_path_factory):
    return written(tmp_path_factory, distortion=K1, full_frames=False)


def cast(capture, view, k1=0.0):
    """Sample pixels about the masks: what the labels put there, and what the images have."""
    label = view.label
    skin = moved(label["calibration"]["extrinsic"], hand_world_cm(view)[0])
    thing = capture.meshes_cm[int(view.object)].copy()
    thing.vertices = moved(label["object"]["6D_pose_per_cam"], thing.vertices)
    scene = trimesh.Trimesh(skin, load_model("builtin").faces, process=False) + thing

    hand, item = (image(capture, view, name) == 255 for name in ("hand_mask", "obj_mask"))
    assert not (hand & item).any()
    about = np.argwhere(cv2.dilate(np.uint8(hand | item), np.ones((9, 9))))
    rows, columns = about[:: max(len(about) // 120, 1)].T
    pixels = np.stack([columns, rows], axis=1) + crop_corner(view).astype(float)
    intrinsics = np.array(label["calibration"]["intrinsic"])
    ideal = cv2.undistortPoints(pixels[:, None], intrinsics, np.array([k1, 0, 0, 0]))[:, 0]
    rays = np.pad(ideal, ((0, 0), (0, 1)), constant_values=1)
    hits, ray, face = scene.ray.intersects_location(0 * rays, rays, multiple_hits=False)
    owner, depth_mm = np.zeros(len(rays), int), np.full(len(rays), np.inf)
    owner[ray], depth_mm[ray] = np.where(face < 1538, 1, 2), 10 * hits.reshape(-1, 3)[:, 2]
    read_mm = image(capture, view, "depth_crop")[rows, columns]
    return owner, depth_mm, (hand + 2 * item)[rows, columns], read_mm


def casts(capture, k1=0.0):
    return np.concatenate([cast(capture, view, k1) for view in capture.views[::2]], axis=1)


@pytest.mark.parametrize(("name", "k1"), [("capture", 0.0), ("distorted", K1)])
def test_masks_and_depth_are_those_of_the_labelled_meshes(request, name, k1):
    owner, depth_mm, masked, read_mm = casts(request.getfixturevalue(name), k1)
    assert np.mean(masked[masked > 0] == owner[masked > 0]) > 0.995
    assert min(np.mean(masked == which) for which in range(3)) > 0.1

    errors_mm = (read_mm - depth_mm)[(masked > 0) & (read_mm > 0) & (owner > 0)]
    assert abs(errors_mm.mean()) < 0.3
    assert 0.8 < errors_mm.std() < 2.5
    assert 0.02 < np.mean(read_mm[masked > 0] == 0) < 0.3
    # Whatever is labelled and in no mask is behind something else.
    hidden = (owner > 0) & (masked == 0) & (read_mm > 0)
    assert (read_mm[hidden] < depth_mm[hidden] + 6).all()


def test_distortion_moves_the_pixels_and_not_the_labels(capture, distorted):
    assert [view.raw for view in distorted.views] == [view.raw for view in capture.views]
    owner, _, masked, _ = casts(distorted)
    assert np.mean(masked[masked > 0] == owner[masked > 0]) < 0.97


def test_the_forearm_is_seen_and_is_in_neither_mask(capture):
    seen = []
    for view in capture.views:
        joints = np.array(view.label["hand"]["3D_pose_per_cam"])
        forearm = joints[0] + 0.3 * (joints[0] - joints[9])
        pixel = (view.label["calibration"]["intrinsic"] @ forearm)[:2] / forearm[2]
        column, row = np.rint(pixel - crop_corner(view)).astype(int).clip(0, (639, 479))
        depth, hand, item = (
            image(capture, view, name)[row, column]
            for name in ("depth_crop", "hand_mask", "obj_mask")
        )
        seen.append(0 < forearm[2] - depth / 10 < 6 and hand == item == 0)
    assert np.mean(seen) > 0.5


def test_crops_are_cut_from_the_full_frames(capture):
    for view in capture.views[::4]:
        left, top = crop_corner(view)
        window = np.s_[top : top + 480, left : left + 640]
        depth, rgb = image(capture, view, "depth"), image(capture, view, "rgb")
        assert (depth.shape, depth.dtype, rgb.shape) == ((1080, 1920), np.uint16, (1080, 1920, 3))
        assert np.array_equal(depth[window], image(capture, view, "depth_crop"))
        crop = image(capture, view, "rgb_crop").astype(int)
        assert abs(crop - rgb[window]).mean() < 3

        foreground = (image(capture, view, "hand_mask") | image(capture, view, "obj_mask")) == 255
        change = abs(crop - image(capture, view, "rgb_aug"))
        assert change[foreground].mean() < 5
        assert change[~foreground].mean() > 20


def test_the_room_changes_between_sequences_and_only_noise_within_one(capture):
    by_sequence = {}
    for view in capture.views:
        if view.camera == "mas":
            by_sequence.setdefault(view.sequence, []).append(view)

    def change(first, second):
        one, other = (image(capture, view, "rgb").astype(int) for view in (first, second))
        return np.percentile(abs(one - other)[::8, ::8], 70)

    first, second, *_ = sorted(by_sequence.values(), key=len, reverse=True)
    assert 0 < change(*first[:2]) < 10 < change(first[0], second[0])
