"""A dataset whose pixels say where they came from, with every kind of label that can move.

Red and green are twice a pixel's x and y, plus 20. Depth counts the pixels from 1. Its cameras have
oblong pixels and distortion, and its takes have gaps, missing cameras and zero to two hands.
"""

import atexit
import json
import shutil
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import ClassVar
from unittest import mock

import cv2
import msgspec
import numpy as np
from scipy.spatial.transform import Rotation

import hograspnet_io
from hgn_converters import convert
from hgn_converters.interface import LABELS, Claim, ImageKind, standard_fields
from hgn_schemas.dataset import HandModel, Stream
from support import toy_dataset as toy

WIDTH, HEIGHT = 96, 72
DEPTH_SCALE = 1e-4
INTRINSICS = np.array([[100.0, 0, 50], [0, 120, 33], [0, 0, 1]])
DISTORTION = np.array([-0.35, 0.1, 0.02, -0.03, 0.01, 0, 0, 0])
REST_WRIST = np.array([0.09, 0.01, 0.02])
CAMERAS = ("top", "left", "right")
KEYS = [
    f"p{subject}/{take}/{camera}/{frame}"
    for subject in range(1, 6)
    for take in ("lift", "pour")
    for camera in CAMERAS
    for frame in range(5, 13)
    if zlib.crc32(f"{subject}{take}{camera}{frame}".encode()) % 5
    and (subject, camera) != (2, "top")
]


def random_of(key):
    return np.random.default_rng(zlib.crc32(key.encode()))


def project(points, intrinsics=INTRINSICS, distortion=DISTORTION):
    """OpenCV's own projection, which has no term for skew."""
    arrays = (np.asarray(each, float) for each in (intrinsics, distortion))
    flat = np.asarray(points, float).reshape(-1, 3)
    pixels = cv2.projectPoints(flat, np.zeros(3), np.zeros(3), *arrays)[0]
    return pixels.reshape(*np.shape(points)[:-1], 2)


def _placed(rotation, position, stretch=(1, 1, 1)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation).as_matrix() * stretch, position
    return matrix


def annotation(key):
    subject, take, camera, frame = key.split("/")
    random = random_of(key)
    hands = 0 if frame == "12" and camera == "left" else 1 + (int(frame) % 3 == 0)
    joints = random.uniform(-0.06, 0.06, (hands, 21, 3)) + random.uniform(-0.08, 0.08, 3)
    joints += (0, 0, 0.6)
    roots, sides = random.normal(size=(hands, 3)), random.integers(1, 3, hands)
    rest = REST_WRIST * np.where(sides[:, None] == 1, (-1, 1, 1), 1)
    return {
        "key": key,
        "subject": subject,
        "sequence": f"{subject}/{take}",
        "camera": camera,
        "frame": int(frame),
        "grasp_id": {"p1": 7, "p2": 16}.get(subject, 2),
        "depth_scale": DEPTH_SCALE,
        "patch": [0, 0],
        "intrinsics": INTRINSICS,
        "distortion": DISTORTION,
        "camera_from_world": _placed(random.normal(size=3), (0.1, 0.2, 1), (1, 1.03, 0.98)),
        "hand_side": sides,
        **{name: [True] * hands for name in ("hand_valid", "mano_valid", "placement_valid")},
        "joints_3d": joints,
        "joints_2d": project(joints) if hands else [],
        "mano_pose": random.normal(size=(hands, 45)) / 2,
        "mano_betas": random.normal(size=(hands, 10)),
        "mano_root": roots,
        "mano_translation": joints[:, 0] - rest,
        "camera_from_hand": [_placed(*each) for each in zip(roots, joints[:, 0], strict=True)],
        "object_ids": [1],
        "object_valid": [True],
        "camera_from_object": [_placed(random.normal(size=3), (0.05, 0.02, 0.7))],
    }


def pixels(key):
    y, x = np.indices((HEIGHT, WIDTH))
    found = {
        "colour": np.stack([2 * x + 20, 2 * y + 20, 0 * x + 128], axis=-1).astype(np.uint8),
        "depth": (y * WIDTH + x + 1).astype(np.uint16),
    }
    found["depth"][(x + 3 * y) % 11 == 0] = 0
    labels = annotation(key)
    for name, centres in (("hand", labels["joints_2d"]), ("held", [[(60, 40)]])):
        found[name] = np.zeros((HEIGHT, WIDTH), np.uint8)
        for centre in np.reshape(centres, (-1, 2)).round().astype(int).tolist():
            cv2.circle(found[name], centre, 3 if name == "hand" else 9, 255, -1)
    return found


def source_pixels(depth):
    """Read (..., 2) source positions off depth in metres."""
    steps = np.round(np.asarray(depth, float) / DEPTH_SCALE).astype(int)
    return np.stack(np.divmod(steps - 1, WIDTH)[::-1], axis=-1)


class Coded(toy.Toy):
    label_fields = standard_fields(
        "key subject sequence camera frame grasp_id depth_scale intrinsics distortion "
        "camera_from_world hand_side hand_valid joints_3d joints_2d mano_valid mano_pose "
        "mano_betas mano_root mano_translation placement_valid camera_from_hand object_ids "
        "object_valid camera_from_object"
    )
    image_kinds: ClassVar = {
        kind: ImageKind("photo", standard_fields(name))
        for kind, name in zip(
            ("colour", "depth", "hand", "held"),
            ("rgb", "depth", "hand_mask", "object_mask"),
            strict=True,
        )
    }

    def describe(self, edition=""):
        return msgspec.structs.replace(
            super().describe(),
            title="Coded hands",
            distortion="given",
            hand_model=HandModel("made-up", 10),
            streams=(Stream("photo", (WIDTH, HEIGHT)),),
        )

    def claim(self, path):
        stem, _, kind = path.removesuffix(".png").removesuffix(".json").rpartition(".")
        if kind not in ("toy", *self.image_kinds):
            return super().claim(path)
        key = stem.split("/")[-4:]
        return Claim(LABELS if kind == "toy" else kind, "/".join(key), key[0])

    def read_labels(self, files, context):
        return replace(super().read_labels(files, context), origins={})


def make_store(folder, keys=KEYS, change=dict):
    """Convert some rows, each annotation after `change`, into `folder`."""
    with TemporaryDirectory() as name:
        source = toy.write_source(Path(name) / "coded", [])
        for key in keys:
            (source / key).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(change(annotation(key)), default=np.ndarray.tolist)
            (source / f"{key}.toy.json").write_text(text)
            for kind, image in pixels(key).items():
                cv2.imwrite(
                    source / f"{key}.{kind}.png", image[..., ::-1] if image.ndim == 3 else image
                )
        with mock.patch.object(toy, "Toy", Coded), toy.installed():
            convert(source, folder, workers=1)
    return folder


@cache
def shared_store():
    """All of `KEYS`, converted once for every test. Do not change it."""
    # A forked worker would let go of a TemporaryDirectory, and so delete it.
    folder = mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return make_store(Path(folder) / "store")


def opened():
    return hograspnet_io.open(shared_store())
