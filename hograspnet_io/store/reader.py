"""A store as one manifest saw it. Later commits do not change what it reads."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import SUBJECT_FIELDS
from hgn_schemas.manifest import Manifest, Part
from hograspnet_io.errors import HgnError
from hograspnet_io.store.files import StoreFiles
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.files, self.manifest)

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
        """The shape of one row of each label array: the widest of any part."""
        shapes: dict[str, tuple[int, ...]] = {}
        for part in self.parts:
            for name in part.label_groups:
                shape = part.row_shape(name)
                shapes[name] = tuple(map(max, shape, shapes.get(name, shape)))
        return shapes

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

    def by_part(self, rows: Rows) -> Iterator[tuple[PartReader, Rows, Rows]]:
        """Yield each part that the rows touch, their positions in `rows`, and its own numbers."""
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        bounds = np.searchsorted(ascending, self.starts).tolist()
        for part, start, low, high in zip(
            self.parts, self.starts, bounds, bounds[1:], strict=False
        ):
            if high > low:
                yield part, order[low:high], ascending[low:high] - start

    def subjects(self) -> pa.Table:
        if self.manifest.subjects is None:
            return arrow_schema(SUBJECT_FIELDS).empty_table()
        return read_table(self.files, self.manifest.subjects)
