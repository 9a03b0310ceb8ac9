"""Reading pickles of arrays without running anything that they name.

Every allowed name stands for an inert record of its arguments, NumPy's included: the real
`ndarray` and `dtype` would let a file point an array at any memory. Arrays are built from the
records afterwards, and only those that are asked for.
"""

import io
import math
import pickle
from collections import OrderedDict
from functools import cache
from typing import Any, Self

import numpy as np

from hograspnet_io.errors import DamagedMemberError

MOST_CELLS = 1 << 26

_STORAGES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
_BUILT_IN = ("set", "object", "bytes")
_KINDS = {
    "array": ("numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct"),
    "buffer": ("numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer"),
    "bytes": ("_codecs.encode",),
    "instance": ("copy_reg._reconstructor", "copyreg._reconstructor"),
    "chumpy": ("chumpy.ch.Ch",),
    "selection": ("chumpy.reordering.Select",),
    "columns": ("scipy.sparse.csc.csc_matrix", "scipy.sparse._csc.csc_matrix"),
    "scalar": ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar"),
    "tensor": ("torch._utils._rebuild_tensor_v2",),
    "parameter": ("torch._utils._rebuild_parameter",),
    "other": (
        "numpy.dtype",
        "numpy.ndarray",
        "torch.storage._load_from_bytes",
        *(f"torch.{name}Storage" for name in _STORAGES),
        "scipy.sparse.coo.coo_matrix",
        "scipy.sparse._coo.coo_matrix",
        *(f"{home}.{name}" for home in ("__builtin__", "builtins") for name in _BUILT_IN),
    ),
}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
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


class _Unpickler(pickle.Unpickler):
    """From Python 3.15, it takes memory for the bytes that it reads, and not for stated sizes."""

    def find_class(self, module: str, name: str) -> type:
        return _stand_in(f"{module}.{name}")

    def persistent_load(self, identity: Any) -> Any:
        return identity


@cache
def _stand_in(name: str) -> type:
    if name == "collections.OrderedDict":
        return OrderedDict
    if name not in _KIND_OF:
        raise DamagedMemberError(f"it would run {name[:80]}, which is not allowed")
    return type(name.rpartition(".")[2], (_Record,), {"kind": _KIND_OF[name]})


def read_pickle(data: bytes) -> Any:
    """Return the plain containers of a pickle. Pass the values that you need to `array_of`."""
    return _load(io.BytesIO(data))


def _load(file: io.BytesIO) -> Any:
    try:
        # Python 2 kept an array's bytes in a `str`.
        return _Unpickler(file, encoding="latin1").load()
    except DamagedMemberError:
        raise
    except Exception:
        raise DamagedMemberError("it is not a whole pickle") from None


def array_of(value: Any) -> np.typing.NDArray[Any]:
    """Build the numbers of a pickled NumPy, chumpy or sparse array."""
    try:
        return _array(value)
    except _MALFORMED:
        raise DamagedMemberError("it is not an array of numbers") from None


def unpickle(data: bytes) -> Any:
    """Return a pickle's content, with NumPy arrays for arrays and tensors.

    An array of objects becomes nested lists, and a NumPy scalar a Python one.
    """
    try:
        return _built(read_pickle(data), {})
    except _MALFORMED:
        raise DamagedMemberError("it holds an array that is not whole") from None


def _built(value: Any, done: dict[int, Any]) -> Any:
    """`done` keeps a value that is named many times from being built as often."""
    if not isinstance(value, _Record | dict | list | tuple):
        return value
    if id(value) not in done:
        built: Any
        if isinstance(value, dict):
            built = {_built(key, done): _built(item, done) for key, item in value.items()}
        elif not isinstance(value, _Record):
            built = [_built(item, done) for item in value]
        elif value.kind == "scalar":
            dtype, data = value.arguments
            built = _numbers(data, dtype, "biufSU").item()
        elif value.kind == "array" and isinstance(items := value.state[4], list):
            objects = np.empty(len(items), object)
            for place, item in enumerate(items):
                objects[place] = _built(item, done)
            built = objects.reshape(value.state[1]).tolist()
        else:
            built = _array(value, "biufSU")
        done[id(value)] = built
    return done[id(value)]


def _array(record: Any, kinds: str = "biuf") -> np.typing.NDArray[Any]:
    kind = record.arguments[0].kind if record.kind == "instance" else record.kind
    state = record.state
    if kind == "array":
        _, shape, dtype, is_fortran, data = state
        return _numbers(data, dtype, kinds).reshape(shape, order="F" if is_fortran else "C")
    if kind == "buffer":
        data, dtype, shape, order = record.arguments
        return _numbers(data, dtype, kinds).reshape(shape, order=order)
    if kind == "chumpy":
        return _array(state["x"])
    if kind == "selection":
        chosen: np.typing.NDArray[Any] = _array(state["a"]).ravel()[_plain(state["idxs"])]
        return chosen.reshape(state.get("preferred_shape") or chosen.shape)
    if kind == "columns":
        return _dense(state)
    if kind == "parameter":
        return _array(record.arguments[0])
    if kind == "tensor":
        return _tensor(*record.arguments[:4])
    raise TypeError(kind)


def _numbers(data: Any, dtype: _Record, kinds: str) -> np.typing.NDArray[Any]:
    kind = np.dtype(dtype.state[1] + dtype.arguments[0])
    if kind.kind not in kinds:
        raise TypeError(kind)
    return np.frombuffer(_bytes(data), kind)


def _bytes(data: Any) -> Any:
    if isinstance(data, _Record):
        data = data.arguments[0] if data.arguments else b""
    return data.encode("latin1") if isinstance(data, str) else data


def _tensor(storage: _Record, offset: int, shape: Any, strides: Any) -> np.typing.NDArray[Any]:
    """A storage is five pickles, of which the fourth has its type, then a count and the values."""
    file = io.BytesIO(_bytes(storage.arguments[0]))
    stated = [_load(file) for _ in range(5)][3][1]
    values = np.frombuffer(file.read()[8:], _STORAGES[stated.__name__.removesuffix("Storage")])
    if math.prod(shape) > MOST_CELLS:
        raise DamagedMemberError(f"it has more than {MOST_CELLS:,} cells")
    size = values.itemsize
    # This constructor, unlike `as_strided`, refuses a view that leaves its buffer.
    return np.ndarray(shape, values.dtype, values, offset * size, [n * size for n in strides])


def _plain(record: _Record) -> np.typing.NDArray[Any]:
    """Only a plain array will do, so that nested selections cannot double the work each time."""
    if record.kind not in ("array", "buffer"):
        raise TypeError(record.kind)
    return _array(record)


def _dense(state: dict[str, Any]) -> np.typing.NDArray[Any]:
    shape = tuple(map(int, state.get("_shape") or state["shape"]))
    if math.prod(shape) > MOST_CELLS:
        raise DamagedMemberError(f"it has more than {MOST_CELLS:,} cells")
    rows, starts, values = (_plain(state[name]) for name in ("indices", "indptr", "data"))
    dense = np.zeros(shape)
    np.add.at(dense, (rows, starts.searchsorted(np.arange(len(rows)), "right") - 1), values)
    return dense
