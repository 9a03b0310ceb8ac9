"""A z-buffer in whole-array steps: triangles become spans along rows, and spans become pixels."""

from typing import NamedTuple

import numpy as np

from hograspnet_io.store.labels import Array


class Hits(NamedTuple):
    """The N covered pixels, in row-major order, and the nearest triangle at each."""

    x: Array
    y: Array
    triangle: Array
    depth: Array


def expand(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths, give each item's run and its place within it."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def rasterise(pixels: Array, depths: Array, corners: Array, size: tuple[int, int]) -> Hits:
    """Draw (3, T) triangles over (V, 2) pixel positions with (V,) positive depths."""
    triangle, y, start, count, nearness, slope = _spans(pixels, depths, corners, size)
    if not len(triangle):
        return Hits(triangle, triangle, triangle, np.zeros(0, np.float32))
    left, top = start.min(), y.min()
    width, height = (start + count).max() - left, y.max() + 1 - top
    span, step = expand(count)
    # Positive floats sort as their bits do, so one maximum picks the depth and its triangle.
    packed = np.empty((len(span), 2), "<i4")
    packed[:, 0] = triangle[span]
    packed.view("<f4")[:, 1] = nearness[span] + slope[span] * step
    nearest = np.zeros(width * height, "<i8")
    place = ((y - top) * width + start - left)[span] + step
    np.maximum.at(nearest, place, packed.view("<i8")[:, 0])
    covered = np.flatnonzero(nearest > 0)
    winners = nearest[covered]
    rows = covered // width
    depth = 1 / winners.view("<f4")[1::2]
    return Hits(covered - rows * width + left, rows + top, winners & 0xFFFFFFFF, depth)


def _spans(pixels: Array, depths: Array, corners: Array, size: tuple[int, int]) -> list[Array]:
    """Give each span's triangle, row, first column, length, first 1/z, and its step in 1/z.

    Spans are half open, and an edge is always followed downwards. So a pixel on an edge that two
    triangles share belongs to exactly one.
    """
    width, height = size
    all_x, all_y = np.ascontiguousarray(pixels.T)
    # Sorting ranks by height sorts each triangle's corners with no sort along a short axis.
    by_height = np.argsort(all_y)
    rank = np.empty_like(by_height)
    rank[by_height] = np.arange(len(rank))
    ranks = rank[corners]
    upper, lower = ranks.min(axis=0), ranks.max(axis=0)
    ordered = by_height[np.stack([upper, ranks.sum(axis=0) - upper - lower, lower])]
    first, bend, last = np.ceil(all_y[ordered]).clip(0, height).astype(np.intp)
    (x0, x1, x2), (y0, y1, y2) = all_x[ordered], all_y[ordered]
    w0, w1, w2 = 1 / depths[ordered]
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)

    triangle, step = expand((last - first) * (area != 0))
    y = first[triangle] + step
    with np.errstate(divide="ignore", invalid="ignore"):
        long_slope = (x2 - x0) / (y2 - y0)
        short_slopes = np.concatenate([(x1 - x0) / (y1 - y0), (x2 - x1) / (y2 - y1)])
        w_per_x = ((w1 - w0) * (y2 - y0) - (w2 - w0) * (y1 - y0)) / area
        w_down_long = (w2 - w0) / (y2 - y0)
    fall = y - y0[triangle]
    long_x = x0[triangle] + fall * long_slope[triangle]
    short = triangle + len(area) * (y >= bend[triangle])
    short_fall = y - np.concatenate([y0, y1])[short]
    short_x = np.concatenate([x0, x1])[short] + short_fall * short_slopes[short]
    start = np.ceil(np.minimum(long_x, short_x)).clip(0, width).astype(np.intp)
    count = np.ceil(np.maximum(long_x, short_x)).clip(0, width).astype(np.intp) - start

    filled = np.flatnonzero(count > 0)
    triangle, start = triangle[filled], start[filled]
    slope = w_per_x[triangle]
    nearness = w0[triangle] + fall[filled] * w_down_long[triangle]
    nearness += (start - long_x[filled]) * slope
    return [triangle, y[filled], start, count[filled], nearness, slope]
