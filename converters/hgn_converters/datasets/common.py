"""Facts and small steps that several datasets share."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from hgn_converters.interface import ImageKind, standard_fields
from hgn_schemas.dataset import Protocol
from hograspnet_io.splits.assignment import TRAIN, VAL, is_val_sequence
from hograspnet_io.store.labels import Array

OPENCV_FROM_OPENGL = np.diag([1.0, -1, -1, 1])
# Of the right MANO hand with no shape.
REST_WRIST_M = np.array([0.09567, 0.00638, 0.00619])
MANOPTH_TIPS: dict[str, tuple[int, ...]] = {
    "right": (745, 317, 444, 556, 673),
    "left": (745, 317, 445, 556, 673),
}

RGB = ImageKind("full", standard_fields("rgb"))
DEPTH = ImageKind("full", standard_fields("depth"))


def carved_protocol(rule: str) -> Protocol:
    return Protocol(rule, carved_val=True)


def carved(name: object) -> int:
    """Put a tenth of the names of an official training set into val."""
    return VAL if is_val_sequence(str(name)) else TRAIN


def gathered(values: Mapping[int, Any], frames: Collection[int], *shape: int) -> Array:
    """Stack the value of each frame, with NaN where there is none."""
    stacked = np.full((len(frames), *shape), np.nan)
    for row, frame in enumerate(frames):
        if (value := values.get(frame)) is not None:
            stacked[row] = value
    return stacked


def known(is_known: Any, values: Array) -> Array:
    """Put NaN where a flag, which has the values' first axes, is false."""
    mask = np.asarray(is_known, bool)
    return np.where(mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim)), values, np.nan)


def lifted(intrinsics: Array, uvd_mm: Array) -> Array:
    """Turn (..., 3) pixels and depths in millimetres into metres in the camera's frame."""
    rays = np.ones_like(uvd_mm)
    rays[..., :2] = (uvd_mm[..., :2] - intrinsics[:2, 2]) / intrinsics.diagonal()[:2]
    return np.asarray(rays * uvd_mm[..., 2:] / 1000)
