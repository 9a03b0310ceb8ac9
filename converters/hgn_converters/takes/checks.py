"""What any hand, body and pose must be like. A wrong unit, axis, order or side fails here."""

from collections.abc import Iterator, Mapping

import numpy as np

from hgn_converters.interface import Labels
from hgn_schemas.fields import FIELDS
from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import rotation_from_axis_angle
from hograspnet_io.store.labels import Array

_PALM_M = (0.03, 0.2)
_FIGURE_M = (0.03, 3)
_FARTHEST_M = 50
# Fingers bend far less than this the wrong way.
_CURL_M = 0.015
_ROOT_DEGREES = 40
# Single labels may be poor. A mistaken convention spoils nearly all.
_MOST_WRONG = 0.7
_LEFT, _RIGHT = map(FIELDS["hand_side"].categories.index, ("left", "right"))


def check(labels: Labels) -> None:
    """Add the faults of single rows, and raise if the rows as a whole cannot be right."""
    keys, arrays = labels.columns["key"], labels.arrays
    with np.errstate(invalid="ignore", divide="ignore"):
        for name, values in arrays.items():
            if name == "intrinsics":
                odd, cause = abs(values[:, 2] - (0, 0, 1)) > 1e-6, "does not end with 0, 0, 1"
            elif values.shape[1:][-2:] == (4, 4):
                odd = (abs(values[..., 3, :] - (0, 0, 0, 1)) > 1e-6).any(axis=-1)
                odd |= abs(np.linalg.det(values[..., :3, :3]) - 1) > 0.2
                cause = "is not rigid"
            else:
                continue
            for row in np.flatnonzero(odd.reshape(len(keys), -1).any(axis=1)).tolist():
                labels.faults.setdefault(keys[row], f"{name} of {keys[row]} {cause}")
        for cause, wrong in (*_of_hands(arrays), *_of_places(arrays)):
            if wrong.size and wrong.mean() > _MOST_WRONG:
                raise DamagedMemberError(f"{cause}, in {keys[0]} and the rows beside it")


def right_curl(joints: Array) -> Array:
    """Give how far the tips of (..., 21, 3) hands lie on the side where a right palm is."""
    around = joints - joints[..., :1, :]
    outward = _unit(np.cross(around[..., 5, :], around[..., 17, :]))
    return np.asarray((around[..., 4::4, :].mean(axis=-2) * outward).sum(axis=-1))


def require_near(found: Array, expected: Array, tolerance: float, what: str) -> None:
    """Stop if two accounts of the same (..., D) points differ in the median."""
    gaps = np.linalg.norm(found - expected, axis=-1)
    if (gaps := gaps[np.isfinite(gaps)]).size and np.median(gaps) > tolerance:
        raise DamagedMemberError(f"{what}: they differ by {np.median(gaps):.3g}")


def _of_hands(arrays: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    if "joints_3d" not in arrays:
        return
    valid = arrays["hand_valid"]
    joints = arrays["joints_3d"][valid]
    bones = np.linalg.norm(joints[:, 1:] - joints[:, OPENPOSE_HAND.parents[1:]], axis=-1)
    palm = bones[:, 8]
    yield "the hand's size is impossible, so the unit is wrong", _outside(palm, _PALM_M)
    across = np.linalg.norm(joints[:, 9::4] - joints[:, 5:6], axis=-1)
    is_jumbled = (np.diff(across) < 0).any(axis=1) | (bones.max(axis=1) > 1.3 * palm)
    yield "the joints are not in the format's order", is_jumbled
    if "hand_side" not in arrays:
        return
    sides = arrays["hand_side"][valid]
    for side, sign in (_LEFT, -1), (_RIGHT, 1):
        name = FIELDS["hand_side"].categories[side]
        curl = sign * right_curl(joints[sides == side])
        yield f"the {name} hand is the other hand, or an axis is mirrored", curl < -_CURL_M
    if "mano_root" in arrays:
        fitted = arrays["mano_valid"][valid]
        joints, turns = joints[fitted], rotation_from_axis_angle(arrays["mano_root"][valid][fitted])
        # At rest, fingers point along -x on the right and +x on the left, with the thumb at +z.
        along = np.where(sides[fitted, None] == _LEFT, 1, -1) * turns[..., 0]
        cosines = np.minimum(
            (_unit(joints[:, 9] - joints[:, 0]) * along).sum(axis=-1),
            (_unit(joints[:, 5] - joints[:, 17]) * turns[..., 2]).sum(axis=-1),
        )
        is_turned = cosines < np.cos(np.radians(_ROOT_DEGREES))
        yield "MANO's root rotation does not fit the joints", is_turned


def _of_places(arrays: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    if (figures := arrays.get("native_joints_3d")) is not None:
        extent = np.fmax.reduce(figures, axis=2) - np.fmin.reduce(figures, axis=2)
        sizes = extent.max(axis=-1)
        yield "the skeleton's size is impossible", _outside(sizes[sizes > 0], _FIGURE_M)
    if "intrinsics" not in arrays:
        return
    for name in "joints_3d", "native_joints_3d", "camera_from_hand", "camera_from_object":
        if (values := arrays.get(name)) is not None:
            z = values[..., 2, 3] if name.startswith("camera") else values[..., 0, 2]
            # One of two hands may well be behind the camera.
            z = np.fmax.reduce(z, axis=1)
            cause = f"{name} is not within {_FARTHEST_M} m in front of the camera"
            yield cause, _outside(z[np.isfinite(z)], (0, _FARTHEST_M))


def _outside(values: Array, bounds: tuple[float, float]) -> Array:
    return (values < bounds[0]) | (values > bounds[1])


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
