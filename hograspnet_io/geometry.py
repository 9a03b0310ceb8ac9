"""Batched geometry in the store's conventions: OpenCV axes, column vectors, `a_from_b`."""

from typing import Any

import numpy as np
import numpy.typing as npt

from hograspnet_io.arrays import AnyArray, Constant, namespace, plus_matmul

Floats = npt.NDArray[np.floating[Any]]

# Single precision misses by a hundredth of this, and another camera by many times it.
PROJECTION_TOLERANCE_PX = 0.1
_CROSS = np.cross(np.eye(3), np.eye(3)[:, None])
# A turn less the identity is linear in the products of (w, 2 x, 2 y, 2 z) and (2 x, 2 y, 2 z).
_TURN = Constant(np.concatenate([_CROSS[None], _CROSS[:, None] @ _CROSS / 2]).reshape(12, 9))
_QUARTERS, _TINY = Constant(np.full((3, 1), 0.25)), Constant([1e-20])


def transform_points(a_from_b: Floats, points_b: Floats) -> Floats:
    """Move (..., N, 3) points through (..., 3 or 4, 4) affine maps."""
    moved: Floats = points_b @ a_from_b[..., :3, :3].swapaxes(-1, -2) + a_from_b[..., None, :3, 3]
    return moved


def project(intrinsics: Floats, points: Floats) -> Floats:
    """Project (..., N, 3) camera-frame points through (..., 3, 3) pinholes to (..., N, 2)."""
    scaled = points @ intrinsics.swapaxes(-1, -2)
    with np.errstate(divide="ignore", invalid="ignore"):
        pixels: Floats = scaled[..., :2] / scaled[..., 2:]
    return pixels


def distorted(points: Floats, terms: Floats, reach: float = np.inf) -> Floats:
    """Bend (..., 3) points by (..., 8) OpenCV terms, onto the plane z = 1.

    The radial bend stops growing where the tangent of the angle off the axis is `reach`.
    """
    k1, k2, p1, p2, k3, k4, k5, k6 = np.moveaxis(terms, -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        squared = x * x + y * y
        held = np.minimum(squared, reach**2)
        above = 1 + held * (k1 + held * (k2 + held * k3))
        scale = above / (1 + held * (k4 + held * (k5 + held * k6))) + 2 * (p1 * y + p2 * x)
        return np.stack([x * scale + p2 * squared, y * scale + p1 * squared, x * 0 + 1], axis=-1)


def pixels_of(points: Floats, intrinsics: Floats, distortion: Floats | None) -> Floats:
    """Project (rows, slots, N, 3) points through each row's camera."""
    bent = points if distortion is None else distorted(points, distortion[:, None, None])
    return project(intrinsics[:, None], bent)


def affine(linear: Floats, translation: Floats) -> Floats:
    """Join (..., 3, 3) blocks and (..., 3) translations into (..., 4, 4) float64 matrices."""
    matrix = np.zeros((*linear.shape[:-2], 4, 4))
    matrix[..., :3, :3] = linear
    matrix[..., :3, 3] = translation
    matrix[..., 3, 3] = 1
    return matrix


def pinhole(fx: float, fy: float, cx: float, cy: float) -> Floats:
    """Return the 3x3 intrinsic matrix."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], dtype=np.float64)


def rotation_from_axis_angle(axis_angle: Floats) -> Floats:
    """Turn (..., 3) rotation vectors into (..., 3, 3) matrices."""
    rotation: Floats = np.eye(3) + rotation_less_identity(np.asarray(axis_angle, np.float64))
    return rotation


def rotation_from_quaternion(wxyz: Floats) -> Floats:
    """Turn (..., 4) quaternions of any length but 0 into (..., 3, 3) matrices."""
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = wxyz / np.linalg.norm(wxyz, axis=-1, keepdims=True)
    cross = np.tensordot(unit[..., 1:], _CROSS, 1)
    rotation: Floats = np.eye(3) + 2 * (unit[..., :1, None] * cross + cross @ cross)
    return rotation


def rigid(axis_angle: Floats, translation: Floats) -> Floats:
    """Join (..., 3) rotation vectors and translations into (..., 4, 4) matrices."""
    return affine(rotation_from_axis_angle(axis_angle), translation)


def rotation_less_identity(axis_angle: AnyArray) -> AnyArray:
    """Rodrigues' formula, for NumPy or PyTorch. It and its gradient need no special case at 0."""
    xp = namespace(axis_angle)
    flat = axis_angle.reshape(-1, 3)
    half_angle = xp.sqrt(plus_matmul(_TINY.like(flat), flat * flat, _QUARTERS.like(flat)))
    doubled = flat * (xp.sin(half_angle) / half_angle)
    products = xp.concat([xp.cos(half_angle), doubled], axis=1)[:, :, None] * doubled[:, None]
    return (products.reshape(-1, 12) @ _TURN.like(flat)).reshape(*axis_angle.shape, 3)


def axis_angle_from_rotation(rotation: Floats) -> Floats:
    """Turn (..., 3, 3) rotations into (..., 3) vectors of length at most pi. NaN stays NaN."""
    trace = np.trace(rotation, axis1=-2, axis2=-1)
    skew = rotation - rotation.swapaxes(-1, -2)
    # Each row of 4 q q^T is a multiple of the quaternion; the longest is the best conditioned.
    outer = np.empty((*trace.shape, 4, 4))
    outer[..., 0, 0] = 1 + trace
    outer[..., 0, 1:] = outer[..., 1:, 0] = skew[..., (2, 0, 1), (1, 2, 0)]
    outer[..., 1:, 1:] = (
        rotation + rotation.swapaxes(-1, -2) + (1 - trace)[..., None, None] * np.eye(3)
    )
    longest = np.diagonal(outer, axis1=-2, axis2=-1).argmax(axis=-1)
    quaternion = np.take_along_axis(outer, longest[..., None, None], axis=-2)[..., 0, :]
    quaternion /= np.copysign(np.linalg.norm(quaternion, axis=-1), quaternion[..., 0])[..., None]
    half_angle = np.arctan2(np.linalg.norm(quaternion[..., 1:], axis=-1), quaternion[..., 0])
    axis_angle: Floats = 2 * quaternion[..., 1:] / np.sinc(half_angle / np.pi)[..., None]
    return axis_angle


def nearest_rotation(linear: Floats) -> Floats:
    """Return the proper rotations closest to (..., 3, 3) matrices. NaN stays NaN."""
    known = np.isfinite(linear).all(axis=(-2, -1))
    left, _, right = np.linalg.svd(linear[known])
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    rotation = np.full(linear.shape, np.nan)
    rotation[known] = left @ right
    return rotation
