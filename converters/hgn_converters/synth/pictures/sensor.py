"""What an RGB-D camera does to a perfect picture.

Noise is cut at random from sheets made once: drawing it afresh would cost more than rendering.
"""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
import numpy.typing as npt

from hgn_converters.hograspnet.facts import FULL_SIZE
from hgn_converters.synth.objects.paint import Bytes
from hograspnet_io.geometry import Floats

Millimetres = npt.NDArray[np.uint16]
Window = tuple[slice, slice]

# How far from a pixel the sensor looks to decide it.
REACH_PX = 2
_COLOUR_NOISES = (1.5, 3.5)
_DEPTH_NOISE_MM = 1.4
# Noise is stored above this many standard deviations, and clipped there.
_NOISE_FLOOR = 3.5
_TILE = 384
# The depth sensor sees a narrower field than the colour one.
_NO_DEPTH_MARGIN_PX = 240
_RANGE_MM = 1600
# A reading is lost where depth changes over three pixels by more than about this share of itself.
# That is a slope of 80 degrees, and so most edges.
_STEEPEST = 0.014
_STEEPEST_UNIT = 2**-14


class Sensor(NamedTuple):
    """One camera's settings during a sequence.

    Attributes:
        curve: (1, 256, 3) exposure, white balance and tone.
        blur_px, noise: standard deviations; the blur's across and down.
        corner: where its pattern of lost readings is cut from the sheet.
    """

    curve: Bytes
    blur_px: tuple[float, float]
    noise: float
    corner: tuple[int, int]

    def exposed(self, rgb: Bytes) -> Bytes:
        return np.asarray(cv2.LUT(rgb, self.curve), np.uint8)

    def blurred(self, rgb: Bytes) -> Bytes:
        across, down = self.blur_px
        size = (2 * REACH_PX + 1,) * 2
        return np.asarray(cv2.GaussianBlur(rgb, size, across, sigmaY=down), np.uint8)

    def readable(self, true_mm: Millimetres, window: Window) -> Millimetres:
        """Return a window's depth, with 0 at edges, at grazing angles and out of range."""
        change = cv2.morphologyEx(true_mm, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        steepest = _cut(_steepest(), self.corner, window)
        is_read = np.less(change, cv2.multiply(true_mm, steepest, scale=_STEEPEST_UNIT))
        is_read &= true_mm < _RANGE_MM
        columns = np.arange(window[1].start, window[1].stop)
        is_read &= (columns >= _NO_DEPTH_MARGIN_PX) & (columns < FULL_SIZE[0] - _NO_DEPTH_MARGIN_PX)
        read_mm: Millimetres = true_mm * is_read
        return read_mm

    def add_noise(
        self, rgb: Bytes, depth_mm: Millimetres, window: Window, rng: np.random.Generator
    ) -> None:
        """Change a window of the full frame in place."""
        cv2.add(rgb, _cut(_colour_noise(self.noise), _any_corner(rng), window), rgb)
        depth_mm += _cut(_depth_noise(), _any_corner(rng), window) * (depth_mm > 0)


def draw_sensor(rng: np.random.Generator) -> Sensor:
    warmth, tint = rng.normal(0, (0.07, 0.025))
    gains = rng.uniform(0.85, 1.3) * np.exp([warmth, tint, -warmth])
    noise = float(rng.choice(_COLOUR_NOISES))
    tone = 255 * (np.linspace(0, 1, 256)[:, None] * gains) ** rng.uniform(0.75, 1.05)
    curve = (tone - round(_NOISE_FLOOR * noise)).clip(0, 255).round().astype(np.uint8)
    across, down = rng.uniform(0.45, 1.2, 2).tolist()
    return Sensor(curve[None], (across, down), noise, _any_corner(rng))


def _any_corner(rng: np.random.Generator) -> tuple[int, int]:
    top, left = rng.integers(_TILE, size=2).tolist()
    return top, left


def _cut(sheet: npt.NDArray[Any], corner: tuple[int, int], window: Window) -> npt.NDArray[Any]:
    return sheet[corner[0] :, corner[1] :][window]


@cache
def _colour_noise(spread: float) -> Bytes:
    grain = 0.9 * _grain(0, 0.4)[..., None] + 0.45 * np.dstack([_grain(n, 1) for n in (1, 2, 3)])
    floor = round(_NOISE_FLOOR * spread)
    return _sheet((floor + (spread * grain).clip(-floor, floor)).round().astype(np.uint8))


@cache
def _depth_noise() -> Millimetres:
    """Negative values wrap round, and wrap back when they are added."""
    return _sheet((_DEPTH_NOISE_MM * _grain(4, 1.5)).round().astype(np.int16).view(np.uint16))


@cache
def _steepest() -> Millimetres:
    share = _STEEPEST * np.exp(0.55 * _grain(5, 2.5))
    return _sheet((share / _STEEPEST_UNIT).astype(np.uint16))


@cache
def _grain(seed: int, size_px: float) -> Floats:
    white = np.random.default_rng(seed).standard_normal((_TILE, _TILE), np.float32)
    grain = np.asarray(cv2.GaussianBlur(white, (0, 0), size_px), np.float32)
    grain /= grain.std()
    return grain.clip(-_NOISE_FLOOR, _NOISE_FLOOR)


def _sheet(tile: npt.NDArray[Any]) -> npt.NDArray[Any]:
    across, down = (-(-length // _TILE) + 1 for length in FULL_SIZE)
    return np.tile(tile, (down, across, 1)[: tile.ndim])
