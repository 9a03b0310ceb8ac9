"""The few places where code that serves both NumPy and PyTorch must tell them apart."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

# A NumPy array or a torch tensor.
AnyArray = Any


def namespace(*arrays: AnyArray) -> Any:
    """Return `torch` if any of these is a tensor, and else `numpy`. It never imports torch."""
    if torch := sys.modules.get("torch"):
        for each in arrays:
            if isinstance(each, torch.Tensor):
                return torch
    return np


def as_floats(*arrays: AnyArray | None) -> list[AnyArray]:
    """Bring arrays to one library, device and type, of single precision at least."""
    xp = namespace(*arrays)
    if xp is np:
        is_single = all(getattr(a, "dtype", None) == np.float32 for a in arrays if a is not None)
        return [a if a is None else np.asarray(a, "f4" if is_single else "f8") for a in arrays]
    first = next(each for each in arrays if isinstance(each, xp.Tensor))
    dtype = xp.float64 if first.dtype == xp.float64 else xp.float32
    device = first.device
    return [a if a is None else xp.as_tensor(a, dtype=dtype, device=device) for a in arrays]


class Constant:
    """NumPy values, and a copy for each library, type and device that has asked for one."""

    def __init__(self, values: Any) -> None:
        self._values = np.ascontiguousarray(values)
        self._copies: dict[tuple[Any, Any], AnyArray] = {}

    def like(self, example: AnyArray) -> AnyArray:
        key = example.dtype, example.device
        if key not in self._copies:
            if (xp := namespace(example)) is np:
                self._copies[key] = self._values.astype(example.dtype)
            else:
                # A tensor made in inference mode could never be used in training afterwards.
                with xp.inference_mode(False):
                    self._copies[key] = xp.tensor(self._values, dtype=key[0], device=key[1])
        return self._copies[key]


def full_precision(example: AnyArray) -> AbstractContextManager[Any]:
    """Suspend mixed precision, in which a hand would be off by a millimetre."""
    xp = namespace(example)
    if xp is np or not xp.is_autocast_enabled(kind := example.device.type):
        return nullcontext()
    suspended: AbstractContextManager[Any] = xp.autocast(kind, enabled=False)
    return suspended


def in_pieces(array: AnyArray, size: int, axis: int) -> list[AnyArray]:
    """Cut an axis into pieces that suit a processor's cache. A GPU takes it whole."""
    if array.shape[axis] <= size or str(array.device) != "cpu":
        return [array]
    # The gradient of each of several slices would be as large as the whole.
    if namespace(array) is not np:
        return list(array.split(size, axis))
    return np.split(array, range(size, array.shape[axis], size), axis)


def contiguous(array: AnyArray) -> AnyArray:
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array.contiguous()


def plus_product(start: AnyArray, left: AnyArray, right: AnyArray) -> AnyArray:
    """Return `start + left * right`, which torch does in one pass."""
    return start + left * right if isinstance(start, np.ndarray) else start.addcmul(left, right)


def plus_matmul(start: AnyArray, left: AnyArray, right: AnyArray) -> AnyArray:
    """Return `start + left @ right` for two matrices."""
    return start + left @ right if isinstance(start, np.ndarray) else start.addmm(left, right)


def unstack(array: AnyArray, axis: int) -> Iterable[AnyArray]:
    return np.moveaxis(array, axis, 0) if isinstance(array, np.ndarray) else array.unbind(axis)
