"""Finding a take's rows, and the instant that shows it best. No image is read."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.samples import Sample
from hograspnet_io.store.labels import Array

_TAKES_TRIED = 12
_INSTANTS_TRIED = 32
_FINGERTIPS = slice(4, None, 4)


class Instant(NamedTuple):
    """The store's row number of each camera at one frame."""

    take: str
    frame: int
    rows: dict[str, int]


def read_row(dataset: Dataset, row: int, wanted: Collection[str]) -> Sample:
    """Read those of the wanted fields that a row of the store has."""
    present = dataset.samples.common_names(np.array([row]))
    return dataset.samples.one(row, [name for name in present if name in wanted])


def choose(dataset: Dataset, key: str | None) -> tuple[list[Instant], Instant]:
    """Return a take's instants in order, and the chosen one, where a named row comes first."""
    if not len(dataset):
        raise HgnError("There are no rows to show. Loosen the conditions that chose them.")
    named = dataset.store.find(key) if key is not None and key in dataset else None
    if named is not None:
        rows = _with_their_takes(dataset, np.array([named]))
        rows = np.concatenate([[named], rows[rows != named]])
    elif key is None:
        pictured = dataset.store_rows[_has_image(dataset)[dataset.store_rows]]
        rows = pictured if len(pictured) else dataset.store_rows
        rows = _with_their_takes(dataset, rows[spaced(len(rows), _TAKES_TRIED)])
    elif not len(rows := _rows_of_takes(dataset, [key])):
        example = read_row(dataset, int(dataset.store_rows[0]), ("key", "sequence"))
        raise HgnError(
            f"{dataset.store.files.name}: no row or take is named {key!r}. Give one such as "
            f"{' or '.join(filter(None, example.values()))}, or leave the key out."
        )
    instants = _instants(dataset, rows)
    chosen = instants[0] if named is not None else _most_telling(dataset, instants)
    own = (instant for instant in instants if instant.take == chosen.take)
    return sorted(own, key=lambda instant: instant.frame), chosen


def spaced(count: int, most: int) -> list[int]:
    """Spread up to `most` positions evenly over `count`."""
    return sorted({(2 * place + 1) * count // (2 * most) for place in range(most)})


def _rows_of_takes(dataset: Dataset, names: list[str]) -> Array:
    if not names or "sequence" not in dataset.store.column_names:
        return np.zeros(0, np.uint32)
    return dataset.where(sequence=names).store_rows


def _with_their_takes(dataset: Dataset, rows: Array) -> Array:
    names = list(filter(None, _column(dataset, "sequence", rows)))
    return np.union1d(rows, _rows_of_takes(dataset, names))


def _column(dataset: Dataset, name: str, rows: Array) -> list[Any]:
    if name not in dataset.store.column_names:
        return [None] * len(rows)
    return list(dataset.store.column(name).take(rows).to_pylist())


def _instants(dataset: Dataset, rows: Array) -> list[Instant]:
    """Group rows, in the order of their first. One with no take or frame stands alone."""
    columns = (_column(dataset, name, rows) for name in ("sequence", "frame", "camera"))
    instants: dict[tuple[str, int], Instant] = {}
    for row, take, frame, camera in zip(rows.tolist(), *columns, strict=True):
        if take is None or frame is None:
            take, frame = dataset.samples.one(row, ["key"])["key"], frame or 0
        instant = instants.setdefault((take, frame), Instant(take, frame, {}))
        instant.rows.setdefault(camera or "camera", row)
    return list(instants.values())


def _has_image(dataset: Dataset) -> Array:
    return dataset.samples.present("rgb") | dataset.samples.present("depth")


def _most_telling(dataset: Dataset, instants: list[Instant]) -> Instant:
    has_image = _has_image(dataset)
    coverage = [(has_image[list(each.rows.values())].sum(), len(each.rows)) for each in instants]
    most = max(coverage)
    widest = [each for each, own in zip(instants, coverage, strict=True) if own == most]
    candidates = (widest[place] for place in spaced(len(widest), _INSTANTS_TRIED))
    return max(candidates, key=lambda each: _grip(dataset, next(iter(each.rows.values()))))


def _grip(dataset: Dataset, row: int) -> tuple[bool, float, float]:
    """Rank by having a hand, then by contact, then by how near the fingertips are to the object."""
    labels = read_row(dataset, row, ("joints_3d", "contact", "camera_from_object"))
    tips = labels.get("joints_3d", np.zeros((0, 21, 3)))[:, _FINGERTIPS]
    held = labels.get("camera_from_object", np.zeros((0, 4, 4)))[:1, :3, 3]
    gaps = np.linalg.norm(tips[:, :, None] - held, axis=-1).mean(axis=1)
    nearest = np.fmin.reduce(gaps, axis=None, initial=np.inf)
    return bool(np.isfinite(tips).any()), np.nansum(labels.get("contact", 0)), -nearest
