"""Setting square pictures out on a page, with a title and labels."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hograspnet_io.store.labels import Array
from hograspnet_io.view.drawing import Colour
from hograspnet_io.view.panels import BACKDROP

_INK, _FAINT_INK = (28, 32, 42), (108, 116, 130)
_MARGIN, _GAP, _CORNER = 24, 8, 10
_TITLE_HEIGHT, _LABEL_HEIGHT = 66, 30
_NARROWEST, _ASIDE_WIDTH = 440, 100


class Tile(NamedTuple):
    image: Array | None
    caption: str = ""


class Column(NamedTuple):
    """`scale` is a row of colours from 0 to 1, shown beside the label."""

    label: str
    tiles: Sequence[Tile]
    scale: Array | None = None


class Heading(NamedTuple):
    title: str
    subtitle: str
    aside: str


def arranged(
    panels: Mapping[str, Sequence[Tile]], cameras: Sequence[str]
) -> tuple[list[Column], list[str]]:
    """Give the columns and the rows' labels. Whichever of the two are more run across."""
    if len(cameras) <= len(panels):
        return [Column(*each) for each in panels.items()], list(cameras)
    by_camera = zip(*panels.values(), strict=True)
    return [Column(*each) for each in zip(cameras, by_camera, strict=True)], list(panels)


def page(
    heading: Heading, columns: Sequence[Column], row_labels: Sequence[str], size: int
) -> Array:
    """Return an RGB image. A tile with no image is marked as missing."""
    left, top, step = _MARGIN + _LABEL_HEIGHT, _MARGIN + _TITLE_HEIGHT + _LABEL_HEIGHT, size + _GAP
    room = max(len(columns) * step - _GAP, _NARROWEST)
    page_size = left + room + _MARGIN, top + len(row_labels) * step - _GAP + _MARGIN
    canvas = Image.new("RGB", page_size, "white")
    for text, y, largest, colour, width in (
        (heading.title, _MARGIN + 14, 26, _INK, room - _ASIDE_WIDTH),
        (heading.subtitle, _MARGIN + 44, 15, _FAINT_INK, room),
    ):
        _write(canvas, text, left, y, _fitting(text, largest, width), colour, "lm")
    _write(canvas, heading.aside, left + room, _MARGIN + 17, 15, _FAINT_INK, "rm")
    for row, label in enumerate(row_labels):
        strip = Image.new("RGB", (size, _LABEL_HEIGHT), "white")
        _write(strip, label, size // 2, _LABEL_HEIGHT // 2, _fitting(label, 17, size), _INK, "mm")
        canvas.paste(strip.transpose(Image.Transpose.ROTATE_90), (_MARGIN, top + row * step))
    for place, column in enumerate(columns):
        x, y = left + place * step, top - _LABEL_HEIGHT // 2
        _write(canvas, column.label, x + 2, y, _fitting(column.label, 17, size), _INK, "lm")
        if column.scale is not None:
            bar = Image.fromarray(column.scale[None]).resize((size // 4, 10))
            start = x + size - bar.width - 16
            canvas.paste(bar, (start, y - 4))
            _write(canvas, "0", start - 6, y + 1, 13, _FAINT_INK, "rm")
            _write(canvas, "1", start + bar.width + 5, y + 1, 13, _FAINT_INK, "lm")
        for row, tile in enumerate(column.tiles):
            canvas.paste(_picture(tile, size), (x, top + row * step), _rounded(size))
    return np.array(canvas)


def _picture(tile: Tile, size: int) -> Image.Image:
    if tile.image is None:
        picture = Image.new("RGB", (size, size), BACKDROP)
        _write(picture, "missing", size // 2, size // 2, 14, _FAINT_INK, "mm")
        return picture
    picture = Image.fromarray(tile.image)
    _write(picture, tile.caption, 10, size - 14, 13, _FAINT_INK, "lm")
    return picture


def _write(
    image: Image.Image, text: str, x: int, y: int, size: int, colour: Colour, anchor: str
) -> None:
    ImageDraw.Draw(image).text((x, y), text, colour, _font(size), anchor)


def _fitting(text: str, largest: int, width: int) -> int:
    """Give a font size at which the text is no wider than `width`."""
    return max(min(largest, int(largest * width / (_font(largest).getlength(text) + 1))), 1)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@cache
def _rounded(size: int) -> Image.Image:
    mask = Image.new("L", (4 * size, 4 * size))
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, 4 * size - 1, 4 * size - 1), 4 * _CORNER, 255)
    return mask.reduce(4)
