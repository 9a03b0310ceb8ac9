"""Reading pickles of arrays without running anything that they name.

Every allowed name stands for an inert record of its arguments, NumPy's included: the real
`ndarray` and `dtype` would let a file point an array at any memory. Arrays are built from the
records afterwards, and only those that are asked for.
"""

import io
import math
import pickle
from typing import Any, Self

import numpy as np

from hograspnet_io.errors import DamagedMemberError

MOST_SPARSE_CELLS = 1 << 26

_KINDS = {
    "array": ("numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct"),
    "buffer": ("numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer"),
    "bytes": ("_codecs.encode",),
    "instance": ("copy_reg._reconstructor", "copyreg._reconstructor"),
    "chumpy": ("chumpy.ch.Ch",),
    "selection": ("chumpy.reordering.Select",),
    "columns": ("scipy.sparse.csc.csc_matrix", "scipy.sparse._csc.csc_matrix"),
    "other": (
        "numpy.dtype",
        "numpy.ndarray",
        "numpy.core.multiarray.scalar",
        "numpy._core.multiarray.scalar",
        "scipy.sparse.coo.coo_matrix",
        "scipy.sparse._coo.coo_matrix",
        *(f"{home}.{name}" for home in ("__builtin__", "builtins") for name in ("set", "object")),
    ),
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names}


class _Record:
    kind: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle._Unpickler):
    """The one in Python. The one in C fills gigabytes when a damaged index tells it to."""

    # So does a bytearray's stated length, whereas bytes are only read.
    dispatch = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]
    }

    def find_class(self, module: str, name: str) -> type:
        if (full := f"{module}.{name}") not in _KIND_OF:
            raise DamagedMemberError(f"it would run {full[:80]}, which is not allowed")
        return type(name, (_Record,), {"kind": _KIND_OF[full]})


def read_pickle(data: bytes) -> Any:
    """Return the plain containers of a pickle. Pass the values that you need to `array_of`."""
    try:
        # Python 2 kept an array's bytes in a `str`.
        return _Unpickler(io.BytesIO(data), encoding="latin1").load()
    except DamagedMemberError:
        raise
    except Exception:
        raise DamagedMemberError("it is not a whole pickle") from None


def array_of(value: Any) -> np.typing.NDArray[Any]:
    """Build the numbers of a pickled NumPy, chumpy or sparse array."""
    try:
        return _array(value)
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError):
        raise DamagedMemberError("it is not an array of numbers") from None


def _array(record: Any) -> np.typing.NDArray[Any]:
    kind = record.arguments[0].kind if record.kind == "instance" else record.kind
    state = record.state
    if kind == "array":
        _, shape, dtype, is_fortran, data = state
        return _numbers(data, dtype).reshape(shape, order="F" if is_fortran else "C")
    if kind == "buffer":
        data, dtype, shape, order = record.arguments
        return _numbers(data, dtype).reshape(shape, order=order)
    if kind == "chumpy":
        return _array(state["x"])
    if kind == "selection":
        chosen: np.typing.NDArray[Any] = _array(state["a"]).ravel()[_plain(state["idxs"])]
        return chosen.reshape(state.get("preferred_shape") or chosen.shape)
    if kind == "columns":
        return _dense(state)
    raise TypeError(kind)


def _numbers(data: Any, dtype: _Record) -> np.typing.NDArray[Any]:
    if isinstance(data, _Record):
        data = data.arguments[0]
    kind = np.dtype(dtype.state[1] + dtype.arguments[0])
    if kind.kind not in "biuf":
        raise TypeError(kind)
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind)


def _plain(record: _Record) -> np.typing.NDArray[Any]:
    """Only a plain array will do, so that nested selections cannot double the work each time."""
    if record.kind not in ("array", "buffer"):
        raise TypeError(record.kind)
    return _array(record)


def _dense(state: dict[str, Any]) -> np.typing.NDArray[Any]:
    shape = tuple(map(int, state.get("_shape") or state["shape"]))
    if math.prod(shape) > MOST_SPARSE_CELLS:
        raise DamagedMemberError(f"it has more than {MOST_SPARSE_CELLS:,} cells")
    rows, starts, values = (_plain(state[name]) for name in ("indices", "indptr", "data"))
    dense = np.zeros(shape)
    np.add.at(dense, (rows, starts.searchsorted(np.arange(len(rows)), "right") - 1), values)
    return dense
