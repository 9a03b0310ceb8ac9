"""Images that have been fetched and checked, and not yet decoded."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from hgn_schemas.fields import Field
from hograspnet_io.errors import CorruptStoreError
from hograspnet_io.store.image_codecs import EncodedImage, decode_image, image_shape
from hograspnet_io.store.labels import Array


class StoredImage(msgspec.Struct, gc=False):
    """An image of `width` by `height`.

    Attributes:
        corner: if `encoded` is from another stream, where its first pixel lies in this image.
    """

    encoded: EncodedImage
    width: int
    height: int
    corner: tuple[int, int] | None = None


def decode_stored(
    field: Field, image: StoredImage, out: Array | None = None, rows: int | None = None
) -> Array:
    """Decode into `out`, or a new array. With `rows`, lines after that many may be left off."""
    try:
        if image.corner is None:
            return decode_image(field, image.encoded, out, rows)
        pixels = decode_image(field, image.encoded)
    except (ValueError, RuntimeError, OSError, struct.error) as error:
        raise CorruptStoreError.at(field.name, f"an image cannot be decoded ({error})") from None
    if out is None:
        out = np.empty(image_shape(field, image.width, image.height), field.dtype)
    x, y = image.corner
    if pixels.size >= out.size:
        out[...] = pixels[-y : image.height - y, -x : image.width - x]
    else:
        out[...] = 0
        out[y : y + len(pixels), x : x + pixels.shape[1]] = pixels
    return out


def decode_many(field: Field, images: Sequence[StoredImage] | Array) -> Any:
    """Decode straight into one array, or into a list where the images' sizes differ."""
    sizes = {(image.width, image.height) for image in images}
    if len(sizes) > 1:
        return [decode_stored(field, image) for image in images]
    out = np.empty((len(images), *image_shape(field, *sizes.pop())), field.dtype)
    for image, pixels in zip(images, out, strict=True):
        decode_stored(field, image, pixels)
    return out


def as_objects(items: Sequence[Any]) -> Array:
    return np.fromiter(items, object, len(items))
