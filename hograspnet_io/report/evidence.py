"""The pixels that a label must account for."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hograspnet_io.report.shapes import MIDDLE_BASE, WRIST
from hograspnet_io.store.labels import Array

_POINTS = 250
# Depth is unreliable at an edge, so the two sides are compared some way from it.
_OUTSIDE_PX, _INSIDE_PX = 4, 2
_STEP_M = 0.01
_FOREARM_GAP_M = 0.01


class Evidence(NamedTuple):
    """(N, 2) pixels: a sample of a mask's area, and of the part of its edge that is its own.

    `area_px` and `outline_px` count the pixels that the samples stand for.
    """

    area: Array
    outline: Array
    area_px: float
    outline_px: float


@dataclass(frozen=True)
class Observation:
    """One row's pixels. `depth` is in metres, with NaN for no reading."""

    intrinsics: Array
    depth: Array | None
    mask_box: Array | None = None
    distortion: Array | None = None

    def depth_at(self, pixels: Array) -> Array:
        if self.depth is None:
            return np.full(len(pixels), np.nan)
        return look_up(self.depth, pixels, np.nan)

    def lift(self, pixels: Array, z: Array | float) -> Array:
        """Place (N, 2) pixels at depths z."""
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(self.intrinsics).T
        return np.asarray(rays * np.reshape(z, (-1, 1)))


def look_up(image: Array, pixels: Array, outside: float) -> Array:
    x, y = np.rint(pixels).astype(np.intp).T
    height, width = image.shape
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return np.where(is_inside, image[y * is_inside, x * is_inside], outside)


def evenly(items: Array, most: int) -> Array:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).astype(np.intp)]


def gather_evidence(
    seen: Observation, mask: Array, other_mask: Array | None, hands: Array | None, forearm: bool
) -> Evidence:
    """Sample a mask. For a hand's, `hands` has (hands, 21, 3) joints, with its own first.

    With `forearm`, whatever lies behind the wrist is left out.
    """
    found = cv2.findNonZero(mask)
    if found is None:
        return Evidence(np.empty((0, 2)), np.empty((0, 2)), 0, 0)
    samples, counts = [], []
    for pixels in found.reshape(-1, 2), _own_edge(seen, mask, other_mask):
        some = evenly(pixels, 2 * _POINTS).astype(float)
        kept = some if hands is None else some[_belongs_to_first(seen, some, hands, forearm)]
        samples.append(evenly(kept, _POINTS))
        counts.append(len(pixels) * len(kept) / max(len(some), 1))
    return Evidence(samples[0], samples[1], counts[0], counts[1])


def _own_edge(seen: Observation, mask: Array, other_mask: Array | None) -> Array:
    """Leave out the edges that an occluder or the end of the image makes."""
    contours = [c[:, 0] for c in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]]
    edge = np.concatenate(contours)
    along = np.concatenate([np.roll(c, -3, axis=0) - np.roll(c, 3, axis=0) for c in contours])
    outward = along[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*along.T), 1)[:, None]
    outside, inside = edge + _OUTSIDE_PX * outward, edge - _INSIDE_PX * outward
    box = np.array([0, 0, *mask.shape[::-1]]) if seen.mask_box is None else seen.mask_box
    is_own = ((edge > box[:2]) & (edge < box[:2] + box[2:] - 1)).all(axis=1)
    step = seen.depth_at(outside) - seen.depth_at(inside)
    is_own &= ~(step < -_STEP_M)
    if other_mask is not None:
        touches = [look_up(other_mask, edge + px * outward, 0) for px in (1.5, _OUTSIDE_PX)]
        is_own &= ~np.any(touches, axis=0) | (step > _STEP_M)
    return np.asarray(edge[is_own])


def _belongs_to_first(seen: Observation, pixels: Array, hands: Array, forearm: bool) -> Array:
    """A hand mask may also hold the forearm, which has no joints, and the other hands."""
    wrist = hands[0, WRIST]
    forward = hands[0, MIDDLE_BASE] - wrist
    z = seen.depth_at(pixels)
    # At an edge, the reading may be the background's. Then each hand is tried at its own depth.
    depths = hands[:, WRIST, 2]
    points = np.stack([seen.lift(pixels, np.where(abs(z - own) < 0.3, z, own)) for own in depths])
    is_hand = (points[0] - wrist) @ forward > _FOREARM_GAP_M * np.linalg.norm(forward)
    nearest = (
        np.linalg.norm(points[:, :, None] - hands[:, None], axis=-1).min(axis=2).argmin(axis=0)
    )
    return np.asarray((is_hand | (not forearm)) & (nearest == 0))
