"""The PNGs that hold depth and masks on the Hub. Any decoder reads them, and this one quickly.

Each has one IDAT chunk, and one filter for all its lines that NumPy can apply and undo at once.
That takes a quarter of libpng's time, for 6% more bytes on real depth.
"""

import struct
from typing import Any

import numpy as np
from isal import isal_zlib

from hograspnet_io.store.labels import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# PNG's filter types, by the bytes of a pixel: none for masks, and "up" for depth.
_FILTERS = {1: 0, 2: 2}
_BLOCK_LINES = 24


def encode_plane(pixels: Array) -> bytes:
    """Encode (height, width) of uint8 or uint16 as grey."""
    data = pixels.astype(f">u{pixels.itemsize}", "C", "equiv", copy=False).view(np.uint8)
    lines = np.empty((len(data), 1 + data.shape[1]), np.uint8)
    lines[:, 0] = _FILTERS[pixels.itemsize]
    if _FILTERS[pixels.itemsize]:
        lines[0, 1:] = data[0]
        np.subtract(data[1:], data[:-1], out=lines[1:, 1:])
    else:
        lines[:, 1:] = data
    return _header(pixels) + _chunk(b"IDAT", _deflated(lines.ravel())) + _chunk(b"IEND", b"")


def plane_size(data: Any) -> tuple[int, int]:
    return struct.unpack_from(">II", data, 16)


def decode_plane(data: Any, out: Array, rows: int | None = None) -> Array:
    """Decode what `encode_plane` wrote. With `rows`, only that many lines of `out` are returned."""
    header = _header(out)
    length, kind = struct.unpack_from(">I4s", data, len(header))
    if data[: len(header)] != header or kind != b"IDAT":
        raise ValueError("it is not a grey PNG of the stated size")
    packed = memoryview(data)[len(header) + 4 : len(header) + 12 + length]
    if isal_zlib.crc32(packed[:-4]) != int.from_bytes(packed[-4:]):
        raise ValueError("its checksum is wrong")
    out = out[:rows]
    try:
        inflated = isal_zlib.decompressobj().decompress(packed[4:-4], out.nbytes + len(out))
    except isal_zlib.error as error:
        raise ValueError(error) from None
    lines = np.frombuffer(inflated, np.uint8).reshape(len(out), 1 + out[0].nbytes)
    if (lines[:, 0] != _FILTERS[out.itemsize]).any():
        raise ValueError("another program has encoded it again")
    values = _summed_down(lines[:, 1:].copy()) if _FILTERS[out.itemsize] else lines[:, 1:]
    out[...] = values.view(f">u{out.itemsize}")
    return out


def _deflated(data: Array) -> bytes:
    """Flush eight bytes by themselves, so that equal pixels always give equal bytes.

    In ISA-L 2.32, the fast path begins a stream by hashing an address. A few bytes take the slow
    path instead, which counts as a beginning only if it gets four or more.
    """
    stream = isal_zlib.compressobj(1)
    first = stream.compress(data[:8]) + stream.flush(isal_zlib.Z_SYNC_FLUSH)
    return b"".join([first, stream.compress(data[8:]), stream.flush()])


def _summed_down(lines: Array) -> Array:
    """Sum within blocks and then across them, which is five times as fast as `np.cumsum`."""
    for line in range(1, min(_BLOCK_LINES, len(lines))):
        lower = lines[line::_BLOCK_LINES]
        lower += lines[line - 1 :: _BLOCK_LINES][: len(lower)]
    for start in range(_BLOCK_LINES, len(lines), _BLOCK_LINES):
        lines[start : start + _BLOCK_LINES] += lines[start - 1]
    return lines


def _header(pixels: Array) -> bytes:
    facts = struct.pack(">IIB4x", *pixels.shape[::-1], 8 * pixels.itemsize)
    return SIGNATURE + _chunk(b"IHDR", facts)


def _chunk(kind: bytes, data: bytes) -> bytes:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    return b"".join([len(data).to_bytes(4), kind, data, checksum.to_bytes(4)])
