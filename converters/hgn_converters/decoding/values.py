"""Numbers and lines out of text, JSON and parsed containers, with their shapes checked."""

import codecs
import math
from typing import Any

import msgspec
import numpy as np
lazy import simdjson

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array

_JSON_PIECE_BYTES = 4 << 20


def numbers(values: Any, *shape: int) -> Array:
    """Return float64 of a shape, in which -1 stands for any length. Axes of 1 may differ."""
    array = np.asarray(values, np.float64)
    found, wanted = ([n for n in each if n != 1] for each in (array.shape, shape))
    is_flat = len(found) <= 1
    if not is_flat and -1 not in shape and found != wanted:
        raise DamagedMemberError(f"it has an array of shape {array.shape}, not {shape}")
    return _shaped(array, shape)


def _shaped(array: Array, shape: tuple[int, ...]) -> Array:
    size = abs(math.prod(shape))
    if array.size % size if -1 in shape else array.size != size:
        many = f"a multiple of {size}" if -1 in shape else size
        raise DamagedMemberError(f"it has {array.size:,} numbers where there must be {many}")
    return array.reshape(shape)


def text_lines(data: bytes) -> list[str]:
    """Return the lines that are not blank, trimmed."""
    return list(filter(None, map(str.strip, data.decode("utf-8-sig").splitlines())))


def text_numbers(data: bytes, *shape: int) -> Array:
    """Read numbers that any white space separates."""
    return _shaped(np.array(data.removeprefix(codecs.BOM_UTF8).split(), np.float64), shape)


def read_json(data: bytes) -> Any:
    return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8))


def json_numbers(data: bytes, *shape: int, dtype: str = "float64") -> Array:
    """Read nested lists of numbers a piece at a time, for a gigabyte would take ten as objects."""
    if data.count(b"[") != data.count(b"]"):
        raise DamagedMemberError("its JSON is cut short")
    values = np.empty(data.count(b",") + 1, dtype)
    parser, filled = simdjson.Parser(), 0
    start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    while start < len(data):
        end = data.find(b",", start + _JSON_PIECE_BYTES)
        piece = data[start : end if end > 0 else None]
        found = np.frombuffer(
            parser.parse(b"[%s]" % piece.translate(None, b"[]")).as_buffer(of_type="d")
        )
        values[filled : filled + len(found)] = found
        start, filled = start + len(piece) + 1, filled + len(found)
    return _shaped(values[:filled], shape)
