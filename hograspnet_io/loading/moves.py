"""A crop or augmentation as a change of camera, and what that does to each label.

The new camera is the old one, turned about its optical axis and perhaps mirrored, with another
focal length and principal point. Pixels then move by an affine map, and depth keeps its values.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hgn_schemas.fields import FIELDS, Field
from hograspnet_io.geometry import axis_angle_from_rotation, rotation_from_axis_angle
from hograspnet_io.loading.draws import uniform
from hograspnet_io.loading.recipe import Augment
from hograspnet_io.store.labels import Array

# No rule is known for these in a mirror: they need a model's basis, or a skeleton's pairs.
UNMIRRORABLE = frozenset(
    "mano_pca mano_pose_from_mean camera_from_model native_joints_3d native_joints_2d "
    "detections_2d smpl_pose smpl_root camera_from_body".split()
)
# Fields that can be moved only along with others.
MOVED_WITH = {"mano_translation": ("joints_3d",)}

_SIDES = FIELDS["hand_side"].categories
_OTHER_SIDE = np.array([_SIDES.index(side) for side in ("none", "right", "left")], np.uint8)


class Move(NamedTuple):
    """(rows, 3, 3) maps from the old pixels and camera frame to the new."""

    new_from_old_pixels: Array
    new_from_old_camera: Array
    mirrored: Array


def draw_move(
    centres: Array,
    sides: Array,
    size: tuple[int, int],
    aspects: Array,
    augment: Augment | None,
    seeds: Array,
) -> Move:
    """Map each square, whose side becomes the output's width, to the middle of the output.

    `aspects` is fy over fx. Where pixels are not square, a rigid turn is not one of pixels.
    """
    turn = np.tile(np.eye(3), (len(sides), 1, 1))
    mirrored = np.zeros(len(sides), bool)
    if augment:
        draws = 2 * uniform(seeds, 0, 5) - 1
        centres = centres + draws[:, :2] * augment.shift * sides[:, None]
        sides = sides * (1 + draws[:, 2] * augment.scale)
        angles = draws[:, 3] * np.radians(augment.rotation_degrees)
        mirrored = draws[:, 4] < 2 * augment.flip - 1
        turn[:, 0, 0] = turn[:, 1, 1] = np.cos(angles)
        turn[:, 1, 0] = np.sin(angles)
        turn[:, 0, 1] = -turn[:, 1, 0]
        turn[mirrored, :, 0] *= -1
    # A row whose camera is unknown still has pixels to move.
    aspects = np.where(np.isfinite(aspects), aspects, 1)
    pixels = turn.copy()
    pixels[:, 0, 1] /= aspects
    pixels[:, 1, 0] *= aspects
    pixels[:, :2] *= (size[0] / sides)[:, None, None]
    pixels[:, :2, 2] = (np.array(size) - 1) / 2 - (pixels[:, :2, :2] @ centres[..., None])[..., 0]
    return Move(pixels, turn, mirrored)


def moved_label(field: Field, batch: Mapping[str, Array], move: Move) -> Array:
    """Return one field of the batch as the new camera sees it."""
    values, turn = batch[field.name], move.new_from_old_camera
    if field.frame == "image":
        return _moved_in_pixels(field, values, move)
    if field.name == "distortion":
        # Radial terms are symmetric, and (p2, p1) turns as a vector does.
        values = values.copy()
        values[:, (3, 2)] = (turn[:, :2, :2] @ values[:, (3, 2), None])[..., 0]
    elif field.name in ("mano_root", "smpl_root"):
        values = _turned_axis_angle(_mirrored(values, move, (1, -1, -1)), move)
    elif field.name == "mano_translation":
        # The model turns about its wrist, which is not at its origin.
        wrists = batch["joints_3d"][:, :, 0]
        values = _applied(turn, wrists) - _mirrored(wrists - values, move, (-1, 1, 1))
    elif field.name == "mano_pose":
        values = _mirrored(values, move, (1, -1, -1) * 15)
    elif field.name == "hand_side":
        values = np.where(move.mirrored[:, None], _OTHER_SIDE[values], values)
    elif field.frame == "camera" and field.dims[-1:] == ("xyz",):
        values = _applied(turn, values)
    elif field.frame == "camera" and field.dims[-1:] == ("matrix_col",):
        # A mirrored hand is the other hand's model. A mirrored object has no mesh but its own.
        is_hand = field.name == "camera_from_hand"
        values = _mirrored(values, move, (-1, 1, 1, 1)).copy() if is_hand else values.copy()
        each = turn.reshape(len(turn), *[1] * (values.ndim - 3), 3, 3)
        values[..., :3, :] = each @ values[..., :3, :]
    return values


def _moved_in_pixels(field: Field, values: Array, move: Move) -> Array:
    pixels = move.new_from_old_pixels
    if field.dims == FIELDS["intrinsics"].dims:
        intrinsics: Array = pixels @ values @ move.new_from_old_camera.swapaxes(1, 2)
        # Rounding aside, there is skew only if the source had some.
        intrinsics[abs(intrinsics) < 1e-9] = 0
        return intrinsics
    if field.dims[-1:] == ("uv",):
        return moved_pixels(pixels, values)
    if field.dims[-1:] == ("box",):
        unit = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
        corners = moved_pixels(pixels, values[..., None, :2] + values[..., None, 2:] * unit)
        return np.concatenate([corners.min(axis=-2), np.ptp(corners, axis=-2)], axis=-1)
    return values


def moved_pixels(new_from_old: Array, pixels: Array) -> Array:
    flat = pixels.reshape(len(pixels), -1, 2) @ new_from_old[:, :2, :2].swapaxes(1, 2)
    moved: Array = (flat + new_from_old[:, None, :2, 2]).reshape(pixels.shape)
    return moved


def _applied(turn: Array, points: Array) -> Array:
    moved: Array = (points.reshape(len(points), -1, 3) @ turn.swapaxes(1, 2)).reshape(points.shape)
    return moved


def _mirrored(values: Array, move: Move, signs: tuple[int, ...]) -> Array:
    if not move.mirrored.any():
        return values
    return np.where(move.mirrored.reshape(-1, *[1] * (values.ndim - 1)), values * signs, values)


def _turned_axis_angle(axis_angle: Array, move: Move) -> Array:
    proper = _mirrored(move.new_from_old_camera, move, (-1, 1, 1))
    return axis_angle_from_rotation(proper[:, None] @ rotation_from_axis_angle(axis_angle))
