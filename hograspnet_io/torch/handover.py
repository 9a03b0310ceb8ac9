"""Passing batches from a worker through shared memory that is used again.

PyTorch gives each tensor fresh shared memory, and the kernel takes nearly as long to clear and map
it as we take to fill it from the crop cache. Here a batch is one block. A worker takes a block
back only when no array on it is alive, in the worker or in the process that received it.
"""

import math
import os
import weakref
from collections.abc import Iterable, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from hograspnet_io.store.labels import Array

_ALIGNMENT = 64
# Blocks that the receiver holds on to are forgotten past this many, and are then its own.
_MOST_BLOCKS = 8


class _Block:
    """Shared bytes. The first says whether another process is using the rest."""

    def __init__(self, size: int) -> None:
        # As `default_collate` does it: `share_memory_` would allocate twice, and copy.
        storage = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
        self.tensor = torch.empty(0, dtype=torch.uint8).set_(storage)
        self._is_sent = self.tensor.numpy()[:1]
        self._is_sent[0] = False
        self._lease: weakref.ref[Array] | None = None

    @property
    def is_free(self) -> bool:
        # In this order: a batch is marked as sent while its lease is still alive.
        return (self._lease is None or self._lease() is None) and not self._is_sent[0]

    def lease(self) -> Array:
        """Return the bytes as a new array, which every view of it keeps alive."""
        lease: Array = self.tensor.numpy()
        self._lease = weakref.ref(lease)
        return lease


class _Pool:
    def __init__(self) -> None:
        self.blocks: list[_Block] = []
        self.usual_size = 0

    def take(self, size: int) -> _Block:
        for block in self.blocks:
            if len(block.tensor) >= size and block.is_free:
                return block
        others = [block for block in self.blocks if len(block.tensor) >= size]
        self.blocks = [*others[1 - _MOST_BLOCKS :], _Block(size)]
        return self.blocks[-1]


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.__init__)  # type: ignore[misc]


class Parcel(dict[str, Any]):
    """A batch on one block. To anything but a queue between processes, it is a plain dict."""

    block: _Block | None = None
    lease: Array
    images: frozenset[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Packer:
    """Hands out room for one batch's images, and then puts its other arrays beside them."""

    def __init__(self) -> None:
        self._given: list[Array] = []
        self._begin(_pool.usual_size)

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Array:
        start = self._used
        self._used += _aligned(math.prod(shape) * np.dtype(dtype).itemsize)
        fits = self._used <= len(self._lease)
        self._given.append(
            np.ndarray(shape, dtype, self._lease, start) if fits else np.empty(shape, dtype)
        )
        return self._given[-1]

    def pack(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        """Return the arrays as they lie on the block."""
        outside = [each for each in arrays.values() if each.base is not self._lease]
        if self._used + sum(_aligned(each.nbytes) for each in outside) > len(self._lease):
            # Only a worker's first batch, or a larger one, is copied whole.
            others = [
                each for each in arrays.values() if not any(each is own for own in self._given)
            ]
            _pool.usual_size = self._used + sum(_aligned(each.nbytes) for each in others)
            self._begin(_pool.usual_size)
        packed = dict(arrays)
        for name, each in arrays.items():
            if each.base is not self._lease:
                packed[name] = self.allocate(each.shape, each.dtype)
                packed[name][...] = each
        return packed

    def parcel(self, batch: Mapping[str, Any], images: Iterable[str]) -> Parcel:
        parcel = Parcel(batch)
        parcel.block, parcel.lease, parcel.images = self._block, self._lease, frozenset(images)
        return parcel

    def _begin(self, size: int) -> None:
        self._block = _pool.take(max(size, _ALIGNMENT))
        self._lease, self._used = self._block.lease(), _ALIGNMENT


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _send(parcel: Parcel) -> tuple[Any, ...]:
    block, parcel.block = parcel.block, None
    if block is None:
        return parcel.__reduce__()
    others, placed = dict(parcel), {}
    for name, value in parcel.items():
        # A `collate_fn` may have put anything in a field's place.
        if type(value) is torch.Tensor and not value.requires_grad and value.numel():
            offset = value.data_ptr() - block.tensor.data_ptr()
            if 0 < offset < len(parcel.lease) and value.dtype != torch.bfloat16:
                array, others[name] = value.numpy(), None
                placed[name] = array.shape, array.dtype.str, offset, array.strides
    parcel.lease[0] = True
    return _receive, (block.tensor, others, placed, parcel.images)


def _receive(
    block: torch.Tensor, batch: dict[str, Any], placed: Mapping[str, Any], images: frozenset[str]
) -> dict[str, Any]:
    lease = block.numpy()
    # At exit, a tensor may still be in use.
    weakref.finalize(lease, _release, block, os.getpid()).atexit = False
    for name, (shape, dtype, offset, strides) in placed.items():
        array = np.ndarray(shape, dtype, lease, offset, strides)
        # Labels are often kept for a whole epoch, and must not keep the images with them.
        batch[name] = torch.from_numpy(array if name in images else array.copy())
    return batch


def _release(block: torch.Tensor, receiver: int) -> None:
    # A process forked from the receiver has a copy of the lease, and no say.
    if os.getpid() == receiver:
        block.numpy()[0] = False


ForkingPickler.register(Parcel, _send)
