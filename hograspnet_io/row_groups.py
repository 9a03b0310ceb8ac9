"""Samples made of several rows: all cameras of an instant, or a window of frames."""

import dataclasses
import operator
from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex, Unpack

import numpy as np

from hograspnet_io.dataset import Dataset, torch_dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.samples import Sample
from hograspnet_io.splits.groups import Groups, group_rows
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.stored_images import as_objects
lazy from hograspnet_io.loading.recipe import Options
lazy from hograspnet_io.torch.dataset import TorchDataset


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RowGroups:
    """Each sample has its rows along a new leading axis. It never reaches outside `dataset`.

    Attributes:
        store_rows: (samples, members) row numbers, with -1 for a camera that is missing.
        cameras: for views, the camera at each position. The same in every split of a store.
    """

    dataset: Dataset
    store_rows: Rows
    cameras: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.store_rows)

    def __getitem__(self, index: SupportsIndex) -> Sample:
        return {name: values[0] for name, values in self.read([operator.index(index)]).items()}

    def read(self, indices: Iterable[int] | slice) -> Sample:
        """Read many samples, given as positions, a slice or a boolean mask."""
        chosen = indices if isinstance(indices, slice) else np.array(list(indices))
        rows = self.store_rows[chosen if isinstance(chosen, slice) or len(chosen) else slice(0)]
        valid = rows >= 0
        batch = self.dataset.read(
            self.dataset.store_rows.searchsorted(rows[valid].astype(np.uint32))
        )
        return spread(batch, valid) | ({"view_valid": valid} if self.cameras else {})

    def to_torch(self, crop: int | None = None, **options: Unpack[Options]) -> TorchDataset:
        """As `Dataset.to_torch`. A sample's rows share one draw of the augmentation."""
        valid = "view_valid" if self.cameras else ""
        return torch_dataset(self.dataset, self.store_rows, crop, options, valid)

    def __repr__(self) -> str:
        members = ", ".join(self.cameras) or f"{self.store_rows.shape[1]} frames"
        return f"<{self.dataset.info.title}: {len(self):,} samples of {members}>"


def across_views(dataset: Dataset) -> RowGroups:
    takes, cameras, frames, names = _identities(dataset, by_camera=True)
    instants, sample = np.unique(takes * (frames.max(initial=0) + 1) + frames, return_inverse=True)
    table = np.full((len(instants), len(names)), -1, np.int32)
    table[sample, cameras] = dataset.store_rows
    _require_distinct(dataset, np.count_nonzero(table >= 0) == len(dataset))
    # Takes are numbered as they occur, so samples keep to the store's order.
    return RowGroups(dataset, table, tuple(names))


def across_time(dataset: Dataset, length: int, step: int, stride: int) -> RowGroups:
    if min(map(operator.index, (length, step, stride))) < 1:
        raise HgnError("A window's length, step and stride must each be 1 or more.")
    takes, cameras, frames, names = _identities(dataset, "camera" in dataset.store.column_names)
    last = int(frames.max(initial=0))
    if (length - 1) * step > last or not len(dataset):
        return RowGroups(dataset, np.empty((0, length), np.int32))
    # One number for each row, with clips so far apart that no window can span two.
    moments = (takes * len(names) + cameras) * (2 * last + step + 2) + frames
    order = moments.argsort(kind="stable")
    moments = moments[order]
    _require_distinct(dataset, bool(np.diff(moments).all()))
    starts, members = np.arange(len(moments)), [np.arange(len(moments))]
    for place in range(1, length):
        wanted = moments[starts] + place * step
        found = np.minimum(moments.searchsorted(wanted), len(moments) - 1)
        kept = moments[found] == wanted
        starts, members = starts[kept], [each[kept] for each in (*members, found)]
    first = moments[starts]
    run_start = np.maximum.accumulate(np.where(np.diff(first, prepend=-step - 1) > step, first, 0))
    table = np.stack(members, axis=1)[(first - run_start) % stride == 0]
    return RowGroups(dataset, dataset.store_rows[order][table].astype(np.int32))


def _identities(dataset: Dataset, by_camera: bool) -> tuple[Array, Array, Array, list[str]]:
    """Number each row's take and camera, and give its frame, counted from the lowest."""
    store, rows = dataset.store, dataset.store_rows
    for name in ("sequence", "frame", *["camera"] * by_camera):
        if name not in store.column_names or store.column(name).null_count:
            raise HgnError(
                f"{store.info.title} does not give every row's {name}, so rows cannot be grouped."
            )
    takes = group_rows(store, "sequence")
    cameras = group_rows(store, "camera") if by_camera else Groups(np.zeros(len(store), int), [""])
    frames = store.column("frame").to_numpy()[rows].astype(np.int64)
    by_name = np.argsort(np.argsort(cameras.values))
    return (
        takes.of_row[rows].astype(np.int64),
        by_name[cameras.of_row[rows]],
        frames - frames.min(initial=0),
        sorted(cameras.values),
    )


def _require_distinct(dataset: Dataset, is_distinct: bool) -> None:
    if not is_distinct:
        raise HgnError(
            f"Some rows of {dataset.info.title} have the same sequence, camera and frame, so they "
            "cannot be grouped. Keep one of each with .where()."
        )


def spread(batch: Mapping[str, Any], valid: Array) -> dict[str, Array]:
    """Lay rows out in the shape of `valid`, with blanks where it is false."""
    laid_out = {}
    for name, rows in batch.items():
        values = as_objects(rows) if isinstance(rows, list) else rows
        shape = (*valid.shape, *values.shape[1:])
        if valid.all():
            laid_out[name] = values.reshape(shape)
            continue
        laid_out[name] = blank(shape, values.dtype, name)
        laid_out[name][valid] = values
    return laid_out


def blank(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> Array:
    """Make an array that says "unknown": NaN, None, or zeros for images and flags."""
    if dtype.kind in "ub" or (name.startswith(("rgb", "depth")) and len(shape) > 2):
        return np.zeros(shape, dtype)
    if dtype.kind == "i":
        return np.full(shape, np.iinfo(np.int32).min, dtype)
    return np.full(shape, {"f": np.nan, "U": "none"}.get(dtype.kind), dtype)
