"""The order of an epoch, and each rank's share of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hograspnet_io.loading.draws import Draws, joined_seed, permutation
from hograspnet_io.store.labels import Array


@dataclass(frozen=True)
class Order:
    """Every rank gets the same number of batches, and no sample is given out twice."""

    length: int
    batch_size: int
    shuffle: bool
    drop_last: bool = False
    seed: int = 0
    rank: int = 0
    world_size: int = 1

    def __len__(self) -> int:
        steps = self.length / (self.batch_size * self.world_size)
        return math.floor(steps) if self.drop_last else math.ceil(steps)

    def batches(self, epoch: int, start: int = 0) -> Iterator[Draws]:
        seed = joined_seed(self.seed, epoch)
        own = self._share(
            permutation(seed, self.length) if self.shuffle else np.arange(self.length)
        )
        bounds = np.cumsum([0, *self._sizes()]).tolist()
        return (Draws(own[low:high], seed) for low, high in pairwise(bounds[start:]))

    def windows(
        self, epoch: int, start: int, chunk: int, chunks: int, worker: int, workers: int
    ) -> Iterator[list[Draws]]:
        """Yield one worker's batches, in groups that draw on about `chunks` runs of samples.

        A DataLoader takes a batch from each worker in turn, beginning with the first.
        """
        seed = joined_seed(self.seed, epoch)
        order = np.arange(self.length)
        if self.shuffle:
            # Cuts move with the epoch, so that samples do not always meet the same neighbours.
            runs = np.split(order, np.arange(seed % chunk + 1, self.length, chunk))
            order = np.concatenate([runs[place] for place in permutation(seed, len(runs))])
        sizes, role = self._sizes(), (worker + start) % workers
        first = sum(int(sizes[other::workers].sum()) for other in range(role))
        bounds = (first + np.cumsum([0, *sizes[role::workers]])).tolist()
        own, done = self._share(order), len(range(role, start, workers))
        count = max(chunk * chunks // self.batch_size, 1)
        for low in range(done // count * count, len(bounds) - 1, count):
            cuts = bounds[low : low + count + 1]
            indices = own[cuts[0] : cuts[-1]]
            if self.shuffle:
                indices = indices[permutation(joined_seed(seed, self.rank, cuts[0]), len(indices))]
            pieces = np.split(indices, [cut - cuts[0] for cut in cuts[1:-1]])
            if left := pieces[max(done - low, 0) :]:
                yield [Draws(piece, seed) for piece in left]

    def _share(self, order: Array) -> Array:
        # A copy, so that the other ranks' shares are freed.
        return np.array_split(order, self.world_size)[self.rank].copy()

    def _sizes(self) -> Array:
        sizes = np.full(len(self), self.batch_size)
        if len(sizes) and not self.drop_last:
            own = len(range(self.rank, self.length, self.world_size))
            sizes[-1] = own - self.batch_size * (len(sizes) - 1)
            if len(sizes) > 1 and not sizes[-1]:
                # Other ranks have one sample more, so halve the batch before to keep step.
                sizes[-1] = self.batch_size // 2
                sizes[-2] -= sizes[-1]
        return sizes
