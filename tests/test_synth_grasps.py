"""The synthetic grasps and their motion, measured with trimesh."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

from hgn_converters.synth import synthesise
from hgn_converters.synth.grasps.anatomy import mano_pose
from hgn_converters.synth.grasps.grip import take_hold
from hgn_converters.synth.objects.catalogue import object_model
from hgn_converters.synth.people import plan_subject
from hgn_converters.synth.plan import PAIRS
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.hands import load_model
from support.synthetic import hand_object_cm, moved, read_meshes_cm, read_views

# The digit that each of the model's bones belongs to, from 1 for the thumb. The palm is 0.
DIGIT_OF_BONE = np.repeat([0, 2, 3, 5, 4, 1], [1, 3, 3, 3, 3, 3])
# By Feix number: grasps that use these digits and no other.
ONLY = {
    9: "12",
    24: "12",
    33: "12",
    31: "12",
    23: "23",
    14: "123",
    28: "123",
    7: "1234",
    27: "1234",
}
ONLY |= {26: "1234"}
AT_LEAST = {16: "12", 20: "123", 25: "123", 2: "2345", 3: "2345"}
UP_WORLD = -np.array([0, 0.741, 0.6715])


def solved(subject_id):
    subject = plan_subject(0, subject_id)
    grasps = []
    for pair in PAIRS:
        rng = np.random.default_rng([subject_id, *pair])
        held = take_hold(*pair, subject.hand, subject.style, rng).held
        pose = mano_pose(held.angles)
        skin, joints = (each @ held.rotation.T + held.wrist for each in subject.hand.posed_cm(pose))
        grasps.append(SimpleNamespace(pair=pair, pose=pose, skin=skin, joints=joints))
    return grasps


@pytest.fixture(scope="module")
def grasps():
    grasps = solved(1)
    for grasp in grasps:
        model = object_model(grasp.pair[0])
        grasp.mesh = trimesh.Trimesh(*model.solid, process=False)
        # The quick query only chooses which vertices trimesh measures.
        near = np.flatnonzero(model.surface.signed_distance(grasp.skin) < 0.4)
        grasp.near, grasp.depths = (
            near,
            trimesh.proximity.signed_distance(grasp.mesh, grasp.skin[near]),
        )
    return grasps


@pytest.fixture(scope="module")
def takes(tmp_path_factory):
    """Trials that have most of their frames."""
    folder = tmp_path_factory.mktemp("takes")
    synthesise(folder, subjects=1, sequences=3, max_frames=100, images=False)
    meshes, by_frame = read_meshes_cm(folder), defaultdict(dict)
    for view in read_views(folder):
        by_frame[view.sequence, view.trial][int(view.frame)] = view
    takes = []
    for take in by_frame.values():
        views = [take[frame] for frame in sorted(take)]
        takes.append(
            SimpleNamespace(
                views=views,
                frames=np.array(sorted(take)),
                is_held=np.array([view.label["info"]["phase"] == "hold" for view in views]),
                poses=np.array([view.label["Mesh"][0]["object_mat"] for view in views]),
                joints=np.array([view.label["annotations"][0]["data"][0] for view in views]),
                mesh=meshes[int(views[0].object)],
            )
        )
    return takes


def test_no_hand_sinks_into_its_object(grasps):
    assert max(grasp.depths.max() for grasp in grasps) < 0.3


def test_no_wall_passes_through_a_finger(grasps):
    for grasp in grasps:
        digits = grasp.joints[1:].reshape(5, 4, 3)
        # The last stretch ends on the skin, where it may touch.
        starts, bones = digits[:, :3].reshape(-1, 3), 0.8 * np.diff(digits, axis=1).reshape(-1, 3)
        hits, ray, _ = grasp.mesh.ray.intersects_location(starts, bones)
        reach = np.linalg.norm(hits.reshape(-1, 3) - starts[ray], axis=1)
        assert (reach > np.linalg.norm(bones[ray], axis=1)).all(), grasp.pair


def test_the_digits_of_the_taxonomy_touch(grasps):
    bones = load_model("builtin").weights.argmax(axis=1)
    # The first bone of the thumb lies within the palm.
    digit_of_vertex = np.where(bones == 13, 0, DIGIT_OF_BONE[bones])
    for grasp in grasps:
        kind = GRASPS[grasp.pair[1]]
        touching = set(map(str, digit_of_vertex[grasp.near[grasp.depths > -0.25]]))
        assert set(ONLY.get(kind.id) or AT_LEAST.get(kind.id, "1234")) <= touching, grasp.pair
        sunk = set(map(str, digit_of_vertex[grasp.near[grasp.depths > 0]]))
        assert sunk <= {"0", *ONLY.get(kind.id, "12345")}, grasp.pair
        if kind.type == "precision" and kind.opposition == "pad" and kind.id != 22:
            assert np.sum(digit_of_vertex[grasp.near] == 0) < 8, grasp.pair


def test_every_grasp_squeezes_from_opposite_sides(grasps):
    for grasp in grasps:
        faces = trimesh.proximity.closest_point(grasp.mesh, grasp.skin[grasp.near])[2]
        normals = grasp.mesh.face_normals[faces]
        assert (normals @ normals.T).min() < -0.7, grasp.pair


def test_fingers_bend_as_hinges_and_only_towards_the_palm(grasps):
    for grasp in grasps:
        bones = np.diff(grasp.joints[5:].reshape(4, 4, 3), axis=1)
        bones /= np.linalg.norm(bones, axis=-1, keepdims=True)
        hinges = np.cross(bones[:, :2], bones[:, 1:])
        across = grasp.joints[5] - grasp.joints[17]
        across /= np.linalg.norm(across)
        bends = np.degrees(np.arctan2(hinges @ across, (bones[:, :2] * bones[:, 1:]).sum(axis=-1)))
        assert bends.min() > -8, grasp.pair
        assert bends.max() < 112, grasp.pair
        assert abs(np.linalg.det(bones)).max() < 0.05, grasp.pair


def test_another_person_grasps_alike_but_not_the_same(grasps):
    others = solved(74)
    known, unseen = (np.array([grasp.pose for grasp in each]) for each in (grasps, others))
    classes = np.array([grasp_id for _, grasp_id in PAIRS])
    nearest = np.linalg.norm(unseen[:, None] - known, axis=2).argmin(axis=1)
    assert 0.4 < np.mean(classes[nearest] == classes) < 0.95
    assert np.median(np.linalg.norm(unseen - known, axis=1)) > 0.3


def test_the_hand_is_steady_on_the_object_only_while_it_holds(takes):
    for take in takes:
        joints = np.array(
            [
                moved(np.linalg.inv(pose), each)
                for pose, each in zip(take.poses, take.joints, strict=True)
            ]
        )
        offsets = np.linalg.norm(joints - joints[take.is_held].mean(axis=0), axis=2).max(axis=1)
        assert 0.02 < offsets[take.is_held].max() < 0.25
        assert offsets[~take.is_held].min() > 0.4
        assert offsets.max() > 10


def test_the_object_waits_and_is_then_lifted_and_turned(takes):
    for take in takes:
        resting, held = take.poses[~take.is_held], take.poses[take.is_held]
        assert np.ptp(resting, axis=0).max() < 1e-4
        lowest = np.array([(moved(pose, take.mesh.vertices) @ UP_WORLD).min() for pose in held])
        lifts = lowest - (moved(resting[0], take.mesh.vertices) @ UP_WORLD).min()
        assert lifts.max() > 2
        cosines = (np.einsum("tij,ij->t", held[:, :3, :3], resting[0, :3, :3]) - 1) / 2
        assert cosines.min() < np.cos(np.radians(20))


def test_the_wrist_moves_at_a_human_speed(takes):
    speeds_cm_s = np.concatenate(
        [
            10 * np.linalg.norm(np.diff(take.joints[:, 0], axis=0), axis=1) / np.diff(take.frames)
            for take in takes
        ]
    )
    assert 5 < np.median(speeds_cm_s) < 30
    assert speeds_cm_s.max() < 120


def test_the_open_hand_passes_the_object_by(takes):
    for take in takes:
        for view in np.array(take.views)[~take.is_held]:
            skin = hand_object_cm(view)[0][np.array(view.label["contact"]) > 0.98]
            assert not len(skin) or trimesh.proximity.signed_distance(take.mesh, skin).max() < 0.3
