"""What every contestant holds for a row: the source's image files, and labels as arrays."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Arrays = dict[str, Array]

LABELS = np.dtype(
    [
        ("intrinsics", "f8", (3, 3)),
        ("joints_3d", "f8", (1, 21, 3)),
        ("joints_2d", "f8", (1, 21, 2)),
        ("mano_pose", "f8", (1, 45)),
        ("mano_betas", "f8", (1, 10)),
        ("camera_from_hand", "f8", (1, 4, 4)),
        ("camera_from_object", "f8", (1, 4, 4)),
        ("contact", "f4", (1, 778)),
        ("grasp_id", "i4"),
    ],
    align=True,
)
LABEL_NAMES: tuple[str, ...] = LABELS.names or ()
SAMPLE_NAMES = ("rgb", "depth", *LABEL_NAMES)
_METRES_PER_CM = 0.01


class Record(NamedTuple):
    rgb: bytes
    depth: bytes
    labels: Arrays


class Fetched(NamedTuple):
    """A batch whose images are not yet decoded, and whose labels are stacked."""

    rgb: Sequence[Any]
    depth: Sequence[Any]
    labels: Arrays


def stacked(rows: Iterable[Mapping[str, Any]]) -> Arrays:
    listed = list(rows)
    return {name: np.array([row[name] for row in listed]) for name in LABEL_NAMES}


def source_file(root: Path, key: str, kind: str, suffix: str) -> str:
    take, camera, frame = key.rsplit("/", 2)
    return f"{root}/{take}/{kind}/{camera}/{camera}_{frame}.{suffix}"


def read_annotation(root: Path, key: str) -> Any:
    with open(source_file(root, key, "annotation", "json"), encoding="utf-8-sig") as file:
        return json.load(file)


def labels_of(annotation: Any, cropped: bool) -> Arrays:
    """Give the store's fields with the least arithmetic, and none of a converter's checks."""
    hand, mesh, calibration = annotation["hand"], annotation["Mesh"][0], annotation["calibration"]
    intrinsics, extrinsic = np.array(calibration["intrinsic"]), np.array(calibration["extrinsic"])
    joints_2d = np.array([hand["projected_2D_pose_per_cam"]])
    joints_3d = np.array([hand["3D_pose_per_cam"]]) * _METRES_PER_CM
    if cropped:
        centre = (joints_2d[0].min(axis=0) + joints_2d[0].max(axis=0)) / 2
        origin = np.floor(np.clip(centre - (320, 240), 0, (1280, 600)))
        joints_2d -= origin
        intrinsics[:2, 2] -= origin
    root_rotation = cv2.Rodrigues(np.array(mesh["mano_trans"][0]))[0]
    camera_from_hand, camera_from_object = np.eye(4), np.eye(4)
    camera_from_hand[:3, :3] = extrinsic[:, :3] @ root_rotation * (10 / hand["mano_scale"])
    camera_from_hand[:3, 3] = joints_3d[0, 0]
    camera_from_object[:3] = extrinsic @ mesh["object_mat"]
    camera_from_object[:3, 3] *= _METRES_PER_CM
    return {
        "intrinsics": intrinsics,
        "joints_3d": joints_3d,
        "joints_2d": joints_2d,
        "mano_pose": np.array(mesh["mano_pose"]),
        "mano_betas": np.array(mesh["mano_betas"]),
        "camera_from_hand": camera_from_hand[None],
        "camera_from_object": camera_from_object[None],
        "contact": np.array(annotation["contact"], np.float32)[None],
        "grasp_id": np.array(mesh["class_id"], np.int32),
    }
