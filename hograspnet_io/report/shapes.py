"""Coarse meshes that stand for a label: a hand made from its joints, and a thinned object."""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from trimesh.creation import icosphere

from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.store.labels import Array

WRIST, MIDDLE_BASE = 0, 9

_PARENTS = np.array(OPENPOSE_HAND.parents)
_TIPS = np.arange(4, 21, 4)
# The bones, and the webs that fill the palm.
_ENDS = np.array([*zip(_PARENTS[1:], range(1, 21), strict=True), (1, 5), (5, 9), (9, 13), (13, 17)])
# Half the thickness at each joint of a hand whose bones add up to `_ALL_BONES_M`.
_RADII_M = np.array([24, 19, 13, 10, 8, *[13, 10, 8.5, 7] * 3, 12, 9, 7.5, 6.5]) / 1000
_ALL_BONES_M = 0.85
_MOST_FACES = 3000


class Shape(NamedTuple):
    vertices: Array
    faces: Array


def hand_shape(joints: Array) -> Shape:
    """Wrap each bone of (21, 3) joints in a capsule, which takes no hand model."""
    bones = joints - joints[_PARENTS]
    lengths = np.linalg.norm(bones, axis=1)
    radii = _RADII_M * lengths[1:].sum() / _ALL_BONES_M
    centres = joints.copy()
    # Fingertips are labelled on the skin, and the other joints under it.
    centres[_TIPS] -= bones[_TIPS] * (radii / np.maximum(lengths, 1e-6))[_TIPS, None]
    ball = _ball()
    is_far_half = (centres[_ENDS[:, 1]] - centres[_ENDS[:, 0]]) @ ball.vertices.T > 0
    joint = np.where(is_far_half, _ENDS[:, 1:], _ENDS[:, :1])
    vertices = centres[joint] + radii[joint, None] * ball.vertices
    faces = ball.faces + len(ball.vertices) * np.arange(len(_ENDS))[:, None, None]
    return Shape(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def thinned(vertices: Array, faces: Array) -> Shape:
    """Merge near vertices until a mesh is quick to draw. Scans need not be manifold for this."""
    shape, cell = Shape(vertices, faces), np.ptp(vertices, axis=0).max() / 100
    while len(shape.faces) > _MOST_FACES:
        _, merged, counts = np.unique(
            vertices // cell, axis=0, return_inverse=True, return_counts=True
        )
        means = np.stack([np.bincount(merged.ravel(), axis) / counts for axis in vertices.T], 1)
        corners = merged.ravel()[faces]
        shape = Shape(means, corners[(corners != np.roll(corners, 1, axis=1)).all(axis=1)])
        cell *= 1.3
    return shape


@cache
def _ball() -> Shape:
    ball = icosphere(subdivisions=1)
    return Shape(np.array(ball.vertices), np.array(ball.faces))
