"""Random numbers that depend on a sample's seed alone, not on its batch, worker or rank."""

from typing import NamedTuple

import numpy as np

from hograspnet_io.store.labels import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Draws(NamedTuple):
    """Samples to read. `seed` stands for the epoch: with an index, it fixes all that is random.

    With `by_position`, the seed is this batch's own, and a repeated index is drawn anew.
    """

    indices: Array
    seed: int
    by_position: bool = False


def mixed(seed: int | Array, counters: Array) -> Array:
    """Give outputs of SplitMix64, which can be had at any position with no state."""
    bits = np.asarray(seed, np.uint64) + (counters.astype(np.uint64) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = bits ^ (bits >> np.uint64(31))
    return scrambled


def joined_seed(*numbers: int) -> int:
    seed = 0
    for number in numbers:
        seed = mixed(seed, np.array([number % (1 << 64)], np.uint64)).item()
    return seed


def uniform(seeds: Array, first: int, count: int) -> Array:
    """Return (seeds, count) numbers in [0, 1), starting at position `first` of each stream."""
    return (mixed(seeds[:, None], np.arange(first, first + count)) >> np.uint64(11)) / (1 << 53)


def permutation(seed: int, length: int) -> Array:
    # NumPy promises that this generator's output never changes, so old checkpoints resume.
    return np.random.RandomState(divmod(seed, 1 << 32)).permutation(length)
