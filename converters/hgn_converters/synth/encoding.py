"""Image files from arrays."""

import struct
import zlib

import numpy as np
import numpy.typing as npt
import simplejpeg

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_FILTER_UP = 2


def encode_jpeg(rgb: npt.NDArray[np.uint8]) -> bytes:
    """Encode an (H, W, 3) image."""
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 90, colorsubsampling="420"))


def encode_png(grey: npt.NDArray[np.uint8] | npt.NDArray[np.uint16]) -> bytes:
    """Encode an (H, W) image of 8 or 16 bits.

    Pillow tries several filters on every row, which would take most of a capture's time.
    """
    height, width = grey.shape
    rows = grey.astype(grey.dtype.newbyteorder(">"), order="C").view(np.uint8)
    filtered = np.empty((height, 1 + rows.shape[1]), dtype=np.uint8)
    filtered[:, 0] = _PNG_FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIB4x", width, height, 8 * grey.itemsize)
    return (
        _PNG_SIGNATURE
        + _chunk(b"IHDR", header)
        + _chunk(b"IDAT", zlib.compress(filtered.data, 1))
        + _chunk(b"IEND", b"")
    )


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
