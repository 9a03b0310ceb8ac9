"""Compiled nearest neighbours between two clouds that both change in every frame.

A tree would be rebuilt for each frame. Instead, neighbours are put next to each other once, and a
run of targets is skipped when its bounding ball is too far from a whole run of queries.
"""

import math

import numpy as np
from numba import njit

from hograspnet_io.store.labels import Array

_TARGET_RUN, _QUERY_RUN = 16, 64
# A run's numbers share one array, so that the compiler knows that they do not overlap.
_X, _Y, _Z, _BEST, _REACH = range(0, 5 * _QUERY_RUN, _QUERY_RUN)

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)


def neighbourly_order(points: Array) -> Array:
    """Order (P, 3) points so that runs are compact. It affects speed, and never the result."""
    pending, runs = [np.arange(len(points))], []
    while pending:
        own = pending.pop()
        if len(own) <= _TARGET_RUN:
            runs.append(own)
            continue
        along = points[own, np.ptp(points[own], axis=0).argmax()]
        half = 1 << (len(own) - 1).bit_length() - 1
        own = own[along.argpartition(half)]
        pending += [own[half:], own[:half]]
    return np.concatenate(runs)


@_compiled
def _squared(work: Array, query: int, a: float, b: float, c: float) -> float:
    x, y, z = work[_X + query] - a, work[_Y + query] - b, work[_Z + query] - c
    squared: float = x * x + y * y + z * z
    return squared


@_compiled
def _come_nearer(work: Array, targets: Array) -> None:
    """Two targets at a time share each query's loads and store."""
    for first in range(0, len(targets), 2):
        second = min(first + 1, len(targets) - 1)
        a, b, c = targets[first, 0], targets[first, 1], targets[first, 2]
        d, e, f = targets[second, 0], targets[second, 1], targets[second, 2]
        for query in range(_QUERY_RUN):
            nearer = min(_squared(work, query, a, b, c), _squared(work, query, d, e, f))
            work[_BEST + query] = min(work[_BEST + query], nearer)


@_compiled
def _fill_balls(targets: Array, centres: Array, radii: Array) -> None:
    """A centre is one of its run, so that its distance is also an upper bound."""
    for run in range(len(radii)):
        own = targets[run * _TARGET_RUN : (run + 1) * _TARGET_RUN]
        middle, widest = len(own) // 2, np.float32(0)
        a, b, c = own[middle, 0], own[middle, 1], own[middle, 2]
        for point in range(len(own)):
            dx, dy, dz = own[point, 0] - a, own[point, 1] - b, own[point, 2] - c
            widest = max(widest, dx * dx + dy * dy + dz * dz)
        centres[run, 0], centres[run, 1], centres[run, 2], radii[run] = a, b, c, math.sqrt(widest)


@_compiled
def nearest_distances(queries: Array, targets: Array) -> Array:
    """Return (N, Q) distances from (N, Q, 3) to the nearest of (N, T, 3): finite float32."""
    frames, count = queries.shape[:2]
    out = np.empty((frames, count), np.float32)
    runs = (targets.shape[1] + _TARGET_RUN - 1) // _TARGET_RUN
    centres, radii = np.empty((runs, 3), np.float32), np.empty(runs, np.float32)
    work = np.empty(_REACH + _QUERY_RUN, np.float32)
    for frame in range(frames):
        own = targets[frame]
        _fill_balls(own, centres, radii)
        for start in range(0, count, _QUERY_RUN):
            for query in range(_QUERY_RUN):
                at = min(start + query, count - 1)
                work[_X + query], work[_Y + query] = queries[frame, at, 0], queries[frame, at, 1]
                work[_Z + query], work[_BEST + query] = queries[frame, at, 2], 1e38
            _come_nearer(work, centres)
            for query in range(_QUERY_RUN):
                work[_REACH + query] = math.sqrt(work[_BEST + query])
            for run in range(runs):
                a, b, c, radius = centres[run, 0], centres[run, 1], centres[run, 2], radii[run]
                within = False
                for query in range(_QUERY_RUN):
                    limit = work[_REACH + query] + radius
                    within |= _squared(work, query, a, b, c) < limit * limit
                if within:
                    _come_nearer(work, own[run * _TARGET_RUN : (run + 1) * _TARGET_RUN])
            for query in range(min(_QUERY_RUN, count - start)):
                out[frame, start + query] = math.sqrt(work[_BEST + query])
    return out
