"""A part's candidate rows: those that the store has, and those just read."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import pyarrow as pa

from hgn_converters.interface import Converter
from hgn_converters.pipeline.label_tasks import StagedBatch
from hgn_schemas.fields import Field, fill_value
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.assignment import Codes, codes_of, names_of
from hograspnet_io.store.derived import own_groups
from hograspnet_io.store.frames import box_fields, frames_table, split_field
from hograspnet_io.store.labels import Array
from hograspnet_io.store.part import PartReader

_BLOCK_ROWS = 1024


class RowPool:
    """Rows by key. With `renews`, one that was just read takes the place of a stored one."""

    def __init__(
        self,
        converter: Converter,
        base: PartReader | None,
        staged: Sequence[StagedBatch],
        renews: bool,
    ) -> None:
        self._converter = converter
        self._base = base if base and base.entry.rows else None
        self._staged = [each for each in staged if each.batch.labels.columns["key"]]
        self._fields = {field.name: field for field in converter.label_fields}
        self.base_keys: list[str] = self._base.column("key").to_pylist() if self._base else []
        keys = [self.base_keys, *(each.batch.labels.columns["key"] for each in self._staged)]
        self._starts = np.array(list(accumulate(map(len, keys), initial=0)))
        self.positions = {key: n for n, key in enumerate(key for own in keys for key in own)}
        if not renews:
            self.positions |= {key: n for n, key in enumerate(self.base_keys)}

    def is_fresh(self, key: str) -> bool:
        return self.positions[key] >= len(self.base_keys)

    def frames(self, keys: Sequence[str]) -> pa.Table:
        """Return the converter's columns, and each stream's `x` and `y`."""
        return self._table.take(pa.array(self._places(keys)))

    def splits(self, keys: Sequence[str], frames: pa.Table) -> dict[str, Codes | str]:
        """Return the splits that these rows came with, or why a protocol has none."""
        donors = np.unique(self._donors(self._places(keys))).tolist()
        given = [self._staged[n - 1].batch.labels.splits for n in donors if n]
        if self._base and not donors[0]:
            stored = self._base.entry.splits.items()
            given.append({name: each.unsupported for name, each in stored if each.unsupported})
        reasons = {p: why for own in given for p, why in own.items() if isinstance(why, str)}
        columns = {name: split_field(name).name for name in self._converter.describe().protocols}
        return {
            name: reasons.get(name) or codes_of(frames[column].combine_chunks())
            for name, column in columns.items()
            if name in reasons or column in frames.column_names
        }

    def row_shapes(self, keys: Sequence[str]) -> dict[Field, tuple[int, ...]]:
        """Give each array the widest shape of any row. A row may lack one only if that shows."""
        shapes = [self._shapes(donor) for donor in np.unique(self._donors(self._places(keys)))]
        names = set[str]().union(*shapes)
        uneven = {
            name
            for own in shapes
            for name in names - own.keys()
            if (field := self._fields[name]).dtype.startswith("float")
            if not field.valid or field.valid in own
        }
        if uneven:
            raise HgnError(
                f"Only some rows beside {keys[0]} would have {', '.join(sorted(uneven))}. "
                f"Give all of this {self._converter.part_noun}'s labels in one command."
            )
        return {
            field: tuple(map(max, zip(*(own[name] for own in shapes if name in own), strict=True)))
            for name, field in self._fields.items()
            if name in names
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
                block = {name: self._base.labels(name).take(rows) for name in self._shapes(0)}
            else:
                if loaded[0] != donor:
                    loaded = donor, self._staged[donor - 1].arrays()
                block = {name: values[rows] for name, values in loaded[1].items()}
            for field in shapes:
                if field.name not in block:
                    shape = len(rows), *shapes[field]
                    block[field.name] = np.full(shape, fill_value(field), field.dtype)
            yield block

    def _places(self, keys: Sequence[str]) -> Array:
        return np.fromiter(map(self.positions.__getitem__, keys), np.int64, len(keys))

    def _donors(self, places: Array) -> Array:
        """Number the source of each row: 0 for the store, and then each batch."""
        return np.searchsorted(self._starts, places, "right") - 1

    def _shapes(self, donor: int) -> dict[str, tuple[int, ...]]:
        if donor:
            return {name: shape[1:] for name, (*_, shape) in self._staged[donor - 1].layout.items()}
        assert self._base
        arrays = (name for group in own_groups(self._base.entry) for name in group.arrays)
        own = (name for name in arrays if name in self._fields)
        return {name: self._base.row_shape(name) for name in own}

    @cached_property
    def _table(self) -> pa.Table:
        corners = {each.name: box_fields(each)[:2] for each in self._converter.describe().streams}
        tables = []
        if self._base:
            stored = self._base.frames()
            own = {*self._fields, *(field.name for pair in corners.values() for field in pair)}
            own |= {split_field(name).name for name in self._base.entry.splits}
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
            for name, codes in labels.splits.items():
                if not isinstance(codes, str):
                    columns[split_field(name)] = names_of(codes)
            tables.append(frames_table(columns))
        return pa.concat_tables(tables, promote_options="default")
