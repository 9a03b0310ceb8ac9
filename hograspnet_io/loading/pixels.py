"""Warping images, and changing their colours and backgrounds."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from hgn_schemas.fields import Field
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.draws import uniform
from hograspnet_io.loading.moves import moved_pixels
from hograspnet_io.loading.recipe import Augment
from hograspnet_io.store.labels import Array
from hograspnet_io.stored_images import StoredImage, decode_stored

# Work is spread over processes, and OpenCV's own threads can hang a process that is forked.
cv2.setNumThreads(0)

_LUMA = np.array([0.299, 0.587, 0.114])
_BLOTS = 6


def rows_needed(new_from_old: Array, size: tuple[int, int]) -> list[int]:
    """Count the lines of each old image, from the top, that its warp can touch."""
    corners = np.tile([(-1, -1), (size[0], -1), (-1, size[1]), size], (len(new_from_old), 1, 1))
    lowest = moved_pixels(np.linalg.inv(new_from_old), corners)[..., 1].max(axis=1)
    return list(map(int, np.clip(lowest + 2, 1, 1 << 30).tolist()))


def warp_stored(
    field: Field, image: StoredImage, new_from_old: Array, rows: int, out: Array
) -> None:
    warp(decode_stored(field, image, rows=rows), new_from_old, field.storage == "colour", out)


def warp(pixels: Array, new_from_old: Array, blend: bool, out: Array) -> None:
    """Fill `out`, with zeros where the old image ends. Depth and masks must not `blend`."""
    size = out.shape[1], out.shape[0]
    if not blend:
        cv2.warpAffine(pixels, new_from_old[:2], size, out, cv2.INTER_NEAREST)
        return
    (a, b, _), (c, d, _), _ = new_from_old.tolist()
    factor = min(int(abs(a * d - b * c) ** -0.5), *pixels.shape[:2])
    if factor > 1:
        # Bilinear sampling skips pixels once it shrinks by half, so average them first.
        height, width = (side // factor for side in pixels.shape[:2])
        whole = pixels[: height * factor, : width * factor]
        pixels = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        middle = (factor - 1) / 2
        new_from_old = new_from_old @ [[factor, 0, middle], [0, factor, middle], [0, 0, 1]]
    cv2.warpAffine(pixels, new_from_old[:2], size, out, cv2.INTER_LINEAR)


def colour_changes(strength: float, seeds: Array) -> Array:
    """Join brightness, a tint, contrast and saturation into one (rows, 3, 4) map of RGB."""
    draws = strength * (2 * uniform(seeds, 5, 6) - 1)
    gains = (1 + draws[:, :1]) * (1 + draws[:, 1:4] / 4)
    contrast, saturation = (1 + draws[:, place, None, None] for place in (4, 5))
    linear = contrast * gains[..., None] * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    offsets = np.broadcast_to(128 * (1 - contrast), (len(seeds), 3, 1))
    return np.concatenate([linear, offsets], axis=2, dtype=np.float32)


def change_colours(images: Array, changes: Array) -> None:
    for image, change in zip(images, changes, strict=True):
        cv2.transform(image, change, image)


def replace_backgrounds(images: Array, kept: Array, augment: Augment, seeds: Array) -> None:
    """Paint over what `kept` does not cover, in the images that the draw picks."""
    draws = uniform(seeds, 11, 5 + 3 * _BLOTS**2)
    size = images.shape[2], images.shape[1]
    for row in np.flatnonzero(draws[:, 0] < augment.background):
        if isinstance(augment.backgrounds, tuple) and augment.backgrounds:
            path = augment.backgrounds[int(draws[row, 1] * len(augment.backgrounds))]
            backdrop = cv2.resize(_part_of(_picture(path), size, draws[row, 2:5].tolist()), size)
        else:
            blots = (256 * draws[row, 5:]).astype(np.uint8).reshape(_BLOTS, _BLOTS, 3)
            backdrop = cv2.resize(blots, size, interpolation=cv2.INTER_CUBIC)
        cv2.copyTo(backdrop, np.logical_not(kept[row]).view(np.uint8), images[row])


def _part_of(picture: Array, size: tuple[int, int], draws: Sequence[float]) -> Array:
    """Cut a piece of the output's shape, from half as large as fits to as large."""
    height, width = picture.shape[:2]
    zoom = min(width / size[0], height / size[1]) * (1 + draws[0]) / 2
    wide, high = (max(int(side * zoom), 1) for side in size)
    x, y = int(draws[1] * (width - wide + 1)), int(draws[2] * (height - high + 1))
    return picture[y : y + high, x : x + wide]


@lru_cache(4)
def _picture(path: str) -> Array:
    with open(path, "rb") as file:
        data = np.frombuffer(file.read(), np.uint8)
    if not len(data) or (picture := cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)) is None:
        raise HgnError(f"{path}: not a picture. Take it out of the backgrounds.")
    return picture


def look_up(image: Array, table: Array, out: Array) -> None:
    """Replace each channel's values through its column of a (256, 3) table."""
    cv2.LUT(image, table[None], out)
