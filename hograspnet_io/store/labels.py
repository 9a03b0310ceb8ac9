"""Label arrays: uncompressed Zarr shards that are written as a stream and read by mapping."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import numpy.typing as npt

from hgn_schemas.fields import Field, fill_value
from hgn_schemas.manifest import File, LabelArray, LabelGroup
from hograspnet_io.store import zarr_layout
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.new_file import NewFile

Array = npt.NDArray[Any]
Rows = npt.NDArray[np.integer[Any]]

CHUNK_BYTES = 1 << 16


def padded(field: Field, values: Array, row_shape: Sequence[int]) -> Array:
    """Widen (rows, ...) values to `row_shape`, marking the new slots as unknown."""
    if values.shape[1:] == tuple(row_shape):
        return values
    wide = np.full((len(values), *row_shape), fill_value(field), values.dtype)
    wide[tuple(map(slice, values.shape))] = values
    return wide


def write_label_group(
    root: Path,
    group: str,
    keys: Sequence[str],
    row_shapes: Mapping[Field, tuple[int, ...]],
    blocks: Iterable[Mapping[str, Array]],
) -> LabelGroup:
    """Write label arrays from consecutive blocks of rows, holding one block at a time."""
    with ExitStack() as stack:
        writers = {}
        for field, shape in row_shapes.items():
            file = stack.enter_context(NewFile(root, zarr_layout.shard_path(group, field, 0)))
            writers[field.name] = _ArrayWriter(file, field, (len(keys), *shape))
        for block in blocks:
            for name, writer in writers.items():
                writer.append(block[name])
        shards = {name: writer.finish() for name, writer in writers.items()}
    metadata = {name: writer.metadata for name, writer in writers.items()}
    files = zarr_layout.write_group(root, group, keys, metadata, {})
    arrays = {
        name: LabelArray(w.shape, w.chunk_rows, shards[name], files.pop(f"{name}/zarr.json"))
        for name, w in writers.items()
    }
    return LabelGroup(group, arrays, tuple(files.values()))


class _ArrayWriter:
    def __init__(self, file: NewFile, field: Field, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._field = field
        self._pending = np.empty((0, *shape[1:]), np.dtype(field.dtype).newbyteorder("<"))
        row_bytes = self._pending.itemsize * math.prod(shape[1:])
        chunks = math.ceil(shape[0] / max(CHUNK_BYTES // row_bytes, 1))
        self.chunk_rows = math.ceil(shape[0] / chunks)
        self.metadata = zarr_layout.array_metadata(
            field,
            shape,
            shard_rows=chunks * self.chunk_rows,
            chunk_rows=self.chunk_rows,
            fill=fill_value(field),
        )
        self._shard = zarr_layout.ShardWriter(file, chunks)
        self._chunks_written = self._rows_seen = 0

    def append(self, values: Array) -> None:
        self._rows_seen += len(values)
        rows = np.concatenate([self._pending, padded(self._field, values, self.shape[1:])])
        whole = len(rows) - len(rows) % self.chunk_rows
        for start in range(0, whole, self.chunk_rows):
            chunk = rows[start : start + self.chunk_rows].tobytes()
            self._shard.put(self._chunks_written, chunk, google_crc32c.value(chunk))
            self._chunks_written += 1
        self._pending = rows[whole:]

    def finish(self) -> File:
        assert self._rows_seen == self.shape[0], self._field.name
        spare = (-len(self._pending) % self.chunk_rows, *self.shape[1:])
        self.append(np.full(spare, fill_value(self._field), self._pending.dtype))
        return self._shard.finish()


class LabelReader:
    """Rows of one label array. A chunk's CRC32C is checked before any of it is returned."""

    def __init__(self, files: StoreFiles, field: Field, entry: LabelArray) -> None:
        self._files = files
        self._entry = entry
        self._dtype = np.dtype(field.dtype).newbyteorder("<")
        self._row_bytes = self._dtype.itemsize * math.prod(entry.shape[1:])
        self._stride = entry.chunk_rows * self._row_bytes + zarr_layout.CRC_BYTES
        chunks = math.ceil(entry.shape[0] / entry.chunk_rows)
        if chunks * (self._stride + 16) + zarr_layout.CRC_BYTES != entry.shard.size:
            raise files.damaged(entry.shard, "its size does not fit its shape")
        if files.is_local:
            files.read(entry.metadata)
            self.shard = files.map(entry.shard)
            self._bytes = memoryview(self.shard)
            if not zarr_layout.crc_matches(self._bytes[chunks * self._stride :]):
                raise files.damaged(entry.shard, "the checksum of its index is wrong")
            self._mapped = self._as_chunks(self._bytes, chunks)
            self._unchecked = np.ones(chunks, bool)

    def row(self, row: int) -> Array:
        chunk, within = divmod(row, self._entry.chunk_rows)
        if not self._files.is_local:
            return self.take(np.array([row]))[0, ...]
        if self._unchecked[chunk]:
            self.check_chunk(chunk)
        value: Array = self._mapped[chunk, within, ...].copy()
        return value

    def take(self, rows: Rows) -> Array:
        chunks, within = np.divmod(rows, self._entry.chunk_rows)
        if self._files.is_local:
            for chunk in set(chunks[self._unchecked[chunks]].tolist()):
                self.check_chunk(chunk)
            values: Array = self._mapped[chunks, within]
            return values
        needed, positions = np.unique(chunks, return_inverse=True)
        ranges = [(chunk * self._stride, self._stride) for chunk in needed.tolist()]
        fetched = self._files.read_ranges(self._entry.shard, ranges)
        for data in fetched:
            self._check(data)
        return np.asarray(self._as_chunks(b"".join(fetched), len(needed))[positions, within])

    def check_chunk(self, chunk: int) -> None:
        """Check one chunk of a mapped shard."""
        self._check(self._bytes[chunk * self._stride : (chunk + 1) * self._stride])
        self._unchecked[chunk] = False

    def _check(self, chunk: Any) -> None:
        if len(chunk) != self._stride or not zarr_layout.crc_matches(chunk):
            raise self._files.damaged(self._entry.shard, "the checksum of a chunk is wrong")

    def _as_chunks(self, data: Any, chunks: int) -> Array:
        """View a run of chunks as (chunk, row, ...), stepping over their checksums."""
        shape = self._entry.shape[1:]
        inner = [self._dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return np.ndarray(
            (chunks, self._entry.chunk_rows, *shape),
            self._dtype,
            data,
            strides=(self._stride, self._row_bytes, *inner),
        )
