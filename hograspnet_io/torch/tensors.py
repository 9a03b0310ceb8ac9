"""Handing whole batches through a DataLoader, with no copy and no work for each sample."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from hograspnet_io.loading.batches import Batches, Fetch
from hograspnet_io.loading.draws import Draws
from hograspnet_io.store.labels import Array

Tensors = dict[str, Any]

_ALIGNMENT = 64


def read_tensors(
    batches: Batches, draws: Draws, fetch: Fetch | None = None, shared: bool = True
) -> Tensors:
    """Read a batch. Numbers become tensors, with colour as (..., 3, height, width); text, lists."""
    tensors: Tensors
    if not shared or get_worker_info() is None:
        arrays = batches.read(draws, fetch=fetch)
        tensors = {
            name: torch.from_numpy(each) for name, each in arrays.items() if each.dtype != object
        }
    else:
        memory = _SharedMemory()
        arrays = batches.read(draws, memory.allocate, fetch)
        tensors = memory.tensors(
            {name: each for name, each in arrays.items() if each.dtype != object}
        )
    for name in batches.sources[0].colours:
        tensors[name] = tensors[name].movedim(-1, -3)
    return {
        name: tensors[name] if name in tensors else each.tolist() for name, each in arrays.items()
    }


class _SharedMemory:
    """A worker sends each storage as a file, which is slow, so small arrays share one."""

    def __init__(self) -> None:
        self._made: dict[int, tuple[Array, torch.Tensor]] = {}

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Array:
        tensor = _typed(_shared_bytes(math.prod(shape) * np.dtype(dtype).itemsize), shape, dtype)
        array = tensor.numpy()
        self._made[id(array)] = array, tensor
        return array

    def tensors(self, arrays: Mapping[str, Array]) -> Tensors:
        tensors = {
            name: self._made[id(each)][1] for name, each in arrays.items() if id(each) in self._made
        }
        others = {name: each for name, each in arrays.items() if name not in tensors}
        sizes = (-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT for each in others.values())
        starts = np.cumsum([0, *sizes]).tolist()
        whole = _shared_bytes(starts[-1] + _ALIGNMENT)
        for (name, each), start in zip(others.items(), starts, strict=False):
            tensors[name] = _typed(whole[start : start + each.nbytes], each.shape, each.dtype)
            tensors[name].numpy()[...] = each
        return tensors


def _shared_bytes(size: int) -> torch.Tensor:
    # As `default_collate` does it: `share_memory_` would allocate twice, and copy.
    storage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
    return torch.empty(0, dtype=torch.uint8).set_(storage)


def _typed(data: torch.Tensor, shape: tuple[int, ...], dtype: Any) -> torch.Tensor:
    return data.view(getattr(torch, np.dtype(dtype).name)).view(shape)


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
