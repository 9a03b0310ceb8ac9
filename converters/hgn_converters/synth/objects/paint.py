"""Textures: an atlas of the six views of an object's bounding box, no two of them alike."""

from typing import Literal, NamedTuple

import cv2
import numpy as np
import numpy.typing as npt

from hgn_converters.synth.objects.solids import Indices, Solid
from hograspnet_io.geometry import Floats

Bytes = npt.NDArray[np.uint8]
Colour = tuple[int, int, int]
Motif = Literal["print", "marks", "pips", "seam", "screen"]

_TILE = 128
# The share of a tile kept free at each edge, so that filtering does not reach the next one.
_MARGIN = 0.03
# The axes that run right and up in the views from +x, -x, +y, -y, +z and -z.
_RIGHT = np.array([(0, 1, 0), (0, -1, 0), (-1, 0, 0), (1, 0, 0), (1, 0, 0), (-1, 0, 0)])
_UP = np.array([(0, 0, 1)] * 4 + [(0, 1, 0)] * 2)
_PIPS = ("4", "048", "08", "02468", "023568", "0268")
_PIPS_BY_VIEW = (0, 4, 2, 3, 1, 5)


class Look(NamedTuple):
    """`bands` gives the colour from each share of the way along `axis`."""

    axis: int
    bands: dict[float, Colour]
    ink: Colour
    motif: Motif = "marks"
    words: str = ""


def unwrap(solid: Solid) -> tuple[Floats, Indices]:
    """Return (N, 2) texture coordinates, rising towards the first row, and (F, 3) faces of them."""
    normals = solid.face_normals()
    axes = abs(normals).argmax(axis=1)
    views = 2 * axes + (normals[np.arange(len(axes)), axes] < 0)
    used, uv_faces = np.unique(6 * solid.faces + views[:, None], return_inverse=True)
    vertex, view = np.divmod(used, 6)
    centred = (solid.vertices - solid.vertices.min(axis=0)) / np.ptp(solid.vertices, axis=0) - 0.5
    across, up = (
        0.5 + (1 - 2 * _MARGIN) * (centred[vertex] * axis[view]).sum(axis=1)
        for axis in (_RIGHT, _UP)
    )
    return np.stack([(view + across) / 6, up], axis=1), uv_faces.reshape(-1, 3)


def paint(look: Look, rng: np.random.Generator) -> Bytes:
    """Return the (H, 6 H, 3) atlas."""
    tiles = [_banded(look, view) for view in range(6)]
    for view, tile in enumerate(tiles):
        _decorate(tile, look, view, rng)
    atlas = np.concatenate(tiles, axis=1)
    wear = cv2.resize(rng.integers(215, 256, (8, 48), np.uint8), atlas.shape[1::-1])
    return np.asarray(cv2.multiply(atlas, cv2.merge([wear] * 3), scale=1 / 255), np.uint8)


def _banded(look: Look, view: int) -> Bytes:
    steps = np.linspace(-0.5, 0.5, _TILE) / (1 - 2 * _MARGIN)
    along = steps * _RIGHT[view, look.axis] - steps[:, None] * _UP[view, look.axis]
    if view // 2 == look.axis:
        along += 0.5 - view % 2
    bands = np.searchsorted(list(look.bands)[1:], along + 0.5)
    tile: Bytes = np.array(list(look.bands.values()), np.uint8).take(bands, axis=0)
    return tile


def _decorate(tile: Bytes, look: Look, view: int, rng: np.random.Generator) -> None:
    def disc(x: float, y: float, radius: float, colour: Colour, width: int = -1) -> None:
        cv2.circle(tile, (int(x), int(y)), int(radius), colour, width, cv2.LINE_AA)

    def any_colour() -> Colour:
        red, green, blue = rng.integers(30, 240, 3).tolist()
        return red, green, blue

    if look.motif == "pips":
        for place in map(int, _PIPS[_PIPS_BY_VIEW[view]]):
            disc(32 + 32 * (place % 3), 32 + 32 * (place // 3), 11, look.ink)
        return
    if look.motif == "screen" and view == 4:
        tile[12:-12, 8:-8] = (18, 26, 52)
        for x, y in 18 + 24 * np.argwhere(rng.random((4, 4)) < 0.7):
            tile[y : y + 16, x : x + 12] = any_colour()
        return
    if look.motif == "seam":
        for side in (-30, _TILE + 30):
            x, y = np.roll((side, _TILE / 2), view // 2)
            disc(x, y, 66, look.ink, 3)
    if look.motif == "print":
        for x, y in rng.integers((15, 75), 113, (1 + view, 2)):
            disc(x, y, rng.uniform(5, 15), any_colour())
    else:
        for x, y in rng.integers(25, 103, (1 + view, 2)):
            disc(x, y, rng.uniform(2, 6), look.ink)
    words = look.words.split("|")
    text = words[view % len(words)]
    if text:
        font = cv2.FONT_HERSHEY_DUPLEX
        size = min(0.9, 84 / cv2.getTextSize(text, font, 1, 2)[0][0])
        cv2.putText(tile, text, (22, 62), font, size, look.ink, 2, cv2.LINE_AA)
