"""Each kind of work, as each contestant does it. Every pass over a result is one round."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

from hograspnet_io import Dataset
from loading.augment import SIZE, augmented
from loading.peers import Peer
from loading.records import LABEL_NAMES, SAMPLE_NAMES, Arrays

Batches = Sequence[list[int]]
Tensors = dict[str, torch.Tensor]


def random_batches(rows: int, count: int, size: int) -> Batches:
    """The same rows on every call. None is repeated until all have been used."""
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(rows) for _ in range(count * size // rows + 1)])
    return order[: count * size].reshape(count, size).tolist()


@dataclass
class _Loop:
    read: Callable[[list[int]], Any]
    batches: Batches

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, self.batches)


@dataclass
class _ReadsBatches(torch.utils.data.Dataset[Tensors]):
    read: Callable[[list[int]], Tensors]

    def __getitem__(self, rows: list[int]) -> Tensors:
        return self.read(rows)


def our_loader(dataset: Any, batches: Batches, workers: int) -> Iterable[Any]:
    """As with `shuffle=True`, but in the order that every contestant gets."""
    return DataLoader(
        dataset,
        batch_size=len(batches[0]),
        sampler=[row for batch in batches for row in batch],
        num_workers=workers,
        persistent_workers=bool(workers),
        multiprocessing_context=Peer.start_method if workers else None,
    )


def _peer_loader(
    read: Callable[[Peer, list[int]], Tensors], peer: Peer, batches: Batches, workers: int
) -> Iterable[Any]:
    return DataLoader(
        # A copy has nothing open, which a worker must not share.
        _ReadsBatches(partial(read, copy.copy(peer))),
        batch_size=None,
        sampler=batches,
        num_workers=workers,
        persistent_workers=bool(workers),
        multiprocessing_context=peer.start_method if workers else None,
    )


def our_samples(ds: Dataset, batches: Batches, workers: int) -> Iterable[Any]:
    ds = ds.select(*SAMPLE_NAMES)
    if workers:
        return our_loader(ds.to_torch(), batches, workers)
    return _Loop(lambda rows: _discard(ds[row] for row in rows), batches)


def peer_samples(peer: Peer, batches: Batches, workers: int) -> Iterable[Any]:
    if workers:
        return _peer_loader(_collated, peer, batches, workers)
    # A peer may fetch many rows in one call, which is its fastest way. We take them one by one.
    own = copy.copy(peer)
    return _Loop(lambda rows: _discard(own.images(own.fetch(rows))), batches)


def training_set(ds: Dataset, cache: bool = False) -> Any:
    return ds.select(*SAMPLE_NAMES).to_torch(crop=SIZE, augment=True, cache=cache)


def peer_crops(peer: Peer, batches: Batches, workers: int) -> Iterable[Any]:
    return _peer_loader(_training_batch, peer, batches, workers)


def our_labels(ds: Dataset, batches: Batches, workers: int) -> Iterable[Any]:
    ds = ds.select(*LABEL_NAMES)
    return our_loader(ds.to_torch(), batches, workers) if workers else _Loop(ds.read, batches)


def peer_labels(peer: Peer, batches: Batches, workers: int) -> Iterable[Any]:
    if workers:
        return _peer_loader(_label_batch, peer, batches, workers)
    return _Loop(peer.fetch, batches)


def _collated(peer: Peer, rows: list[int]) -> Tensors:
    fetched = peer.fetch(rows)
    # In a worker, this stacks straight into shared memory.
    rgb, depth = default_collate(list(peer.images(fetched)))
    return {"rgb": rgb, "depth": depth, **_tensors(fetched.labels)}


def _training_batch(peer: Peer, rows: list[int]) -> Tensors:
    fetched = peer.fetch(rows)
    return _tensors(augmented(peer.images(fetched), fetched.labels, np.random.default_rng(rows)))


def _label_batch(peer: Peer, rows: list[int]) -> Tensors:
    return _tensors(peer.fetch(rows).labels)


def _tensors(arrays: Arrays) -> Tensors:
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


def _discard(samples: Iterable[Any]) -> None:
    for _ in samples:
        pass
