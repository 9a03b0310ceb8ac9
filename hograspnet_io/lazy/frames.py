"""A view's frames table as a Dask DataFrame, with one partition for each part of the store."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa

from hograspnet_io.dataset import Dataset
from hograspnet_io.lazy.tokens import view_token

# With NumPy's types, a partition that holds a null would differ from the others.
_NULLABLE = {
    pa.string(): pd.StringDtype("pyarrow"),
    pa.bool_(): pd.BooleanDtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.uint16(): pd.UInt16Dtype(),
    pa.uint32(): pd.UInt32Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
}


@dataclasses.dataclass(frozen=True, eq=False)
class _Partition:
    """The view's rows in one part. All share the view, so that a graph pickles it once."""

    dataset: Dataset
    span: slice
    schema: pa.Schema
    token: str

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.token, self.span.start


def to_dask_frame(dataset: Dataset) -> dd.DataFrame:
    """Return `dataset.frames`, indexed by position in the store. Only used columns are decoded."""
    schema, token, rows = _schema(dataset), view_token(dataset), dataset.store_rows
    bounds = np.unique(rows.searchsorted(dataset.store.starts)).tolist()
    spans = list(pairwise(bounds)) or [(0, 0)]
    frame: dd.DataFrame = dd.from_map(
        _read,
        [_Partition(dataset, slice(*span), schema, token) for span in spans],
        meta=_to_pandas(schema.empty_table(), rows[:0]),
        divisions=tuple(rows[[*bounds[:-1], -1]].tolist()) if len(rows) else None,
        label="frames",
        enforce_metadata=False,
    )
    return frame


def _schema(dataset: Dataset) -> pa.Schema:
    kinds = {}
    for part in dataset.store.parts:
        for name in (name for name in part.column_names if name not in kinds):
            kind = part.column(name).type
            kinds[name] = kind.value_type if pa.types.is_dictionary(kind) else kind
    images = filter(dataset.samples.is_image, dataset.store.manifest.fields)
    return pa.schema(kinds | {f"has_{name}": pa.bool_() for name in images})


def _read(partition: _Partition, columns: Sequence[str] | None = None) -> pd.DataFrame:
    dataset, rows = partition.dataset, partition.dataset.store_rows[partition.span]
    names = partition.schema.names if columns is None else columns
    schema = pa.schema([partition.schema.field(name) for name in names])
    if not len(rows):
        return _to_pandas(schema.empty_table(), rows)
    part, first = dataset.store.locate(int(rows[0]))
    own = rows - rows[0] + first
    arrays = []
    for field in schema:
        image = field.name.removeprefix("has_")
        if field.name in part.column_names:
            arrays.append(part.column(field.name).take(own).cast(field.type))
        elif dataset.samples.is_image(image):
            arrays.append(pa.array(dataset.samples.of(part).present(image, own)))
        else:
            arrays.append(pa.nulls(len(rows), field.type))
    return _to_pandas(pa.table(arrays, schema=schema), rows)


def _to_pandas(table: pa.Table, rows: Any) -> pd.DataFrame:
    index = pd.Index(rows, np.int64, name="row")
    if not table.num_columns:
        return pd.DataFrame(index=index)
    frame: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get, use_threads=False)
    return frame.set_axis(index)
