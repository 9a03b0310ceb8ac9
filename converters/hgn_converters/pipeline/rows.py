"""A part's candidate rows: those that the store has, and those just read."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from hgn_converters.interface import Converter
from hgn_converters.pipeline.label_tasks import StagedBatch
from hgn_schemas.fields import Field
from hograspnet_io.errors import HgnError
from hograspnet_io.store.frames import box_fields, frames_table
from hograspnet_io.store.labels import Array
from hograspnet_io.store.part import PartReader

_BLOCK_ROWS = 1024


class RowPool:
    """Rows by key. One that was just read takes the place of a stored one."""

    def __init__(
        self, converter: Converter, base: PartReader | None, staged: Sequence[StagedBatch]
    ) -> None:
        self._converter = converter
        self._base = base if base and base.entry.rows else None
        self._staged = [each for each in staged if each.batch.labels.columns["key"]]
        self._fields = {field.name: field for field in converter.label_fields}
        self.base_keys: list[str] = self._base.column("key").to_pylist() if self._base else []
        keys = [self.base_keys, *(each.batch.labels.columns["key"] for each in self._staged)]
        self._starts = np.array(list(accumulate(map(len, keys), initial=0)))
        self.positions = {key: n for n, key in enumerate(key for own in keys for key in own)}

    def is_fresh(self, key: str) -> bool:
        return self.positions[key] >= len(self.base_keys)

    def frames(self, keys: Sequence[str]) -> pa.Table:
        """Return the converter's columns, and each stream's `x` and `y`."""
        return self._table.take(pa.array(self._places(keys)))

    def row_shapes(self, keys: Sequence[str]) -> dict[Field, tuple[int, ...]]:
        """Give each array the widest shape of any row. Every row must have the same arrays."""
        shapes = [self._shapes(donor) for donor in np.unique(self._donors(self._places(keys)))]
        if uneven := set().union(*shapes) - set(shapes[0]).intersection(*shapes):
            raise HgnError(
                f"Only some rows beside {keys[0]} would have {', '.join(sorted(uneven))}. "
                "Give all of this subject's labels in one command."
            )
        return {
            field: tuple(map(max, zip(*(own[name] for own in shapes), strict=True)))
            for name, field in self._fields.items()
            if name in shapes[0]
        }

    def blocks(
        self, keys: Sequence[str], shapes: dict[Field, tuple[int, ...]]
    ) -> Iterator[dict[str, Array]]:
        """Yield the arrays of consecutive rows, one run from the same batch at a time."""
        places = self._places(keys)
        donors = self._donors(places)
        cuts = {*(np.flatnonzero(np.diff(donors)) + 1).tolist(), *range(0, len(keys), _BLOCK_ROWS)}
        loaded: tuple[int, dict[str, Array]] = 0, {}
        for run in np.split(np.arange(len(keys)), sorted(cuts)[1:]):
            donor = int(donors[run[0]])
            rows = places[run] - self._starts[donor]
            if donor == 0:
                assert self._base
                yield {field.name: self._base.labels(field.name).take(rows) for field in shapes}
                continue
            if loaded[0] != donor:
                loaded = donor, self._staged[donor - 1].arrays()
            yield {field.name: loaded[1][field.name][rows] for field in shapes}

    def _places(self, keys: Sequence[str]) -> Array:
        return np.fromiter(map(self.positions.__getitem__, keys), np.int64, len(keys))

    def _donors(self, places: Array) -> Array:
        """Number the source of each row: 0 for the store, and then each batch."""
        return np.searchsorted(self._starts, places, "right") - 1

    def _shapes(self, donor: int) -> dict[str, tuple[int, ...]]:
        if donor:
            return {name: shape[1:] for name, (*_, shape) in self._staged[donor - 1].layout.items()}
        assert self._base
        own = (name for name in self._base.label_groups if name in self._fields)
        return {name: self._base.row_shape(name) for name in own}

    @cached_property
    def _table(self) -> pa.Table:
        corners = {each.name: box_fields(each)[:2] for each in self._converter.describe().streams}
        tables = []
        if self._base:
            stored = self._base.frames()
            own = {*self._fields, *(field.name for pair in corners.values() for field in pair)}
            tables.append(stored.select([name for name in stored.column_names if name in own]))
        for staged in self._staged:
            labels = staged.batch.labels
            columns = {self._fields[name]: values for name, values in labels.columns.items()}
            for stream, pair in corners.items():
                origin = labels.origins.get(stream, np.zeros((len(labels.columns["key"]), 2)))
                for field, values in zip(pair, origin.T, strict=True):
                    columns[field] = pa.array(
                        np.nan_to_num(values).astype(np.int32), mask=np.isnan(values)
                    )
            tables.append(frames_table(columns))
        return pa.concat_tables(tables, promote_options="default")
