"""CoMA's sampling of a mesh: collapsing edges by their quadric error, with no vertex moved."""

import heapq
from typing import NamedTuple

import numpy as np
from trimesh import triangles

from hograspnet_io.store.labels import Array
from hograspnet_io.surface.topology import directed_edges


class Thinned(NamedTuple):
    """
    Attributes:
        kept: the fine vertices that remain.
        merged: for each fine vertex, the coarse one that took it in.
        corners, weights: (fine, 3) coarse vertices, and their shares of the nearest point.
    """

    kept: Array
    merged: Array
    corners: Array
    weights: Array


def thinned(vertices: Array, faces: Array, count: int) -> Thinned:
    owners = _collapsed(vertices, faces, count)
    kept, merged = np.unique(owners, return_inverse=True)
    coarse = coarse_faces(faces, merged)
    # trimesh's tolerances are absolute, and suit millimetres.
    points, own = 1000 * vertices, 1000 * vertices[kept][coarse]
    pairs = np.tile(own, (len(points), 1, 1)), points.repeat(len(own), axis=0)
    nearest = triangles.closest_point(*pairs).reshape(len(points), -1, 3)  # type: ignore[no-untyped-call]
    face = np.linalg.norm(nearest - points[:, None], axis=2).argmin(axis=1)
    found = nearest[np.arange(len(points)), face]
    weights = np.nan_to_num(triangles.points_to_barycentric(own[face], found), nan=1).clip(0, 1)  # type: ignore[no-untyped-call]
    return Thinned(kept, merged, coarse[face], weights / weights.sum(axis=1, keepdims=True))


def coarse_faces(faces: Array, merged: Array) -> Array:
    moved: Array = merged[faces]
    return np.compress((moved != np.roll(moved, 1, axis=1)).all(axis=1), moved, axis=0)


def _collapsed(vertices: Array, faces: Array, count: int) -> Array:
    """Name, for each vertex, the one of the `count` survivors that it went into."""
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    planes = np.column_stack([normals, -(normals * a).sum(axis=1)])
    quadrics = np.zeros((len(vertices), 4, 4))
    np.add.at(quadrics, faces, (planes[:, :, None] * planes[:, None])[:, None])
    points = np.column_stack([vertices, np.ones(len(vertices))])

    def priced(one: int, other: int) -> tuple[float, int, int]:
        """Return the cost, the end to keep and the end to drop."""
        both = quadrics[one] + quadrics[other]
        ends = (one, other), (other, one)
        return min((float(points[k] @ both @ points[k]), k, d) for k, d in ends)

    heap = sorted({priced(*edge) for edge in directed_edges(faces)})
    owners, left = np.arange(len(vertices)), len(vertices)
    while left > count:
        stated, *ends = heapq.heappop(heap)
        one, other = owners[ends].tolist()
        if one == other:
            continue
        cost, keep, drop = entry = priced(one, other)
        if cost > stated:
            heapq.heappush(heap, entry)
            continue
        quadrics[keep] += quadrics[drop]
        owners[owners == drop], left = keep, left - 1
    return owners
