"""Handing whole batches through a DataLoader, with no copy and no work for each sample."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from hograspnet_io.loading.batches import Batches, Fetch
from hograspnet_io.loading.draws import Draws
from hograspnet_io.loading.finisher import Allocate, Finisher
from hograspnet_io.store.labels import Array
from hograspnet_io.torch.handover import Packer

Tensors = dict[str, Any]


def read_tensors(
    batches: Batches, draws: Draws, fetch: Fetch | None = None, shared: bool = True
) -> Tensors:
    """Read a batch. Numbers become tensors, with colour as (..., 3, height, width); text, lists."""
    return as_tensors(partial(batches.read, draws, fetch=fetch), batches.sources[0], shared)


def as_tensors(
    read: Callable[[Allocate], dict[str, Array]], source: Finisher, shared: bool = True
) -> Tensors:
    packer = Packer() if shared and get_worker_info() else None
    arrays = read(packer.allocate if packer else np.empty)
    numbers = {name: each for name, each in arrays.items() if each.dtype != object}
    if packer:
        numbers = packer.pack(numbers)
    tensors = {
        name: torch.from_numpy(numbers[name]) if name in numbers else each.tolist()
        for name, each in arrays.items()
    }
    for name in tensors.keys() & source.colours:
        tensors[name] = tensors[name].movedim(-1, -3)
    return packer.parcel(tensors, source.images) if packer else tensors


class Sample(dict[str, Any]):
    """A dict that collates as our batches do: text stays in lists, with samples outermost."""


class Stacked(Sequence[Sample]):
    """To a `collate_fn` of your own this is a list of samples. The default one unwraps it."""

    def __init__(self, tensors: Tensors, length: int) -> None:
        self.tensors = tensors
        self._order: Sequence[int] = range(length)
        self._handed_out: dict[int, tuple[Sample, Tensors]] = {}

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        chosen = self._order[position]
        if chosen not in self._handed_out:
            values = {name: stacked[chosen] for name, stacked in self.tensors.items()}
            self._handed_out[chosen] = Sample(values), values
        return self._handed_out[chosen][0]

    def sort(self, *, key: Callable[[Sample], Any], reverse: bool = False) -> None:
        places = sorted(range(len(self)), key=lambda place: key(self[place]), reverse=reverse)
        self._order = [self._order[place] for place in places]

    @property
    def is_unchanged(self) -> bool:
        return isinstance(self._order, range) and all(
            sample.keys() == first.keys() and all(sample[name] is first[name] for name in first)
            for sample, first in self._handed_out.values()
        )


def _collate(samples: Sequence[Sample], *, collate_fn_map: Any = None) -> Tensors:
    if isinstance(samples, Stacked) and samples.is_unchanged:
        return samples.tensors
    columns = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {
        name: values if isinstance(values[0], str | list | None) else default_collate(values)
        for name, values in columns.items()
    }


default_collate_fn_map[Sample] = _collate
