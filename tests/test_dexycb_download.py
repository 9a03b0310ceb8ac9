"""DexYCB downloads made from known poses: whole, partial and damaged."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io
from hgn_converters import convert
from hgn_converters.dexycb.converter import DexYCB
from hograspnet_io.errors import DamagedMemberError, HgnError
from support.command import hgn
from support.dexycb_files import (
    BETAS,
    MASTER,
    MODEL_JOINTS,
    OBJECT_NAMES,
    SUBJECTS,
    TETRAHEDRON,
    Take,
    apply,
    calibration_files,
    intrinsics,
    mano_name,
    master_from_camera,
    model_files,
    npz,
    write_folder,
    write_tar,
)

RIGHT = Take(unlabelled=(0,))
LEFT = Take(name="20200709_141841", side="left", ycb_ids=(9, 2, 17, 20, 21), grasped=4, frames=1)
OTHER = Take(SUBJECTS[6], "20200928_150000", ycb_ids=(17,), grasped=0, frames=1)
TAKES = [RIGHT, LEFT, OTHER]
SMALL = replace(LEFT, frames=2, serials=(MASTER,))
EXTRINSICS_FILE = "calibration/extrinsics_20200702_151821/extrinsics.yml"
INTRINSICS_FILE = f"calibration/intrinsics/{MASTER}_640x480.yml"
each_view = pytest.mark.parametrize(
    ("take", "serial"), [(take, serial) for take in TAKES for serial in take.serials]
)


@pytest.fixture(scope="module", params=["one archive", "an archive a subject"])
def converted(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dexycb")
    archives = {
        SUBJECTS[0]: RIGHT.files() | LEFT.files() | {f"{RIGHT.folder}/pose.npz": npz(pose_m=[0])},
        SUBJECTS[6]: OTHER.files(),
        "calibration": calibration_files(),
        "models": model_files(),
        "bop": {"bop/models/obj_000002.ply": b"ply", "bop/s0/test_targets_bop19.json": b"[]"},
    }
    if request.param == "one archive":
        everything = {name: data for files in archives.values() for name, data in files.items()}
        archives = {"dex-ycb-20210415": everything}
    for name, files in archives.items():
        write_tar(folder / "in" / f"{name}.tar.gz", files)
    convert(folder / "in", folder / "store", workers=1)
    return folder


@pytest.fixture(scope="module")
def ds(converted):
    return hograspnet_io.open(converted / "store")


@each_view
def test_the_hand_is_in_the_rows_own_camera(ds, take, serial):
    frame = take.frames - 1
    row, (hand, _, coefficients) = ds[take.key(serial, frame)], take.world(frame)
    camera_from_master = np.linalg.inv(master_from_camera(serial))
    assert_allclose(row["camera_from_world"], camera_from_master, atol=1e-12)
    assert_allclose(row["camera_from_hand"], [camera_from_master @ hand], atol=1e-6)
    in_world = apply(np.linalg.inv(row["camera_from_world"]), row["joints_3d"][0])
    assert_allclose(in_world, apply(hand, MODEL_JOINTS), atol=1e-6)
    table = master_from_camera(serial) @ row["camera_from_table"]
    assert_allclose(table[:3, 3], (0, 0.3, 1), atol=1e-12)
    assert_array_equal(row["intrinsics"], intrinsics(serial))
    assert_array_equal(row["mano_pca"], [coefficients.astype(np.float32)])
    assert_array_equal(row["mano_betas"], [BETAS])
    assert row["key"] in ds.where(hand_side=take.side)
    assert row["depth"][0, 0] == 800 + frame


@each_view
def test_the_grasped_object_is_first_and_spare_slots_are_missing(ds, take, serial):
    row, count = ds[take.key(serial)], len(take.ycb_ids)
    grasped = take.ycb_ids[take.grasped]
    assert (row["object_id"], row["object_name"]) == (grasped, OBJECT_NAMES[grasped])
    assert row["object_ids"][:count].tolist() == [
        grasped,
        *(n for n in take.ycb_ids if n != grasped),
    ]
    assert row["object_valid"].tolist() == [True] * count + [False] * (5 - count)
    assert np.isnan(row["camera_from_object"][count:]).all()
    poses = dict(zip(take.ycb_ids, take.world(0)[1], strict=True))
    for number, pose in zip(row["object_ids"][:count], row["camera_from_object"], strict=False):
        placed = apply(master_from_camera(serial) @ pose, ds.mesh(number).vertices)
        assert_allclose(placed, apply(poses[number], TETRAHEDRON * number), atol=1e-6)
    assert_array_equal(row["object_mask"] == 255, take.labels(serial)["seg"] == grasped)


def test_sentinels_become_nan(ds):
    row = ds[RIGHT.key(frame=0)]
    assert not any(row[name].any() for name in ("hand_valid", "mano_valid", "placement_valid"))
    for name in ("joints_3d", "joints_2d", "mano_pca", "mano_root", "camera_from_hand"):
        assert np.isnan(row[name]).all(), name
    assert len(ds.where(hand_valid=True)) == len(ds) - 2


def test_pca_weights_are_never_offered_as_angles(ds):
    with pytest.raises(HgnError, match="PCA"):
        ds.select("mano_pose")
    assert ds.info.hand_model.fingertips["left"][2] == 445


def test_the_store_verifies_against_its_sources(converted):
    result = hgn("verify", converted / "store", "--source", converted / "in")
    assert result.code == 0, result


@pytest.mark.parametrize("inner", ["", SMALL.subject, SMALL.folder])
def test_a_folder_at_any_depth_converts(tmp_path, inner):
    folder = write_folder(tmp_path / "in", SMALL.files() | calibration_files())
    sources = {folder / inner, *([folder / "calibration"] if inner else [])}
    convert(sources, tmp_path / "store", workers=1)
    row = hograspnet_io.open(tmp_path / "store")[SMALL.key()]
    assert_array_equal(row["intrinsics"], intrinsics(MASTER))


@pytest.mark.parametrize("together", [True, False])
def test_calibration_can_come_later(tmp_path, together):
    subject = write_tar(tmp_path / f"{SMALL.subject}.tar.gz", SMALL.files())
    calibration = write_tar(tmp_path / "calibration.tar.gz", calibration_files())
    store = tmp_path / "store"
    assert "no calibration" in str(convert(subject, store, workers=1))
    before = hograspnet_io.open(store)[SMALL.key()]
    assert not {"intrinsics", "camera_from_world", "mano_betas"} & before.keys()
    if not together:
        assert "convert the labels again" in str(convert(calibration, store, workers=1))
    convert([subject, calibration] if together else subject, store, workers=1)
    after = hograspnet_io.open(store)[SMALL.key()]
    assert_array_equal(after["intrinsics"], intrinsics(MASTER))
    assert_array_equal(after["mano_betas"], [BETAS])
    for name, value in before.items():
        assert_array_equal(after[name], value)


def labels_with(**changes):
    return {SMALL.member(): npz(**SMALL.labels() | changes)}


def meta_with(**changes):
    return {f"{SMALL.folder}/meta.yml": yaml.dump(SMALL.meta() | changes).encode()}


LABELS = SMALL.labels()
COLOUR = SMALL.member(pattern="color_{:06}.jpg")
DAMAGED = [
    ({f"{SMALL.folder}/meta.yml": None}, SMALL.member(), "no meta.yml"),
    ({f"{SMALL.folder}/meta.yml": b"a: [1"}, "meta.yml", "not the expected YAML"),
    ({f"{SMALL.folder}/meta.yml": b'a: "\\UFFFFFFFF"'}, "meta.yml", "not the expected YAML"),
    (meta_with(ycb_grasp_ind=5), "meta.yml", "ycb_grasp_ind"),
    (meta_with(mano_sides=["both"]), "meta.yml", "mano_sides"),
    (meta_with(ycb_ids=[9, 2, 17, 20, 21, 6]), SMALL.member(), "pose_y has the shape"),
    (meta_with(extrinsics="20200101_000000"), SMALL.member(), "no extrinsics file"),
    ({INTRINSICS_FILE: None}, SMALL.member(), "no intrinsics file"),
    ({INTRINSICS_FILE: b"color: {fx: .nan}"}, INTRINSICS_FILE, "fx"),
    ({SMALL.member(): None}, COLOUR, "label file is missing"),
    ({COLOUR: None}, COLOUR, "missing"),
    ({SMALL.member(): npz(**LABELS)[:-40]}, SMALL.member(), "not a sound npz"),
    (labels_with(joint_3d=LABELS["joint_3d"] * np.nan), SMALL.member(), "joint_3d holds NaN"),
    (labels_with(joint_2d=LABELS["joint_2d"] + 1), SMALL.member(), "does not project"),
    (labels_with(joint_3d=LABELS["joint_3d"] * 0), SMALL.member(), "in front of the camera"),
    (labels_with(joint_3d=LABELS["joint_3d"] * 1000), SMALL.member(), "in front of the camera"),
    (labels_with(pose_y=-LABELS["pose_y"]), SMALL.member(), "mirrored"),
    (labels_with(seg=LABELS["seg"].T), SMALL.member(), "seg is uint8 (640, 480)"),
    (labels_with(pose_m=np.array([{}])), SMALL.member(), "pose_m is not a whole array of numbers"),
]


@pytest.mark.parametrize(("changes", "member", "cause"), DAMAGED, ids=[each[2] for each in DAMAGED])
def test_a_fault_names_the_archive_the_member_and_the_cause(tmp_path, changes, member, cause):
    files = SMALL.files() | calibration_files([SMALL.subject]) | changes
    kept = {name: data for name, data in files.items() if data is not None}
    archive = write_tar(tmp_path / "dex-ycb-20210415.tar.gz", kept)
    result = hgn("convert", archive, "-o", tmp_path / "store", "--workers", "1")
    assert result.code == 1
    assert all(text in result.err for text in (archive.name, member, cause)), result.err


def test_the_calibration_is_yaml_that_the_safe_loader_refuses():
    with pytest.raises(yaml.YAMLError, match="python/tuple"):
        yaml.safe_load(calibration_files()[EXTRINSICS_FILE])


YAML_FILES = SMALL.files(images=False) | calibration_files()
YAML_NAMES = [f"{SMALL.folder}/meta.yml", EXTRINSICS_FILE, INTRINSICS_FILE]
YAML_NAMES += [f"calibration/mano_{mano_name(SMALL.subject)}/mano.yml"]


@settings(max_examples=150)
@given(st.sampled_from(YAML_NAMES), st.integers(0, 300), st.integers(0, 9), st.binary(max_size=3))
def test_any_changed_yaml_is_read_or_refused(name, start, length, inserted):
    data, converter = YAML_FILES[name], DexYCB()
    changed = data[:start] + inserted + data[start + length :]
    with contextlib.suppress(DamagedMemberError):
        assert converter.read_context(converter.claim(f"/{name}").key, changed) is not None
