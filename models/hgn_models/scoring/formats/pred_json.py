"""HO3D's and FreiHAND's pred.zip, which holds `[joints, vertices]` in metres as pred.json."""

import codecs
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

from hgn_models.scoring.blocks import Block, Predictions
from hgn_models.scoring.formats.output import new_zip
from hgn_models.scoring.formats.places import keys_in_order
from hgn_schemas.skeletons import OPENPOSE_ORDER
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

VERTICES = 778
_MEMBER = "pred.json"
_OPENGL = np.array([1, -1, -1])
# HO3D v3's rows at full precision take 1.1 GB, and a little over twice that when indented.
_MOST_BYTES = 4 << 30
_ROWS_AT_ONCE = 1024


def read_pred_json(path: Path, benchmark: str, view: Dataset, allow_missing: bool) -> Predictions:
    try:
        # A gigabyte would take ten as Python's floats, so each frame is decoded when it is due.
        joints, meshes = msgspec.json.decode(
            _text(path), type=tuple[list[msgspec.Raw], list[msgspec.Raw]]
        )
    except msgspec.DecodeError as error:
        raise HgnError(f"{path}: not the JSON [joints, vertices] with no NaN ({error}).") from None
    keys = keys_in_order(str(path), view, len(joints), allow_missing)
    has_mesh = bool(meshes) and len(_frame(path, meshes, 0)) == VERTICES
    if has_mesh and len(meshes) != len(joints):
        raise HgnError(f"{path}: it has {len(joints):,} sets of joints and {len(meshes):,} meshes.")

    def blocks() -> Iterator[Block]:
        for start in range(0, len(keys), _ROWS_AT_ONCE):
            places = range(start, min(start + _ROWS_AT_ONCE, len(keys)))
            block = {"joints_3d": np.array([_frame(path, joints, n, 21) for n in places])}
            if has_mesh:
                block["hand_vertices"] = np.array(
                    [_frame(path, meshes, n, VERTICES) for n in places]
                )
            if benchmark == "ho3d":
                block = {name: points * _OPENGL for name, points in block.items()}
                block["joints_3d"] = block["joints_3d"][:, OPENPOSE_ORDER]
            yield {"key": keys[places], **block}

    notes = (
        () if has_mesh else (f"Its meshes do not have {VERTICES} vertices, and are not scored.",)
    )
    return Predictions(str(path), blocks(), notes=notes)


def write_pred_zip(path: Path, benchmark: str, joints: Array, vertices: Array) -> None:
    """Write (N, 21, 3) joints and (N, 778, 3) vertices that are in the store's conventions."""
    axes = _OPENGL if benchmark == "ho3d" else 1
    if benchmark == "ho3d":
        joints = joints[:, np.argsort(OPENPOSE_ORDER)]
    with new_zip(path, zipfile.ZIP_DEFLATED) as archive, archive.open(_MEMBER, "w") as member:
        for opening, frames in ((b"[[", joints), (b"],[", vertices)):
            for place, points in enumerate(frames):
                rounded = np.round(points.astype(np.float64) * axes, 7).tolist()
                member.write((b"," if place else opening) + msgspec.json.encode(rounded))
        member.write(b"]]")


def _text(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        with zipfile.ZipFile(path) as archive:
            found = [each for each in archive.infolist() if Path(each.filename).name == _MEMBER]
            if len(found) != 1:
                raise HgnError(f"{path}: it must hold one {_MEMBER}, and has {len(found)}.")
            if found[0].file_size > _MOST_BYTES:
                raise HgnError(f"{path}: its {_MEMBER} is over 4 GB. Write it with no indents.")
            return archive.read(found[0]).removeprefix(codecs.BOM_UTF8)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HgnError(f"{path}: not a whole zip ({error}). Write it again.") from None


def _frame(path: Path, frames: list[msgspec.Raw], place: int, points: int | None = None) -> Array:
    try:
        values = np.array(msgspec.json.decode(frames[place]), np.float64, ndmin=1)
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError) as error:
        raise HgnError(f"{path}: frame {place:,} is not an array of numbers ({error}).") from None
    if points and values.shape != (points, 3):
        raise HgnError(f"{path}: frame {place:,} has the shape {values.shape}, not ({points}, 3).")
    return values
