"""A view as an xarray Dataset of lazily indexed arrays, which need no Dask graph."""

from collections.abc import Collection
from typing import Any

import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from hograspnet_io.dataset import Dataset
from hograspnet_io.lazy.field_array import FieldArray
from hograspnet_io.lazy.layout import labelled


class _OuterIndexed(BackendArray):
    def __init__(self, array: FieldArray) -> None:
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self.array.__getitem__
        )


def lazily_indexed(dataset: Dataset, dropped: Collection[str]) -> xr.Dataset:
    chunk_rows = {}

    def indexed(array: FieldArray) -> indexing.LazilyIndexedArray:
        chunk_rows[array.name] = array.chunk_rows()
        return indexing.LazilyIndexedArray(_OuterIndexed(array))

    # xarray chunks even loaded columns, which would copy them whole into every graph.
    result = labelled(dataset, indexed, load_columns=False, dropped=dropped)
    for name, rows in chunk_rows.items():
        result.variables[name].encoding["preferred_chunks"] = {"row": rows}
    return result
