"""What a store holds and lacks, counted over all of its rows."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.dataset import Dataset
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.store.frames import presence_field
from hograspnet_io.store.labels import Array
from hograspnet_io.store.part import PartReader

_CLASSES = {
    "Grasps": "grasp_id",
    "Objects": "object_name",
    "Subjects": "subject",
    "Cameras": "camera",
}
# A flag for each vertex of a mesh would take gigabytes of reading.
_WIDEST_FLAG = 256


class Gap(NamedTuple):
    """Fields that the same number of rows lack in each part."""

    fields: list[str]
    rows: int
    parts: dict[str, int]


def class_balance(dataset: Dataset) -> dict[str, dict[str, int]]:
    """Count the rows of each grasp, object, subject and camera, largest first."""
    balance = {}
    for title, column in _CLASSES.items():
        if column in dataset.store.column_names:
            groups = group_rows(dataset.store, column)
            sizes = zip(groups.values, groups.sizes().tolist(), strict=True)
            ordered = sorted(sizes, key=lambda pair: -pair[1])
            balance[title] = {_class_name(column, value): rows for value, rows in ordered if rows}
    return balance


def missing_data(dataset: Dataset) -> list[Gap]:
    """Count the rows that lack each field, largest gap first. Complete fields come last."""
    store = dataset.store
    fields = store.manifest.fields
    parts = [part.entry.name for part in store.parts]
    alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name in fields:
        alike[tuple(int((~_known(part, name)).sum()) for part in store.parts)].append(name)
    gaps = [
        Gap(names, sum(rows), {part: n for part, n in zip(parts, rows, strict=True) if n})
        for rows, names in alike.items()
    ]
    return sorted(gaps, key=lambda gap: -gap.rows)


def _known(part: PartReader, name: str) -> Array:
    """Tell which of a part's rows have a field: not null, and valid in at least one slot."""
    field = part.fields[name]
    rows = np.arange(part.entry.rows)
    if name == "key":
        return np.ones(len(rows), bool)
    if name in part.column_names:
        return np.asarray(part.column(name).is_valid())
    if field.is_image:
        streams = [stream for stream, image in part.image_columns if image == name]
        present = [part.values(presence_field(each, name).name, rows) for each in streams]
        return np.asarray(np.any([np.zeros(len(rows), bool), *present], axis=0))
    is_flag = any(other.valid == name for other in part.fields.values())
    flag = name if is_flag else field.valid
    is_flagged = flag in part.label_groups and math.prod(part.row_shape(flag)) <= _WIDEST_FLAG
    if name not in part.label_groups or not is_flagged:
        return np.full(len(rows), name in part.label_groups)
    return np.asarray(part.labels(flag).take(rows).reshape(len(rows), -1).any(axis=1))


def _class_name(column: str, value: Any) -> str:
    if value is None:
        return "(not given)"
    if column == "grasp_id" and value in GRASPS:
        return f"{value} {GRASPS[value].name.replace('_', ' ')}"
    return str(value)
