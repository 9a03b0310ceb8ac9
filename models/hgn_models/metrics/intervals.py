"""Percentile bootstrap over groups. A sequence's frames are alike, so they are drawn together."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

RESAMPLES = 1000
_DRAWS_AT_ONCE = 1 << 21


def bootstrap_interval(
    values: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    level: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Array:
    """Return the low and high ends for the mean of (N, ...) values, as (2, ...).

    Args:
        groups: (N,) names or numbers. Without them, each value is drawn alone.
    """
    given = np.asarray(values, np.float64)
    names = np.arange(len(given)) if groups is None else np.asarray(groups)
    if names.shape != given.shape[:1] or not len(given):
        raise HgnError(f"Give one group for each value, not {names.shape} for {given.shape}.")
    _, codes, sizes = np.unique(names, return_inverse=True, return_counts=True)
    sums = group_sums(given.reshape(len(given), -1), codes, len(sizes))
    ends = interval_of_sums(sums, sizes, level=level, resamples=resamples, seed=seed)
    return ends.reshape(2, *given.shape[1:])


def group_sums(values: Array, groups: Array, count: int) -> Array:
    """Add (N, K) values up by their (N,) group numbers, into (count, K)."""
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def interval_of_sums(
    sums: Array,
    sizes: Array,
    statistic: Callable[[Array], Array] = np.asarray,
    *,
    level: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Array:
    """Return (2, M) ends from the groups' (G, K) sums and (G,) sizes. One group gives NaN.

    Args:
        statistic: turns the (resamples, K) means into (resamples, M) figures, such as an F1.
    """
    count, rng, means = len(sizes), np.random.default_rng(seed), []
    step = max(_DRAWS_AT_ONCE // count, 1)
    for start in range(0, resamples, step):
        drawn = rng.integers(count, size=(min(step, resamples - start), count))
        drawn += count * np.arange(len(drawn))[:, None]
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
        means.append(times @ sums / (times @ sizes)[:, None])
    figures = statistic(np.concatenate(means))
    if count < 2:
        return np.full((2, figures.shape[1]), np.nan)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        quantile = np.nanquantile if np.isnan(figures).any() else np.quantile
        return np.asarray(quantile(figures, [(1 - level) / 2, (1 + level) / 2], axis=0))
