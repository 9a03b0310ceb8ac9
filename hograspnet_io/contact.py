"""Contact between a hand and an object, by two published definitions."""

from typing import Any

import numpy as np

Array = np.typing.NDArray[Any]

CUT_OFF_M = 0.01 * 10**0.5
_CAPSULE_ENDS_M = (-0.0015, 0.0005)
_CAPSULE_RADIUS_M = 0.001


def closeness(distance: Array) -> Array:
    """HOGraspNet's contact, from the distances in metres of one mesh's vertices (the last axis).

    The source gives 0 at a distance of exactly 0, where this gives the formula's limit of 1.
    """
    squared = np.square(distance)
    near = squared < CUT_OFF_M**2
    farthest = squared.max(axis=-1, keepdims=True, where=near, initial=1e-16)
    return np.where(near, 1 - squared / farthest, 0.0)


def contactopt(offsets: Array, normals: Array) -> Array:
    """ContactOpt's contact, from (..., 3) offsets of hand vertices from their object vertices.

    Each object vertex carries a capsule along its outward normal. Deep inside, contact is low.
    """
    along = np.einsum("...i,...i->...", offsets, normals).clip(*_CAPSULE_ENDS_M)
    gaps = np.linalg.norm(offsets - along[..., None] * normals, axis=-1)
    contact: Array = np.minimum(1 / (gaps / _CAPSULE_RADIUS_M + 1e-4), 1)
    return contact
