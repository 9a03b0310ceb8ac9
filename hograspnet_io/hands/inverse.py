"""Analytic inverse kinematics: from 21 joints to a hand model's parameters."""

from typing import NamedTuple

import numpy as np

from hgn_schemas.skeletons import OPENPOSE_ORDER
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import (
    axis_angle_from_rotation,
    nearest_rotation,
    rotation_from_axis_angle,
)
from hograspnet_io.hands.model import Array, SkinnedModel

# For each of the model's 15 finger joints, its place among the 21 less the wrist.
_MODEL_ORDER = np.argsort(OPENPOSE_ORDER)[1:16] - 1


class HandPose(NamedTuple):
    """Arguments for `model(pose, betas, root, translation)`. NaN where a joint was unknown."""

    pose: Array
    root: Array
    translation: Array


def inverse_kinematics(model: SkinnedModel, joints: Array, betas: Array | None = None) -> HandPose:
    """Aim each bone of the model at (..., 21, 3) joints, given in metres and OpenPose order.

    Bones keep the model's lengths and do not twist, and there are no joint limits.
    """
    joints = np.asarray(joints, np.float64)
    if joints.shape[-2:] != (21, 3) or not model.fingertips:
        raise HgnError(f"This needs a hand model and (..., 21, 3) joints, not {joints.shape}.")
    leading = joints.shape[:-2]
    joints = np.where(np.isfinite(joints).all(axis=(-2, -1), keepdims=True), joints, np.nan)
    rest = np.broadcast_to(model.joints(np.zeros(45), betas), joints.shape)
    wanted, rest = (
        (each[..., 1:, :] - each[..., :1, :]).reshape(*leading, 5, 4, 3) for each in (joints, rest)
    )
    root = nearest_rotation(wanted[..., 0, :].mT @ rest[..., 0, :])
    turned, reached = root[..., None, :, :], rest[..., 0, :] @ root.mT
    turns = np.zeros(wanted.shape)
    for place in range(3):
        bone = rest[..., place + 1, :] - rest[..., place, :]
        aim = np.einsum("...ij,...i->...j", turned, wanted[..., place + 1, :] - reached)
        turns[..., place, :] = _shortest_turn(bone, aim)
        turned = turned @ rotation_from_axis_angle(turns[..., place, :])
        reached = reached + np.einsum("...ij,...j->...i", turned, bone)
    pose = turns.reshape(*leading, 20, 3)[..., _MODEL_ORDER, :].reshape(*leading, 45)
    return HandPose(pose, axis_angle_from_rotation(root), joints[..., 0, :])


def _shortest_turn(start: Array, end: Array) -> Array:
    axis = np.cross(start, end)
    sine = np.linalg.norm(axis, axis=-1, keepdims=True)
    angle = np.arctan2(sine, (start * end).sum(axis=-1, keepdims=True))
    # In line, any square axis will do. No bone at rest points out of the palm.
    axis = np.where(sine < 1e-14, np.cross(start, (0, 1, 0)), axis)
    turn: Array = angle * axis / np.linalg.norm(axis, axis=-1, keepdims=True)
    return turn
