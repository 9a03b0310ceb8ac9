"""The synthetic capture, read with stock libraries and checked with arithmetic of its own."""

import codecs
import io
import json
import re
import zipfile
from collections import Counter, defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageDraw, ImageFilter

from hgn_converters.hograspnet.facts import OBJECTS, S3_TEST_OBJECTS, S4_TEST_GRASPS, SYNTHETIC_MARK
from hgn_converters.synth import download, motion, plan, synthesise
from hgn_converters.synth.hand import surface_points
from hograspnet_io.errors import HgnError

KINDS = ("1_Source_data", "2_Labeling_data", "3_extra_data", "4_Source_augmented")
IMAGE_FOLDERS = {
    "rgb": (KINDS[0], "jpg"),
    "depth": (KINDS[0], "png"),
    "hand_mask": (KINDS[2], "png"),
    "obj_mask": (KINDS[2], "png"),
    "rgb_crop": (KINDS[3], "jpg"),
    "rgb_aug": (KINDS[3], "jpg"),
    "depth_crop": (KINDS[3], "png"),
}
LABEL_NAME = re.compile(
    r"(?P<sequence>(?P<date>\d{6})_S(?P<subject>\d\d)_obj_(?P<object>\d\d)_grasp_"
    r"(?P<grasp>[1-9]\d?))/trial_(?P<trial>\d)/annotation/(?P<camera>mas|sub[123])/"
    r"(?P=camera)_(?P<frame>0|[1-9]\d*)\.json"
)
TINY = {"subjects": 2, "sequences": 1, "max_frames": 1}


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_views(folder):
    return [
        SimpleNamespace(
            name=name, raw=raw, label=json.loads(raw), **LABEL_NAME.fullmatch(name).groupdict()
        )
        for path in sorted(folder.glob("*_Labeling_data.zip"))
        for name, raw in members(path).items()
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def moved(matrix, points):
    matrix = np.array(matrix)
    return np.array(points) @ matrix[:3, :3].T + matrix[:3, 3]


def projected(view, points_camera):
    scaled = np.array(points_camera) @ np.array(view.label["calibration"]["intrinsic"]).T
    return scaled[:, :2] / scaled[:, 2:]


def crop_corner(view):
    joints = np.array(view.label["hand"]["projected_2D_pose_per_cam"])
    centre = (joints.min(axis=0) + joints.max(axis=0)) / 2
    return np.floor(np.clip(centre - (320, 240), 0, (1280, 600))).astype(int)


def image_name(view, folder):
    return view.name.replace("annotation", folder).replace("json", IMAGE_FOLDERS[folder][1])


def image(capture, view, folder):
    encoded = capture.zips[IMAGE_FOLDERS[folder][0]][image_name(view, folder)]
    return np.array(Image.open(io.BytesIO(encoded)))


def height_above(mesh, points):
    """Return how far points are beyond a convex mesh's faces: 0 on it, negative inside."""
    offsets = (mesh.face_normals * mesh.triangles[:, 0]).sum(axis=1)
    return (points @ mesh.face_normals.T - offsets).max(axis=1)


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    summary = synthesise(folder, subjects=1, sequences=8, max_frames=2)
    zips = {kind: members(folder / f"GraspNet_S1_{kind}.zip") for kind in KINDS}
    return SimpleNamespace(folder=folder, summary=summary, zips=zips, views=read_views(folder))


@pytest.fixture(scope="module")
def many_views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    synthesise(folder, subjects=1, sequences=90, max_frames=6, images=False)
    return read_views(folder)


@pytest.fixture(scope="module")
def meshes_cm(capture):
    files = members(capture.folder / "HOGraspNet_obj_models.zip")
    meshes = {}
    for item in OBJECTS.values():
        text = files[f"{item.folder}/{item.folder}.obj"].decode()
        rows = [line.split() for line in text.splitlines()]
        vertices = np.array([row[1:] for row in rows if row[0] == "v"], dtype=float)
        faces = [[int(c.split("/")[0]) - 1 for c in row[1:]] for row in rows if row[0] == "f"]
        meshes[item.id] = trimesh.Trimesh(vertices * item.mesh_scale, faces, process=False)
    return meshes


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
    assert 7 < label["hand"]["mano_scale"] < 10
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
        assert 25 < hand["3D_pose_per_cam"][0][2] < 110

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
    assert len(trials) == 90 > len({(view.object, view.grasp) for view in many_views})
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


def test_undoing_the_stored_pose_gives_one_right_hand(many_views):
    def rotation(axis_angle):
        angle = np.linalg.norm(axis_angle)
        return trimesh.transformations.rotation_matrix(angle, axis_angle)[:3, :3]

    rest_bones = []
    for view in [view for view in many_views if int(view.frame) >= 3][::30]:
        mesh, joints = view.label["Mesh"][0], np.array(view.label["annotations"][0]["data"][0])
        bones = []
        # MANO's order is index, middle, little, ring, thumb.
        for base, turns in zip(
            (5, 9, 17, 13, 1), np.reshape(mesh["mano_pose"], (5, 3, 3)), strict=True
        ):
            world_from_bone = rotation(mesh["mano_trans"][0])
            bones.append((joints[base] - joints[0]) @ world_from_bone)
            for joint, turn in enumerate(turns, base):
                world_from_bone = world_from_bone @ rotation(turn)
                bones.append((joints[joint + 1] - joints[joint]) @ world_from_bone)
        rest_bones.append(bones)
        # On a right hand this is the side of the palm, towards which fingers bend.
        palm_side = np.cross(joints[5] - joints[0], joints[17] - joints[0])
        assert palm_side @ (joints[8:21:4] - joints[5:18:4]).sum(axis=0) > 0
    assert np.ptp(rest_bones, axis=0).max() < 1e-3


def test_contact_is_high_when_held_and_low_when_reaching(many_views, meshes_cm):
    contact = np.array([view.label["contact"] for view in many_views])
    frames = np.array([int(view.frame) for view in many_views])
    assert contact.min() == 0
    assert contact.max() <= 1
    assert contact[frames >= 3].max(axis=1).min() > 0.8
    assert contact[frames >= 3].sum(axis=1).mean() > 4 * contact[frames == 0].sum(axis=1).mean()
    for view in many_views[::10]:
        object_from_world = np.linalg.inv(view.label["Mesh"][0]["object_mat"])
        joints = moved(object_from_world, view.label["annotations"][0]["data"][0])
        gap_cm = height_above(meshes_cm[int(view.object)], joints).min()
        # An edge can sink between skin points by a few millimetres.
        assert gap_cm > -0.4
        assert gap_cm < 3 or max(view.label["contact"]) < 0.99


def test_contact_follows_the_released_formula(meshes_cm):
    trials = plan.plan_trials(0, plan.plan_subject(0, 1), sequences=90, max_frames=6)
    trial = next(trial for trial in trials if OBJECTS[trial.object_id].name == "cracker_box")
    take = motion.animate(trial)
    skin_world = surface_points(take.world_from_capsule)[-1]
    skin = moved(np.linalg.inv(take.world_from_object[-1]), skin_world)
    squared = trimesh.proximity.closest_point_naive(meshes_cm[trial.object_id], skin)[1] ** 2
    expected = np.where(squared < 10, 1 - squared / squared[squared < 10].max(), 0)
    assert take.contact[-1] == pytest.approx(expected, abs=1e-4)


def test_meshes_are_closed_textured_and_of_graspable_size(capture, meshes_cm):
    files = members(capture.folder / "HOGraspNet_obj_models.zip")
    assert len(files) == 4 * 30
    for item in OBJECTS.values():
        assert meshes_cm[item.id].is_volume
        assert 1.5 < meshes_cm[item.id].extents.max() < 30
        textures = re.findall(r"\S+\.jpg", files[f"{item.folder}/{item.folder}.mtl"].decode())
        assert textures == [f"{item.folder}-TPO-T-{kind}.jpg" for kind in ("DIFF", "NORM")]
        for name in textures:
            assert Image.open(io.BytesIO(files[f"{item.folder}/{name}"])).format == "JPEG"


def test_joints_lie_just_under_the_skin_unless_hidden(capture):
    gaps_cm = []
    for view in capture.views:
        hand = view.label["hand"]
        columns, rows = np.rint(hand["projected_2D_pose_per_cam"] - crop_corner(view)).astype(int).T
        on_hand = image(capture, view, "hand_mask")[rows, columns] == 255
        on_object = image(capture, view, "obj_mask")[rows, columns] == 255
        assert (on_hand != on_object).all()
        surface_cm = image(capture, view, "depth_crop")[rows, columns] / 10
        gap_cm = np.array(hand["3D_pose_per_cam"])[:, 2] - surface_cm
        assert gap_cm.min() > 0.4
        gaps_cm.extend(gap_cm[on_hand])
    # The rest are behind another part of the hand.
    assert np.mean(np.array(gaps_cm) < 1.6) > 0.5


def test_object_pixels_agree_with_the_mesh(capture, meshes_cm):
    for view in capture.views[::2]:
        mesh = meshes_cm[int(view.object)]
        camera_from_object = view.label["object"]["6D_pose_per_cam"]
        pixels = projected(view, moved(camera_from_object, mesh.vertices)) - crop_corner(view)
        outline = Image.new("L", (640, 480))
        canvas = ImageDraw.Draw(outline)
        for triangle in np.rint(pixels)[mesh.faces]:
            canvas.polygon(triangle.ravel().tolist(), fill=255)
        blurred = np.array(outline.filter(ImageFilter.BoxBlur(2)))
        on_object = image(capture, view, "obj_mask") == 255
        on_hand = image(capture, view, "hand_mask") == 255
        assert not (on_object & on_hand).any()
        assert not on_object[blurred == 0].any()
        assert (on_object | on_hand)[blurred == 255].all()

        rows, columns = np.argwhere(on_object)[::50].T
        depth_cm = image(capture, view, "depth_crop")[rows, columns, None] / 10
        left, top = crop_corner(view)
        rays = np.stack([columns + left, rows + top, np.ones_like(rows)], axis=1)
        points = depth_cm * rays @ np.linalg.inv(view.label["calibration"]["intrinsic"]).T
        heights_cm = height_above(mesh, moved(np.linalg.inv(camera_from_object), points))
        assert (abs(heights_cm) < 0.12).all()


def test_crops_are_cut_from_the_full_frames(capture):
    for view in capture.views[::8]:
        left, top = crop_corner(view)
        window = np.s_[top : top + 480, left : left + 640]
        depth, rgb = image(capture, view, "depth"), image(capture, view, "rgb")
        assert (depth.shape, depth.dtype, rgb.shape) == ((1080, 1920), np.uint16, (1080, 1920, 3))
        assert np.array_equal(depth[window], image(capture, view, "depth_crop"))
        crop = image(capture, view, "rgb_crop").astype(int)
        assert abs(crop - rgb[window]).mean() < 2

        on_hand = image(capture, view, "hand_mask") == 255
        foreground = on_hand | (image(capture, view, "obj_mask") == 255)
        change = abs(crop - image(capture, view, "rgb_aug"))
        assert change[foreground].mean() < 5
        assert change[~foreground].mean() > 20
        assert np.mean(crop[on_hand][:, 0] > crop[on_hand][:, 2] + 15) > 0.9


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
        ("sequences", 91),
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

    monkeypatch.setattr(download, "render", interrupt)
    with pytest.raises(KeyboardInterrupt):
        synthesise(tmp_path, **TINY)
    assert on_disk == [".partial"] * 4
    assert contents(tmp_path) == {}
