"""A sound HOGraspNet download: every stored value against the truth that it was made from."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import hograspnet_io
from hgn_converters import convert
from hograspnet_io.errors import HgnError
from support.command import hgn
from support.hograspnet_files import (
    EXTRINSICS,
    MODEL_JOINTS,
    MODEL_VERTICES,
    OBJECT_NAMES,
    TETRAHEDRON,
    View,
    apply,
    archive_name,
    write_download,
    write_models,
)

MICRON = 1e-6
VIEWS = [
    View("mas"),
    View("sub1", mask_mode="RGB"),
    View("sub2", mask_mode="1"),
    View("sub3", mask_mode="P"),
    View("mas", object_id=16, grasp=14, near=(-60, -34, 68)),
    View("mas", object_id=24, grasp=1, subject=74, near=(62, 35, 68)),
]
each_view = pytest.mark.parametrize("view", VIEWS, ids=lambda view: view.key)


def decoded(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def assert_same_picture(found, expected):
    """JPEG decoders may round differently, but a shift of one pixel differs by far more."""
    assert abs(found.astype(int) - expected).max() <= 3


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    folder = write_download(tmp_path_factory.mktemp("download"), VIEWS, kinds=(1, 2, 3, 4))
    write_models(folder)
    return folder


@pytest.fixture(scope="module")
def converted(download, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    convert(download, folder, workers=1)
    return folder


@pytest.fixture(scope="module")
def ds(converted):
    return hograspnet_io.open(converted)


def test_identity_comes_from_the_path(ds):
    assert sorted(ds.frames["key"].to_pylist()) == sorted(view.key for view in VIEWS)
    expected = {
        "subject": "S03",
        "sequence": "231023_S03_obj_05_grasp_7/trial_0",
        "camera": "sub2",
        "frame": 12,
        "date": "2023-10-23",
        "trial": 0,
        "grasp_id": 7,
        "object_id": 5,
        "object_name": "wine_glass",
        "depth_scale": 0.001,
        "calibration_error": 0.6,
    }
    assert ds.select(*expected)[VIEWS[2].key] == expected


@each_view
def test_joints_are_metres_in_the_rows_own_camera(ds, view):
    row = ds.select("joints_3d", "camera_from_world", "hand_valid", "hand_side")[view.key]
    assert_allclose(row["joints_3d"], [view.joints / 100], atol=MICRON)
    assert row["hand_valid"].tolist() == [True]
    assert view.key in ds.where(hand_side="right")
    assert_array_equal(row["camera_from_world"][:3, :3], EXTRINSICS[view.camera][:, :3])
    assert_allclose(row["camera_from_world"][:, 3], [*EXTRINSICS[view.camera][:, 3] / 100, 1])


@each_view
def test_camera_from_hand_places_the_models_vertices_with_their_scale(ds, view):
    row = ds[view.key]
    (placement,) = row["camera_from_hand"]
    expected = view.in_camera(view.hand_in_world(MODEL_VERTICES)) / 100
    assert_allclose(apply(placement, MODEL_VERTICES), expected, atol=MICRON)
    assert_allclose(apply(placement, MODEL_JOINTS), row["joints_3d"][0], atol=MICRON)
    assert_allclose(row["hand_scale"], [10 / view.fit["scale"]])
    nearest, _ = Rotation.align_vectors(placement[:3, :3].T, np.eye(3))
    assert_allclose(row["mano_root"][0], nearest.as_rotvec(), atol=1e-9)


@each_view
def test_pose_shape_and_contact_keep_their_precision(ds, view):
    row = ds[view.key]
    for field, name in (("mano_pose", "pose"), ("mano_betas", "betas"), ("contact", "contact")):
        assert_array_equal(row[field], [view.fit[name].astype(np.float32)])
    assert all(row[f"{name}_valid"].all() for name in ("mano", "placement", "contact", "object"))


@each_view
def test_camera_from_object_places_the_stores_mesh(ds, view):
    scale = {5: 0.8296698468, 16: 0.43, 24: 1}[view.object_id]
    row = ds[view.key]
    placed = apply(row["camera_from_object"][0], ds.mesh(row["object_name"]).vertices)
    expected = view.in_camera(apply(view.fit["object_mat"], scale * TETRAHEDRON)) / 100
    assert_allclose(placed, expected, atol=MICRON)
    assert row["object_ids"].tolist() == [view.object_id]


def test_meshes_have_their_scales_and_textures(ds):
    scales = {5: 0.8296698468, 11: 0.1035083229, 13: 0.6706711338, 16: 0.43}
    for number in OBJECT_NAMES:
        mesh = ds.mesh(number)
        assert_allclose(mesh.vertices, TETRAHEDRON * scales.get(number, 1) / 100)
        assert mesh.faces.tolist() == [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]
        assert decoded(mesh.texture)[0, 0, 0] == number
        assert decoded(mesh.normal_map)[0, 0, 0] == 128


def test_two_of_the_crops_are_clamped_to_the_frame():
    assert [view.crop_origin.tolist() for view in VIEWS[4:]] == [[0, 0], [1280, 600]]


@each_view
def test_intrinsics_and_pixels_follow_the_stream(ds, view):
    names = "intrinsics", "joints_2d", "image_box"
    crop, full = (ds.stream(name).select(*names)[view.key] for name in ("crop", "full"))
    assert_array_equal(full["intrinsics"], view.intrinsics)
    assert_array_equal(full["joints_2d"], [view.pixels])
    assert full["image_box"].tolist() == [0, 0, 1920, 1080]
    shifted = view.intrinsics
    shifted[:2, 2] -= view.crop_origin
    assert_allclose(crop["intrinsics"], shifted)
    assert_allclose(crop["joints_2d"], [view.pixels - view.crop_origin])
    assert crop["image_box"].tolist() == [*view.crop_origin, 640, 480]


@each_view
def test_pixels_are_exact(ds, view):
    full = ds.stream("full")
    assert ds.encoded(view.key) == view.file("rgb_crop")
    assert ds.encoded(view.key, "rgb_augmented") == view.file("rgb_aug")
    assert full.encoded(view.key) == view.file("rgb")
    row = ds[view.key]
    assert_same_picture(row["rgb"], decoded(view.file("rgb_crop")))
    assert_array_equal(row["depth"], view.crop(view.depth()), strict=True)
    assert_array_equal(full[view.key]["depth"], view.depth(), strict=True)
    assert_array_equal(row["hand_mask"], view.hand_mask() * np.uint8(255), strict=True)
    assert_array_equal(row["object_mask"], view.object_mask() * np.uint8(255), strict=True)


@each_view
def test_masks_are_pasted_into_the_full_frame_with_their_box(ds, view):
    row = ds.stream("full").select("hand_mask")[view.key]
    assert row["mask_box"].tolist() == [*view.crop_origin, 640, 480]
    assert row["hand_mask"].shape == (1080, 1920)
    assert_array_equal(view.crop(row["hand_mask"]) == 255, view.hand_mask())
    assert np.count_nonzero(row["hand_mask"]) == view.hand_mask().sum()


@pytest.mark.parametrize(
    "kinds",
    [own for count in range(4) for own in itertools.combinations((1, 3, 4), count)],
    ids=str,
)
def test_any_archives_may_come_with_the_labels(download, tmp_path, kinds):
    view = VIEWS[-1]
    convert([download / archive_name(74, kind) for kind in (2, *kinds)], tmp_path, workers=1)
    ds = hograspnet_io.open(tmp_path)
    gives = {1: {"rgb", "depth"}, 3: {"hand_mask", "object_mask"}, 4: {"rgb", "depth"}}
    gives[4].add("rgb_augmented")
    crop = ds.stream("crop")[view.key]
    images = {name for name, value in crop.items() if np.shape(value)[:2] == (480, 640)}
    assert images == set().union(*(gives[kind] for kind in kinds))
    assert_allclose(crop["joints_2d"], [view.pixels - view.crop_origin])
    assert ("rgb" in ds.stream("full")[view.key]) == (1 in kinds)
    if "rgb" in images:
        assert "rgb" in ds[view.key]
        assert_array_equal(crop["depth"], view.crop(view.depth()))
    if 1 in kinds and 4 not in kinds:
        assert_same_picture(crop["rgb"], view.crop(decoded(view.file("rgb"))))


def test_the_store_verifies_against_its_sources(converted, download):
    result = hgn("verify", converted, "--source", download)
    assert result.code == 0, result


def test_info_says_that_distortion_is_unverified(converted, ds):
    assert "unverified" in hgn("info", converted).out
    assert not ds.info.synthetic
    assert not ds.info.redistributable


def test_only_some_subjects_and_fields(download, tmp_path):
    options = "--subjects", "74", "--fields", "depth,joints_3d", "--workers", "1"
    assert hgn("convert", download, "-o", tmp_path, *options).code == 0
    ds = hograspnet_io.open(tmp_path)
    assert ds.frames["key"].to_pylist() == [VIEWS[-1].key]
    assert_allclose(ds[0]["joints_3d"], [VIEWS[-1].joints / 100], atol=MICRON)
    assert_array_equal(ds[0]["depth"], VIEWS[-1].crop(VIEWS[-1].depth()))
    assert not {"rgb", "hand_mask", "contact", "mano_pose"} & ds[0].keys()
    with pytest.raises(HgnError, match="no field 'contact'"):
        ds.select("contact")


def test_the_same_trial_on_two_dates_is_two_rows(tmp_path):
    views = [View(), replace(View(), date="230905")]
    convert(write_download(tmp_path / "in", views), tmp_path / "store", workers=1)
    ds = hograspnet_io.open(tmp_path / "store")
    for view in views:
        assert_allclose(ds[view.key]["joints_3d"], [view.joints / 100], atol=MICRON)


def test_the_real_subject_table_overrides_the_annotations(samples, tmp_path):
    table = samples / "hograspnet" / "HOGraspNet_subject_info.csv"
    convert([write_download(tmp_path / "in", [View()]), table], tmp_path / "store", workers=1)
    subjects = hograspnet_io.open(tmp_path / "store").subjects.to_pylist()
    assert next(row for row in subjects if row["subject"] == "S03") == {
        "subject": "S03",
        "age": 41,
        "age_range": "20",
        "sex": "M",
        "height": 1.68,
        "hand_length": 0.175,
    }
