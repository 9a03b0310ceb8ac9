"""OpenCV's camera model, in a form that is safe for points outside the image."""

import numpy as np

from hograspnet_io.geometry import project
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
        x, y = ahead[..., 0] / ahead[..., 2], ahead[..., 1] / ahead[..., 2]
        squared = x * x + y * y
        radial = self._radial(np.minimum(squared, self.reach**2))
        p1, p2 = self._terms[2:4]
        scale = radial + 2 * (p1 * y + p2 * x)
        bent = [x * scale + p2 * squared, y * scale + p1 * squared, np.ones_like(x)]
        return project(self._intrinsics, np.stack(bent, axis=-1))

    def _radial(self, squared: Array) -> Array:
        k1, k2, _, _, k3, k4, k5, k6 = self._terms
        above = 1 + squared * (k1 + squared * (k2 + squared * k3))
        factor: Array = above / (1 + squared * (k4 + squared * (k5 + squared * k6)))
        return factor

    def _find_reach(self, width: int, height: int) -> float:
        corners = np.array([(x, y, 1) for x in (-1, width) for y in (-1, height)])
        needed = np.hypot(*np.linalg.solve(self._intrinsics, corners.T)[:2]).max()
        bent = _RADII * self._radial(_RADII**2)
        is_enough = (bent > needed * _REACH_MARGIN) | (np.diff(bent, append=-np.inf) <= 0)
        return float(_RADII[is_enough.argmax()])
