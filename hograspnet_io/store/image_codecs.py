"""How one image is held: colour as the source's bytes, depth and masks as Blosc frames."""

import io
import struct
from typing import Any, NamedTuple

import numpy as np
import simplejpeg
from numcodecs import blosc
lazy from PIL import Image

from hgn_schemas.fields import Field
from hograspnet_io.store import png
from hograspnet_io.store.labels import Array

# Work is spread over processes, and threads would make the order of blocks vary.
blosc.use_threads = False

# Depth is encoded once and decoded in every epoch. On real frames LZ4 takes 15% more room than
# zstd, and decodes in under half the time: a tenth of the PNG's. Masks are quick either way.
_COMPRESSORS = {"depth": ("lz4hc", 3), "mask": ("zstd", 2)}
_BLOCK_BYTES = 1 << 20
JPEG_START = b"\xff\xd8"
_BASELINE_FRAME_HEADER, _SCAN_HEADER = b"\xff\xc0", b"\xff\xda"
# Application data, tables, the restart interval and comments.
_BEFORE_FRAME_HEADER = frozenset({*range(0xE0, 0xF0), 0xC4, 0xDB, 0xDD, 0xFE})
_BEFORE_SCAN = _BEFORE_FRAME_HEADER | {0xC0, 0xC1, 0xC2}


class EncodedImage(NamedTuple):
    data: Any
    width: int
    height: int


def blosc_metadata(field: Field) -> dict[str, Any]:
    """Describe `encode_raster` as a Zarr codec."""
    itemsize = np.dtype(field.dtype).itemsize
    name, level = _COMPRESSORS[field.storage]
    configuration = {
        "cname": name,
        "clevel": level,
        "shuffle": "shuffle" if itemsize > 1 else "noshuffle",
        "typesize": itemsize,
        "blocksize": _BLOCK_BYTES,
    }
    return {"name": "blosc", "configuration": configuration}


def encode_raster(field: Field, pixels: Array) -> EncodedImage:
    """Compress (height, width) depth or a mask, with no loss."""
    exact = pixels.astype(np.dtype(field.dtype).newbyteorder("<"), "C", "safe", copy=False)
    shuffle = blosc.SHUFFLE if exact.itemsize > 1 else blosc.NOSHUFFLE
    height, width = exact.shape
    name, level = _COMPRESSORS[field.storage]
    data = blosc.compress(exact, name.encode(), level, shuffle, _BLOCK_BYTES)
    return EncodedImage(data, width, height)


def image_shape(field: Field, width: int, height: int) -> tuple[int, ...]:
    return (height, width, 3) if field.storage == "colour" else (height, width)


def decode_image(
    field: Field, image: EncodedImage, out: Array | None = None, rows: int | None = None
) -> Array:
    """Decode into `out`, or a new array. Raises ValueError if the size is not the stated one.

    With `rows`, the result may end after that many lines, where that saves time.
    """
    is_plane_png = field.storage != "colour" and image.data[:8] == png.SIGNATURE
    if rows is not None and field.storage == "colour":
        image = _top_of_jpeg(image, rows)
    shape = image_shape(field, image.width, image.height)
    if out is None:
        out = np.empty(shape, field.dtype)
    if is_plane_png:
        return png.decode_plane(image.data, out, rows)
    if field.storage != "colour":
        if struct.unpack_from("<I", image.data, 4)[0] != out.nbytes:
            raise ValueError("the size is not the stated one")
        blosc.decompress(image.data, out)
    elif image.data[:2] == JPEG_START:
        if simplejpeg.decode_jpeg(image.data, buffer=out, strict=rows is None).shape != shape:
            raise ValueError("the size is not the stated one")
    else:
        out[...] = np.asarray(Image.open(io.BytesIO(image.data), formats=["PNG"]).convert("RGB"))
    return out


def without_jpeg_pixels(data: Any) -> bytes:
    """Return the segments before a JPEG's scan, or else the whole file."""
    if data[:2] == JPEG_START:
        place = _after_segments(data, _BEFORE_SCAN)
        if data[place : place + 2] == _SCAN_HEADER:
            return bytes(data[:place])
    return bytes(data)


def _after_segments(jpeg: Any, markers: frozenset[int]) -> int:
    place = len(JPEG_START)
    while place + 1 < len(jpeg) and jpeg[place] == 0xFF and jpeg[place + 1] in markers:
        place += 2 + int.from_bytes(jpeg[place + 2 : place + 4])
    return place


def _top_of_jpeg(image: EncodedImage, rows: int) -> EncodedImage:
    """State a smaller height in a baseline JPEG's header, so that the decoder stops there."""
    # A line's colour is smoothed with the next line's, so the last decoded ones would differ.
    height = max(rows, 0) + 4
    data = image.data
    if height >= image.height or data[:2] != JPEG_START:
        return image
    place = _after_segments(data, _BEFORE_FRAME_HEADER)
    if data[place : place + 2] != _BASELINE_FRAME_HEADER:
        return image
    shorter = bytearray(data)
    shorter[place + 5 : place + 7] = height.to_bytes(2)
    return EncodedImage(shorter, image.width, height)
