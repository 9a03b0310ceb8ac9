"""JPEG and PNG files. Sizes are checked before any pixel is decoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
from PIL import Image, PngImagePlugin

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.image_codecs import JPEG_START, EncodedImage
from hograspnet_io.store.labels import Array

MAX_PIXELS = 1 << 28


def checked_colour(data: bytes, size: tuple[int, int] | None) -> EncodedImage:
    """Make sure that a JPEG or PNG decodes to its end, and return its bytes unchanged."""
    if not data.startswith(JPEG_START):
        return EncodedImage(data, *_decode_png(data, size).size)
    check_size(found := image_size(data), size)
    with _as_damage("JPEG"):
        # At an eighth of the size every coded bit is still read, in about half the time.
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    return EncodedImage(data, *found)


def image_size(data: bytes) -> tuple[int, int]:
    """Read the width and height from a JPEG's or PNG's header."""
    if not data.startswith(JPEG_START):
        with _as_damage("PNG"):
            return PngImagePlugin.PngImageFile(io.BytesIO(data)).size
    with _as_damage("JPEG"):
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
    return width, height


def decode_plane(data: bytes, size: tuple[int, int] | None, dtype: str) -> Array:
    """Decode a PNG of depth or of a mask to (height, width), with no change of value."""
    image = _decode_png(data, size)
    if dtype == "uint16":
        if image.mode != "I;16":
            raise DamagedMemberError(f"depth must be one 16-bit channel, not mode {image.mode}")
        return np.asarray(image)
    if image.mode in ("1", "L"):
        return np.asarray(image if image.mode == "L" else image.convert("L"))
    if image.mode == "I;16":
        raise DamagedMemberError("a mask must have 8 bits a channel, not 16")
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    grey = np.ascontiguousarray(pixels[..., 0])
    if not (np.array_equal(grey, pixels[..., 1]) and np.array_equal(grey, pixels[..., 2])):
        raise DamagedMemberError("a mask must be grey, and this one has colours")
    return grey


def decode_channels(data: bytes, size: tuple[int, int] | None) -> Array:
    """Decode a JPEG or an 8-bit PNG, whose channels may hold numbers, to (height, width, RGB)."""
    if data.startswith(JPEG_START):
        check_size(image_size(data), size)
        with _as_damage("JPEG"):
            return np.asarray(simplejpeg.decode_jpeg(data, strict=True))
    image = _decode_png(data, size)
    if image.mode == "I;16":
        raise DamagedMemberError("it must have 8 bits a channel, not 16")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def packed_depth(data: bytes, size: tuple[int, int] | None, high: int, low: int) -> Array:
    """Join two channels of a PNG, by their places in RGB, into uint16."""
    pixels = decode_channels(data, size)
    depth = pixels[..., high].astype(np.uint16)
    depth <<= 8
    depth |= pixels[..., low]
    return depth


def as_mask(flags: Array) -> Array:
    return flags.view(np.uint8) * np.uint8(255)


def check_size(found: tuple[int, ...], expected: tuple[int, int] | None) -> None:
    shown = " x ".join(map(str, found))
    if expected and found != expected:
        raise DamagedMemberError(f"the image is {shown}, not {expected[0]} x {expected[1]}")
    if found[0] * found[1] > MAX_PIXELS:
        raise DamagedMemberError(f"the image is {shown}, over the limit of {MAX_PIXELS:,} pixels")


def _decode_png(data: bytes, size: tuple[int, int] | None) -> Image.Image:
    with _as_damage("PNG"):
        # Loading skips the checksums of the pixel chunks, and verifying spends the object.
        PngImagePlugin.PngImageFile(io.BytesIO(data)).verify()
        image = PngImagePlugin.PngImageFile(io.BytesIO(data))
        check_size(image.size, size)
        image.load()
    return image


@contextmanager
def _as_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, IndexError, EOFError) as error:
        raise DamagedMemberError(f"not a sound {kind} image ({error})") from None
