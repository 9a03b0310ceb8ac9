"""The order in which a benchmark's files list its rows."""

import numpy as np

from hograspnet_io.cli.output import counted
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

_TEST_ROWS = {
    ("icvl", ""): 1596,
    ("nyu", ""): 8252,
    ("freihand", ""): 3960,
    ("ho3d", "v2"): 11_524,
    ("ho3d", "v3"): 20_137,
}


def official_rows(view: Dataset) -> int | None:
    return _TEST_ROWS.get((view.store.manifest.converter, view.info.edition))


def column(view: Dataset, name: str) -> Array:
    return np.array(view.store.column(name).take(view.store_rows).to_pylist(), object)


def listed_places(view: Dataset) -> Array:
    """Return each row's `benchmark_index`."""
    name = view.store.files.name
    places = (
        column(view, "benchmark_index") if "benchmark_index" in view.store.column_names else [None]
    )
    if None in (distinct := set(places)):
        raise HgnError(
            f"{name}: the benchmark's order of these rows is not known. Use the test split, and "
            "for HO3D convert evaluation.txt with the rest."
        )
    if len(distinct) < len(places):
        raise HgnError(f"{name}: these rows are not one list. Use the official protocol's test.")
    return np.array(places, np.int64)


def keys_by_place(view: Dataset, places: Array, wanted: Array) -> Array:
    """Name the rows at some places. One that the store lacks is named by its place."""
    keys = dict(zip(places.tolist(), column(view, "key"), strict=True))
    return np.array([keys.get(n) or f"index {n}" for n in wanted.tolist()], object)


def keys_in_order(name: str, view: Dataset, count: int, allow_missing: bool) -> Array:
    """Name the `count` rows of a file that has no keys."""
    places = listed_places(view)
    official = official_rows(view) or 0
    if count != official:
        is_whole = places.max() + 1 == len(places)
        is_own = is_whole and count == len(places)
        require_count(
            name, count, len(places) if is_own or not official else official, allow_missing
        )
    return keys_by_place(view, places, np.arange(count))


def require_count(name: str, count: int, expected: int, allow_missing: bool) -> None:
    if count > expected or (count < expected and not allow_missing):
        remedy = " If only the last are absent, --allow-missing scores the rest."
        raise HgnError(
            f"{name}: it has {counted(count, 'frame')}, and should have {expected:,}. Frames are "
            f"matched by position, so give exactly one for each.{remedy * (count < expected)}"
        )
