"""The layout, labels and arguments of the synthetic capture."""

import codecs
import io
import re
import zipfile
from collections import Counter, defaultdict

import numpy as np
import pytest
import trimesh
from PIL import Image

import hograspnet_io as hgn
from hgn_converters import convert
from hgn_converters.hograspnet.facts import OBJECTS, S3_TEST_OBJECTS, S4_TEST_GRASPS, SYNTHETIC_MARK
from hgn_converters.synth import synthesise
from hgn_converters.synth.pictures import studio
from hograspnet_io.errors import HgnError
from support.synthetic import (
    IMAGE_FOLDERS,
    KINDS,
    contents,
    hand_object_cm,
    hand_world_cm,
    image_name,
    members,
    moved,
    projected,
    read_capture,
    read_meshes_cm,
    read_views,
)

TINY = {"subjects": 2, "sequences": 1, "max_frames": 1}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    summary = synthesise(folder, subjects=1, sequences=2, max_frames=1)
    capture = read_capture(folder)
    capture.summary = summary
    return capture


@pytest.fixture(scope="module")
def many_views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    synthesise(folder, subjects=1, sequences=107, max_frames=6, images=False)
    return read_views(folder)


@pytest.fixture(scope="module")
def meshes_cm(capture):
    return read_meshes_cm(capture.folder)


def test_the_folder_looks_like_the_download(capture):
    assert {path.name for path in capture.folder.iterdir()} == {
        *(f"GraspNet_S1_{kind}.zip" for kind in KINDS),
        "HOGraspNet_obj_models.zip",
        "HOGraspNet_subject_info.csv",
    }
    assert set(capture.summary.files) == set(capture.folder.iterdir())
    assert capture.summary.views == len(capture.views)
    for kind in set(KINDS) - {KINDS[1]}:
        folders = [folder for folder, (owner, _) in IMAGE_FOLDERS.items() if owner == kind]
        expected = {image_name(view, folder) for view in capture.views for folder in folders}
        assert set(capture.zips[kind]) == expected
    for path in capture.folder.glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            assert {member.compress_type for member in archive.infolist()} == {zipfile.ZIP_DEFLATED}


def test_the_subject_table_agrees_with_the_labels(capture):
    header, row, end = (capture.folder / "HOGraspNet_subject_info.csv").read_bytes().split(b"\r\n")
    actor = capture.views[0].label["actor"]
    assert (header, end) == (b"Subject,Age,Sex,Height(cm),Handsize(cm)", b"")
    assert row.decode().split(",")[2:] == [str(actor[key]) for key in ("sex", "height", "handsize")]


def test_annotations_have_the_released_form(capture):
    view = capture.views[0]
    label, mesh = view.label, view.label["Mesh"][0]
    assert view.raw.startswith(codecs.BOM_UTF8 + b'{\n\t"info": {\n\t\t"name"')
    assert re.search("[가-힣]", view.raw.decode())
    assert " ".join(label) == (
        "info actor kinect_camera infrared_camera images object calibration annotations Mesh "
        "hand contact"
    )
    assert label["info"]["name"] == SYNTHETIC_MARK
    assert 10.1 < label["hand"]["mano_scale"] < 12
    for values, shape in (
        (label["annotations"][0]["data"], (1, 21, 3)),
        (label["calibration"]["extrinsic"], (3, 4)),
        (label["contact"], (778,)),
        (mesh["object_mat"], (4, 4)),
        (mesh["mano_trans"], (1, 3)),
        (mesh["mano_pose"], (1, 45)),
        (mesh["mano_betas"], (1, 10)),
    ):
        assert np.shape(values) == shape
        assert np.array_equal(np.float32(values), values)


def test_labels_agree_with_each_other_and_with_their_paths(many_views):
    world_fields = {}
    for view in many_views:
        label, hand, mesh = view.label, view.label["hand"], view.label["Mesh"][0]
        joints_world = label["annotations"][0]["data"][0]
        extrinsic = np.array(label["calibration"]["extrinsic"])
        joints_px = projected(view, hand["3D_pose_per_cam"])
        assert abs(moved(extrinsic, joints_world) - hand["3D_pose_per_cam"]).max() < 1e-4
        assert abs(joints_px - hand["projected_2D_pose_per_cam"]).max() < 1e-3
        camera_from_object = label["object"]["6D_pose_per_cam"][:3]
        assert abs(extrinsic @ mesh["object_mat"] - camera_from_object).max() < 1e-4
        assert hand["mano_xyz_root"] == joints_world[0]
        assert 18 < hand["3D_pose_per_cam"][0][2] < 140

        assert label["object"]["id"] == view.object
        assert label["images"]["frame_num"] == int(view.frame)
        assert label["annotations"][0]["class_id"] == mesh["class_id"] == int(view.grasp)
        assert int(view.grasp) in OBJECTS[int(view.object)].grasps
        fields = (joints_world, mesh, label["contact"])
        assert world_fields.setdefault((view.sequence, view.trial, view.frame), fields) == fields


def test_cameras_are_sheared_and_recalibrated(many_views):
    extrinsics = defaultdict(set)
    for view in many_views:
        extrinsics[view.camera].add(tuple(np.ravel(view.label["calibration"]["extrinsic"])))
    assert tuple(np.eye(3, 4).ravel()) in extrinsics["mas"]
    assert {camera: len(found) for camera, found in extrinsics.items()} == {
        "mas": 2,
        "sub1": 3,
        "sub2": 3,
        "sub3": 3,
    }
    for extrinsic in extrinsics["sub1"]:
        stretches = np.linalg.svd(np.reshape(extrinsic, (3, 4))[:, :3], compute_uv=False)
        assert 0.01 < abs(stretches - 1).max() < 0.06


def test_the_capture_is_as_sparse_as_the_real_one(many_views):
    trials, cameras, frames = defaultdict(set), defaultdict(set), defaultdict(set)
    for view in many_views:
        trials[view.sequence].add(int(view.trial))
        cameras[view.sequence, view.trial].add(view.camera)
        frames[view.sequence, view.trial].add(int(view.frame))
    seen_by = Counter((view.sequence, view.trial, view.frame) for view in many_views)
    shares = np.bincount(list(seen_by.values()))[1:] / len(seen_by)

    assert shares == pytest.approx([0.32, 0.22, 0.18, 0.28], abs=0.07)
    assert len(trials) == 107
    assert len({(view.object, view.grasp) for view in many_views}) == 90
    assert {len(numbers) for numbers in trials.values()} == {1, 2, 3, 4}
    assert any(0 not in numbers for numbers in trials.values())
    assert any(max(numbers) - min(numbers) >= len(numbers) for numbers in trials.values())
    assert any("mas" not in names for names in cameras.values())
    assert any(max(numbers) - min(numbers) >= len(numbers) for numbers in frames.values())
    assert max(map(len, frames.values())) == 6


def test_a_default_capture_reaches_every_side_of_every_protocol(tmp_path):
    progress = []
    summary = synthesise(tmp_path, images=False, on_progress=lambda *done: progress.append(done))
    assert summary.subjects == (1, 74, 10)
    assert 150 <= summary.views <= 300
    assert progress == [(0, 3), (1, 3), (2, 3), (3, 3)]
    assert len(list(tmp_path.glob("GraspNet_*"))) == 3
    views = read_views(tmp_path)
    for subject in ("01", "74", "10"):
        assert {
            (int(view.object) in S3_TEST_OBJECTS, int(view.grasp) in S4_TEST_GRASPS)
            for view in views
            if view.subject == subject
        } == {(False, False), (True, False), (False, True)}


def test_the_model_gives_the_joints_from_the_written_parameters(many_views):
    for view in many_views[::15]:
        assert abs(hand_world_cm(view)[1] - view.label["annotations"][0]["data"][0]).max() < 1e-4


def test_few_frames_are_mostly_of_the_hold(many_views):
    trials = defaultdict(dict)
    for view in many_views:
        trials[view.sequence, view.trial][int(view.frame)] = view.label["info"]["phase"]
    order = ["reach", "hold", "release"]
    for by_frame in trials.values():
        phases = [by_frame[frame] for frame in sorted(by_frame)]
        assert phases == sorted(phases, key=order.index)
        assert 2 * phases.count("hold") >= len(phases)
    counts = Counter(view.label["info"]["phase"] for view in many_views)
    assert counts["hold"] > 0.6 * len(many_views)
    assert min(counts["reach"], counts["release"]) > 0.08 * len(many_views)


def test_the_hand_ranges_over_the_image_and_stays_in_it(many_views):
    joints = np.array([view.label["hand"]["projected_2D_pose_per_cam"] for view in many_views])
    radii = np.linalg.norm(joints.mean(axis=1) - (960, 540), axis=1)
    assert np.mean(radii < 150) > 0.1
    assert np.mean(radii > 400) > 0.05
    assert np.mean((joints > 0) & (joints < (1920, 1080))) > 0.99


@pytest.mark.parametrize("phase", ["reach", "hold", "release"])
def test_contact_follows_the_released_formula(many_views, meshes_cm, phase):
    touching = [
        view
        for view in many_views
        if view.label["info"]["phase"] == phase and sum(view.label["contact"]) > 20
    ]
    for view in touching[0], touching[-1]:
        mesh, skin = meshes_cm[int(view.object)], hand_object_cm(view)[0]
        squared = trimesh.proximity.closest_point(mesh, skin)[1] ** 2
        expected = np.where(squared < 10, 1 - squared / squared[squared < 10].max(), 0)
        assert view.label["contact"] == pytest.approx(expected, abs=1e-4)


def test_meshes_are_closed_textured_and_of_graspable_size(capture, meshes_cm):
    files = members(capture.folder / "HOGraspNet_obj_models.zip")
    assert len(files) == 4 * 30
    for item in OBJECTS.values():
        assert meshes_cm[item.id].is_volume
        assert 1.5 < meshes_cm[item.id].extents.max() < 32
        textures = re.findall(r"\S+\.jpg", files[f"{item.folder}/{item.folder}.mtl"].decode())
        assert textures == [f"{item.folder}-TPO-T-{kind}.jpg" for kind in ("DIFF", "NORM")]
        for name in textures:
            assert Image.open(io.BytesIO(files[f"{item.folder}/{name}"])).format == "JPEG"
    longest_cm = {OBJECTS[number].name: mesh.extents.max() for number, mesh in meshes_cm.items()}
    assert longest_cm["golf_ball"] == pytest.approx(4.27, abs=0.01)
    assert longest_cm["credit_card"] == pytest.approx(8.56, abs=0.01)
    # Each ring, and the mug's handle, is a hole that a finger fits through.
    for number, centre in (7, (5.5, 0, 4.9)), (22, (0, 0, 1)), (28, (-6.7, 2.2, 0.45)):
        assert trimesh.proximity.signed_distance(meshes_cm[number], [centre])[0] < -1


@pytest.mark.parametrize(
    ("mark", "edition", "model"),
    [
        (SYNTHETIC_MARK, "synthetic-builtin", "builtin"),
        ("hgn synthetic capture", "synthetic", "capsule"),
    ],
)
def test_the_mark_says_which_hand_was_drawn(capture, tmp_path, mark, edition, model):
    source = tmp_path / f"GraspNet_S1_{KINDS[1]}.zip"
    with zipfile.ZipFile(source, "w") as archive:
        for view in capture.views:
            archive.writestr(view.name, view.raw.replace(SYNTHETIC_MARK.encode(), mark.encode()))
    convert(source, tmp_path / "store", workers=1)
    info = hgn.open(tmp_path / "store").info
    assert (info.synthetic, info.edition) == (True, edition)
    assert (info.hand_model.name, info.hand_model.vertices) == (model, 778)


def test_bytes_depend_on_the_seed_and_not_on_workers_or_other_subjects(tmp_path):
    def written(name, **options):
        synthesise(tmp_path / name, **TINY | options)
        return contents(tmp_path / name)

    alone = written("alone")
    assert written("parallel", workers=2) == alone
    fewer = written("fewer", subjects=1, full_frames=False)
    assert "GraspNet_S1_1_Source_data.zip" not in fewer
    assert all(
        fewer[f"GraspNet_S1_{kind}.zip"] == alone[f"GraspNet_S1_{kind}.zip"] for kind in KINDS[1:]
    )
    labels = "GraspNet_S74_2_Labeling_data.zip"
    assert written("labels", images=False)[labels] == alone[labels]
    assert written("reseeded", images=False, seed=1)[labels] != alone[labels]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("subjects", 0),
        ("subjects", 100),
        ("sequences", 0),
        ("sequences", 108),
        ("distortion", -1.0),
        ("distortion", float("nan")),
        ("max_frames", 0),
        ("seed", -1),
        ("workers", -1),
    ],
)
def test_a_bad_argument_writes_nothing(tmp_path, name, value):
    with pytest.raises(HgnError, match=f"{name} cannot be {value}. Give"):
        synthesise(tmp_path / "new", **{name: value})
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("target", "cause"),
    [(".", "not empty"), ("notes.txt", "is a file"), ("notes.txt/below", "cannot write")],
)
def test_a_place_in_use_is_left_alone(tmp_path, target, cause):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(HgnError, match=cause):
        synthesise(tmp_path / target)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


def test_an_interrupted_run_leaves_no_zip(tmp_path, monkeypatch):
    on_disk = []

    def interrupt(*arguments):
        on_disk.extend(path.suffix for path in tmp_path.iterdir())
        raise KeyboardInterrupt

    monkeypatch.setattr(studio, "render", interrupt)
    with pytest.raises(KeyboardInterrupt):
        synthesise(tmp_path, **TINY)
    assert on_disk == [".partial"] * 5
    assert contents(tmp_path) == {}
