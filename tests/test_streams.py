import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io as hgn
from hgn_converters import convert
from support import source_zips as source


@pytest.fixture
def keys(capture):
    return source.source_keys(capture)


def crop_corner(capture, key):
    """The release centres a crop on the joints' bounding box, and keeps it inside the frame."""
    joints = np.array(source.annotation(capture, key)["hand"]["projected_2D_pose_per_cam"])
    centre = (joints.min(axis=0) + joints.max(axis=0)) / 2
    return np.clip(centre - (320, 240), 0, (1280, 600)).astype(int)


def test_the_full_stream_has_the_sources_pixels_and_camera(store, capture, keys):
    full = hgn.open(store).stream("full")
    for key in keys[::30]:
        sample, given = full[key], source.annotation(capture, key)
        assert_array_equal(sample["rgb"], source.image(capture, "rgb", key))
        assert_array_equal(sample["depth"], source.image(capture, "depth", key))
        assert sample["intrinsics"].tolist() == given["calibration"]["intrinsic"]
        assert sample["joints_2d"][0].tolist() == given["hand"]["projected_2D_pose_per_cam"]
        assert sample["image_box"].tolist() == [0, 0, 1920, 1080]


def test_crop_labels_are_shifted_by_the_crops_corner(store, capture, keys):
    view = hgn.open(store).select("image_box", "joints_2d", "intrinsics")
    batch = view.read(keys)
    for row, key in enumerate(keys):
        given, corner = source.annotation(capture, key), crop_corner(capture, key)
        intrinsics = np.array(given["calibration"]["intrinsic"])
        intrinsics[:2, 2] -= corner
        joints = given["hand"]["projected_2D_pose_per_cam"] - corner
        for sample in (view[key], {name: values[row] for name, values in batch.items()}):
            assert sample["image_box"].tolist() == [*corner, 640, 480]
            assert_array_equal(sample["intrinsics"], intrinsics)
            assert_array_equal(sample["joints_2d"][0], joints)


@pytest.mark.parametrize("stream", ["crop", "full"])
def test_joints_project_onto_their_pixels_in_either_stream(store, stream):
    view = hgn.open(store).stream(stream).select("intrinsics", "joints_3d", "joints_2d")
    batch = view.read(slice(None))
    projected = np.einsum("rij,rhkj->rhki", batch["intrinsics"], batch["joints_3d"])
    assert_allclose(projected[..., :2] / projected[..., 2:], batch["joints_2d"], atol=0.01)


def test_a_mask_is_pasted_into_the_full_frame_and_brings_its_box(store, capture, keys):
    sample = hgn.open(store).select("hand_mask").stream("full")[keys[7]]
    x, y = crop_corner(capture, keys[7])
    mask = source.image(capture, "hand_mask", keys[7])
    assert mask.any()
    assert_array_equal(sample["hand_mask"], np.pad(mask, ((y, 600 - y), (x, 1280 - x))))
    assert sample["mask_box"].tolist() == [x, y, 640, 480]
    assert hgn.open(store)[7]["mask_box"].tolist() == [0, 0, 640, 480]


def test_colour_is_never_pasted(store):
    ds = hgn.open(store)
    assert len(ds.stream("full").where(has_rgb_augmented=True)) == 0
    with pytest.raises(hgn.HgnError, match="in the stream 'full'"):
        ds.stream("full").select("rgb_augmented")
    with pytest.raises(hgn.HgnError, match="in the stream 'full'"):
        ds.select("rgb_augmented").stream("full")


def test_crops_are_cut_from_full_frames_until_their_own_files_come(capture, keys, tmp_path):
    convert(source.archives(capture, 1, 1, 2), tmp_path, workers=1)
    ds, key = hgn.open(tmp_path), keys[3]
    x, y = crop_corner(capture, key)
    crop = ds.stream("crop")
    assert_array_equal(crop[key]["depth"], source.image(capture, "depth_crop", key))
    assert_array_equal(crop[key]["rgb"], source.image(capture, "rgb", key)[y:, x:][:480, :640])
    with pytest.raises(hgn.HgnError, match=r"\.stream\('full'\)"):
        crop.encoded(key)

    convert(source.archives(capture, 1, 4), tmp_path, workers=1)
    ds = hgn.open(tmp_path)
    assert ds[key]["rgb"].shape == (1080, 1920, 3), "appending changed the default stream"
    assert ds.stream("crop").encoded(key) == source.members(capture)["rgb_crop", key]


def test_labels_alone_are_in_the_full_frame_and_can_follow_the_crop(capture, keys, tmp_path):
    convert(source.archives(capture, 1, 2), tmp_path, workers=1)
    ds = hgn.open(tmp_path)
    joints = np.array(source.annotation(capture, keys[0])["hand"]["projected_2D_pose_per_cam"])
    assert_array_equal(ds[0]["joints_2d"][0], joints)
    assert_array_equal(ds.stream("crop")[0]["joints_2d"][0], joints - crop_corner(capture, keys[0]))
