"""From DexYCB's label files to the store's fields."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from hgn_converters.decoding.npz import read_npz
from hgn_converters.dexycb.context import Meta, calibration
from hgn_converters.dexycb.facts import OBJECTS
from hgn_converters.interface import Labels
from hgn_schemas.fields import FIELDS
from hograspnet_io import geometry
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array, padded

_CALIBRATED = ("intrinsics", "camera_from_world", "camera_from_table", "mano_betas")
_FARTHEST_M = 10


def read_labels(files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
    labels = Labels()
    columns: dict[str, list[Any]] = defaultdict(list)
    blocks = []
    for clip, own in groupby(files, lambda file: file[0].rpartition("/")[0]):
        take, _, camera = clip.rpartition("/")
        try:
            if (meta := context.get(take)) is None:
                raise DamagedMemberError("its take has no meta.yml")
            fixed = _calibrated(context, meta, camera)
        except DamagedMemberError as error:
            labels.faults |= {key: str(error) for key, _ in own}
            continue
        keys, block = _read_clip(own, meta, fixed, labels.faults)
        if not keys:
            continue
        blocks.append(block)
        if len(keys) < meta.num_frames:
            labels.notes["their camera has fewer frames than meta.yml's num_frames"] += len(keys)
        for name, values in _columns(keys, take, camera, meta).items():
            columns[name] += values
        labels.subjects[take.partition("/")[0]] = {}
        if absent := [name for name in _CALIBRATED if name not in fixed]:
            labels.lacks_context = True
            labels.notes[f"no calibration was supplied for {', '.join(absent)}"] += len(keys)
    if blocks:
        labels.columns = dict(columns)
        for name in set(blocks[0]).intersection(*blocks):
            widest = np.max([block[name].shape[1:] for block in blocks], axis=0).tolist()
            field = FIELDS[name]
            wide = [padded(field, block[name].astype(field.dtype), widest) for block in blocks]
            labels.arrays[name] = np.concatenate(wide)
    return labels


def _calibrated(context: Mapping[str, Any], meta: Meta, camera: str) -> dict[str, Array]:
    """Return the fields that are the same for a whole clip, as far as they were supplied."""
    fixed = {"intrinsics": calibration(context, "intrinsics", camera)}
    if (world_from := calibration(context, "extrinsics", meta.extrinsics)) is not None:
        if camera not in world_from:
            raise DamagedMemberError(f"extrinsics_{meta.extrinsics} has no camera {camera}")
        fixed["camera_from_world"] = np.linalg.inv(world_from[camera])
        if "apriltag" in world_from:
            fixed["camera_from_table"] = fixed["camera_from_world"] @ world_from["apriltag"]
    if (betas := calibration(context, "mano", "".join(meta.mano_calib[:1]))) is not None:
        fixed["mano_betas"] = betas[None]
    return {name: value for name, value in fixed.items() if value is not None}


def _read_clip(
    files: Iterable[tuple[str, bytes]],
    meta: Meta,
    fixed: Mapping[str, Array],
    faults: dict[str, str],
) -> tuple[list[str], dict[str, Array]]:
    shapes = {
        "pose_y": (len(meta.ycb_ids), 3, 4),
        "pose_m": (1, 51),
        "joint_3d": (1, 21, 3),
        "joint_2d": (1, 21, 2),
    }
    read = {}
    for key, data in files:
        try:
            arrays = read_npz(data, shapes)
            for name, shape in shapes.items():
                if arrays[name].shape != shape:
                    raise DamagedMemberError(
                        f"{name} has the shape {arrays[name].shape}, not {shape}"
                    )
                if not np.isfinite(arrays[name]).all():
                    raise DamagedMemberError(f"{name} holds NaN or infinity")
            read[key] = arrays
        except DamagedMemberError as error:
            faults[key] = str(error)
    if not read:
        return [], {}
    source = {name: np.array([each[name] for each in read.values()], np.float64) for name in shapes}
    block, keys = _arrays(source, meta, fixed), np.array(list(read), object)
    sound = np.ones(len(keys), bool)
    with np.errstate(invalid="ignore"):
        tests = {"pose_y is mirrored or singular": np.linalg.det(block["camera_from_object"]) <= 0}
        if "intrinsics" in fixed:
            misses = abs(
                geometry.project(fixed["intrinsics"], block["joints_3d"]) - block["joints_2d"]
            )
            cause = "joint_3d does not project to joint_2d through this camera's intrinsics"
            tests[cause] = misses > geometry.PROJECTION_TOLERANCE_PX
        # Projection is blind to a wrong unit, and undefined at a depth of zero.
        depth = block["joints_3d"][..., 2]
        cause = f"joint_3d is not within {_FARTHEST_M} m in front of the camera"
        tests[cause] = (depth <= 0) | (depth > _FARTHEST_M)
    for cause, failed in tests.items():
        rows = failed.reshape(len(keys), -1).any(axis=1)
        faults |= dict.fromkeys(keys[rows], cause)
        sound &= ~rows
    return keys[sound].tolist(), {name: values[sound] for name, values in block.items()}


def _arrays(
    source: Mapping[str, Array], meta: Meta, fixed: Mapping[str, Array]
) -> dict[str, Array]:
    joints, pose, objects = source["joint_3d"], source["pose_m"], source["pose_y"][:, meta.slots]
    rows = len(joints)
    # The source marks no hand with joints of -1 and a pose of 0, and no object with a pose of 0.
    labelled, fitted = (joints != -1).any(axis=(2, 3)), pose.any(axis=2)
    root = geometry.rotation_from_axis_angle(pose[..., :3])
    arrays = {
        **{name: np.repeat(value[None], rows, axis=0) for name, value in fixed.items()},
        "hand_side": np.full((rows, 1), FIELDS["hand_side"].categories.index(meta.mano_sides[0])),
        "hand_valid": labelled,
        "joints_3d": joints,
        "joints_2d": source["joint_2d"],
        "mano_valid": fitted,
        "mano_root": pose[..., :3],
        "mano_pca": pose[..., 3:48],
        "mano_translation": pose[..., 48:],
        "placement_valid": labelled & fitted,
        "hand_scale": np.ones((rows, 1)),
        "camera_from_hand": geometry.affine(root, joints[:, :, 0]),
        "object_ids": np.tile(np.array(meta.ycb_ids)[meta.slots], (rows, 1)),
        "object_valid": objects.any(axis=(2, 3)),
        "camera_from_object": geometry.affine(objects[..., :3], objects[..., 3]),
    }
    for name, values in arrays.items():
        if valid := FIELDS[name].valid:
            values[~arrays[valid]] = np.nan
    return arrays


def _columns(keys: Sequence[str], take: str, camera: str, meta: Meta) -> dict[str, list[Any]]:
    subject, _, moment = take.partition("/")
    grasped = meta.ycb_ids[meta.ycb_grasp_ind]
    same = {
        "subject": subject,
        "sequence": take,
        "camera": camera,
        "date": f"{moment[:4]}-{moment[4:6]}-{moment[6:8]}",
        "object_id": grasped,
        "object_name": OBJECTS[grasped],
        "depth_scale": 0.001,
    }
    frames = [int(key.rpartition("/")[2]) for key in keys]
    repeated = {name: [value] * len(keys) for name, value in same.items()}
    return {"key": list(keys), "frame": frames, **repeated}
