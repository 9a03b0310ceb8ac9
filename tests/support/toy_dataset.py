"""A dataset and converter such as another package would bring.

It has what HOGraspNet and DexYCB lack: images of any size, zero to two hands, one to three
objects, a hinged mesh, and fields of its own. Every value follows from the row's key.
"""

import io
import json
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar
from unittest import mock

import numpy as np
from PIL import Image

from hgn_converters import convert
from hgn_converters.interface import (
    LABELS,
    MESH,
    Claim,
    Converter,
    ImageKind,
    Labels,
    standard_fields,
)
from hgn_schemas.dataset import DatasetInfo, Protocol, Stream
from hgn_schemas.fields import array, column, fill_value
from hograspnet_io import plugins
from hograspnet_io.splits.assignment import TEST, TRAIN
from hograspnet_io.store.meshes import Mesh

# As text p10 precedes p2, and frame 10 precedes 9.
KEYS = [
    f"{subject}/{take}/cam/{frame}"
    for subject in ("p2", "p10")
    for take in ("lift", "pour")
    for frame in (8, 9, 10)
]
PATCH_SIZE = (8, 6)
INTRINSICS = [[20.0, 0, 10], [0, 20, 8], [0, 0, 1]]
LID = {
    "vertices": [[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0], [0, 0, 0.1]],
    "faces": [[0, 2, 1], [0, 1, 3]],
    "parts": [0, 0, 0, 1],
    "hinge": [[0, 0, 0], [1, 0, 0]],
}


def number(key):
    """Count the usual keys from 0 to 11. Any other goes by its frame."""
    return KEYS.index(key) if key in KEYS else int(key.rpartition("/")[2]) % 61


def annotation(key):
    """Rows of p2 have one hand and object. Those of p10 have up to two and three."""
    subject, take, _, frame = key.split("/")
    n, wide = number(key), subject == "p10"
    hands, objects = (n % 3, n % 3 + 1) if wide else (1, 1)
    joints = np.arange(hands * 63).reshape(hands, 21, 3) / 1024 + (0, 0, 1 + n / 4)
    poses = np.tile(np.eye(4), (objects, 1, 1))
    poses[:, 2, 3] = n + np.arange(objects)
    return {
        "key": key,
        "subject": subject,
        "sequence": f"{subject}/{take}",
        "frame": int(frame),
        "lighting": None if not wide or frame == "8" else "dim",
        "patch": [n % 4, 2],
        "intrinsics": INTRINSICS,
        "hand_side": [2 if wide else 1] * hands,
        "hand_valid": [True] * hands,
        "joints_3d": joints.tolist(),
        "joints_2d": (joints[..., :2] / joints[..., 2:] * 20 + (10, 8)).tolist(),
        "grip_force": [[n, hand] for hand in range(hands)],
        "hand_box": [[5, 4, 3, 2]] * hands,
        "object_ids": list(range(1, objects + 1)),
        "object_valid": [True] * objects,
        "camera_from_object": poses.tolist(),
    }


def pixels(key):
    n = number(key)
    y, x = np.indices((10 + n % 2, 12 + n % 3))
    return {
        "colour": np.stack([x * 10, y * 10, x * 0 + n], axis=-1).astype(np.uint8),
        "depth": (1000 * n + 20 * y + x).astype(np.uint16),
        "mask": np.where((x + y + n) % 3, 0, 255).astype(np.uint8)[
            : PATCH_SIZE[1], : PATCH_SIZE[0]
        ],
    }


def write_source(folder, keys=KEYS, images=True):
    files = {"lid.toymesh": json.dumps(LID).encode()}
    for key in keys:
        files[f"{key}.toy.json"] = json.dumps(annotation(key)).encode()
        for kind, image in pixels(key).items() if images else ():
            encoded = io.BytesIO()
            Image.fromarray(image).save(encoded, "PNG")
            files[f"{key}.{kind}.png"] = encoded.getvalue()
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def make_store(folder, keys=KEYS, images=True):
    """Convert some rows into `folder`, which may be a store already."""
    with installed(), TemporaryDirectory() as source:
        convert(write_source(Path(source) / "toy", keys, images), folder, workers=1)
    return folder


@contextmanager
def installed(entry_point=f"toy = {__name__}:Toy"):
    """Put a distribution that offers the converter on the path."""
    with TemporaryDirectory() as site, mock.patch.object(sys, "path", [*sys.path, site]):
        info = Path(site) / "toy_hands-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-hands\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[hgn.converters]\n{entry_point}\n")
        plugins._installed.cache_clear()
        try:
            yield
        finally:
            plugins._installed.cache_clear()


class Toy(Converter):
    label_fields = (
        *standard_fields(
            "key subject sequence frame intrinsics hand_side hand_valid joints_3d joints_2d "
            "object_ids object_valid camera_from_object"
        ),
        column("lighting", "string", (), "How the room is lit, where that was noted."),
        array("grip_force", "float32", ("hand", "pad"), "On each pad.", "N", valid="hand_valid"),
        array("hand_box", "float64", ("hand", "box"), "Its extent.", "px", "image", "hand_valid"),
    )
    image_kinds: ClassVar = {
        "colour": ImageKind("photo", standard_fields("rgb")),
        "depth": ImageKind("photo", standard_fields("depth")),
        "mask": ImageKind("patch", standard_fields("hand_mask")),
    }

    def describe(self, edition=""):
        return DatasetInfo(
            title="Toy hands",
            licence="CC0-1.0",
            redistributable=True,
            citation="None",
            objects={1: "lid", 2: "cup", 3: "spoon"},
            streams=(Stream("photo"), Stream("patch", PATCH_SIZE, within="photo")),
            protocols={"tasks": Protocol("Test is pouring.", carved_val=False)},
        )

    def claim(self, path):
        if path.endswith("lid.toymesh"):
            return Claim(MESH, "lid/json")
        if found := re.search(r"((p\d+)/\w+/cam/\d+)\.(toy|colour|depth|mask)\.\w+$", path):
            return Claim(LABELS if found[3] == "toy" else found[3], found[1], found[2])
        return None

    def read_labels(self, files, context):
        rows = [json.loads(data) for _, data in files]
        labels = Labels(origins={"patch": np.array([row["patch"] for row in rows], float)})
        for field in self.label_fields:
            values = [row[field.name] for row in rows]
            if field.storage == "column":
                labels.columns[field.name] = values
            else:
                labels.arrays[field.name] = _stacked(field, values)
        labels.subjects = {row["subject"]: {"age": 20 + int(row["subject"][1:])} for row in rows}
        return labels

    def splits(self, keys, takes):
        return {"tasks": np.array([TEST if "pour" in key else TRAIN for key in keys], np.int8)}

    def read_mesh(self, name, files):
        return Mesh(name, **{k: np.array(v) for k, v in json.loads(files["json"]).items()})


def _stacked(field, rows):
    stacked = np.full((len(rows), *max(map(np.shape, rows))), fill_value(field), field.dtype)
    for place, row in zip(stacked, rows, strict=True):
        if row:
            place[: len(row)] = row
    return stacked
