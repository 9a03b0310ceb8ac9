"""What `to_torch` returns."""

import dataclasses
import operator
from collections.abc import Iterator, Sequence
from typing import Self, SupportsIndex

import numpy as np
import torch
from torch.utils import data

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.filters import row_classes
from hograspnet_io.loading.batches import Batches
from hograspnet_io.loading.draws import Draws, joined_seed
from hograspnet_io.loading.index import Listed, Resampled
from hograspnet_io.loading.order import Order
from hograspnet_io.loading.prefetch import Chunks, prefetched
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.loading.source import Source
from hograspnet_io.store.labels import Rows
from hograspnet_io.torch.ranks import place
from hograspnet_io.torch.tensors import Sample, Stacked, Tensors, read_tensors

_DECODED_AT_ONCE = 32


class TorchDataset(data.Dataset[Tensors]):
    """Samples by position. Under a plain DataLoader, randomness comes from torch's generator."""

    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    @classmethod
    def of(cls, dataset: Dataset, rows: Rows, recipe: Recipe, valid: str) -> Self:
        members = rows.shape[1] if rows.ndim == 2 else 0
        return cls(
            Batches(
                [Source(dataset, recipe)],
                Listed(dataset if rows.ndim == 1 else rows),
                members,
                valid,
            )
        )

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: SupportsIndex) -> Tensors:
        # Single samples are stacked later, and shared memory would cost each of them open files.
        draws = self._draws([operator.index(index)])
        sample: Sample = Stacked(read_tensors(self.batches, draws, shared=False), 1)[0]
        return sample

    def __getitems__(self, indices: Sequence[int]) -> Stacked:
        return Stacked(read_tensors(self.batches, self._draws(indices)), len(indices))

    def _draws(self, indices: Sequence[int]) -> Draws:
        chosen = np.asarray(indices, np.int64)
        if len(outside := chosen[(chosen < -len(self)) | (chosen >= len(self))]):
            raise IndexError(f"Sample {outside[0]} is outside this dataset of {len(self)}.")
        seed = _fresh_seed() if self.batches.is_random else 0
        return Draws(chosen % len(self), seed, by_position=True)

    def balanced(self, column: str) -> TorchDataset:
        """Repeat samples until each value of a column is as common as the commonest."""
        _, rows = self.batches.index.resolve(np.arange(len(self)), 0)
        if self.batches.slots is not None or not isinstance(self.batches.index, Listed):
            raise HgnError("Balance each dataset once, and before mixing it with others.")
        # A sample of several rows goes by its last.
        groups = row_classes(self.batches.sources[0].dataset.samples, column)
        groups = groups[rows.max(axis=1) if self.batches.members else rows]
        sizes = np.unique(groups, return_counts=True)[1]
        if not len(sizes):
            return self
        members = groups.argsort(kind="stable").astype(np.uint32)
        index = Resampled(self.batches.index, members, sizes, np.ones(len(sizes)))
        return TorchDataset(dataclasses.replace(self.batches, index=index))

    def chunked(self, *, shuffle: bool = True, chunks: Chunks | None = None) -> ChunkedSamples:
        """Make an iterable that reads long runs of samples ahead, for slow or remote storage."""
        return ChunkedSamples(self.batches, shuffle, chunks or Chunks())

    def __repr__(self) -> str:
        sources = self.batches.sources
        titles = " + ".join(source.dataset.info.title for source in sources)
        return f"<{titles} for PyTorch: {len(self):,} samples of {', '.join(sources[0].names)}>"


class ChunkedSamples(data.IterableDataset[Sample]):
    """Each sample once in an epoch, shared out among a DataLoader's workers."""

    def __init__(self, batches: Batches, shuffle: bool, chunks: Chunks) -> None:
        self._batches, self._shuffle, self._chunks = batches, shuffle, chunks
        self._passes = 0
        _refuse_ranks()

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Sample]:
        _refuse_ranks()
        worker = data.get_worker_info()
        # Workers share a seed that is new in each epoch, unless they persist; then this counts.
        self._passes += 1
        seed = joined_seed(
            worker.seed - worker.id if worker else _fresh_seed(), self._passes if worker else 0
        )
        order = Order(len(self), _DECODED_AT_ONCE, self._shuffle, seed=seed)
        for draws, tensors in chunked_batches(self._batches, order, self._chunks, 0, 0):
            yield from Stacked(tensors, len(draws.indices))


def chunked_batches(
    batches: Batches, order: Order, chunks: Chunks, epoch: int, start: int
) -> Iterator[tuple[Draws, Tensors]]:
    """Yield this worker's batches of an epoch, from batch `start` on."""
    info = data.get_worker_info()
    worker, workers = (info.id, info.num_workers) if info else (0, 1)
    windows = order.windows(epoch, start, chunks.samples(batches), chunks.shuffled, worker, workers)
    for draws, fetch in prefetched(batches, windows, chunks):
        yield draws, read_tensors(batches, draws, fetch)


def _fresh_seed() -> int:
    return int(torch.empty((), dtype=torch.int64).random_())


def _refuse_ranks() -> None:
    if place()[1] > 1:
        raise HgnError("Every rank would read all samples. Use Loader(dataset, chunked=True).")
