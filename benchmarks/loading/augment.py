"""The training crop, as a careful user of another library would write it."""

from collections.abc import Iterable

import cv2
import numpy as np

from loading.records import Array, Arrays

SIZE = 256
_MARGIN = 1.5
_MOST_DEGREES, _MOST_SCALE, _MOST_SHIFT, _MOST_GAIN = 30, 0.15, 0.05, 0.2
_METRES_PER_UNIT = np.float32(0.001)
_GREY = np.tile([0.299, 0.587, 0.114], (3, 1))


def augmented(
    images: Iterable[tuple[Array, Array]], labels: Arrays, random: np.random.Generator
) -> Arrays:
    """Only the pixels are handled row by row."""
    count = len(labels["joints_2d"])
    turns, warps = _draw_warps(labels["joints_2d"][:, 0], random)
    colours = _draw_colours(count, random)
    rgb = np.empty((count, SIZE, SIZE, 3), np.uint8)
    depth = np.empty((count, SIZE, SIZE), np.float32)
    for row, (whole_rgb, whole_depth) in enumerate(images):
        warp = warps[row, :2]
        cut = cv2.warpAffine(whole_rgb, warp, (SIZE, SIZE), flags=cv2.INTER_LINEAR)
        cv2.transform(cut, colours[row], dst=rgb[row])
        cut = cv2.warpAffine(whole_depth, warp, (SIZE, SIZE), flags=cv2.INTER_NEAREST)
        np.multiply(cut, _METRES_PER_UNIT, out=depth[row])
    # Channels come first only as a view, as in our own batches.
    return {"rgb": rgb.transpose(0, 3, 1, 2), "depth": depth, **_moved(labels, turns, warps)}


def _draw_warps(joints: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Return each row's 4 x 4 turn about the optical axis, and its 3 x 3 crop_from_image."""
    count = len(joints)
    low, high = joints.min(axis=1), joints.max(axis=1)
    side = (high - low).max(axis=1) * _MARGIN * (1 + _MOST_SCALE * random.uniform(-1, 1, count))
    centre = (low + high) / 2 + side[:, None] * _MOST_SHIFT * random.uniform(-1, 1, (count, 2))
    angle = np.radians(_MOST_DEGREES) * random.uniform(-1, 1, count)
    turns, warps = np.tile(np.eye(4), (count, 1, 1)), np.tile(np.eye(3), (count, 1, 1))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(angle)
    turns[:, 0, 1], turns[:, 1, 0] = -np.sin(angle), np.sin(angle)
    warps[:, :2, :2] = turns[:, :2, :2] * (SIZE / side)[:, None, None]
    warps[:, :2, 2] = (SIZE - 1) / 2 - (warps[:, :2, :2] @ centre[..., None])[..., 0]
    return turns, warps


def _draw_colours(count: int, random: np.random.Generator) -> Array:
    """Put brightness, contrast and saturation into one 3 x 4 matrix for each row."""
    brightness, contrast, saturation = 1 + _MOST_GAIN * random.uniform(-1, 1, (3, count, 1, 1))
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _GREY)
    offset = np.broadcast_to(128 * (1 - contrast), (count, 3, 1))
    return np.concatenate([mixing, offset], axis=2, dtype=np.float32)


def _moved(labels: Arrays, turns: Array, warps: Array) -> Arrays:
    back = turns[:, :3, :3].mT
    moved = labels | {
        "intrinsics": warps @ labels["intrinsics"] @ back,
        "joints_2d": labels["joints_2d"] @ warps[:, None, :2, :2].mT + warps[:, None, None, :2, 2],
        "joints_3d": labels["joints_3d"] @ back[:, None],
        "camera_from_hand": turns[:, None] @ labels["camera_from_hand"],
        "camera_from_object": turns[:, None] @ labels["camera_from_object"],
    }
    return {
        name: values.astype(np.float32) if values.dtype.kind == "f" else values
        for name, values in moved.items()
    }
