"""Arithmetic on three numbers, for compiled code, where tuples need no memory."""

from numba import njit

Vector = tuple[float, float, float]

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@compiled
def step(start: Vector, amount: float, way: Vector) -> Vector:
    return start[0] + amount * way[0], start[1] + amount * way[1], start[2] + amount * way[2]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
