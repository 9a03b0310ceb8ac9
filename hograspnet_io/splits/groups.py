"""Rows grouped by the value of a column."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array
from hograspnet_io.store.reader import Store


class Groups(NamedTuple):
    """`of_row` indexes `values`. A row whose value is null is in the group named None."""

    of_row: Array
    values: list[Any]

    def sizes(self) -> Array:
        return np.bincount(self.of_row, minlength=len(self.values))


def group_rows(store: Store, name: str) -> Groups:
    column = store.column(name)
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    joined = column.unify_dictionaries().combine_chunks()
    values = joined.dictionary.to_pylist()
    if not joined.null_count:
        return Groups(joined.indices.to_numpy(), values)
    return Groups(joined.indices.fill_null(len(values)).to_numpy(), [*values, None])


def no_such_value(column: str, typed: str, present: list[Any]) -> HgnError:
    some = ", ".join(sorted(map(str, present))[:12])
    return HgnError(f"No row has {column} {typed!r}. Some values that occur: {some}.")
