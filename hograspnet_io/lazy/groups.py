"""Means over groups of rows, in one pass and in double precision.

xarray's own `groupby` moves each group's rows together first, which holds many chunks at once.
"""

from itertools import pairwise

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array, Rows


def group_mean(values: xr.DataArray, by: str) -> xr.DataArray:
    """Return a lazy `values.groupby(by).mean(dtype="float64")`, for a coordinate along `row`.

    NaN is skipped, and so are the rows where `by` is null. Every chunk yields a total for every
    group, so this suits a column with few values.
    """
    if not isinstance(values, xr.DataArray):
        raise HgnError("group_mean takes one variable, such as x.contact.")
    columns = [str(name) for name, each in values.coords.items() if each.dims == ("row",)]
    if by not in columns:
        raise HgnError(f"Cannot group by {by!r}. Use one of: {', '.join(columns)}.")
    codes, labels = pd.factorize(values[by].values, sort=True)
    rows_first = values.transpose("row", ...)
    data = da.asarray(rows_first.data)
    inner = [f"axis{axis}" for axis in range(1, data.ndim)]
    totals = da.blockwise(
        _totals,
        ("row", "statistic", "group", *inner),
        data,
        ("row", *inner),
        da.from_array(codes.astype(np.int32), data.chunks[:1]),
        ("row",),
        groups=len(labels),
        new_axes={"statistic": 2, "group": len(labels)},
        adjust_chunks={"row": 1},
        meta=np.empty((0,) * (data.ndim + 2)),
    )
    sums, counts = totals.sum(axis=0)
    kept = {name: each for name, each in values.coords.items() if "row" not in each.dims}
    return xr.DataArray(
        sums / da.where(counts > 0, counts, np.nan),
        {by: (by, labels, values[by].attrs), **kept},
        (by, *rows_first.dims[1:]),
        values.name,
        values.attrs,
    )


def _totals(chunk: Array, codes: Rows, groups: int) -> Array:
    """Return each group's sum and its number of known values."""
    totals = np.zeros((1, 2, groups, *chunk.shape[1:]))
    sums, counts = totals[0]
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(groups + 1)).tolist()
    for group, (start, stop) in enumerate(pairwise(bounds)):
        if start == stop:
            continue
        first, last = order[start], order[stop - 1]
        # A take's rows are adjacent, and then need no copy.
        rows = chunk[first : last + 1] if last - first < stop - start else chunk[order[start:stop]]
        sums[group], counts[group] = rows.sum(axis=0, dtype=np.float64), len(rows)
        if np.isnan(sums[group]).any():
            known = ~np.isnan(rows)
            sums[group] = rows.sum(axis=0, dtype=np.float64, where=known)
            counts[group] = known.sum(axis=0)
    return totals
