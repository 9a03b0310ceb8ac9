"""Cutting triangles until each one's image has straight edges and finite corners.

Where an edge is cut depends on its two ends alone, so neighbours agree and no cracks open.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hograspnet_io.rendering.lens import Lens
from hograspnet_io.store.labels import Array

NEAR_M = 1e-3
_BEND_TOLERANCE_PX = 0.03
# An edge across the axis bends into an S, which a test at its middle would miss.
_LONGEST_EDGE_PX = 96
_SHORTEST_BENT_EDGE_PX = 6
# Halving ends long before this, unless the lens has a pole inside the image.
_MOST_HALVINGS = 24


class Triangles(NamedTuple):
    """(V, 3) vertices, (3, T) corners that index them, and the (T,) faces they are pieces of."""

    vertices: Array
    corners: Array
    faces: Array


def drawable(vertices: Array, corners: Array, lens: Lens) -> Triangles:
    """Return the pieces of (3, F) triangles that the lens may see."""
    triangles = Triangles(vertices, corners, np.arange(corners.shape[1]))
    triangles = _clip(triangles, (0, 0, 1), NEAR_M)
    if not lens.is_distorted:
        return triangles
    for x, y in (1, 0), (-1, 0), (0, 1), (0, -1):
        triangles = _clip(triangles, (x, y, lens.reach), 0)
    return _halve_bent_edges(triangles, lens)


def _clip(triangles: Triangles, normal: tuple[float, float, float], offset: float) -> Triangles:
    """Keep what lies on the side of a plane that its normal points to."""
    vertices, corners, faces = triangles
    height = vertices @ normal - offset
    if (height > 0).all():
        return triangles
    is_inside = (height > 0)[corners]
    count = np.where(np.isfinite(height)[corners].all(axis=0), is_inside.sum(axis=0), 0)

    lone, rest_1, rest_2 = _starting_at(corners[:, count == 1], is_inside[:, count == 1])
    lost, kept_1, kept_2 = _starting_at(corners[:, count == 2], ~is_inside[:, count == 2])
    inner = np.concatenate([lone, lone, kept_1, kept_2])
    outer = np.concatenate([rest_1, rest_2, lost, lost])
    share = height[inner] / (height[inner] - height[outer])
    crossings = vertices[inner] + share[:, None] * (vertices[outer] - vertices[inner])
    added = len(vertices) + np.arange(len(inner))
    tips, (cut_1, cut_2) = (half.reshape(2, -1) for half in np.split(added, [2 * len(lone)]))
    pieces: list[npt.ArrayLike] = [
        corners[:, count == 3],
        [lone, *tips],
        [cut_1, kept_1, kept_2],
        [cut_1, kept_2, cut_2],
    ]
    return Triangles(
        np.concatenate([vertices, crossings]),
        np.concatenate(pieces, axis=1),
        np.concatenate([faces[count == inside] for inside in (3, 1, 2, 2)]),
    )


def _halve_bent_edges(triangles: Triangles, lens: Lens) -> Triangles:
    vertices, corners, faces = triangles
    pixels = lens.project(vertices)
    finished = []
    for _ in range(_MOST_HALVINGS):
        ends = np.roll(corners, -1, axis=0)
        x, y = pixels.T
        squared_length = (x[corners] - x[ends]) ** 2 + (y[corners] - y[ends]) ** 2
        is_long = squared_length > _SHORTEST_BENT_EDGE_PX**2
        start, end = corners[is_long], ends[is_long]
        bend = lens.project(_middle(vertices, start, end)) - (pixels[start] + pixels[end]) / 2
        is_bent = squared_length > _LONGEST_EDGE_PX**2
        is_bent[is_long] |= np.hypot(*bend.T) > _BEND_TOLERANCE_PX
        is_cut = is_bent.any(axis=0)
        if not is_cut.any():
            break
        finished.append((corners[:, ~is_cut], faces[~is_cut]))
        start, end, apex = _starting_at(corners[:, is_cut], (squared_length * is_bent)[:, is_cut])
        middles = _middle(vertices, start, end)
        added = len(vertices) + np.arange(len(middles))
        vertices = np.concatenate([vertices, middles])
        pixels = np.concatenate([pixels, lens.project(middles)])
        corners = np.concatenate([[start, added, apex], [added, end, apex]], axis=1)
        faces = np.tile(faces[is_cut], 2)
    all_corners, all_faces = zip(*finished, (corners, faces), strict=True)
    return Triangles(vertices, np.concatenate(all_corners, axis=1), np.concatenate(all_faces))


def _middle(vertices: Array, start: Array, end: Array) -> Array:
    """Return the points that a pinhole camera sees halfway along the edges."""
    a, b = vertices[start], vertices[end]
    middle: Array = (a * b[:, 2:] + b * a[:, 2:]) / (a[:, 2:] + b[:, 2:])
    return middle


def _starting_at(corners: Array, score: Array) -> Array:
    """Turn each triangle so that its corner of highest score comes first."""
    order = (score.argmax(axis=0) + np.arange(3)[:, None]) % 3
    return np.take_along_axis(corners, order, axis=0)
