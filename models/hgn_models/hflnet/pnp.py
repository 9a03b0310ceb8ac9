"""An object's pose from the cells' votes for its control points."""

from itertools import product

import cv2
import numpy as np

from hograspnet_io.geometry import affine, rigid
from hograspnet_io.store.labels import Array

# The box's 8 corners, 12 edge midpoints and centre.
_PLACES = np.array([p for p in product((0, 0.5, 1), repeat=3) if p.count(0.5) != 2])
_VOTES_A_POINT = 10
_FEWEST_VOTES = 6
# Votes that all fall on one pixel are solved at any distance.
_FARTHEST_M = 50
_FAILED = rigid(np.zeros(3), np.array([0, 0, 1.0]))


def control_points(vertices: Array) -> Array:
    points: Array = vertices.min(axis=0) + _PLACES * np.ptp(vertices, axis=0)
    return points


def pose_from_votes(
    points: Array, votes: Array, confidences: Array, intrinsics: Array, inlier_px: float
) -> tuple[Array, bool]:
    """Solve (21, 3) points from (cells, 21, 2) pixels, and tell whether that worked.

    A failure gives the identity at 1 m, which is scored like any other pose.
    """
    best = np.argsort(-confidences, axis=0, kind="stable")[:_VOTES_A_POINT]
    ranks, which = np.nonzero(np.take_along_axis(confidences, best, axis=0) > 0.5)
    if len(which) < _FEWEST_VOTES or not np.isfinite(intrinsics).all():
        return _FAILED, False
    is_found, turn, shift, _ = cv2.solvePnPRansac(
        points[which].astype(float),
        votes[best[ranks, which], which].astype(float),
        intrinsics.astype(float),
        np.zeros(4),
        reprojectionError=inlier_px,
        flags=cv2.SOLVEPNP_EPNP,
    )
    if not (is_found and np.isfinite(turn).all() and np.linalg.norm(shift) < _FARTHEST_M):
        return _FAILED, False
    return rigid(turn.ravel().astype(float), shift.ravel().astype(float)), True


def filling(box: Array, pose: Array, points: Array, intrinsics: Array) -> Array:
    """Keep a pose's rotation, and shift it until the points reach the sides of a (2, 2) box."""
    turned = points @ pose[:3, :3].T
    sides = ((box - intrinsics[:2, 2]) / intrinsics.diagonal()[:2]).ravel()
    # Each side is a plane through the camera, and its normal points into the box.
    normals = np.column_stack([np.tile(np.eye(2), (2, 1)), -sides]) * [[1], [1], [-1], [-1]]
    shift = np.linalg.lstsq(normals, -(turned @ normals.T).min(axis=0))[0]
    return affine(pose[:3, :3], shift)
