"""A DataLoader that shares an epoch among ranks, and resumes in the middle of one."""

import operator
import warnings
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import data

from hograspnet_io.errors import HgnError
from hograspnet_io.loading.batches import Batches
from hograspnet_io.loading.draws import Draws
from hograspnet_io.loading.order import Order
from hograspnet_io.loading.prefetch import Chunks
from hograspnet_io.torch.dataset import TorchDataset, chunked_batches
from hograspnet_io.torch.ranks import place
from hograspnet_io.torch.tensors import Tensors, read_tensors

_OURS_TO_SET = ("sampler", "batch_sampler", "collate_fn", "in_order")


class Loader(data.DataLoader[Tensors]):
    """Each pass is the next epoch. Its order and augmentation depend on `seed` and `epoch` alone.

    Args:
        batch_size: for each rank.
        drop_last: leave out the samples that do not fill a batch on every rank.
        chunked: read long runs of samples ahead, for slow or remote storage.
        rank, world_size: by default, those of `torch.distributed`.
        options: for `DataLoader`, such as `num_workers` and `pin_memory`.
    """

    def __init__(
        self,
        dataset: TorchDataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        chunked: bool | Chunks = False,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(dataset, TorchDataset):
            raise HgnError("Loader takes the result of .to_torch(), .balanced() or mix().")
        if taken := [name for name in _OURS_TO_SET if name in options]:
            raise HgnError(f"Loader sets {taken[0]} itself. For your own, use torch's DataLoader.")
        if not isinstance(chunked, bool | Chunks):
            raise HgnError("chunked is True, False or a Chunks(...).")
        # Plain numbers, since `torch.load` refuses NumPy's in a saved state.
        batch_size, seed, rank, world_size = map(
            operator.index, (batch_size, seed, *place(rank, world_size))
        )
        if batch_size < 1 or not 0 <= rank < world_size:
            raise HgnError("batch_size must be 1 or more, and rank from 0 to world_size - 1.")
        self._order = Order(len(dataset), batch_size, shuffle, drop_last, seed, rank, world_size)
        self._chunks = Chunks() if chunked is True else chunked or None
        self._epoch = self._done = 0
        # The pass that began at this place and moves it on, if one has begun.
        self._pass: object | None = None
        # In shared memory, so that persistent workers see each new epoch.
        self._start = torch.zeros(2, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        # Otherwise starting an epoch would draw from the generator that the model uses.
        options.setdefault("generator", torch.Generator().manual_seed(seed))
        feed: data.Dataset[Tensors] = _ByDraws(dataset.batches)
        sampler = _Sampler(self._order, self._start, self)
        if self._chunks:
            feed = _Chunked(dataset.batches, self._order, self._chunks, self._start)
        else:
            options["sampler"] = sampler
        self._batches = dataset.batches
        super().__init__(feed, batch_size=None, collate_fn=unchanged, **options)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Tensors]:  # type: ignore[override]
        # A pass that was broken off is not taken up again: evaluation would miss rows.
        if self._has_begun:
            if int(self._start[1]) and self._done < len(self):
                warnings.warn(
                    f"The resumed epoch {self._epoch} was broken off, so its other "
                    f"{len(self) - self._done} batches are left out. To look at a batch first, "
                    "call load_state_dict again afterwards.",
                    stacklevel=2,
                )
            self._epoch, self._done = self._epoch + 1, 0
        self._pass = object()
        self._start[0], self._start[1] = self._epoch, self._done
        return self._counted(super().__iter__(), self._pass)

    @property
    def _has_begun(self) -> bool:
        """A pass begins with its first batch. An iterator that is never used changes nothing."""
        return bool(self._pass) and self._done > int(self._start[1])

    def _counted(self, batches: Iterator[Tensors], own_pass: object) -> Iterator[Tensors]:
        for batch in batches:
            self._done += own_pass is self._pass
            yield batch

    @property
    def epoch(self) -> int:
        """The epoch in progress, or the next one if that has ended."""
        return self._epoch + (self._done == len(self) > 0)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch. Naming the one just resumed keeps the place in it."""
        if self._has_begun or epoch != self._epoch:
            self._epoch, self._done, self._pass = operator.index(epoch), 0, None

    def state_dict(self) -> dict[str, Any]:
        """Say where the next batch is. The state is the same on every rank."""
        done = self._done if self.epoch == self._epoch else 0
        return {"epoch": self.epoch, "batches": done, "settings": self._settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not {"epoch", "batches", "settings"} <= state.keys():
            raise HgnError("This is not a Loader's state. Give what its state_dict() returned.")
        for name, value in self._settings().items():
            if state["settings"].get(name) != value:
                raise HgnError(
                    f"This loader's {name} is {value}, and the saved one's was "
                    f"{state['settings'].get(name)}, so its batches would differ. Make them the "
                    "same, or start an epoch afresh with set_epoch."
                )
        self._epoch, self._done, self._pass = state["epoch"], state["batches"], None

    def _settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self._order).items() if name != "rank"}
        settings |= {"dataset": self._batches.fingerprint, "chunking": None}
        if isinstance(self.dataset, _Chunked) and self._chunks:
            run = self._chunks.samples(self.dataset.batches)
            workers = max(self.num_workers, 1)
            settings["chunking"] = f"{self._chunks.shuffled} runs of {run} in {workers} processes"
        return settings


class _Sampler(data.Sampler[Draws]):
    """Has `set_epoch`, so that a loop written for `DistributedSampler` works unchanged."""

    def __init__(self, order: Order, start: torch.Tensor, loader: Loader) -> None:
        self._order, self._start, self._loader = order, start, weakref.proxy(loader)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Draws]:
        yield from self._order.batches(*self._start.tolist())

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)


class _ByDraws(data.Dataset[Tensors]):
    def __init__(self, batches: Batches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, draws: Draws) -> Tensors:
        return read_tensors(self.batches, draws)


class _Chunked(data.IterableDataset[Tensors]):
    def __init__(self, batches: Batches, order: Order, chunks: Chunks, start: torch.Tensor) -> None:
        self.batches, self._order, self._chunks, self._start = batches, order, chunks, start

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Tensors]:
        own = chunked_batches(self.batches, self._order, self._chunks, *self._start.tolist())
        return (tensors for _, tensors in own)


def unchanged(tensors: Any) -> Any:
    return tensors
