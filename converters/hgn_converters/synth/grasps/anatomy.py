"""The built-in hand's pose as 22 joint angles, in radians from a flat hand.

Each finger, from the thumb, has four: spread towards the thumb's side, then flexion at its three
joints. The thumb's first two are its radial and palmar abduction. The last two angles are the
thumb's roll, beyond that which comes with abduction, and its sideways bend at the knuckle.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hograspnet_io.geometry import Floats, axis_angle_from_rotation, rotation_from_axis_angle
from hograspnet_io.hands import load_model

FINGERS = ("thumb", "index", "middle", "ring", "little")
# The model's bones, for each finger from base to tip.
BONES = np.array([(13, 14, 15), (1, 2, 3), (4, 5, 6), (10, 11, 12), (7, 8, 9)])
# For each angle, the finger and the joint along it.
FINGER_OF_ANGLE = np.array([*np.arange(5).repeat(4), 0, 0])
JOINT_OF_ANGLE = np.array([0, 0, 1, 2] * 5 + [0, 1])

LOWEST = np.radians([-5, 5, -10, -20, *(-15, -15, 0, -5) * 2, *(-25, -15, 0, -5) * 2, -25, -15])
HIGHEST = np.radians([60, 80, 60, 80, *(25, 90, 105, 75) * 2, *(12, 90, 105, 75) * 2, 25, 15])

# Fingers converge as they bend, and the thumb turns to face them as it leaves the palm's plane.
_FINGER_ROLLS = np.radians([0, 3, 0, -5, -10])
_THUMB_ROLL, _THUMB_ROLL_PER_ABDUCTION = np.radians(75), 0.8
_X, _, _Z = np.eye(3)


class Hand(NamedTuple):
    """One person's hand: the model with these (10,) betas, times `scale`."""

    betas: Floats
    scale: float

    def posed_cm(self, mano_pose: Floats) -> tuple[Floats, Floats]:
        """Return wrist-centred (..., 778, 3) vertices and (..., 21, 3) joints."""
        vertices, joints = load_model("builtin")(mano_pose, self.betas)
        return 100 * self.scale * vertices, 100 * self.scale * joints

    def length_cm(self) -> float:
        """Measure from the wrist to the tip of the straight middle finger."""
        joints = self.posed_cm(np.zeros(45))[1][[0, 9, 10, 11, 12]]
        return float(np.linalg.norm(np.diff(joints, axis=0), axis=1).sum())


AVERAGE_HAND = Hand(np.zeros(10), 0.92)


def from_degrees(*fingers: tuple[float, float, float, float]) -> Floats:
    """Join five fingers' four angles."""
    return np.radians([*np.ravel(fingers), 0, 0])


RELAXED = from_degrees(
    (38, 45, 8, 8), (7, 12, 15, 8), (0, 14, 18, 10), (-5, 15, 20, 10), (-12, 14, 20, 12)
)


def mano_pose(angles: Floats) -> Floats:
    """Turn (..., 22) angles into (..., 45) axis-angles."""
    turned = bone_frames(angles)[0] @ rest_frames().swapaxes(-1, -2)
    local = turned.copy()
    local[..., 1:, :, :] = turned[..., :-1, :, :].swapaxes(-1, -2) @ turned[..., 1:, :, :]
    by_finger = axis_angle_from_rotation(local).reshape(*angles.shape[:-1], 15, 3)
    return by_finger[..., BONES.ravel().argsort(), :].reshape(*angles.shape[:-1], 45)


def bone_frames(angles: Floats) -> tuple[Floats, Floats]:
    """Return the bones' (..., 5, 3, 3, 3) frames, and the (..., 22, 3) axes of the angles.

    A bone points along its frame's -x, with its back towards +y.
    """
    leading = angles.shape[:-1]
    vectors = np.zeros((*leading, 5, 7, 3))
    vectors[..., 0, 0] = _FINGER_ROLLS
    vectors[..., 2, 1] = angles[..., 0:20:4]
    for step, joint in ((1, 1), (4, 2), (6, 3)):
        vectors[..., step, 2] = angles[..., joint:20:4]
    vectors[..., 0, 3, 0] = _thumb_roll(angles[..., 1]) + angles[..., 20]
    vectors[..., 0, 5, 1] = angles[..., 21]
    chain = rotation_from_axis_angle(vectors)
    for step in range(1, 7):
        chain[..., step, :, :] = chain[..., step - 1, :, :] @ chain[..., step, :, :]

    axes = np.stack([chain[..., 2, :, 1], *(chain[..., step, :, 2] for step in (1, 4, 6))], -2)
    roll_axis, bend_axis = chain[..., :1, 3, :, 0], chain[..., :1, 5, :, 1]
    axes[..., :1, 1, :] += _THUMB_ROLL_PER_ABDUCTION * roll_axis
    all_axes = np.concatenate([axes.reshape(*leading, 20, 3), roll_axis, bend_axis], axis=-2)
    return chain[..., (3, 5, 6), :, :], all_axes


@cache
def rest_frames() -> Floats:
    """Return the (5, 3, 3, 3) frames of the bones in the model's rest pose, which is not flat."""
    joints = AVERAGE_HAND.posed_cm(np.zeros(45))[1]
    backwards = _unit(-np.diff(joints[1:].reshape(5, 4, 3), axis=1))
    sideways = rotation_from_axis_angle(_FINGER_ROLLS[:, None] * _X)[..., 2]
    proximal = backwards[0, 1]
    radial = _unit(_Z - proximal[2] * proximal)
    roll = _thumb_roll(np.arctan2(proximal[1], proximal[0]))
    sideways[0] = rotation_from_axis_angle(roll * proximal) @ radial
    dorsal = _unit(np.cross(sideways[:, None], backwards))
    return np.stack([backwards, dorsal, np.cross(backwards, dorsal)], axis=-1)


def _thumb_roll(palmar_abduction: Floats) -> Floats:
    roll: Floats = _THUMB_ROLL + _THUMB_ROLL_PER_ABDUCTION * palmar_abduction
    return roll


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit
