"""The keyed .npz. Both ways go a block at a time, for meshes can take gigabytes."""

import contextlib
import math
import os
import shutil
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from hgn_models.scoring.blocks import SHAPES, Block, Predictions
from hgn_models.scoring.formats.output import new_zip
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

_ROWS_AT_ONCE = 4096
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, ValueError, RuntimeError)


def write_predictions(
    path: str | os.PathLike[str], blocks: Iterable[Mapping[str, Any]], root_relative: bool = False
) -> int:
    """Write every array of the blocks, whole or not at all. Return the number of rows."""
    target = Path(path)
    texts: dict[str, list[Array]] = {}
    spools: dict[str, IO[bytes]] = {}
    layout: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {}
    rows = 0
    with new_zip(target) as archive, contextlib.ExitStack() as stack:
        for block in [blocks] if isinstance(blocks, Mapping) else blocks:
            arrays = _arrays(target, block)
            layout = layout or {name: (v.dtype, v.shape[1:]) for name, v in arrays.items()}
            if arrays.keys() != layout.keys() or not all(
                v.shape[1:] == layout[name][1]
                and np.can_cast(v.dtype, layout[name][0], "same_kind")
                for name, v in arrays.items()
            ):
                raise HgnError(f"{target}: give every block the same fields, types and shapes.")
            for name, values in arrays.items():
                if values.dtype.kind == "U":
                    texts.setdefault(name, []).append(values)
                    continue
                if name not in spools:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=target.parent))
                spools[name].write(values.astype(layout[name][0]).tobytes())
            rows += len(arrays["key"])
        if not rows:
            raise HgnError(f"{target}: there are no predictions to write.")
        whole = {name: np.concatenate(pieces) for name, pieces in texts.items()}
        for name, values in (whole | {"root_relative": np.array(bool(root_relative))}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, values, allow_pickle=False)
        for name, spool in spools.items():
            dtype, shape = layout[name]
            header = {"descr": dtype.str, "fortran_order": False, "shape": (rows, *shape)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array_header_1_0(member, header)
                spool.seek(0)
                shutil.copyfileobj(spool, member, 1 << 20)
    return rows


def _arrays(target: Path, block: Mapping[str, Any]) -> Block:
    if "key" not in block:
        raise HgnError(f"{target}: a block has no `key` to name its rows.")
    arrays = {name: np.asarray(values) for name, values in block.items()}
    for name, values in arrays.items():
        if not values.ndim or len(values) != arrays["key"].size or name == "root_relative":
            raise HgnError(f"{target}: `{name}` must have one row for each key.")
        if name == "key" or values.dtype.kind in "OT":
            arrays[name] = np.array(values.tolist(), str)
    return arrays


def read_npz(path: Path) -> Predictions:
    with _opened(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "pred.json" in names:
            raise HgnError(f"{path}: this is a submission. Add --benchmark ho3d or freihand.")
        if "key" not in names or not (fields := [name for name in SHAPES if name in names]):
            raise HgnError(
                f"{path}: it needs `key` and one of {', '.join(SHAPES)}. "
                f"It has: {', '.join(names[:12]) or 'nothing'}."
            )
        flag = np.array(False)
        if "root_relative" in names:
            flag = next(_pieces(path, archive, "root_relative"))
        if flag.size != 1 or flag.dtype.kind not in "biu":
            raise HgnError(f"{path}: `root_relative` must be a single True or False.")
    return Predictions(str(path), _blocks(path, ["key", *fields]), bool(flag.item()))


def _blocks(path: Path, names: list[str]) -> Iterator[Block]:
    with _opened(path) as archive:
        shapes = {}
        for name in names:
            with archive.open(f"{name}.npy") as member:
                shapes[name] = _header(path, name, member)[0]
        if len({shape[:1] for shape in shapes.values()}) > 1:
            listed = ", ".join(f"`{name}` {shape}" for name, shape in shapes.items())
            raise HgnError(f"{path}: each array needs one row for each key. They are {listed}.")
        for pieces in zip(*(_pieces(path, archive, name) for name in names), strict=True):
            yield dict(zip(names, pieces, strict=True))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (*_DAMAGE, KeyError) as error:
        raise HgnError(f"{path}: not a whole .npz ({error}). Write it with np.savez.") from None


def _header(path: Path, name: str, member: IO[bytes]) -> tuple[tuple[int, ...], bool, Any]:
    is_first = npy.read_magic(member) == (1, 0)
    header = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(member)
    if header[2].hasobject:
        raise HgnError(
            f"{path}: `{name}` is pickled, and pickles can run code. Save a plain array, such as "
            f"np.array(list({name}), {'str' if name == 'key' else 'float'})."
        )
    return header


def _pieces(path: Path, archive: zipfile.ZipFile, name: str) -> Iterator[Array]:
    with archive.open(f"{name}.npy") as member:
        shape, is_by_column, dtype = _header(path, name, member)

        def read(*size: int) -> Array:
            data = member.read(math.prod(size) * dtype.itemsize)
            return np.frombuffer(data, dtype).reshape(size, order="F" if is_by_column else "C")

        if not shape:
            yield read()
            return
        whole = read(*shape) if is_by_column else None
        for start in range(0, max(shape[0], 1), _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, shape[0] - start)
            yield read(count, *shape[1:]) if whole is None else whole[start : start + count]
