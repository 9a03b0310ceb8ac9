"""The few places where code that serves both NumPy and PyTorch must tell them apart."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

# A NumPy array or a torch tensor.
AnyArray = Any


def namespace(*arrays: AnyArray) -> Any:
    """Return `torch` if any of these is a tensor, and else `numpy`. It never imports torch."""
    torch = sys.modules.get("torch")
    return torch if torch and any(isinstance(each, torch.Tensor) for each in arrays) else np


def as_floats(*arrays: AnyArray | None) -> list[AnyArray]:
    """Bring arrays to one library, device and type, of single precision at least."""
    xp = namespace(*arrays)
    if xp is np:
        is_single = all(getattr(a, "dtype", None) == np.float32 for a in arrays if a is not None)
        return [a if a is None else np.asarray(a, "f4" if is_single else "f8") for a in arrays]
    first = next(each for each in arrays if isinstance(each, xp.Tensor))
    dtype = xp.float64 if first.dtype == xp.float64 else xp.float32
    return [a if a is None else xp.as_tensor(a, dtype=dtype, device=first.device) for a in arrays]


def constant_like(values: AnyArray, example: AnyArray) -> AnyArray:
    """Copy NumPy values to the library, device and type of `example`, to be kept."""
    xp = namespace(example)
    if xp is np:
        return np.ascontiguousarray(values, example.dtype)
    # A tensor made in inference mode could never be used in training afterwards.
    with xp.inference_mode(False):
        return xp.tensor(values, dtype=example.dtype, device=example.device).contiguous()


def full_precision(example: AnyArray) -> AbstractContextManager[Any]:
    """Suspend mixed precision, in which a hand would be off by a millimetre."""
    xp = namespace(example)
    if xp is np or not xp.is_autocast_enabled(example.device.type):
        return nullcontext()
    suspended: AbstractContextManager[Any] = xp.autocast(example.device.type, enabled=False)
    return suspended
