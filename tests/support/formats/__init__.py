"""Each dataset's download, written from its format's description around known truth.

A module has `build(size=1)`, which returns a `Download`, or `BUILDS` if it has several. The number
of rows and images grows in proportion to `size`.
"""

import io
import pickle
import pkgutil
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from hograspnet_io.hands import load_model
from support.archives import write_folder, write_tar, write_zip


@dataclass
class Download:
    """What a user downloads, and what the store must then hold.

    Attributes:
        archives: the files of each zip or tar by its name, and loose ones under "".
        rows: for every key, some fields' values in the store's conventions. NaN is missing.
        splits: for each protocol, the split of every row that has one.
        meshes: the vertices of each, in metres.
        label_file, image_file: members that cannot be cut in half unnoticed.
        pickles: members that are read as pickles, bare or in an npy.
        lossy: image fields that are compared only roughly.
    """

    format: str
    archives: dict[str, dict[str, bytes]]
    rows: dict[str, dict]
    splits: dict[str, dict[str, str]]
    label_file: str
    image_file: str
    meshes: dict[str, np.ndarray] = field(default_factory=dict)
    pickles: tuple[str, ...] = ()
    lossy: tuple[str, ...] = ()

    def packed(self, folder, changed=None):
        """Write the archives as they are downloaded, with some members replaced."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, files in self.archives.items():
            own = {path: (changed or {}).get(path, data) for path, data in files.items()}
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write = write_zip if name.endswith(".zip") else write_tar if name else write_folder
            write(folder / name, own)
        return folder

    def unpacked(self, folder):
        """Unpack each archive into a folder of its name."""
        for name, files in self.archives.items():
            stem = name.removesuffix(".gz").rpartition(".")[0]
            write_folder(folder / stem, files)
        return folder

    def member(self, path):
        return next(files[path] for files in self.archives.values() if path in files)


@cache
def builds():
    """Return every module's builders by name."""
    return {
        name: build
        for found in pkgutil.iter_modules(__path__)
        for module in [import_module(f"{__name__}.{found.name}")]
        for name, build in (getattr(module, "BUILDS", None) or {found.name: module.build}).items()
    }


class Hand(NamedTuple):
    """The built-in hand in a camera, which has MANO's axes. `turn` is about the wrist."""

    joints: np.ndarray
    vertices: np.ndarray
    pose: np.ndarray
    betas: np.ndarray
    turn: Rotation

    @property
    def placement(self):
        return matrix(self.turn, self.joints[0])


def hand(rng, side="right", depth=0.5):
    """Draw a half-closed hand in front of a camera."""
    pose = np.tile([0, 0, 0.5], 15) + rng.normal(0, 0.1, 45)
    pose *= np.tile([1, -1, -1] if side == "left" else [1, 1, 1], 15)
    betas, turn = rng.normal(0, 0.5, 10), Rotation.random(rng=rng)
    wrist = rng.normal((0, 0, depth), 0.03)
    vertices, joints = load_model("builtin", side)(pose, betas, turn.as_rotvec(), wrist)
    return Hand(joints, vertices, pose, betas, turn)


def matrix(turn, translation):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn.as_matrix(), translation
    return pose


def any_pose(rng, depth=0.5):
    return matrix(Rotation.random(rng=rng), rng.normal((0, 0, depth), 0.03))


def moved(pose, points):
    return points @ pose[:3, :3].T + pose[:3, 3]


def pixels_of(intrinsics, points):
    return (points / points[..., 2:] @ np.transpose(intrinsics))[..., :2]


def picture(rng, width, height):
    """Return smooth (height, width, 3) colour, which is small as a file."""
    coarse = Image.fromarray(rng.integers(256, size=(3, 4, 3), dtype=np.uint8))
    return np.asarray(coarse.resize((width, height), Image.NEAREST))


def encoded(pixels, kind="PNG"):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, kind, **({"compress_level": 1} if kind == "PNG" else {}))
    return out.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def npy(values):
    out = io.BytesIO()
    np.save(out, values, allow_pickle=True)
    return out.getvalue()


def pickled(values, protocol=2):
    return pickle.dumps(values, protocol)


def obj(vertices, faces):
    lines = [*(f"v {x!r} {y!r} {z!r}" for x, y, z in np.asarray(vertices).tolist())]
    return "\n".join([*lines, *(f"f {a + 1} {b + 1} {c + 1}" for a, b, c in faces), ""]).encode()
