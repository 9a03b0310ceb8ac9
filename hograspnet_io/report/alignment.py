"""How far a label would have to move to fit the pixels.

Distances run from what was seen to the label, and never back. So a part of the label that
something hides costs nothing.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from hograspnet_io.rendering.lens import Lens
from hograspnet_io.rendering.raster import rasterise
from hograspnet_io.report.evidence import Evidence, Observation, evenly, look_up
from hograspnet_io.report.shapes import Shape
from hograspnet_io.store.labels import Array

SEARCH_M = 0.06

_SEARCH_STEP_M = 0.005
_SOFTNESS_M = 0.003
# The cost of a move to the end of the search. Of moves that fit alike, the shortest wins.
_MOVE_COST = 0.6
_DOUBTFUL_MOVE_M = 0.015
_SMALLEST_AREA_M2 = 3e-4
_NEAREST_M = 0.05
_LARGEST_CANVAS = 256
_FEWEST_READINGS = 10
# A spiral of places to look at around a pixel, starting with the pixel itself.
_SPIRAL = np.linspace(0, 1, 100) ** 1.5 * SEARCH_M * np.exp(2.4j * np.arange(100))
_AROUND_M = np.column_stack([_SPIRAL.real, _SPIRAL.imag])


class Alignment(NamedTuple):
    """Vectors are in pixels, and lengths in metres.

    Attributes:
        offset: from the label to the mask.
        across, along: the move in space, against the line of sight. `along` needs depth.
        misfit: after the move, how far the mask reaches beyond the label, or the label into
            empty space.
        position: of the label's outline, from the principal point.
        per_k1: the offset that a lens with a k1 of 1 would cause.
        outline_share: of the label's outline, how much the mask shows.
    """

    offset: Array
    across: float
    along: float | None
    misfit: float
    position: Array
    per_k1: Array
    outline_share: float


class Drawing:
    """A label's depth, on a canvas of its own that the image's edge does not cut."""

    def __init__(self, shape: Shape, seen: Observation, size: tuple[int, int]) -> None:
        self.z = float(shape.vertices[:, 2].mean())
        self.metres_per_px = self.z / seen.intrinsics[0, 0]
        pixels = Lens(seen.intrinsics, size, seen.distortion).project(shape.vertices)
        margin = SEARCH_M / self.metres_per_px
        self._corner = np.floor(pixels.min(axis=0) - margin)
        extent = pixels.max(axis=0) + margin - self._corner
        self._zoom = min(1, _LARGEST_CANVAS / extent.max())
        width, height = np.ceil(extent * self._zoom).astype(int).tolist()
        cells = self._cells(pixels)
        hits = rasterise(cells, shape.vertices[:, 2], shape.faces.T, (width, height))
        self.pixels = np.column_stack([hits.x, hits.y]) / self._zoom + self._corner
        self._depth = np.full((height, width), np.nan, np.float32)
        self._depth[hits.y, hits.x] = hits.depth
        inside = np.isfinite(self._depth).view(np.uint8)
        inward, outward = (cv2.distanceTransform(i, cv2.DIST_L2, 5) for i in (inside, 1 - inside))
        # Zero on the outermost cells, for a mask's edge is its outermost pixels.
        self._beyond = (outward - inward + inside) * (self.metres_per_px / self._zoom)
        self.outline_px = np.count_nonzero(inward == 1) / self._zoom

    @staticmethod
    def is_possible(shape: Shape) -> bool:
        return bool(np.isfinite(shape.vertices).all() and shape.vertices[:, 2].min() > _NEAREST_M)

    def depth_at(self, pixels: Array) -> Array:
        return look_up(self._depth, self._cells(pixels), np.nan)

    def beyond(self, pixels: Array) -> Array:
        """Give how far (..., 2) pixels lie outside the outline, in metres. Inside is negative."""
        cells = self._cells(pixels)
        held = cells.clip(0, np.array(self._beyond.shape[::-1]) - 1)
        on_canvas = map_coordinates(self._beyond, [held[..., 1], held[..., 0]], order=1)
        rest = np.linalg.norm(cells - held, axis=-1) * self.metres_per_px / self._zoom
        return np.asarray(on_canvas + rest)

    def beyond_after(self, pixels: Array, steps: Array) -> Array:
        """The same to the nearest cell, for each (y, x) pair of steps: (steps, steps, pixels)."""
        height, width = self._beyond.shape
        x, y = (
            np.rint(self._cells(pixels - steps[:, None, None])).astype(np.intp).transpose(2, 0, 1)
        )
        places = y.clip(0, height - 1)[:, None] * width + x.clip(0, width - 1)
        return np.asarray(self._beyond.take(places))

    def _cells(self, pixels: Array) -> Array:
        return np.asarray((pixels - self._corner) * self._zoom)


def align(drawing: Drawing, evidence: Evidence, seen: Observation) -> Alignment | None:
    """Slide the label onto its mask, and then along the ray. None if too little is in view."""
    if evidence.area_px * drawing.metres_per_px**2 < _SMALLEST_AREA_M2 or not drawing.outline_px:
        return None
    offset = _refine(drawing, evidence, _search(drawing, evidence))
    found, strain = _depth_fit(drawing, evidence, seen, offset)
    if np.linalg.norm(offset) * drawing.metres_per_px > _DOUBTFUL_MOVE_M:
        # A mask of a few fingers fits many parts of a hand, and depth tells which it is.
        near = _refine(drawing, evidence, np.zeros(2))
        if (unmoved := _depth_fit(drawing, evidence, seen, near))[1] < strain:
            offset, found = near, unmoved[0]
    has_depth, deeper = found is not None, found or 0
    centre = drawing.pixels.mean(axis=0, keepdims=True)
    start, end = seen.lift(centre, drawing.z)[0], seen.lift(centre + offset, drawing.z + deeper)[0]
    sight = start / np.linalg.norm(start)
    across = float(np.linalg.norm(np.cross(end, sight)))
    along = float((end - start) @ sight) if has_depth else None
    uncovered = float(np.quantile(drawing.beyond(evidence.area - offset), 0.9))
    misfit = max(uncovered, floating(drawing, seen, offset, deeper) or 0)

    outline = evidence.outline - offset if len(evidence.outline) else centre
    position = outline - seen.intrinsics[:2, 2]
    squared = (seen.lift(outline, 1)[:, :2] ** 2).sum(axis=1, keepdims=True)
    per_k1 = (position * squared).mean(axis=0)
    share = min(evidence.outline_px / drawing.outline_px, 1)
    return Alignment(offset, across, along, misfit, position.mean(axis=0), per_k1, share)


def is_hidden(drawing: Drawing, seen: Observation, mask: Array, other_mask: Array | None) -> bool:
    """Tell whether something outside the label's mask covers most of it."""
    pixels = drawing.pixels
    covered = (seen.depth_at(pixels) < drawing.depth_at(pixels)) & (look_up(mask, pixels, 0) == 0)
    if other_mask is not None:
        covered |= look_up(other_mask, pixels, 0) > 0
    return bool(4 * covered.sum() > 3 * len(pixels))


def floating(
    drawing: Drawing, seen: Observation, offset: Array | float = 0, deeper: float = 0
) -> float | None:
    """Give how far the moved label stands out into space that the sensor saw through."""
    pixels = evenly(drawing.pixels, 80)
    z = drawing.depth_at(pixels) + deeper
    around = (pixels + offset)[:, None] + _AROUND_M / drawing.metres_per_px
    measured = seen.depth_at(around.reshape(-1, 2)).reshape(len(pixels), len(_AROUND_M))
    if (is_read := np.isfinite(measured[:, 0])).sum() < _FEWEST_READINGS:
        return None
    # Whatever lies behind a measured surface, or in a hole, may be filled.
    behind = np.fmax(measured - z[:, None], 0)
    distances = np.hypot(np.hypot(*_AROUND_M.T), behind).min(axis=1)
    return float(np.quantile(distances[is_read], 0.9))


def _depth_fit(
    drawing: Drawing, evidence: Evidence, seen: Observation, offset: Array
) -> tuple[float | None, float]:
    """Return how much deeper the surface is than the moved label, and how badly it then fits."""
    measured = seen.depth_at(evidence.area)
    gaps = (measured - drawing.depth_at(evidence.area - offset))[np.isfinite(measured)]
    if np.isfinite(gaps).sum() < _FEWEST_READINGS:
        return None, np.inf
    deeper = _commonest(gaps[np.isfinite(gaps)])
    return deeper, float(np.fmin(abs(gaps - deeper), _DOUBTFUL_MOVE_M).mean())


def _commonest(gaps: Array) -> float:
    """Take the middle of the densest third. The rest may be background, or an arm in front."""
    near = gaps[np.abs(gaps) < SEARCH_M]
    gaps = np.sort(near if 5 * len(near) > len(gaps) else gaps)
    count = len(gaps) // 3 + 1
    start = (gaps[count - 1 :] - gaps[: len(gaps) - count + 1]).argmin()
    return float(gaps[start : start + count].mean())


def _search(drawing: Drawing, evidence: Evidence) -> Array:
    steps_m = np.arange(-SEARCH_M, SEARCH_M + _SEARCH_STEP_M / 2, _SEARCH_STEP_M)
    steps = steps_m / drawing.metres_per_px
    cost = _MOVE_COST * np.hypot(steps_m, steps_m[:, None]) / SEARCH_M
    for pixels, least in (evidence.area, 0), (evidence.outline, -np.inf):
        if len(pixels):
            misses = np.maximum(drawing.beyond_after(evenly(pixels, 120), steps), least)
            weight = min(len(pixels) / 100, 1)
            cost += weight * np.log1p((misses / _SOFTNESS_M) ** 2).mean(axis=-1)
    y, x = np.unravel_index(cost.argmin(), cost.shape)
    return np.array([steps[x], steps[y]])


def _refine(drawing: Drawing, evidence: Evidence, start: Array) -> Array:
    """Gauss-Newton on the offset, and on how much thicker the mask is than the label."""
    pixels = np.concatenate([evidence.outline, evidence.area])
    is_outline = np.arange(len(pixels)) < len(evidence.outline)
    probes = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])[:, None]
    # Weak pulls to the start, and to no thickness, settle what the outline leaves open.
    pull = np.diag([0.3, 0.3, 3])
    first = state = np.append(start, 0)
    for _ in range(6):
        here, right, left, below, above = (
            drawing.beyond(pixels - state[:2] + probes) / drawing.metres_per_px
        )
        misses = here - state[2]
        slopes = np.column_stack([(right - left) / 2, (below - above) / 2, np.ones(len(here))])
        scaled = misses * drawing.metres_per_px / _SOFTNESS_M
        weighted = slopes.T * (is_outline | (misses > 0)) / (1 + scaled**2)
        normal = weighted @ slopes + pull
        state = state + np.linalg.solve(normal, weighted @ misses + pull @ (first - state))
    return state[:2]
