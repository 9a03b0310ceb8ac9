"""Exact distances to a triangle mesh."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

Array = np.typing.NDArray[Any]


class Nearest(NamedTuple):
    """(..., N) distances, negative inside, and the (..., N, 3) points on the surface."""

    distance: Array
    point: Array


class Surface:
    """A mesh, ready for many queries. Small holes and overlapping pieces do no harm."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        # Late, for it imports SciPy.
        import igl

        self.vertices = np.ascontiguousarray(vertices, np.float64)
        self.faces = np.ascontiguousarray(faces, np.int64)
        self._tree = igl.AABB()
        self._tree.init(self.vertices, self.faces)

    def signed_distance(self, points: Array) -> Array:
        """Return the distance of (..., 3) points from the surface, negative inside."""
        return self.nearest(points).distance

    def nearest(self, points: Array) -> Nearest:
        flat = np.ascontiguousarray(points, np.float64).reshape(-1, 3)
        squared, _, nearest = self._tree.squared_distance(self.vertices, self.faces, flat)
        distance = np.sqrt(squared) * np.where(self.contains(flat), -1, 1)
        return Nearest(distance.reshape(points.shape[:-1]), nearest.reshape(points.shape))

    def contains(self, points: Array) -> Array:
        """Tell which of (N, 3) points the surface winds round, in either direction."""
        inside: Array = abs(self._winding.winding_number(points)) > 0.5
        return inside

    @cached_property
    def _winding(self) -> Any:
        import igl

        winding = igl.FastWindingNumberBVH()
        winding.init(self.vertices, self.faces)
        return winding


def close_holes(faces: Array) -> Array:
    """Add a fan of triangles across each opening, with no new vertex."""
    edges = directed_edges(faces)
    following = {end: start for start, end in sorted(edges) if (end, start) not in edges}
    fans = []
    while following:
        hub, corner = following.popitem()
        while (after := following.pop(corner, hub)) != hub:
            fans.append((hub, corner, after))
            corner = after
    return np.concatenate([faces, np.array(fans, faces.dtype).reshape(-1, 3)])


def directed_edges(faces: Array) -> set[tuple[int, int]]:
    return {edge for a, b, c in faces.tolist() for edge in ((a, b), (b, c), (c, a))}
