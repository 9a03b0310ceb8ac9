"""Compiled counting, for a contact map has hundreds of classes in each frame."""

import numpy as np
from numba import njit

from hograspnet_io.store.labels import Array

_TABLES = 4


@njit(cache=True, nogil=True)
def count_pairs(predicted: Array, true: Array, classes: int) -> Array:
    """Return (tables, classes squared) counts, to be summed. The classes must be in range.

    Most pairs are alike, and in one table each addition would wait for the one before.
    """
    counts, width = np.zeros((_TABLES, classes * classes), np.int64), np.uint64(classes)
    whole = len(true) // _TABLES
    for step in range(whole):
        for table in range(_TABLES):
            item = np.uint64(step * _TABLES + table)
            counts[table, np.uint64(true[item]) * width + np.uint64(predicted[item])] += 1
    for rest in range(whole * _TABLES, len(true)):
        counts[0, np.uint64(true[rest]) * width + np.uint64(predicted[rest])] += 1
    return counts
