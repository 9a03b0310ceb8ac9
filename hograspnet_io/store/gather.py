"""Reading scattered rows of many parts, at a cost that does not grow with the parts."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hograspnet_io.store.labels import Array, LabelReader, Rows, padded
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.zarr_layout import CRC_BYTES


class Picks:
    """Rows of a store, each as its part's position and its number in that part."""

    def __init__(self, starts: Array, rows: Rows) -> None:
        self.rows = rows
        self.parts = starts.searchsorted(rows, "right") - 1
        self.own = rows - starts[self.parts]
        self.touched = frozenset(np.flatnonzero(np.bincount(self.parts)).tolist())

    def by_part(self) -> Iterator[tuple[int, Rows]]:
        """Yield each part's position and its own rows. `in_order` undoes this grouping."""
        if len(self.touched) == 1:
            return iter([(self.parts.item(0), self.own)])
        cuts = np.flatnonzero(np.diff(self.parts[self._order])) + 1
        return zip(sorted(self.touched), np.split(self.own[self._order], cuts), strict=True)

    def in_order(self, pieces: Sequence[Array]) -> Array:
        if len(pieces) == 1:
            return pieces[0]
        ordered: Array = np.concatenate(pieces)[self._order.argsort()]
        return ordered

    @cached_property
    def _order(self) -> Rows:
        return self.parts.argsort(kind="stable")


class _Mapped(NamedTuple):
    """`rows` has an item at every byte from the lowest mapping to the end of the highest."""

    readers: dict[int, LabelReader]
    offsets: Array
    rows: Array


class ArrayGather:
    """One label array, across parts.

    With 99 parts, a batch has two or three rows of each, and a NumPy call for each part and field
    costs twenty times the copying. Mapped shards all lie in one address space, so one call can
    gather from them all. Only offsets inside a shard are ever used.
    """

    def __init__(
        self, parts: Sequence[PartReader], name: str, row_shape: tuple[int, ...], is_local: bool
    ) -> None:
        self._parts, self._field, self._shape = parts, parts[0].fields[name], row_shape
        self._dtype = np.dtype(self._field.dtype).newbyteorder("<")
        self._row_bytes = self._dtype.itemsize * math.prod(row_shape)
        entries = [
            p.label_groups[name].arrays[name] if name in p.label_groups else None for p in parts
        ]
        self.having = frozenset(place for place, entry in enumerate(entries) if entry)
        self._mappable = frozenset(
            place
            for place, entry in enumerate(entries)
            if is_local and entry and entry.shape == (parts[place].entry.rows, *row_shape)
        )
        self._chunk_rows = np.array([entry.chunk_rows if entry else 1 for entry in entries])
        counts = [math.ceil(each.shape[0] / each.chunk_rows) if each else 0 for each in entries]
        self._first_chunks = np.cumsum([0, *counts])
        self._unchecked = np.ones(sum(counts), bool)
        self._mapped = _Mapped({}, np.empty(0), np.empty(0))

    def take(self, picks: Picks) -> Array:
        if not picks.touched <= self._mappable:
            name = self._field.name
            pieces = [self._parts[place].labels(name).take(own) for place, own in picks.by_part()]
            return picks.in_order([padded(self._field, piece, self._shape) for piece in pieces])
        mapped = self._mapped
        if not picks.touched <= mapped.readers.keys():
            # Replaced whole and never changed, so threads need no lock.
            mapped = self._mapped = self._map(picks.touched.union(mapped.readers))
        chunks = picks.own // self._chunk_rows[picks.parts]
        numbers = self._first_chunks[picks.parts] + chunks
        if (pending := self._unchecked[numbers]).any():
            for place, chunk in set(
                zip(picks.parts[pending].tolist(), chunks[pending].tolist(), strict=True)
            ):
                mapped.readers[place].check_chunk(chunk)
            self._unchecked[numbers] = False
        offsets = mapped.offsets[picks.parts] + picks.own * self._row_bytes + chunks * CRC_BYTES
        values: Array = mapped.rows[offsets].view(self._dtype).reshape(-1, *self._shape)
        return values

    def _map(self, places: frozenset[int]) -> _Mapped:
        readers = {place: self._parts[place].labels(self._field.name) for place in places}
        shards = {place: reader.shard for place, reader in readers.items()}
        low = min(shard.address for shard in shards.values())
        span = max(shard.address + shard.size for shard in shards.values()) - low
        offsets = np.zeros(len(self._parts), np.int64)
        offsets[list(shards)] = [shard.address - low for shard in shards.values()]
        whole = pa.foreign_buffer(low, span, base=shards)
        rows = np.ndarray(span - self._row_bytes + 1, f"V{self._row_bytes}", whole, strides=(1,))
        return _Mapped(readers, offsets, rows)
