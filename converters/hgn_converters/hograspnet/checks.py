"""Bringing annotations of earlier revisions into line, and testing that each agrees with itself.

Everything here is in the source's units: centimetres and pixels.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hograspnet_io.geometry import PROJECTION_TOLERANCE_PX, affine, project, transform_points
from hograspnet_io.store.labels import Array

Finding = tuple[str, Array]

# Single precision misses by a thousandth of this.
_TOLERANCE_CM = 0.01
# Cameras and objects are within 1.3 m of the origin, and at least 0.4 m unless they are at it.
_ONLY_IN_MM = 300
_WRIST_DEPTH_CM = (10, 300)
# Real hands are near 7.5, and the model's own size is 10.
_MANO_SCALE = (4, 25)
# No length in centimetres, angle or shape weight comes near this.
_LARGEST = 1e4
_ONE_FIT = ("joints_world", "root_rotation", "pose", "betas", "world_from_object", "contact")


def known(values: Array) -> Array:
    """Tell which rows have a value. One that has any number has them all."""
    present: Array = ~np.isnan(values.T[(0,) * (values.ndim - 1)])
    return present


def normalise(rows: Array) -> Iterator[Finding]:
    """Change the rows in place to the released form, yielding what was changed in which."""
    extrinsic, world, camera = rows["extrinsic"], rows["joints_world"], rows["joints_camera"]
    in_cm = extrinsic * (1, 1, 1, 0.1)
    in_mm = np.where(
        known(world) & known(camera),
        _differ(transform_points(extrinsic, world), camera, _TOLERANCE_CM)
        & ~_differ(transform_points(in_cm, world), camera, _TOLERANCE_CM),
        np.linalg.norm(extrinsic[..., 3], axis=1) > _ONLY_IN_MM,
    )
    extrinsic[in_mm, :, 3] /= 10
    yield "the extrinsic translation was in millimetres", in_mm

    position = rows["world_from_object"][:, :3, 3]
    in_mm = np.linalg.norm(position, axis=1) > _ONLY_IN_MM
    position[in_mm] /= 10
    yield "the object's translation was in millimetres", in_mm

    unfitted = ~known(world)
    for name in ("joints_camera", "joints_2d", "root_position", "root_rotation", "contact"):
        rows[name][unfitted] = np.nan
    yield "the hand was not fitted, so hand_valid is false", unfitted

    lacking = ~unfitted & ~known(camera)
    camera[lacking] = transform_points(extrinsic[lacking], world[lacking])
    unprojected = ~unfitted & ~known(rows["joints_2d"])
    rows["joints_2d"][unprojected] = project(rows["intrinsic"][unprojected], camera[unprojected])
    yield "the joints were projected here, so a crop may be a pixel off", unprojected
    scale = rows["scale"]
    yield "there was no mano_scale, so placement_valid is false", ~unfitted & ~known(scale)
    # The authors recover it by dividing by a bone's x, y and z, any of which can be near zero.
    absurd = (scale[:, 0] < _MANO_SCALE[0]) | (scale[:, 0] > _MANO_SCALE[1])
    scale[absurd] = np.nan
    yield "mano_scale fitted no human hand, so placement_valid is false", ~unfitted & absurd

    contact = rows["contact"]
    raw = contact.min(axis=1) == -1
    squares = contact[raw]
    closeness = 1 - squares / squares.max(axis=1, keepdims=True)
    contact[raw] = np.where(squares > 0, closeness, np.where(np.isin(squares, (0, -1)), 0, squares))
    yield "contact was in squared distances, and was scaled as in the release", raw


def faults(rows: Array) -> Iterator[Finding]:
    """Yield each test that a row can fail on its own, with the rows that do."""
    extrinsic, intrinsic, camera = rows["extrinsic"], rows["intrinsic"], rows["joints_camera"]
    yield (
        "calibration.extrinsic is far from a rotation",
        ~(abs(np.linalg.det(extrinsic[..., :3]) - 1) < 0.5),
    )
    focal = intrinsic[:, (0, 1), (0, 1)].min(axis=1)
    yield (
        "calibration.intrinsic is not a pinhole matrix",
        (focal <= 0) | _differ(intrinsic[:, 2], (0, 0, 1), 1e-6),
    )
    yield (
        "the extrinsic does not take annotations[0].data to 3D_pose_per_cam",
        _differ(transform_points(extrinsic, rows["joints_world"]), camera, _TOLERANCE_CM),
    )
    depth = camera[:, 0, 2]
    yield (
        "the wrist is not 10 cm to 3 m in front of the camera, so a unit may be wrong",
        (depth < _WRIST_DEPTH_CM[0])
        | (depth > _WRIST_DEPTH_CM[1])
        | (camera[..., 2] <= 0).any(axis=1),
    )
    yield (
        "3D_pose_per_cam does not project to projected_2D_pose_per_cam",
        _differ(project(intrinsic, camera), rows["joints_2d"], PROJECTION_TOLERANCE_PX),
    )
    fit = ("root_rotation", "pose", "betas", "world_from_object")
    yield (
        "a number in Mesh[0] is far too large",
        np.any([_differ(rows[name], [0], _LARGEST) for name in fit], axis=0),
    )
    pose = rows["world_from_object"]
    yield (
        "object_mat is mirrored, singular or transposed",
        (np.linalg.det(pose[:, :3, :3]) <= 0) | _differ(pose[:, 3], (0, 0, 0, 1), 1e-6),
    )
    yield (
        "contact is outside 0 to 1",
        (rows["contact"].min(axis=1) < 0) | (rows["contact"].max(axis=1) > 1),
    )


def object_pose_disagrees(rows: Array) -> Array:
    placed = (
        affine(rows["extrinsic"][..., :3], rows["extrinsic"][..., 3]) @ rows["world_from_object"]
    )
    return _differ(placed, rows["camera_from_object"], _TOLERANCE_CM)


def misplaced_roots(rows: Array, instants: Sequence[tuple[str, int]]) -> tuple[Array, Array]:
    """Find roots that are not joint 0: those repeated through a trial, and the others."""
    off = _differ(rows["root_position"], rows["joints_world"][:, 0], _TOLERANCE_CM)
    if not off.any():
        return off, off
    frames = defaultdict(set)
    roots = [
        (take, root.tobytes())
        for (take, _), root in zip(instants, rows["root_position"], strict=True)
    ]
    for root, (_, frame) in zip(roots, instants, strict=True):
        frames[root].add(frame)
    repeated = np.array([len(frames[root]) > 1 for root in roots])
    return off & repeated, off & ~repeated


def outvoted(rows: Array, instants: Sequence[tuple[str, int]], sound: Array) -> Array:
    """Find sound rows whose world labels are not those of most cameras at their instant."""
    views = defaultdict(list)
    for row in np.flatnonzero(sound).tolist():
        views[instants[row]].append(row)
    pairs = np.array([(own[0], other) for own in views.values() for other in own[1:]], int).reshape(
        -1, 2
    )
    losers = np.zeros(len(rows), bool)
    for first in set(pairs[_fits_differ(rows, *pairs.T), 0].tolist()):
        own = np.array(views[instants[first]])
        for row in own:
            losers[row] = 2 * _fits_differ(rows, np.full(len(own), row), own).sum() >= len(own)
    return losers


def _fits_differ(rows: Array, first: Array, second: Array) -> Array:
    each = [_differ(rows[name][first], rows[name][second], 1e-3) for name in _ONE_FIT]
    return np.asarray(np.any(each, axis=0))


def _differ(first: Array, second: Array | Sequence[float], tolerance: float) -> Array:
    """Compare rows. One that is unknown on either side does not differ."""
    return np.asarray((abs(first - second) > tolerance).any(axis=tuple(range(1, first.ndim))))
