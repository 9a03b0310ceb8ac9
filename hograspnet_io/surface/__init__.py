"""Exact distances to a triangle mesh."""

import math
from typing import Any, NamedTuple

import numpy as np

Array = np.typing.NDArray[Any]

_LEAF_FACES = 4


class Nearest(NamedTuple):
    """(..., N) distances, negative inside, and the (..., N, 3) points on the surface."""

    distance: Array
    point: Array


class Surface:
    """A mesh, ready for many queries. Small holes and overlapping pieces do no harm.

    Args:
        like: a surface with the same faces in another pose, which saves sorting them.
    """

    def __init__(self, vertices: Array, faces: Array, like: Surface | None = None) -> None:
        # Late, for the compiler takes half a second to import.
        from hograspnet_io.surface import tree

        self._tree = tree
        self.vertices, self.faces = np.asarray(vertices, np.float64), faces
        depth = max(math.ceil(math.log2(len(faces) / _LEAF_FACES)), 0)
        self._sorted: Array = like._sorted if like else _sorted_faces(self.vertices, faces, depth)
        triangles = self.vertices[self._sorted].reshape(-1, 9)
        self._mesh = tree.bound_nodes(triangles, 1 << depth), triangles

    def distance(self, points: Array, reach: float = np.inf) -> Array:
        """Return the unsigned distance of (..., 3) points. It is infinite beyond `reach`."""
        return _lengths(self._offsets(points, reach), points)

    def signed_distance(self, points: Array) -> Array:
        """Return the distance of (..., 3) points, negative inside."""
        return self.nearest(points).distance

    def nearest(self, points: Array) -> Nearest:
        offsets = self._offsets(points, np.inf)
        distance = _lengths(offsets, points) * np.where(self.contains(points), -1, 1)
        return Nearest(distance, points + offsets.reshape(points.shape))

    def contains(self, points: Array) -> Array:
        """Tell which of (..., 3) points the surface winds round, in either direction."""
        turns = self._tree.winding_numbers(*self._mesh, _flat(points))
        return (abs(turns) > 0.5).reshape(points.shape[:-1])

    def _offsets(self, points: Array, reach: float) -> Array:
        return self._tree.offsets_to_surface(*self._mesh, _flat(points), float(reach))


def _flat(points: Array) -> Array:
    return np.array(points, np.float64, order="C").reshape(-1, 3)


def _lengths(offsets: Array, points: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)).reshape(points.shape[:-1])
    return np.where(np.isnan(points.sum(axis=-1)), np.nan, lengths)


def _sorted_faces(vertices: Array, faces: Array, depth: int) -> Array:
    """Halve the faces across their widest extent, `depth` times. Points pad the leaves evenly."""
    spare = np.linspace(0, len(faces) - 1, -len(faces) % (1 << depth)).astype(int)
    faces = np.concatenate([faces, faces[spare, :1].repeat(3, axis=1)])
    centres, order = vertices[faces].mean(axis=1).T.copy(), np.arange(len(faces))
    for level in range(depth):
        groups = order.reshape(1 << level, -1)
        own = centres[:, groups]
        along = own[np.ptp(own, axis=2).argmax(axis=0), np.arange(len(groups))]
        order = np.take_along_axis(groups, along.argpartition(groups.shape[1] // 2), 1).ravel()
    return faces[order]
