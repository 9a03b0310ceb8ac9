"""One field of a view, as an array that reads only the rows it is indexed with."""

import dataclasses
import math
from typing import Any

import numpy as np
from dask.utils import parse_bytes

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

CHUNK_SIZE = "16MiB"
# An object array's own size leaves out its strings.
_TEXT_BYTES = 128


@dataclasses.dataclass(frozen=True, eq=False)
class FieldArray:
    """Indexed by an integer, slice or list of positions for each axis, independently.

    Attributes:
        row_shape: may be larger than a row's own value, which then lies at its start.
        fill: what lies in the rest.
    """

    dataset: Dataset
    name: str
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.dataset), *self.row_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: tuple[Any, ...]) -> Array:
        rows, *inner = index
        is_single = isinstance(rows, int | np.integer)
        values = self._read([rows] if is_single else rows)
        # From the last axis, as an integer removes its own.
        for axis, positions in reversed(list(enumerate(inner, start=1))):
            values = values[(*[slice(None)] * axis, positions)]
        return values[0, ...] if is_single else values

    def chunk_rows(self, chunks: int | str = CHUNK_SIZE) -> int:
        """Turn a number of rows, -1 for all, or a size such as "64MB" into a number of rows."""
        if isinstance(chunks, int | np.integer) and (chunks > 0 or chunks == -1):
            return int(chunks) if chunks > 0 else max(len(self.dataset), 1)
        item_bytes = _TEXT_BYTES if self.dtype.hasobject else self.dtype.itemsize
        fitting = _size_in_bytes(chunks) // max(item_bytes * math.prod(self.row_shape), 1)
        # Powers of two nest, so combining two fields never joins chunks.
        return 1 << max(fitting.bit_length() - 1, 0)

    def _read(self, rows: Any) -> Array:
        count = len(range(len(self.dataset))[rows] if isinstance(rows, slice) else rows)
        if not count:
            return np.empty((0, *self.row_shape), self.dtype)
        values = self.dataset.select(self.name).read(rows)[self.name]
        if isinstance(values, np.ndarray) and values.shape[1:] == self.row_shape:
            return values.astype(self.dtype, copy=False)
        padded = np.full((count, *self.row_shape), self.fill, self.dtype)
        if isinstance(values, np.ndarray):
            padded[tuple(map(slice, values.shape))] = values
        else:
            for place, image in zip(padded, values, strict=True):
                place[tuple(map(slice, image.shape))] = image
        return padded


def _size_in_bytes(chunks: object) -> int:
    try:
        if isinstance(chunks, str) and (size := parse_bytes(chunks)) > 0:
            return size
    except ValueError:
        pass
    raise HgnError(
        f"chunks={chunks!r}: give a number of rows, -1 for all of them, or a size such as '64MB'."
    )
