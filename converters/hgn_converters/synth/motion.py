"""How hand and object move through a trial, and the contact between them."""

from dataclasses import dataclass

import numpy as np

from hgn_converters.synth import hand
from hgn_converters.synth.grip import OUT_OF_PALM, take_hold
from hgn_converters.synth.objects import SHAPES_CM
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.rig import DOWN_WORLD, STAGE_WORLD_CM, as_stored
from hgn_converters.synth.shapes import Shape
from hograspnet_io.geometry import (
    Floats,
    affine,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
    transform_points,
)

_CONTACT_CUT_OFF_CM2 = 10.0
_ARRIVAL_FRAME = 2
_CLOSED_FRAME = 3
_REACH_CM = 5.0
# Palm down, with the fingers pointing along the table.
_WORLD_FROM_LEVEL_HAND = rotation_from_axis_angle(
    np.array([np.arctan2(-DOWN_WORLD[2], -DOWN_WORLD[1]), 0, 0])
)


@dataclass(frozen=True)
class Motion:
    """A trial's world-frame labels, one row per instant. Lengths are centimetres.

    Attributes:
        root_axis_angle: (T, 3) rotation of the hand in the world.
        mano_pose: (T, 45).
        mano_betas: (T, 10). They vary by frame as fitted ones do, and shape nothing.
        joints_world_cm: (T, 21, 3).
        world_from_capsule: (T, 20, 4, 4), including the hand's scale.
        world_from_object: (T, 4, 4).
        contact: (T, 778).
    """

    root_axis_angle: Floats
    mano_pose: Floats
    mano_betas: Floats
    joints_world_cm: Floats
    world_from_capsule: Floats
    world_from_object: Floats
    contact: Floats


def animate(trial: Trial) -> Motion:
    """Reach for the object, close on it, then turn it about in front of the cameras."""
    rng = np.random.default_rng(trial.motion_seed)
    frames = np.array(list(trial.cameras_by_frame), dtype=np.float64)[:, None]
    shape = SHAPES_CM[trial.object_id]
    hand_scale = 10 / trial.subject.mano_scale

    def sway(amplitude: float, size: int) -> Floats:
        phase = rng.uniform(0.05, 0.2, size) * frames + rng.uniform(0, 2 * np.pi, size)
        return amplitude * np.sin(phase)

    grip = take_hold(rng, trial.grasp_id, shape, hand_scale)
    # The hand arrives before it closes, so that no finger sweeps through the object.
    away = np.clip(1 - frames / _ARRIVAL_FRAME, 0, 1) ** 2
    openness = np.interp(frames, (0, _ARRIVAL_FRAME - 1, _CLOSED_FRAME), (0.95, 0.8, 0))
    mano_pose = as_stored(
        grip.mano_pose + openness * (hand.OPEN_POSE - grip.mano_pose) + sway(0.015, 45)
    )
    posed = hand.pose_hand(mano_pose)

    heading = rotation_from_axis_angle(np.array([0, rng.uniform(-np.pi, np.pi), 0]))
    roll = rotation_from_axis_angle(np.array([rng.uniform(-2.0, 0.3), 0, 0]))
    turned = _WORLD_FROM_LEVEL_HAND @ heading @ roll @ rotation_from_axis_angle(sway(0.4, 3))
    root_axis_angle = as_stored(axis_angle_from_rotation(turned))
    rotation = rotation_from_axis_angle(root_axis_angle)
    palm_world_cm = STAGE_WORLD_CM + rng.uniform(-3, 3, 3) + sway(3.0, 3)
    wrist_world_cm = palm_world_cm - hand_scale * rotation @ hand.PALM_CENTRE_CM
    world_from_hand = affine(hand_scale * rotation, wrist_world_cm)
    world_from_capsule = world_from_hand[:, None] @ posed.hand_from_capsule

    holder_world_cm = wrist_world_cm + _REACH_CM * away * (rotation @ OUT_OF_PALM)
    world_from_object = as_stored(affine(rotation, holder_world_cm) @ grip.hand_from_object)
    object_from_capsule = np.linalg.inv(world_from_object)[:, None] @ world_from_capsule

    return Motion(
        root_axis_angle=root_axis_angle,
        mano_pose=mano_pose,
        mano_betas=as_stored(rng.normal(0, 0.3, 10) + sway(0.05, 10)),
        joints_world_cm=as_stored(transform_points(world_from_hand, posed.joints_cm)),
        world_from_capsule=world_from_capsule,
        world_from_object=world_from_object,
        contact=as_stored(_contact(shape, hand.surface_points(object_from_capsule))),
    )


def _contact(shape: Shape, skin_object_cm: Floats) -> Floats:
    """Score (T, 778, 3) points by closeness, normalised per instant as HOGraspNet does."""
    squared_cm2 = shape.signed_distance(np.moveaxis(skin_object_cm, -1, 0)) ** 2
    near = (squared_cm2 > 0) & (squared_cm2 < _CONTACT_CUT_OFF_CM2)
    farthest_cm2 = squared_cm2.max(axis=1, keepdims=True, where=near, initial=1e-12)
    return np.where(near, 1 - squared_cm2 / farthest_cm2, 0.0)
