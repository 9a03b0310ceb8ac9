"""A store as one manifest saw it. Later commits do not change what it reads."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import SUBJECT_FIELDS
from hgn_schemas.manifest import Manifest, Part
from hograspnet_io.errors import HgnError
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.gather import ArrayGather, Picks
from hograspnet_io.store.labels import Rows
from hograspnet_io.store.manifest_file import read_manifest
from hograspnet_io.store.meshes import MeshReader
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.tables import arrow_schema, read_table


class Store:
    """All parts, end to end. A row number here counts across parts."""

    def __init__(self, files: StoreFiles, manifest: Manifest | None = None) -> None:
        self.files = files
        self.manifest = manifest or read_manifest(files)
        self.parts = [self.part_reader(part) for part in self.manifest.parts if part.rows]
        self.starts = list(accumulate((part.entry.rows for part in self.parts), initial=0))
        self.meshes = MeshReader(files)
        self._starts = np.array(self.starts)
        self._gathers: dict[str, ArrayGather] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # One string of bytes pickles ten times faster than thousands of small objects.
        return _unpickle, (self.files, self._packed_manifest)

    @cached_property
    def _packed_manifest(self) -> bytes:
        return msgspec.msgpack.encode(self.manifest)

    def __len__(self) -> int:
        return self.starts[-1]

    def part_reader(self, part: Part) -> PartReader:
        return PartReader(self.files, self.manifest.fields, part)

    def require_rows(self) -> None:
        if not self.parts:
            raise HgnError(
                f"{self.files.name}: the store has no rows, for no conversion into it has "
                "finished. Run the same `hgn convert` command again to resume it."
            )

    @property
    def info(self) -> DatasetInfo:
        self.require_rows()
        assert self.manifest.dataset
        return self.manifest.dataset

    @cached_property
    def row_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of one row of each label array. Each axis is as wide as in any array."""
        shapes = dict.fromkeys(
            (name, array.shape[1:])
            for part in self.parts
            for group in part.entry.labels
            for name, array in group.arrays.items()
        )
        fields, sizes = self.manifest.fields, dict[str, int]()
        for name, shape in shapes:
            for axis, size in zip(fields[name].dims, shape, strict=False):
                sizes[axis] = max(size, sizes.get(axis, 0))
        return {
            name: tuple(sizes[axis] for axis in fields[name].dims[: len(shape)])
            for name, shape in shapes
        }

    @cached_property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.column_names))

    def column(self, name: str) -> pa.ChunkedArray:
        """Return a column of the frames table, with nulls for the parts that lack it."""
        having = [part for part in self.parts if name in part.column_names]
        if not having:
            raise HgnError(
                f"No column is named {name!r}. Use one of: {', '.join(self.column_names)}."
            )
        kind = having[0].column(name).type
        return pa.chunked_array(
            part.column(name) if name in part.column_names else pa.nulls(part.entry.rows, kind)
            for part in self.parts
        )

    def find(self, key: str) -> int | None:
        for start, part in zip(self.starts, self.parts, strict=False):
            if (row := part.find(key)) is not None:
                return start + row
        return None

    def locate(self, row: int) -> tuple[PartReader, int]:
        position = bisect_right(self.starts, row) - 1
        return self.parts[position], row - self.starts[position]

    def pick(self, rows: Rows) -> Picks:
        return Picks(self._starts, rows)

    def gather(self, name: str) -> ArrayGather:
        if name not in self._gathers:
            shape = self.row_shapes[name]
            self._gathers[name] = ArrayGather(self.parts, name, shape, self.files.is_local)
        return self._gathers[name]

    def subjects(self) -> pa.Table:
        if self.manifest.subjects is None:
            return arrow_schema(SUBJECT_FIELDS).empty_table()
        return read_table(self.files, self.manifest.subjects)


def _unpickle(files: StoreFiles, manifest: bytes) -> Store:
    return Store(files, msgspec.msgpack.decode(manifest, type=Manifest))
