"""OpenCV's camera model, in a form that is safe for points outside the image."""

import numpy as np

from hograspnet_io.geometry import distorted, project
from hograspnet_io.store.labels import Array

# Tangents of the angle off the axis, up to 84 degrees.
_RADII = np.geomspace(1e-2, 10, 512)
# Leaves room for the tangential terms.
_REACH_MARGIN = 1.1


class Lens:
    """Projects camera-frame points to the pixels of one image.

    A distortion polynomial may fold distant points back into the image. Beyond `reach`, the
    tangent of an angle that holds the whole image, this one stops bending instead.
    """

    def __init__(
        self, intrinsics: Array, size: tuple[int, int], distortion: Array | None = None
    ) -> None:
        self._intrinsics = np.asarray(intrinsics, dtype=np.float64)
        self._terms = np.zeros(8)
        if distortion is not None:
            given = np.ravel(distortion)
            if len(given) not in (4, 5, 8):
                raise ValueError(f"distortion must have 4, 5 or 8 terms, not {len(given)}.")
            self._terms[: len(given)] = given
        self.is_distorted = bool(self._terms.any())
        self.reach = self._find_reach(*size) if self.is_distorted else np.inf

    def project(self, points: Array) -> Array:
        """Turn (..., N, 3) points into (..., N, 2) pixels; NaN for those behind the camera."""
        ahead = np.where(points[..., 2:] > 0, points, np.nan)
        if not self.is_distorted:
            return project(self._intrinsics, ahead)
        return project(self._intrinsics, distorted(ahead, self._terms, self.reach))

    def _find_reach(self, width: int, height: int) -> float:
        corners = np.array([(x, y, 1) for x in (-1, width) for y in (-1, height)])
        needed = np.hypot(*np.linalg.solve(self._intrinsics, corners.T)[:2]).max()
        rays = np.column_stack([_RADII, 0 * _RADII, np.ones(len(_RADII))])
        bent = distorted(rays, self._terms * (1, 1, 0, 0, 1, 1, 1, 1))[:, 0]
        is_enough = (bent > needed * _REACH_MARGIN) | (np.diff(bent, append=-np.inf) <= 0)
        return float(_RADII[is_enough.argmax()])
