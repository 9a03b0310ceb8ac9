"""One part of a store, opened piece by piece as it is used."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hgn_schemas.fields import Field
from hgn_schemas.manifest import Fault, Part
from hograspnet_io.keys import key_order
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.image_reader import ImageReader
from hograspnet_io.store.labels import Array, LabelReader
from hograspnet_io.store.tables import read_table


class PartReader:
    """A part's frames table, label arrays and image columns. Rows count from the part's first."""

    def __init__(self, files: StoreFiles, fields: Mapping[str, Field], entry: Part) -> None:
        self.entry = entry
        self.files = files
        self.fields = fields
        self.label_groups = {name: group for group in entry.labels for name in group.arrays}
        self.image_columns = {(column.stream, column.field): column for column in entry.images}
        self._columns: dict[str, pa.Array] = {}
        self._values: dict[str, tuple[Array, Array | None]] = {}
        self._labels: dict[str, LabelReader] = {}
        self._images: dict[tuple[str, str], ImageReader] = {}
        self._checked_groups: set[str] = set()

    @cached_property
    def _frames(self) -> tuple[pa.Buffer, pq.FileMetaData]:
        data = self.files.read(self.entry.frames)
        return data, pq.ParquetFile(data).metadata

    @cached_property
    def column_names(self) -> list[str]:
        return list(self._frames[1].schema.names)

    def frames(self) -> pa.Table:
        return read_table(self.files, self.entry.frames)

    def column(self, name: str) -> pa.Array:
        """Return a column of the frames table. Text other than the key is dictionary-encoded."""
        if name not in self._columns:
            data, metadata = self._frames
            repeats = [name] if name != "key" else None
            table = pq.ParquetFile(data, metadata=metadata, read_dictionary=repeats)
            self._columns[name] = table.read([name], use_threads=False)[name].combine_chunks()
        return self._columns[name]

    def values(self, name: str, rows: Any) -> Any:
        """Return a column's values at a row or rows. A null is None for text, and else NaN."""
        if name == "key":
            keys = self.column(name)
            if isinstance(rows, int):
                return keys[rows].as_py()
            return np.array([keys[row].as_py() for row in rows.tolist()], object)
        if name not in self._values:
            self._values[name] = _to_numpy(self.column(name))
        values, names = self._values[name]
        return values[rows] if names is None else names[values[rows]]

    def row_shape(self, name: str) -> tuple[int, ...]:
        return self.label_groups[name].arrays[name].shape[1:]

    def labels(self, name: str) -> LabelReader:
        if name not in self._labels:
            group = self.label_groups[name]
            if self.files.is_local and group.path not in self._checked_groups:
                for file in group.metadata:
                    self.files.read(file)
                self._checked_groups.add(group.path)
            self._labels[name] = LabelReader(self.files, self.fields[name], group.arrays[name])
        return self._labels[name]

    def images(self, stream: str, name: str) -> ImageReader:
        if (stream, name) not in self._images:
            entry = self.image_columns[stream, name]
            self._images[stream, name] = ImageReader(self.files, self.fields[name], entry)
        return self._images[stream, name]

    def skipped(self) -> list[Fault]:
        if self.entry.skipped is None:
            return []
        return [Fault(**row) for row in read_table(self.files, self.entry.skipped).to_pylist()]

    def find(self, key: str) -> int | None:
        """Return a key's row, by binary search."""
        keys = self.column("key")
        order = key_order(key)
        if not len(keys) or not self._key_range[0] <= order <= self._key_range[1]:
            return None
        row = bisect_left(keys, order, key=lambda stored: key_order(stored.as_py()))
        return row if keys[row].as_py() == key else None

    @cached_property
    def _key_range(self) -> list[tuple[str, int, str]]:
        return [key_order(self.column("key")[end].as_py()) for end in (0, -1)]


def _to_numpy(column: pa.Array) -> tuple[Array, Array | None]:
    """Return numbers, or for text the codes and the names that they index."""
    if not pa.types.is_dictionary(column.type):
        return column.to_numpy(zero_copy_only=False), None
    names = np.array([*column.dictionary.to_pylist(), None], object)
    codes = column.indices.fill_null(len(names) - 1) if column.null_count else column.indices
    return codes.to_numpy(), names
