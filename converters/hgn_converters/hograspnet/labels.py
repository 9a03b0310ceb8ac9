"""From HOGraspNet's annotations to the store's fields: metres, in each row's own camera."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hgn_converters.hograspnet import checks
from hgn_converters.hograspnet.annotation import NUMBERS, Annotation, read_annotation
from hgn_converters.hograspnet.checks import known
from hgn_converters.hograspnet.facts import OBJECTS, crop_origin
from hgn_converters.hograspnet.names import Take, parse_take, subject_name
from hgn_converters.hograspnet.subjects import read_actor
from hgn_converters.interface import Labels
from hgn_schemas.fields import FIELDS
from hograspnet_io import geometry
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array

_CM_PER_M = 100
_View = tuple[str, Take, str, int, Annotation]


def read_labels(files: Iterable[tuple[str, bytes]]) -> Labels:
    labels = Labels()
    views: list[_View] = []
    for key, data in files:
        name, camera, frame = key.rsplit("/", 2)
        take = parse_take(name)
        try:
            views.append((key, take, camera, int(frame), read_annotation(data, take, int(frame))))
        except DamagedMemberError as error:
            labels.faults[key] = str(error)
    if not views:
        return labels
    rows = np.frombuffer(bytearray().join(view[-1].numbers for view in views), NUMBERS)
    with np.errstate(all="ignore"):
        sound = _check(rows, views, labels)
        if not sound.all():
            rows, views = (
                rows[sound],
                [view for view, kept in zip(views, sound, strict=True) if kept],
            )
        if views:
            labels.arrays = _arrays(rows, np.array([view[1].object_id for view in views]))
            placed = known(rows["joints_2d"])[:, None]
            labels.origins["crop"] = np.where(placed, crop_origin(rows["joints_2d"]), np.nan)
            labels.columns = _columns(views)
            _note_subjects(views, labels)
    return labels


def _check(rows: Array, views: Sequence[_View], labels: Labels) -> Array:
    """Put faults and notes into `labels`, and return which rows are sound."""
    instants = [(take.name, frame) for _, take, _, frame, _ in views]
    notes = list(checks.normalise(rows))
    repeated_root, wrong_root = checks.misplaced_roots(rows, instants)
    notes += [
        ("mano_xyz_root was repeated through the trial, so joint 0 is the root", repeated_root),
        (
            "6D_pose_per_cam disagreed with object_mat, which is used",
            checks.object_pose_disagrees(rows),
        ),
    ]
    faults = [*checks.faults(rows), ("mano_xyz_root is not joint 0", wrong_root)]
    sound: Array = ~np.any([failed for _, failed in faults], axis=0)
    losers = checks.outvoted(rows, instants, sound)
    faults.append(("its world labels differ from other cameras' at the same instant", losers))
    sound &= ~losers
    for cause, failed in faults:
        for row in np.flatnonzero(failed).tolist():
            labels.faults.setdefault(views[row][0], cause)
    labels.notes.update({note: n for note, noted in notes if (n := int((noted & sound).sum()))})
    return sound


def _arrays(rows: Array, object_ids: Array) -> dict[str, Array]:
    extrinsic = rows["extrinsic"]
    camera_from_world = geometry.affine(extrinsic[..., :3], extrinsic[..., 3] / _CM_PER_M)
    joints = rows["joints_camera"] / _CM_PER_M
    fitted = known(rows["root_rotation"]) & known(rows["pose"]) & known(rows["betas"])
    placed = fitted & known(rows["scale"])
    # mano_trans, despite its name, is the root's rotation in the world.
    turned = extrinsic[..., :3] @ geometry.rotation_from_axis_angle(rows["root_rotation"])
    # mano_scale divides the model's millimetres to give centimetres.
    scale = 10 / rows["scale"][:, 0]
    pose = rows["world_from_object"]
    world_from_object = geometry.affine(pose[:, :3, :3], pose[:, :3, 3] / _CM_PER_M)
    slots = {
        "hand_side": np.full(len(rows), FIELDS["hand_side"].categories.index("right")),
        "hand_valid": known(joints),
        "joints_3d": joints,
        "joints_2d": rows["joints_2d"],
        "mano_valid": fitted,
        "mano_pose": rows["pose"],
        "mano_betas": rows["betas"],
        "mano_root": geometry.axis_angle_from_rotation(geometry.nearest_rotation(turned)),
        "placement_valid": placed,
        "hand_scale": scale,
        "camera_from_hand": geometry.affine(turned * scale[:, None, None], joints[:, 0]),
        "contact_valid": known(rows["contact"]),
        "contact": rows["contact"],
        "object_ids": object_ids,
        "object_valid": known(pose),
        "camera_from_object": camera_from_world @ world_from_object,
    }
    for name, values in slots.items():
        if valid := FIELDS[name].valid:
            values[~slots[valid]] = np.nan
    per_slot = {name: values[:, None] for name, values in slots.items()}
    return {"intrinsics": rows["intrinsic"], "camera_from_world": camera_from_world, **per_slot}


def _columns(views: Sequence[_View]) -> dict[str, Sequence[Any]]:
    keys, takes, cameras, frames, annotations = map(list, zip(*views, strict=True))
    names, _, dates, subjects, objects, grasps, trials = map(list, zip(*takes, strict=True))
    subject_names = {number: subject_name(number) for number in set(subjects)}
    return {
        "key": keys,
        "subject": [subject_names[number] for number in subjects],
        "sequence": names,
        "camera": cameras,
        "frame": frames,
        "date": dates,
        "trial": trials,
        "grasp_id": grasps,
        "object_id": objects,
        "object_name": [OBJECTS[number].name for number in objects],
        "depth_scale": [0.001] * len(keys),
        "calibration_error": [each.calibration_error for each in annotations],
    }


def _note_subjects(views: Sequence[_View], labels: Labels) -> None:
    labels.editions = {view[-1].edition for view in views}
    for _, take, _, _, annotation in views:
        number, facts = read_actor(annotation.actor)
        name = subject_name(take.subject)
        labels.subjects.setdefault(name, dict(facts))
        if number not in (None, take.subject):
            labels.notes[f"actor.id says subject {number}, and the folder's {name} is used"] += 1
