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

BLUR_REACH_PX = 2
_COLOUR_NOISES = (1.5, 2.5, 4.0)
_DEPTH_NOISE_MM = 1.4
# Noise is stored above this many standard deviations, and clipped there.
_NOISE_FLOOR = 3.5
_TILE = 384
# The depth sensor sees a narrower field than the colour one.
_NO_DEPTH_MARGIN_PX = 240
# A reading is lost where depth changes over three pixels by more than about this share of itself.
# That is a slope of 80 degrees, and so most edges.
_STEEPEST = 0.012
_STEEPEST_UNIT = 2**-14


class Sensor(NamedTuple):
    """A camera's settings: (3,) gains for exposure and white balance, a tone curve and noise."""

    gains: Floats
    gamma: float
    noise: float

    def colour(self, rgb: Bytes, window: Window, rng: np.random.Generator) -> Bytes:
        """Expose a window of the full frame."""
        blur_x, blur_y = rng.uniform(0.45, 1.15, 2)
        blurred = cv2.GaussianBlur(rgb, (2 * BLUR_REACH_PX + 1,) * 2, blur_x, sigmaY=blur_y)
        light = np.linspace(0, 1, 256)[:, None] * self.gains * rng.normal(1, 0.03)
        curve = (255 * light**self.gamma - round(_NOISE_FLOOR * self.noise)).clip(0, 255)
        exposed = cv2.LUT(blurred, curve.round().astype(np.uint8)[None], blurred)
        noise = _cut(_colour_noise(self.noise), window, rng)
        return np.asarray(cv2.add(exposed, noise, exposed), np.uint8)


def draw_sensor(rng: np.random.Generator) -> Sensor:
    warmth, tint = rng.normal(0, (0.07, 0.025))
    gains = rng.uniform(0.75, 1.25) * np.exp([warmth, tint, -warmth])
    return Sensor(gains, rng.uniform(0.8, 1.15), float(rng.choice(_COLOUR_NOISES)))


def measure_depth(true_mm: Millimetres, window: Window, rng: np.random.Generator) -> Millimetres:
    """Read a window of the full frame, with noise, and 0 at edges and grazing angles."""
    change = cv2.morphologyEx(true_mm, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    allowed = cv2.multiply(true_mm, _cut(_steepest(), window, rng), scale=_STEEPEST_UNIT)
    is_read = np.less(change, allowed)
    columns = np.arange(window[1].start, window[1].stop)
    is_read &= (columns >= _NO_DEPTH_MARGIN_PX) & (columns < FULL_SIZE[0] - _NO_DEPTH_MARGIN_PX)
    measured: Millimetres = true_mm + _cut(_depth_noise(), window, rng)
    measured *= is_read
    return measured


def _cut(sheet: npt.NDArray[Any], window: Window, rng: np.random.Generator) -> npt.NDArray[Any]:
    top, left = rng.integers(_TILE, size=2)
    return sheet[top:, left:][window]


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
    return (grain / grain.std()).clip(-_NOISE_FLOOR, _NOISE_FLOOR)


def _sheet(tile: npt.NDArray[Any]) -> npt.NDArray[Any]:
    across, down = (-(-length // _TILE) + 1 for length in FULL_SIZE)
    return np.tile(tile, (down, across, 1)[: tile.ndim])
