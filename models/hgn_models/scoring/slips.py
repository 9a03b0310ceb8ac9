"""Mistakes of units and axes, which would otherwise give a wrong figure in silence."""

import numpy as np

from hgn_models.scoring.blocks import Block, is_whole
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

# No body is this wide, and no hand in centimetres is this narrow.
_WIDEST_M = 4
_FARTHEST_M = 20
_AT_ORIGIN_M = 0.02
_SAMPLED = 256


def median_span(points: Array) -> float:
    """Return the usual diagonal of the boxes round (N, P, 3) points, or 0."""
    known = points[is_whole(points[:, None])[:, 0]]
    return float(np.median(np.linalg.norm(np.ptp(known, axis=1), axis=1))) if len(known) else 0


def refuse_slips(block: Block, root_relative: bool) -> None:
    """This needs no labels, so it also guards a submission."""
    for name in block.keys() - {"key"}:
        values = block[name][is_whole(block[name])]
        if not len(values := values[:: len(values) // _SAMPLED + 1]):
            continue
        if name == "contact" and (values.min() < -0.001 or values.max() > 1.001):
            raise HgnError(
                f"`contact` goes from {values.min():.3g} to {values.max():.3g}. Give it from 0 to "
                "1, and bin b as (b + 0.5) / 10."
            )
        if name == "camera_from_object":
            _check_poses(values)
        elif values.ndim == 3:
            _check_points(name, values, root_relative)


def _check_points(name: str, points: Array, root_relative: bool) -> None:
    if (span := median_span(points)) > _WIDEST_M:
        unit = "millimetres" if span > 60 else "centimetres"
        raise HgnError(f"`{name}` is {span:.0f} across, which looks like {unit}. Give metres.")
    if root_relative or not span or name == "native_joints_3d":
        return
    if name == "joints_3d" and np.median(np.linalg.norm(points[:, 0], axis=1)) < _AT_ORIGIN_M:
        raise HgnError("The wrists are at the origin. If that is meant, add --root-relative.")
    if (points[..., 2] < 0).mean() > 0.9:
        raise HgnError(
            f"`{name}` is behind the camera. Negate y and z: stores and most benchmarks take "
            "OpenCV's axes, and HO3D's pred.json takes OpenGL's."
        )


def _check_poses(poses: Array) -> None:
    if np.median(np.abs(poses[:, 3] - (0, 0, 0, 1)).max(1)) > 1e-3:
        raise HgnError(
            "The last row of `camera_from_object` is not 0, 0, 0, 1. Is it transposed? Put the "
            "translation in the last column."
        )
    if (distance := np.median(np.linalg.norm(poses[:, :3, 3], axis=1))) > _FARTHEST_M:
        raise HgnError(f"`camera_from_object` puts objects {distance:.0f} away. Give metres.")
