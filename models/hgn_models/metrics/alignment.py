"""Compiled Procrustes alignment. A batched SVD spends its time in calls to LAPACK."""

import math

from hograspnet_io.compiled_vectors import Vector, compiled, cross, dot, step
from hograspnet_io.store.labels import Array

_MOST_SWEEPS = 30


@compiled
def _at(points: Array, frame: int, point: int) -> Vector:
    return points[frame, point, 0], points[frame, point, 1], points[frame, point, 2]


@compiled
def _times(amount: float, way: Vector) -> Vector:
    return amount * way[0], amount * way[1], amount * way[2]


@compiled
def _unit(way: Vector) -> Vector:
    return _times(1 / math.sqrt(dot(way, way)), way)


@compiled
def _turned(a: Vector, b: Vector, v: Vector, w: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Turn a and b to be perpendicular, with a the longer, and turn v and w alike."""
    gap, product = dot(a, a) - dot(b, b), 2 * dot(a, b)
    reach = math.sqrt(gap * gap + product * product)
    cos, sin = (reach + gap, product) if gap >= 0 else (product, reach - gap)
    length = math.sqrt(cos * cos + sin * sin)
    if length == 0:
        return a, b, v, w
    cos, sin = cos / length, sin / length
    return (
        step(_times(cos, a), sin, b),
        step(_times(cos, b), -sin, a),
        step(_times(cos, v), sin, w),
        step(_times(cos, w), -sin, v),
    )


@compiled
def _best_turn(
    a: Vector, b: Vector, c: Vector, reflections: bool
) -> tuple[Vector, Vector, Vector, float]:
    """From a covariance's columns, return the rows of U V^T and the sum of the singular values.

    This is Jacobi's one-sided SVD, which stays accurate for flat and straight sets of points.
    """
    u, v, w = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    size = math.sqrt(dot(a, a) + dot(b, b) + dot(c, c))
    if not size > 0:
        return u, v, w, size
    a, b, c = _times(1 / size, a), _times(1 / size, b), _times(1 / size, c)
    for _ in range(_MOST_SWEEPS):
        a, b, u, v = _turned(a, b, u, v)
        a, c, u, w = _turned(a, c, u, w)
        b, c, v, w = _turned(b, c, v, w)
        if abs(dot(a, b)) + abs(dot(a, c)) < 1e-14 and dot(a, a) >= dot(b, b):
            break
    first = _unit(a)
    second = step(b, -dot(b, first), first)
    if dot(second, second) < 1e-26:
        second = cross(first, (1.0, 0.0, 0.0) if abs(first[0]) < 0.5 else (0.0, 1.0, 0.0))
    second = _unit(second)
    third = cross(first, second)
    if reflections and dot(third, c) < 0:
        third = _times(-1.0, third)
    return (
        step(step(_times(first[0], u), second[0], v), third[0], w),
        step(step(_times(first[1], u), second[1], v), third[1], w),
        step(step(_times(first[2], u), second[2], v), third[2], w),
        size * (dot(first, a) + dot(second, b) + dot(third, c)),
    )


@compiled
def align(predicted: Array, true: Array, reflections: bool, out: Array) -> None:
    """Fit (N, P, 3) points to the true ones that are not NaN.

    An `out` of (N, P, 3) gets the moved points, and one of (N, P, 1) their distances.
    """
    zero = (0.0, 0.0, 0.0)
    for frame in range(len(true)):
        centre, true_centre, count = zero, zero, 0.0
        for point in range(true.shape[1]):
            if not math.isnan(true[frame, point, 0]):
                centre = step(centre, 1.0, _at(predicted, frame, point))
                true_centre = step(true_centre, 1.0, _at(true, frame, point))
                count += 1
        centre, true_centre = _times(1 / count, centre), _times(1 / count, true_centre)
        a, b, c, spread = zero, zero, zero, 0.0
        for point in range(true.shape[1]):
            if not math.isnan(true[frame, point, 0]):
                own = step(_at(predicted, frame, point), -1.0, centre)
                aim = step(_at(true, frame, point), -1.0, true_centre)
                a, b, c = step(a, own[0], aim), step(b, own[1], aim), step(c, own[2], aim)
                spread += dot(own, own)
        x, y, z, agreement = _best_turn(a, b, c, reflections)
        scale = 0.0 if spread == 0 else agreement / spread
        for point in range(true.shape[1]):
            own = step(_at(predicted, frame, point), -1.0, centre)
            moved = step(true_centre, scale, (dot(x, own), dot(y, own), dot(z, own)))
            if out.shape[2] == 1:
                miss = step(moved, -1.0, _at(true, frame, point))
                out[frame, point, 0] = math.sqrt(dot(miss, miss))
            else:
                out[frame, point, 0], out[frame, point, 1], out[frame, point, 2] = moved


@compiled
def distances(predicted: Array, true: Array, root: int, bone_end: int, out: Array) -> None:
    """Fill (N, P) distances, with the roots joined and one bone matched. -1 leaves either out."""
    for frame in range(len(true)):
        start, true_start, scale = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 1.0
        if root >= 0:
            start, true_start = _at(predicted, frame, root), _at(true, frame, root)
        if bone_end >= 0:
            bone = step(_at(predicted, frame, bone_end), -1.0, start)
            true_bone = step(_at(true, frame, bone_end), -1.0, true_start)
            if dot(bone, bone) != 0:
                scale = math.sqrt(dot(true_bone, true_bone) / dot(bone, bone))
        shift = step(true_start, -scale, start)
        for point in range(true.shape[1]):
            moved = step(shift, scale, _at(predicted, frame, point))
            miss = step(moved, -1.0, _at(true, frame, point))
            out[frame, point] = math.sqrt(dot(miss, miss))
