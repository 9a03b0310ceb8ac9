"""Annotations from each revision of the authors' code, and damaged ones."""

import codecs
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hograspnet_io
from hgn_converters import convert
from hgn_converters.hograspnet.converter import HOGraspNet
from hgn_schemas.fields import FIELDS
from hograspnet_io.errors import DamagedMemberError
from support.command import hgn
from support.hograspnet_files import (
    View,
    archive_name,
    dump,
    encode,
    write_download,
    write_zip,
)

VIEW = View("sub2")
SOUND = VIEW.annotation()
ABSENT = object()
NAN = float("nan")
EXTRINSIC = np.array(SOUND["calibration"]["extrinsic"])
TEMPLATE = "손 자세"


def edited(changes, view=VIEW):
    """An annotation with other values at dotted paths. A function maps the present value."""
    annotation = view.annotation()
    for path, value in changes.items():
        *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
        holder = annotation
        for step in parents:
            holder = holder[step]
        if value is ABSENT:
            del holder[last]
        else:
            holder[last] = value(np.array(holder[last])).tolist() if callable(value) else value
    return annotation


def convert_one(folder, data):
    download = write_download(folder / "in", [VIEW], replace={VIEW.member(): data})
    report = convert(download, folder / "store", workers=1)
    return hograspnet_io.open(folder / "store"), str(report)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return convert_one(tmp_path_factory.mktemp("released"), dump(SOUND))[0]


def assert_same_labels(ds, released, but=()):
    found, expected = ds[0], released[0]
    for name in expected.keys() - set(but):
        if isinstance(expected[name], np.ndarray) and expected[name].dtype.kind == "f":
            tolerance = 1e-3 if name == "joints_2d" else 1e-6
            assert_allclose(found[name], expected[name], atol=tolerance, err_msg=name)
        else:
            assert np.array_equal(found[name], expected[name]), name


UNSTARRED = "info kinect_camera infrared_camera images.id images.date_created object.marker_count"
UNSTARRED += " object.markers_data object.pose_data object.6D_pose_per_cam annotations.0.id"
UNSTARRED += " annotations.0.image_id annotations.0.type Mesh.0.id Mesh.0.image_id"
EQUIVALENT = {
    "NaN markers": {"object.markers_data": [[NAN, NAN, NAN], [1.0, float("-inf"), 2.0]]},
    "string intrinsic": {"calibration.intrinsic": "948.9666,940.9323,960.4479,548.9538"},
    "flat extrinsic": {"calibration.extrinsic": np.ravel},
    "mm extrinsic": {"calibration.extrinsic": (EXTRINSIC * (1, 1, 1, 10)).tolist()},
    "mm object": {"Mesh.0.object_mat": SOUND["object"]["pose_data"]},
    "contact under Mesh": {"contact": ABSENT, "Mesh.0.contact": SOUND["contact"]},
    "string ids": {
        "annotations.0.class_id": "7",
        "Mesh.0.class_id": "07",
        "images.frame_num": "12",
    },
    "number ids": {"object.id": 5, "actor.id": 3},
    "bare actor id": {"actor.id": "3"},
    "string heights": {"actor.height": "163", "actor.handsize": "17.5"},
    "unstarred keys absent": dict.fromkeys(UNSTARRED.split(), ABSENT),
    "template object pose per camera": {"object.6D_pose_per_cam": TEMPLATE},
}


@pytest.mark.parametrize("changes", EQUIVALENT.values(), ids=EQUIVALENT)
def test_a_variant_gives_the_same_row(tmp_path, released, changes):
    ds, _ = convert_one(tmp_path, dump(edited(changes)))
    assert_same_labels(ds, released)
    assert ds.subjects.equals(released.subjects)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp949"])
@pytest.mark.parametrize("changes", [{}, EQUIVALENT["NaN markers"]], ids=["plain", "NaN"])
def test_any_encoding_gives_the_same_row(tmp_path, released, encoding, changes):
    ds, _ = convert_one(tmp_path, dump(edited(changes), encoding))
    assert_same_labels(ds, released)
    (subject,) = ds.subjects.to_pylist()
    assert (subject["age_range"], subject["height"]) == ("20", 1.63)


def assert_missing(row, *flags):
    for flag in flags:
        assert not row[flag].any()
        for name in row.keys() & {name for name, field in FIELDS.items() if field.valid == flag}:
            assert np.isnan(row[name]).all(), name


@pytest.mark.parametrize("contact", [None, ABSENT, [], TEMPLATE, [TEMPLATE]])
def test_no_contact_is_missing_and_not_zero(tmp_path, released, contact):
    ds, _ = convert_one(tmp_path, dump(edited({"contact": contact})))
    assert_missing(ds[0], "contact_valid")
    assert_same_labels(ds, released, but=("contact", "contact_valid"))


def test_contact_as_squared_distances_is_scaled_as_in_the_release(tmp_path):
    ds, _ = convert_one(tmp_path, dump(edited({"contact": [2.0, 8.0, 0.0] + [-1.0] * 775})))
    assert ds[0]["contact"][0].tolist() == [0.75] + [0] * 777


UNPLACED = {
    "no hand section": {"hand": ABSENT},
    "no hand section, mm extrinsic": {"hand": ABSENT, **EQUIVALENT["mm extrinsic"]},
    # The authors' estimate of the scale divides by a bone's components, which can be near zero.
    "negative scale": {"hand.mano_scale": -31.0},
    "huge scale": {"hand.mano_scale": 412.0},
    "tiny scale": {"hand.mano_scale": 0.3},
}


@pytest.mark.parametrize("changes", UNPLACED.values(), ids=UNPLACED)
def test_without_a_usable_scale_only_the_placement_is_missing(tmp_path, released, changes):
    ds, report = convert_one(tmp_path, dump(edited(changes)))
    assert_missing(ds[0], "placement_valid")
    assert_same_labels(ds, released, but=("placement_valid", "hand_scale", "camera_from_hand"))
    assert "placement_valid is false" in report


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
@pytest.mark.parametrize("hand", [ABSENT, dict.fromkeys(SOUND["hand"], TEMPLATE)], ids=["", "hand"])
def test_template_strings_make_an_unlabelled_row(tmp_path, hand, encoding):
    paths = [f"Mesh.0.mano_{name}" for name in ("side", "trans", "pose", "betas")]
    changes = dict.fromkeys([*paths, "annotations.0.data", "Mesh.0.object_mat"], TEMPLATE)
    changes |= {"annotations.0.class_id": "65", "Mesh.0.class_id": "65"}
    ds, report = convert_one(tmp_path, dump(edited(changes | {"hand": hand}), encoding))
    flags = (f"{name}_valid" for name in ("hand", "mano", "placement", "contact", "object"))
    assert_missing(ds.stream("full")[0], *flags)
    assert "hand_valid is false" in report
    assert hgn("verify", tmp_path / "store", "--source", tmp_path / "in").code == 0


def test_an_unlabelled_row_needs_no_crop_and_keeps_its_full_frame(tmp_path):
    files = {VIEW.member(name): None for name in ("rgb_crop", "rgb_aug", "depth_crop")}
    files[VIEW.member()] = dump(edited({"annotations.0.data": TEMPLATE, "hand": ABSENT}))
    download = write_download(tmp_path / "in", [VIEW, View(frame=13)], (1, 2, 4), files)
    convert(download, tmp_path / "store", workers=1)
    ds = hograspnet_io.open(tmp_path / "store")
    assert ds.stream("full").encoded(VIEW.key) == VIEW.file("rgb")
    assert VIEW.key not in ds.where(has_rgb=True)
    assert np.isnan(ds.select("intrinsics")[VIEW.key]["intrinsics"][:2, 2]).all()


def test_a_root_repeated_through_a_trial_gives_way_to_joint_0(tmp_path):
    views = [View(frame=frame) for frame in (3, 4, 9)]
    root = {"hand.mano_xyz_root": views[0].annotation()["hand"]["mano_xyz_root"]}
    files = {view.member(): dump(edited(root, view)) for view in views}
    report = convert(
        write_download(tmp_path / "in", views, replace=files), tmp_path / "s", workers=1
    )
    assert "2 rows of S03: mano_xyz_root was repeated" in str(report)
    for view in views:
        placement = hograspnet_io.open(tmp_path / "s")[view.key]["camera_from_hand"]
        assert_allclose(placement[0, :3, 3], view.joints[0] / 100, atol=1e-6)


def test_the_folder_names_the_subject_and_other_claims_are_reported(tmp_path):
    view = View(subject=101)
    members = {view.member(): dump(edited({"actor.id": "S48"}, view))}
    archive = write_zip(tmp_path / archive_name(48, 2), members)
    report = str(convert(archive, tmp_path / "store", workers=1))
    assert hograspnet_io.open(tmp_path / "store")[view.key]["subject"] == "S101"
    assert "actor.id says subject 48" in report
    assert f"{archive.name} holds folders named for S101" in report


ALL_IN_MILLIMETRES = {
    "annotations.0.data": lambda joints: joints * 10,
    "hand.3D_pose_per_cam": lambda joints: joints * 10,
    "hand.mano_xyz_root": lambda root: root * 10,
    **EQUIVALENT["mm extrinsic"],
}
DAMAGED = [
    ({"annotations.0.data.0.5.0": 30.0}, "does not take annotations[0].data to 3D_pose_per_cam"),
    ({"hand.projected_2D_pose_per_cam": lambda pixels: pixels + 0.5}, "does not project"),
    ({"hand.mano_xyz_root": lambda root: root + 0.1}, "mano_xyz_root is not joint 0"),
    ({"object.id": "06"}, "object.id is '06', and the path says 5"),
    ({"annotations.0.class_id": 10}, "annotations[0].class_id is 10"),
    ({"Mesh.0.class_id": "10"}, "Mesh[0].class_id is '10'"),
    ({"images.frame_num": 13}, "images.frame_num is 13"),
    (ALL_IN_MILLIMETRES, "a unit may be wrong"),
    ({"annotations.0.data.0.3.1": NAN}, "annotations[0].data holds NaN"),
    ({"hand.3D_pose_per_cam.0.0": NAN}, "3D_pose_per_cam holds NaN"),
    ({"Mesh.0.mano_pose.0.44": float("inf")}, "mano_pose holds NaN, infinity"),
    ({"Mesh.0.object_mat.1.3": NAN}, "object_mat holds NaN"),
    ({"hand.mano_scale": NAN}, "mano_scale holds NaN"),
    ({"contact.7": NAN}, "contact holds NaN"),
    ({"contact.7": 1.5}, "contact is outside 0 to 1"),
    ({"contact.7": ABSENT}, "contact is not 778 numbers"),
    ({"Mesh.0.mano_trans.0.0": 1e200}, "far too large"),
    ({"Mesh.0.mano_pose.0.0": "0.1"}, "mano_pose is not 45 numbers"),
    ({"Mesh.0.mano_betas": [["0.1"] * 10]}, "mano_betas is not 10 numbers"),
    ({"calibration.intrinsic": None}, "intrinsic is missing or null"),
    ({"Mesh.0.object_mat": np.transpose}, "transposed"),
    ({"Mesh.0.mano_side": "left"}, "only right hands"),
    ({"calibration.intrinsic": np.transpose}, "not a pinhole matrix"),
    ({"calibration.intrinsic": TEMPLATE}, "neither a matrix nor fx,fy,cx,cy"),
    ({"calibration.extrinsic": TEMPLATE}, "extrinsic is not 3 x 4 numbers"),
    ({"calibration": ABSENT}, "calibration"),
]


def refusal(folder, views, files, kinds=(2,)):
    download = write_download(folder / "in", views, kinds, files)
    result = hgn("convert", download, "-o", folder / "store", "--workers", "1")
    assert result.code == 1
    return result.err


@pytest.mark.parametrize(("changes", "cause"), DAMAGED, ids=[cause for _, cause in DAMAGED])
def test_a_failed_check_names_the_archive_the_member_and_the_cause(tmp_path, changes, cause):
    message = refusal(tmp_path, [VIEW], {VIEW.member(): dump(edited(changes))})
    assert all(text in message for text in (archive_name(3, 2), VIEW.member(), cause)), message


def test_a_grasp_that_the_object_never_has_is_refused(tmp_path):
    assert "no grasp 1 of object 5" in refusal(tmp_path, [View(grasp=1)], {})


def test_the_camera_that_disagrees_with_the_others_is_blamed(tmp_path):
    views = [View("mas"), View("sub1"), View("sub3")]
    odd = dump(edited({"Mesh.0.mano_betas": lambda betas: betas + 0.1}, views[0]))
    message = refusal(tmp_path, views, {views[0].member(): odd})
    assert "1 fault" in message
    assert f"{views[0].member()}: its world labels differ" in message


@pytest.mark.parametrize(
    ("kind", "folder", "content", "cause"),
    [
        (2, "annotation", dump(SOUND)[:9000], "not valid JSON"),
        (3, "hand_mask", None, "missing"),
        (3, "obj_mask", encode(".png", np.zeros((48, 64), np.uint8)), "64 x 48, not 640 x 480"),
        (4, "depth_crop", encode(".png", np.zeros((480, 640), np.uint8)), "16-bit"),
        (4, "rgb_aug", VIEW.file("rgb_aug")[:-900], "not a sound JPEG"),
    ],
    ids=["json", "absent", "size", "8-bit depth", "jpeg"],
)
def test_a_damaged_file_is_named_and_can_be_skipped(tmp_path, kind, folder, content, cause):
    other = View(frame=13)
    message = refusal(tmp_path, [VIEW, other], {VIEW.member(folder): content}, {2, kind})
    assert all(text in message for text in (archive_name(3, kind), VIEW.member(folder), cause))
    convert(tmp_path / "in", tmp_path / "store", skip_bad=True, workers=1)
    ds = hograspnet_io.open(tmp_path / "store")
    assert ds.frames["key"].to_pylist() == [other.key]
    assert [fault.key for fault in ds.skipped] == [VIEW.key]


def assert_refused_or_finite(data):
    labels = HOGraspNet().read_labels([(VIEW.key, data)], {})
    assert [*labels.faults, *labels.columns["key"]] == [VIEW.key]
    for name, values in labels.arrays.items():
        flag = FIELDS[name].valid
        assert np.isfinite(values[labels.arrays[flag]] if flag else values).all(), name


def paths_in(value, prefix=""):
    steps = value if isinstance(value, dict) else range(1) if isinstance(value, list) else ()
    for step in steps:
        yield f"{prefix}{step}"
        yield from paths_in(value[step], f"{prefix}{step}.")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from(list(paths_in(SOUND))), st.just(ABSENT) | json_values)
def test_any_value_anywhere_gives_a_finite_row_or_a_fault(path, value):
    assert_refused_or_finite(json.dumps(edited({path: value})).encode())


@settings(max_examples=200)
@given(st.integers(0, 12_000), st.integers(0, 9), st.binary(max_size=4))
def test_any_changed_bytes_give_a_finite_row_or_a_fault(start, length, inserted):
    data = VIEW.file("annotation")
    assert_refused_or_finite(data[:start] + inserted + data[start + length :])


HEADER = "Subject,Age,Sex,Height(cm),Handsize(cm)\r\n"


def test_the_subject_table_may_come_from_a_spreadsheet():
    text = HEADER.replace(",", ";") + "3,0;41,0;M;168;17,5\r\n;;;;\r\n4;NaN;F;;n/a\r\n"
    assert HOGraspNet().read_context("", codecs.BOM_UTF8 + text.encode()) == {
        "S03": {"age": 41, "sex": "M", "height": 1.68, "hand_length": 0.175},
        "S04": {"sex": "F"},
    }


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("3,41,M,tall,17.5", "line 2: cannot read 'tall'"),
        ("3,41,M,168,17.5\n3,42,M,168,17.5", "line 3: subject 3 is listed twice"),
        ("", "no rows"),
    ],
)
def test_a_damaged_subject_table_names_the_line(rows, cause):
    with pytest.raises(DamagedMemberError, match=cause):
        HOGraspNet().read_context("", (HEADER + rows).encode())
