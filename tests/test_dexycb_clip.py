"""The real DexYCB clip, against OpenCV's and NumPy's reading of its files."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io
from hgn_converters import convert
from support.command import hgn
from support.dexycb_files import (
    CLIP,
    REST_WRIST,
    real_clip_files,
    write_real_clip,
    write_tar,
)


@pytest.fixture(scope="module", params=["folder", "tar.gz"])
def converted(request, samples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    if request.param == "folder":
        source = write_real_clip(samples, folder / "in")
    else:
        source = write_tar(folder / "dex-ycb-20210415.tar.gz", real_clip_files(samples))
    convert(source, folder / "store", workers=1)
    return source, folder / "store"


def test_every_frame_is_exact(samples, converted):
    ds, clip = hograspnet_io.open(converted[1]), samples / "dexycb" / CLIP
    assert ds.frames["key"].to_pylist() == [f"{CLIP}/{frame}" for frame in range(74)]
    for frame, row in enumerate(ds):
        labels = dict(np.load(clip / f"labels_{frame:06}.npz"))
        depth = cv2.imread(clip / f"aligned_depth_to_color_{frame:06}.png", cv2.IMREAD_UNCHANGED)
        assert ds.encoded(frame) == (clip / f"color_{frame:06}.jpg").read_bytes()
        assert_array_equal(row["depth"], depth, strict=True)
        assert_array_equal(row["segmentation"], labels["seg"], strict=True)
        assert_array_equal(row["hand_mask"], (labels["seg"] == 255) * 255)
        assert_array_equal(row["object_mask"], (labels["seg"] == 6) * 255)
        assert_array_equal(row["joints_3d"], labels["joint_3d"])
        assert_array_equal(row["joints_2d"], labels["joint_2d"])
        pose = np.hstack([row["mano_root"], row["mano_pca"], row["mano_translation"]])
        assert_array_equal(pose, labels["pose_m"])
        assert_array_equal(row["camera_from_object"][:, :3], labels["pose_y"][[1, 0, 2, 3, 4]])
        wrist = row["mano_translation"][0] + REST_WRIST
        assert_allclose(row["camera_from_hand"][0, :3, 3], wrist, atol=2e-6)


def test_frame_30_has_its_known_values(samples, converted):
    row = hograspnet_io.open(converted[1])[f"{CLIP}/30"]
    wrist = row["intrinsics"] @ row["joints_3d"][0, 0]
    assert_allclose(wrist[:2] / wrist[2], (413.955, 257.948), atol=1e-3)
    under_hand = row["depth"][(row["hand_mask"] > 0) & (row["depth"] > 0)]
    assert np.median(under_hand) * row["depth_scale"] == pytest.approx(0.884)
    assert row["object_name"] == "007_tuna_fish_can"
    assert row["object_ids"].tolist() == [6, 2, 9, 17, 20]
    colour = cv2.imread(samples / "dexycb" / CLIP / "color_000030.jpg")[..., ::-1]
    assert abs(row["rgb"].astype(int) - colour).max() <= 3


def test_the_knuckles_stay_put_in_the_hands_own_frame(converted):
    """Only the root moves a knuckle, so this holds only if the root's rotation is read rightly."""
    rows = (
        hograspnet_io.open(converted[1]).select("joints_3d", "camera_from_hand").read(slice(None))
    )
    knuckles = np.insert(rows["joints_3d"][:, 0, [1, 5, 9, 13, 17]], 3, 1, axis=2)
    in_hand = np.linalg.inv(rows["camera_from_hand"][:, 0]) @ knuckles.transpose(0, 2, 1)
    assert np.ptp(in_hand, axis=0).max() < 1e-5
    assert np.ptp(knuckles, axis=0).max() > 0.1


def test_the_store_verifies_against_its_source(converted):
    source, store = converted
    result = hgn("verify", store, "--source", source)
    assert result.code == 0, result
