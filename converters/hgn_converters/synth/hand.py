"""A right hand made of capsules, posed by 45 axis-angle values in MANO's joint order.

The hand's frame has the wrist at its origin, fingers along -x, the palm facing -y and the thumb
towards +z. The proportions are our own, and there is no shape space.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hgn_converters.hograspnet.facts import HAND_VERTICES
from hgn_converters.synth.shapes import Capsule
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.geometry import Floats, affine, rotation_from_axis_angle, transform_points

# Thumb to little finger, each from base to tip.
_FINGERS_CM = np.array(
    [
        [(-2.0, -0.7, 2.2), (-4.3, -1.1, 4.5), (-6.3, -1.3, 6.0), (-8.0, -1.4, 7.1)],
        [(-7.8, 0.0, 2.4), (-11.2, 0.0, 2.7), (-13.3, 0.0, 2.9), (-14.9, 0.0, 3.0)],
        [(-8.2, 0.2, 0.4), (-11.9, 0.2, 0.4), (-14.2, 0.2, 0.4), (-15.9, 0.2, 0.4)],
        [(-7.7, 0.0, -1.5), (-11.1, 0.0, -1.8), (-13.3, 0.0, -2.0), (-14.9, 0.0, -2.1)],
        [(-6.9, -0.3, -3.2), (-9.4, -0.3, -3.8), (-11.0, -0.3, -4.2), (-12.4, -0.3, -4.5)],
    ]
)
_PHALANX_RADII_CM = np.outer([1.2, 1.0, 1.0, 0.95, 0.85], [0.88, 0.78, 0.7])
_PALM_RADIUS_CM = 1.2
# Where each finger's palm capsule starts, so that the heel of the hand has some width.
_HEEL_CM = np.array([(0, 0, 0.6), (-0.4, 0, 1.2), (0, 0, 0), (-0.3, 0, -0.8), (-0.5, 0, -1.5)])
# MANO lists index, middle, little, ring, thumb.
FINGERS_IN_MANO_ORDER = [1, 2, 4, 3, 0]
_THUMB_FLEXION_AXIS = np.array([0.35, -0.8, 0.45])

LENGTH_CM = float(np.linalg.norm(_FINGERS_CM[2, 3]))
PALM_CENTRE_CM = np.array([-6.0, 0.0, 0.3])
# Flat fingers, with the thumb swung out from the palm to make room for an object.
OPEN_POSE = np.zeros(45)
OPEN_POSE[36:39] = (0.8, 0.3, 0.8)


@dataclass(frozen=True)
class PosedHand:
    """(T, 21, 3) joints in OpenPose order and (T, 20, 4, 4) placements of `CAPSULES`, in cm."""

    joints_cm: Floats
    hand_from_capsule: Floats


def _rest_capsules() -> tuple[tuple[Capsule, ...], Floats]:
    """Return four capsules per finger, palm first, and their (5, 4, 4, 4) rest placements."""
    starts = np.concatenate([_HEEL_CM[:, None], _FINGERS_CM[:, :3]], axis=1)
    lengths = np.linalg.norm(_FINGERS_CM - starts, axis=-1)
    along = (_FINGERS_CM - starts) / lengths[..., None]
    across = np.cross((0, 1, 0), along)
    across /= np.linalg.norm(across, axis=-1, keepdims=True)
    axes = np.stack([across, np.cross(along, across), along], axis=-1)
    radii = np.insert(_PHALANX_RADII_CM, 0, _PALM_RADIUS_CM, axis=1)
    capsules = tuple(map(Capsule, radii.ravel().tolist(), (lengths / 2).ravel().tolist()))
    return capsules, affine(axes, (starts + _FINGERS_CM) / 2)


CAPSULES, _REST_FROM_CAPSULE = _rest_capsules()


def _points_on_capsules() -> list[Floats]:
    """Wind a golden-angle spiral round each capsule, with points shared out by area."""
    areas = np.cumsum([0] + [capsule.radius * capsule.half_extents[2] for capsule in CAPSULES])
    counts = np.diff(np.round(areas / areas[-1] * HAND_VERTICES))
    spirals = []
    for capsule, count in zip(CAPSULES, counts, strict=True):
        steps = np.arange(count)
        z = capsule.half_extents[2] * ((2 * steps + 1) / count - 1)
        radius = np.sqrt(capsule.radius**2 - np.maximum(abs(z) - capsule.half_length, 0) ** 2)
        angle = steps * np.pi * (3 - np.sqrt(5))
        spirals.append(np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1))
    return spirals


_POINTS_ON_CAPSULES = _points_on_capsules()
FIRST_POINT_OF_FINGER = np.cumsum([0, *map(len, _POINTS_ON_CAPSULES)])[:-1:4]


def pose_hand(mano_pose: Floats) -> PosedHand:
    """Run the kinematic chain for (T, 45) rotations, each relative to its parent joint."""
    instants = len(mano_pose)
    by_finger = mano_pose.reshape(instants, 5, 3, 3)[:, np.argsort(FINGERS_IN_MANO_ORDER)]
    rotations = rotation_from_axis_angle(by_finger)
    pivots = _FINGERS_CM[:, :3]
    about_pivots = affine(rotations, pivots - (rotations @ pivots[..., None])[..., 0])
    hand_from_rest = np.tile(np.eye(4), (instants, 5, 4, 1, 1))
    for phalanx in range(3):
        hand_from_rest[:, :, phalanx + 1] = (
            hand_from_rest[:, :, phalanx] @ about_pivots[:, :, phalanx]
        )
    fingers_cm = transform_points(hand_from_rest, _FINGERS_CM[:, :, None])
    return PosedHand(
        joints_cm=np.insert(fingers_cm.reshape(instants, 20, 3), 0, 0.0, axis=1),
        hand_from_capsule=(hand_from_rest @ _REST_FROM_CAPSULE).reshape(instants, 20, 4, 4),
    )


def surface_points(frame_from_capsule: Floats) -> Floats:
    """Return (T, 778, 3) points fixed to the skin, given (T, 20, 4, 4) capsule placements."""
    moved = [
        transform_points(frame_from_capsule[:, index], points)
        for index, points in enumerate(_POINTS_ON_CAPSULES)
    ]
    return np.concatenate(moved, axis=1)


@cache
def grasp_pose(grasp_id: int) -> Floats:
    """Return a (45,) pose of the class's own: its taxonomy sets the outline, its id the detail."""
    grasp = GRASPS[grasp_id]
    rng = np.random.default_rng(grasp_id)
    flexion = {
        "power": (0.75, 0.95, 0.6),
        "intermediate": (0.85, 0.75, 0.4),
        "precision": (0.75, 0.6, 0.3),
    }[grasp.type]
    spread = rng.uniform(-0.02, 0.06 if grasp.opposition == "palm" else 0.16)

    by_finger = np.zeros((5, 3, 3))
    by_finger[1:, :, 2] = flexion * rng.uniform(0.6, 1.3, (4, 1)) * rng.uniform(0.8, 1.2, (4, 3))
    by_finger[1:, 0, 1] = spread * np.array([1.0, 0.0, -1.0, -2.0])
    by_finger[0, 1:] = rng.uniform(0.1, 0.55, (2, 1)) * _THUMB_FLEXION_AXIS
    swing = (0.85, -0.1, 0.25) if grasp.thumb == "abducted" else (0.2, -0.25, 0.1)
    by_finger[0, 0] = swing + rng.uniform(-0.12, 0.12, 3)
    return by_finger[FINGERS_IN_MANO_ORDER].ravel()
