"""Point clouds from depth and masks."""

import cv2
import numpy as np

from hograspnet_io.store.labels import Array

# OpenCV stops after five rounds by default, which leaves a wide lens's corners a pixel off.
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)
# OpenCV 4 takes criteria only under this other name.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


def sample_points(
    depth: Array, mask: Array, intrinsics: Array, distortion: Array | None, count: int, seed: int
) -> Array:
    """Return (count, 3) camera-frame points in units of `depth`, or NaN if the mask has no depth.

    No pixel is taken twice until all have been taken once.
    """
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = slice(y, y + height), slice(x, x + width)
    found = np.flatnonzero(mask[window] & (depth[window] > 0))
    if not len(found):
        return np.full((count, 3), np.nan)
    chosen = np.random.default_rng(seed).choice(found, min(count, len(found)), replace=False)
    rows, columns = np.divmod(np.resize(chosen, count), width)
    pixels = np.stack([columns + x, rows + y, np.ones(count)], axis=1)
    if distortion is None:
        rays = pixels @ np.linalg.inv(intrinsics).T
    else:
        rays = np.ones((count, 3))
        rays[:, :2] = _undistort(
            pixels[:, None, :2].copy(),
            intrinsics,
            distortion,
            R=None,
            P=None,
            criteria=_UNTIL_EXACT,
        )[:, 0]
    points: Array = rays * depth[window][rows, columns, None]
    return points
