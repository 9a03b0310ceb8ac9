"""How hand and object move through a trial, on the table and above it."""

from dataclasses import dataclass

import numpy as np

from hgn_converters.synth.approach import distinct_frames, hand_path, kept_clear
from hgn_converters.synth.grasps.anatomy import mano_pose
from hgn_converters.synth.grasps.grip import Grip, take_hold
from hgn_converters.synth.grasps.sites import SITES, frame
from hgn_converters.synth.objects.catalogue import Model, object_model
from hgn_converters.synth.objects.solids import Indices
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.rig import SHOULDER_TABLE_CM, WORLD_FROM_TABLE, as_stored
from hgn_converters.synth.timeline import FRAMES_PER_SECOND, Timeline, ease
from hograspnet_io.contact import closeness
from hograspnet_io.geometry import (
    Floats,
    affine,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
    transform_points,
)

_UP = np.array([0.0, 0.0, 1.0])
_LIFTING_FRAMES, _EASING_FRAMES = 6, 10
_PALM_HAND_CM = np.array([-7.0, -2.0, 0.0])


@dataclass(frozen=True)
class Motion:
    """A trial's world-frame labels, one row per instant. Lengths are centimetres.

    Attributes:
        root_axis_angle: (T, 3) rotation of the hand in the world.
        mano_pose: (T, 45).
        joints_world_cm, vertices_world_cm: (T, 21, 3) and (T, 778, 3).
        world_from_object: (T, 4, 4).
        contact: (T, 778).
        grip: the grasp, in the object's frame.
        table_from_resting: (4, 4) pose of the object before and after the hold.
    """

    root_axis_angle: Floats
    mano_pose: Floats
    joints_world_cm: Floats
    vertices_world_cm: Floats
    world_from_object: Floats
    contact: Floats
    grip: Grip
    table_from_resting: Floats


def animate(trial: Trial) -> Motion:
    """Reach, close, lift, move and turn the object, put it back, open and leave."""
    rng = np.random.default_rng(trial.motion_seed)
    model, hand = object_model(trial.object_id), trial.subject.hand
    grip = take_hold(trial.object_id, trial.grasp_id, hand, trial.subject.style, rng)
    table_from_resting = _resting_pose(trial, model, grip, rng)

    frames = np.array(list(trial.cameras_by_frame))
    distinct, state = distinct_frames(frames, trial.timeline)
    path = hand_path(grip, distinct, trial.timeline, rng)
    (angles, object_from_hand), distances_m = kept_clear(path, trial, distinct, table_from_resting)
    pose = as_stored(mano_pose(angles))
    vertices, joints = hand.posed_cm(pose)

    carried = np.concatenate([model.solid.vertices, grip.held.points(hand)])
    table_from_object = _carry(table_from_resting, grip, carried, frames, trial.timeline, rng)
    world_from_object = as_stored(WORLD_FROM_TABLE @ table_from_object)
    placed = world_from_object @ object_from_hand[state]
    root_axis_angle = as_stored(axis_angle_from_rotation(placed[:, :3, :3]))
    world_from_hand = affine(rotation_from_axis_angle(root_axis_angle), as_stored(placed[:, :3, 3]))
    return Motion(
        root_axis_angle=root_axis_angle,
        mano_pose=pose[state],
        joints_world_cm=as_stored(transform_points(world_from_hand, joints[state])),
        vertices_world_cm=transform_points(world_from_hand, vertices[state]),
        world_from_object=world_from_object,
        contact=as_stored(closeness(distances_m))[state],
        grip=grip,
        table_from_resting=table_from_resting,
    )


def _resting_pose(trial: Trial, model: Model, grip: Grip, rng: np.random.Generator) -> Floats:
    """Stand the object so that the forearm points roughly at the shoulder."""
    place = np.append(trial.place_table_cm + rng.uniform(-4, 4, 2), 0)
    swing = rotation_from_axis_angle(rng.uniform(-0.55, 0.55) * _UP)
    towards_shoulder = swing @ (SHOULDER_TABLE_CM - place)
    rotation = frame(_UP, towards_shoulder) @ frame(grip.up, grip.backwards).T
    palm = rotation @ (grip.held.rotation @ _PALM_HAND_CM + grip.held.wrist)
    height = -(model.solid.vertices @ grip.up).min()
    if not SITES[trial.object_id][trial.grasp_id].on_table:
        hands = [each.points(trial.subject.hand) for each in (grip.held, grip.opened)]
        height = max(height, -(np.concatenate(hands) @ grip.up).min()) + rng.uniform(1, 3)
    return affine(rotation, place + np.append(-palm[:2], height))


def _carry(
    table_from_resting: Floats,
    grip: Grip,
    carried_object_cm: Floats,
    frames: Indices,
    timeline: Timeline,
    rng: np.random.Generator,
) -> Floats:
    """Return (T, 4, 4) poses of the object, which is lifted before it is moved or turned."""
    into_hold = np.minimum(frames - timeline.closed, timeline.opening - frames)[:, None] - 1
    lifted, roaming = ease(into_hold / _LIFTING_FRAMES), ease((into_hold - 3) / _EASING_FRAMES)

    def sway(*amplitudes: float) -> Floats:
        turns = rng.uniform(0.12, 0.35, 3) * frames[:, None] / FRAMES_PER_SECOND + rng.random(3)
        return np.sin(2 * np.pi * turns) * amplitudes

    table_from_hand = table_from_resting @ affine(grip.held.rotation, grip.held.wrist)
    hand_axes, palm = table_from_hand[:3, :3], table_from_hand[:3] @ np.append(_PALM_HAND_CM, 1)
    # The forearm rolls about its neutral position, which has the thumb upwards.
    to_neutral = np.arctan2(-hand_axes[2, 1], hand_axes[2, 2] + 0.2)
    turn_hand = np.array([rng.uniform(0.2, 1) * to_neutral, 0, 0]) + sway(0.8, 0.3, 0.4)
    turn = rotation_from_axis_angle(roaming * turn_hand @ hand_axes.T)
    shift = roaming * (rng.uniform(-4, 4, 3) * (1, 1, 0) + sway(6, 9, 3))
    shift += lifted * max(rng.uniform(13, 24) - palm[2], 5) * _UP
    poses = affine(turn, palm + shift - turn @ palm) @ table_from_resting

    lowest = (poses[:, 2, :3] @ carried_object_cm.T).min(axis=1) + poses[:, 2, 3]
    resting = transform_points(table_from_resting, carried_object_cm)[:, 2].min()
    poses[:, 2, 3] += np.maximum(resting + 4 * lifted[:, 0] - lowest, 0)
    return poses
