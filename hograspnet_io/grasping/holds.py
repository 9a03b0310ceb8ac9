"""`Dataset.grasps`: one record for each hold, at its most typical instant."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.filters import require_derived
from hograspnet_io.geometry import affine, nearest_rotation, rotation_from_axis_angle
from hograspnet_io.grasping.handled import HandledObjects, object_needs
from hograspnet_io.grasping.instants import grouped, merge_views
from hograspnet_io.grasping.phases import separation
from hograspnet_io.hands import HandMeshes, ModelMissingError, inverse_kinematics, load_model
from hograspnet_io.store.labels import Array

_OF_THE_ROW = ("key", "subject", "sequence", "grasp_id", "object_name", "frame")
_OF_THE_HAND = ("hand_side", "hold", "mano_pose", "mano_betas", "hand_scale")
_COUNTS = ("row", "hand", "first_frame", "last_frame", "instants", "views")
_BLOCK = 1024


def holds_of(dataset: Dataset) -> Array:
    require_derived(dataset.store, "hold", dataset.store_rows)
    whole = dataset.whole()
    objects, needs = HandledObjects(whole), object_needs(whole)
    found = np.array(
        list(_typical_instants(dataset, objects, needs)),
        [*((name, "i8") for name in _COUNTS), ("spread", "f8"), ("joints", "f8", (21, 3))],
    )
    meshes = _hand_meshes(whole)
    blocks = [
        _described(whole, found[start : start + _BLOCK], objects, needs, meshes)
        for start in range(0, max(len(found), 1), _BLOCK)
    ]
    columns = {name: np.concatenate([b.pop(name) for b in blocks]) for name in list(blocks[0])}
    records = np.empty(len(found), [(n, v.dtype, v.shape[1:]) for n, v in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


def _typical_instants(
    dataset: Dataset, objects: HandledObjects, needs: tuple[str, ...]
) -> Iterator[tuple[Any, ...]]:
    """Take a real instant, for an average of poses has bones that are too short."""
    reading = dataset.whole().select("sequence", "frame", "hold", "joints_3d", *needs)
    cuts = dataset.store_rows.searchsorted(dataset.store.starts[1:-1])
    for rows in filter(len, np.split(dataset.store_rows, cuts)):
        batch = reading.read(rows)
        joints, holds = objects.in_own_frame(batch, batch["joints_3d"]), batch["hold"]
        for take in grouped(batch["sequence"]):
            for hand in range(holds.shape[1]):
                for number in sorted({n for n in holds[take, hand].tolist() if n >= 0}):
                    own = take[holds[take, hand] == number]
                    frames, merged, first_view, _ = merge_views(
                        batch["frame"][own], joints[own, hand]
                    )
                    best = separation(merged, np.median(merged, axis=0)).argmin()
                    spread = separation(merged, merged[best]).mean()
                    counts = frames[0], frames[-1], len(frames), len(own)
                    yield rows[own[first_view[best]]], hand, *counts, spread, merged[best]


def _hand_meshes(whole: Dataset) -> HandMeshes | None:
    try:
        meshes = HandMeshes(whole)
        meshes.load_all()
    except ModelMissingError as error:
        warnings.warn(f"These grasps have no vertices or contact. {error}", stacklevel=4)
        return None
    return meshes


def _described(
    whole: Dataset,
    found: Array,
    objects: HandledObjects,
    needs: tuple[str, ...],
    meshes: HandMeshes | None,
) -> dict[str, Array]:
    optional = (*_OF_THE_ROW, *_OF_THE_HAND, "camera_from_hand")
    names = [name for name in whole.samples.common_names(whole.store_rows) if name in optional]
    batch = whole.select("hold", *names, *needs, *(meshes.needs if meshes else ())).read(
        found["row"]
    )
    slot = np.arange(len(found)), found["hand"]
    columns = {name: _plain(batch[name]) for name in _OF_THE_ROW if name in batch}
    columns |= {name: batch[name][slot] for name in _OF_THE_HAND if name in batch}
    columns |= {name: found[name] for name in (*_COUNTS[1:], "spread", "joints")}
    joints = columns["joints"]

    if "camera_from_hand" in batch:
        placed = objects.object_from_camera(batch) @ batch["camera_from_hand"][slot]
        turns = nearest_rotation(placed[:, :3, :3])
    else:
        turns = np.full((len(found), 3, 3), np.nan)
        for side in ("left", "right"):
            own = columns.get("hand_side", np.zeros(len(found))) == side
            root = inverse_kinematics(load_model("builtin", side), joints[own]).root
            turns[own] = rotation_from_axis_angle(root)
    columns["object_from_wrist"] = affine(turns, joints[:, 0])

    points = joints
    if meshes:
        columns["mano_pose"] = meshes.poses(batch)[slot]
        vertices = objects.in_own_frame(batch, meshes.vertices(batch))[slot]
        points = np.concatenate([joints, vertices], axis=1)
    distance, nearest = np.empty(points.shape[:2], np.float32), np.empty(points.shape, np.float32)
    for row, own in enumerate(points):
        distance[row], nearest[row] = objects.surface(batch, row).nearest(own)
    columns["joint_distance"] = distance[:, :21]
    if meshes:
        columns["vertices"] = vertices.astype(np.float32)
        columns["contact_distance"], columns["contact_points"] = distance[:, 21:], nearest[:, 21:]
        columns["penetration"] = np.maximum(-distance[:, 21:].min(axis=1), 0)
    return columns


def _plain(values: Array) -> Array:
    """Text of fixed width, so that `np.save` needs no pickle."""
    if values.dtype != object:
        return values
    return np.array([text or "" for text in values], str)
