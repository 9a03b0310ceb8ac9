"""A view as an xarray Dataset of Dask arrays."""

import dataclasses
from collections.abc import Iterable

import dask.array as da
import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from hograspnet_io.dataset import Dataset
from hograspnet_io.lazy.field_array import CHUNK_SIZE, FieldArray
from hograspnet_io.lazy.layout import labelled
from hograspnet_io.lazy.tokens import view_token


def to_xarray(
    dataset: Dataset, *, chunks: int | str = CHUNK_SIZE, keys: Iterable[str] | None = None
) -> xr.Dataset:
    """Return the view's fields as Dask arrays over `row`, with its scalar columns as coordinates.

    Args:
        chunks: the rows in a chunk, -1 for all, or the most bytes in one, such as "64MB".
        keys: keep only these rows, in this order. They are found without loading every key.
    """
    if keys is not None:
        rows = _rows_with(dataset, [keys] if isinstance(keys, str) else map(str, keys))
        kept, order = np.unique(rows, return_inverse=True)
        found = to_xarray(dataclasses.replace(dataset, store_rows=kept), chunks=chunks)
        return found if np.array_equal(kept, rows) else found.isel(row=order)
    token = view_token(dataset)

    def chunked(array: FieldArray) -> da.Array:
        rows = array.chunk_rows(chunks)
        # With `from_array`, Dask folds a later slice into the read, so one row reads one row.
        result: da.Array = da.from_array(
            array,
            (rows, *[-1] * len(array.row_shape)),
            name=f"{array.name}-{tokenize(token, array.name, array.shape, rows)}",
            meta=np.empty((0,) * array.ndim, array.dtype),
        )
        return result

    return labelled(dataset, chunked, load_columns=True)


def _rows_with(dataset: Dataset, keys: Iterable[str]) -> np.typing.NDArray[np.uint32]:
    rows = []
    for key in keys:
        if key not in dataset:
            raise KeyError(f"No row of this view has the key {key!r}.")
        rows.append(dataset.store.find(key))
    return np.array(rows, np.uint32)
