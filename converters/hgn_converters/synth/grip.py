"""Put an object in the open hand, and close each finger until it touches."""

from dataclasses import dataclass

import numpy as np

from hgn_converters.synth import hand
from hgn_converters.synth.shapes import Shape
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.geometry import Floats, affine, rotation_from_axis_angle, transform_points

OUT_OF_PALM = np.array([-0.28, -0.96, 0.0])

_CUP_CM = np.array([-7.0, -1.0, 0.3])
_THUMB_AND_INDEX_TIPS = [4, 8]
_SKIN_GIVE_CM = 0.3
_WIDEST_SPAN_CM = 10.0
# From the open hand at 0 to a little past the class's own pose at 1.
_CLOSURES = np.linspace(0, 1.2, 16)


@dataclass(frozen=True)
class Grip:
    """A (45,) pose, and the object's rigid (4, 4) placement along the hand's axes, in true cm."""

    mano_pose: Floats
    hand_from_object: Floats


def take_hold(rng: np.random.Generator, grasp_id: int, shape: Shape, hand_scale: float) -> Grip:
    """Grasp `shape` with one attempt at the class's pose."""
    closing = hand.grasp_pose(grasp_id) + rng.normal(0, 0.03, 45) - hand.OPEN_POSE
    stages = hand.pose_hand(hand.OPEN_POSE + _CLOSURES[:, None] * closing)
    skin_cm = hand_scale * hand.surface_points(stages.hand_from_capsule)

    pinch_cm = stages.joints_cm[-2, _THUMB_AND_INDEX_TIPS].mean(axis=0)
    aim_cm = hand_scale * (_CUP_CM if GRASPS[grasp_id].type == "power" else pinch_cm)
    hand_from_object = _rest_against(skin_cm[0, ::2], shape, _orientation(rng, shape), aim_cm)

    skin_object_cm = transform_points(np.linalg.inv(hand_from_object), skin_cm)
    # Skin points are sparse, so a finger must stop short of a thin object or it passes through.
    give_cm = min(_SKIN_GIVE_CM, min(shape.half_extents) - _SKIN_GIVE_CM)
    sunk = shape.signed_distance(np.moveaxis(skin_object_cm, -1, 0)) < -give_cm
    blocked = np.logical_or.reduceat(sunk, hand.FIRST_POINT_OF_FINGER, axis=1)
    free_stages = (~np.logical_or.accumulate(blocked[1:])).sum(axis=0)
    closure = _CLOSURES[free_stages][hand.FINGERS_IN_MANO_ORDER].repeat(9)
    return Grip(hand.OPEN_POSE + closure * closing, hand_from_object)


def _orientation(rng: np.random.Generator, shape: Shape) -> Floats:
    """Lay the object across the palm, with a side that the hand can span between the fingers."""
    _, half_thickness_cm, half_length_cm = shape.half_extents
    if half_length_cm >= half_thickness_cm:
        axis = (0, 0, 1)
    else:
        # A small disc faces the palm, and a wide one is held by its rim.
        axis = (1, 0, 0) if 2 * half_thickness_cm < _WIDEST_SPAN_CM else (0, 1, 0)
    quarter_turn = rotation_from_axis_angle(np.multiply(axis, np.pi / 2))
    return rotation_from_axis_angle(rng.normal(0, 0.1, 3)) @ quarter_turn


def _rest_against(skin_cm: Floats, shape: Shape, rotation: Floats, aim_cm: Floats) -> Floats:
    """Return the (4, 4) placement nearest to `aim_cm` that is clear of (N, 3) skin points."""
    centres_cm = aim_cm + np.arange(0, 16, 0.4)[:, None] * OUT_OF_PALM
    skin_object_cm = (skin_cm @ rotation).T[:, None] - (centres_cm @ rotation).T[..., None]
    is_clear = shape.signed_distance(skin_object_cm).min(axis=1) > 0
    return affine(rotation, centres_cm[is_clear.argmax()])
