"""NumPy's files, with a limit on what they inflate to."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib import format as npy

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.store.labels import Array

MAX_ARRAY_BYTES = 64 << 20
_UNSOUND = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError)


def read_npz(data: bytes, names: Iterable[str]) -> dict[str, Array]:
    """Return the named arrays, which must hold numbers."""
    with _opened(data) as archive:
        return {
            name: _plain(_member(archive, name, MAX_ARRAY_BYTES), name, "fiu") for name in names
        }


def read_whole_npz(data: bytes, names: Iterable[str], most_bytes: int) -> dict[str, Any]:
    """Return those of the named arrays that are there, each as `read_npy` does."""
    with _opened(data) as archive:
        held = (name for name in names if f"{name}.npy" in archive.NameToInfo)
        return {name: read_npy(_member(archive, name, most_bytes)) for name in held}


def read_npy(data: bytes) -> Any:
    """Return an array of numbers or text, or the plain content of an array of objects."""
    try:
        start = data.index(b"\n", 10) + 1
        if _parse_header(data[:start])[2].kind == "O":
            return unpickle(data[start:])
        return _plain(data, "it", "biufSU")
    except _UNSOUND as error:
        raise DamagedMemberError(f"not a sound npy file ({error})") from None


@contextmanager
def _opened(data: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield archive
    except _UNSOUND as error:
        raise DamagedMemberError(f"not a sound npz file ({error})") from None


def _member(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    info = archive.NameToInfo.get(f"{name}.npy")
    if info is None:
        raise DamagedMemberError(f"it has no array named {name}")
    if info.file_size > most_bytes:
        raise DamagedMemberError(f"{name} is over the limit of {most_bytes >> 20} MB")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise DamagedMemberError(f"{name} is compressed in a way that NumPy never uses")
    with archive.open(info) as file:
        return file.read(info.file_size + 1)


def _plain(content: bytes, name: str, kinds: str) -> Array:
    start = content.index(b"\n", 10) + 1
    shape, by_columns, dtype = _parse_header(content[:start])
    if dtype.kind not in kinds or len(content) - start != math.prod(shape) * dtype.itemsize:
        raise DamagedMemberError(f"{name} is not a whole array of numbers")
    return np.frombuffer(content, dtype, offset=start).reshape(shape, order="FC"[not by_columns])  # type: ignore[call-overload,no-any-return]


# A dataset repeats a few headers, and parsing one takes longer than reading a small array.
@lru_cache(64)
def _parse_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    try:
        if npy.read_magic(file) == (1, 0):
            return npy.read_array_header_1_0(file)
        return npy.read_array_header_2_0(file)
    except (TypeError, IndexError, SyntaxError, tokenize.TokenError) as error:
        # NumPy reads the header as a Python literal, and lets that parser's errors through.
        raise ValueError("an array's header cannot be parsed") from error
