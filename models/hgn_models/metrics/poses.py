"""Errors of object poses. A pose is (..., 4, 4) or (..., 3, 4), and may be affine."""

import math

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from hgn_models.metrics.nearest import nearest_distances, neighbourly_order
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

_POINTS_AT_ONCE = 1 << 16

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


def add(predicted: ArrayLike, true: ArrayLike, vertices: ArrayLike) -> Array:
    """Return the mean distance between each of (V, 3) vertices under the two poses."""
    own, aim, shape = _pair(predicted, true)
    return _mean_lengths(own - aim, _mesh(vertices).T.copy()).reshape(shape)


def add_s(
    predicted: ArrayLike, true: ArrayLike, vertices: ArrayLike, most_queries: int | None = None
) -> Array:
    """Return the mean distance from each predicted vertex to the nearest true one.

    Args:
        most_queries: average over this many evenly spread vertices, each against all true ones.
    """
    own, aim, shape = _pair(predicted, true)
    mesh = _mesh(vertices)
    targets = np.column_stack([mesh[neighbourly_order(mesh)], np.ones(len(mesh))])
    count = min(len(mesh), most_queries or len(mesh))
    queries = targets[np.linspace(0, len(mesh) - 1, count).round().astype(int)]
    errors = np.full(len(own), np.nan)
    known = np.flatnonzero(np.isfinite(own + aim).all((1, 2)))
    # Near the origin, single precision is good to 10 nm.
    origin = np.zeros_like(aim)
    origin[..., 3] = aim[..., :3] @ mesh.mean(0) + aim[..., 3]
    step = max(_POINTS_AT_ONCE // len(mesh), 1)
    for start in range(0, len(known), step):
        frames = known[start : start + step]
        a = (queries @ (own[frames] - origin[frames]).mT).astype(np.float32)
        b = (targets @ (aim[frames] - origin[frames]).mT).astype(np.float32)
        errors[frames] = nearest_distances(a, b).mean(1, np.float64)
    return errors.reshape(shape)


def add_01d(errors: ArrayLike, diameter: ArrayLike) -> Array:
    """Tell which ADD or ADD-S errors are at most a tenth of the diameter. NaN fails."""
    return np.asarray(np.asarray(errors) <= 0.1 * np.asarray(diameter))


def box_diameter(vertices: ArrayLike) -> float:
    """Return the diagonal of the axis-aligned box, which is HFL-Net's diameter."""
    return float(np.linalg.norm(np.ptp(_mesh(vertices), axis=0)))


def vertex_diameter(vertices: ArrayLike) -> float:
    """Return the largest distance between two vertices, which is LineMOD's and BOP's diameter."""
    mesh = _mesh(vertices)
    centred = mesh - (mesh.min(0) + mesh.max(0)) / 2
    radii = np.linalg.norm(centred, axis=1)
    outermost = np.argsort(-radii)
    return _widest(centred[outermost], radii[outermost])


@_compiled
def _mean_lengths(maps: Array, columns: Array) -> Array:
    means = np.empty(len(maps))
    for frame in range(len(maps)):
        m, total = maps[frame], 0.0
        for vertex in range(columns.shape[1]):
            x, y, z = columns[0, vertex], columns[1, vertex], columns[2, vertex]
            a = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]
            b = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]
            c = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
            total += math.sqrt(a * a + b * b + c * c)
        means[frame] = total / columns.shape[1]
    return means


@_compiled
def _widest(points: Array, radii: Array) -> float:
    """Two points are no farther apart than the sum of their radii, which ends most loops early."""
    widest = 0.0
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            if radii[i] + radii[j] <= widest:
                break
            x, y = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            z = points[i, 2] - points[j, 2]
            if x * x + y * y + z * z > widest * widest:
                widest = math.sqrt(x * x + y * y + z * z)
    return widest


def _mesh(vertices: ArrayLike) -> Array:
    mesh = np.asarray(vertices, np.float64)
    if mesh.ndim != 2 or mesh.shape[1] != 3 or not len(mesh) or not np.isfinite(mesh).all():
        raise HgnError(f"Give the mesh as finite (vertices, 3) numbers. Its shape is {mesh.shape}.")
    return mesh


def _pair(predicted: ArrayLike, true: ArrayLike) -> tuple[Array, Array, tuple[int, ...]]:
    own, aim = np.asarray(predicted, np.float64), np.asarray(true, np.float64)
    if own.shape[:-2] != aim.shape[:-2] or {own.shape[-2:], aim.shape[-2:]} - {(4, 4), (3, 4)}:
        raise HgnError(f"Give two arrays of (..., 4, 4) poses, not {own.shape} and {aim.shape}.")
    return own[..., :3, :].reshape(-1, 3, 4), aim[..., :3, :].reshape(-1, 3, 4), own.shape[:-2]
