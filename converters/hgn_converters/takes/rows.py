"""Blocks of rows as a converter gives them, and all that follows from what it gives."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from hgn_converters.interface import Labels
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import DIMENSIONS, FIELDS, Field, fill_value
from hograspnet_io import geometry
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.keys import key_order
from hograspnet_io.splits.assignment import UNASSIGNED
from hograspnet_io.store.labels import Array

_PIXELS_OF = {"joints_3d": "joints_2d", "native_joints_3d": "native_joints_2d"}
_FOLLOWERS = {
    **{name: (pixels,) for name, pixels in _PIXELS_OF.items()},
    "camera_from_hand": ("mano_root", "hand_scale"),
    "camera_from_object": ("object_ids", "object_name"),
}


def declared(names: str, *own: Field) -> tuple[Field, ...]:
    """Declare standard fields by name, one's own, and those that `Rows` adds to them."""
    wanted = {"key", *names.split()}
    wanted |= {follower for name in wanted for follower in _FOLLOWERS.get(name, ())}
    wanted |= {field.valid for field in (*map(FIELDS.__getitem__, wanted), *own)}
    return (*(field for name, field in FIELDS.items() if name in wanted), *own)


class Rows:
    """Values by field, each for every row or once for all. NaN stands for what is missing.

    Validity fields, 2D joints, `mano_root` and `hand_scale` are filled in. Objects are given by
    `object_names`, a name for each slot.

    Args:
        splits: for each protocol, `TRAIN`, `VAL`, `TEST` or `UNASSIGNED`, or why it has none.
    """

    def __init__(
        self, keys: Sequence[str], splits: Mapping[str, Any], edition: str = "", **values: Any
    ) -> None:
        self.keys, self.splits, self.edition = keys, splits, edition
        self.values = {name: value for name, value in values.items() if value is not None}

    @classmethod
    def of_view(
        cls,
        sequence: str,
        camera: str,
        frames: Iterable[int],
        splits: Mapping[str, Any],
        /,
        **values: Any,
    ) -> Self:
        """Name the rows `sequence/camera/frame`."""
        numbers = list(map(int, frames))
        keys = [f"{sequence}/{camera}/{number}" for number in numbers]
        return cls(keys, splits, sequence=sequence, camera=camera, frame=numbers, **values)


def completed(rows: Rows, fields: Sequence[Field], info: DatasetInfo) -> Labels:
    """Return every row, with the faults of those that are unsound. Arrays may be broadcast."""
    by_name, count = {field.name: field for field in fields}, len(rows.keys)
    labels = Labels(columns={"key": list(rows.keys)}, editions={rows.edition})
    values = dict(rows.values)
    if "object_names" in values:
        values = _numbered(values.pop("object_names"), count, info, labels.objects) | values
        if "object_id" not in by_name:
            del values["object_id"]
    if undeclared := values.keys() - by_name.keys():
        raise NotImplementedError(f"The converter gives {', '.join(undeclared)} undeclared.")
    for name, field in by_name.items():
        if field.storage == "array" and name in values:
            labels.arrays[name] = _as_array(field, values[name], count)
        elif field.storage == "column" and name != "key":
            labels.columns[name] = _as_column(name, values.get(name), count)
    _add_followers(labels.arrays)
    _mark_missing(labels, by_name)
    for name in info.protocols:
        codes = rows.splits.get(name, UNASSIGNED)
        is_reason = isinstance(codes, str)
        labels.splits[name] = codes if is_reason else np.broadcast_to(np.int8(codes), count)
    subjects = filter(None, labels.columns.get("subject", ()))
    labels.subjects = {subject: {} for subject in subjects}
    return labels


def sound_blocks(labels: Labels, size: int) -> Iterable[Labels]:
    """Yield the rows that have no fault, in the store's order."""
    keys = labels.columns["key"]
    kept = [n for n, key in enumerate(keys) if key not in labels.faults]
    kept.sort(key=lambda n: key_order(keys[n]))
    for start in range(0, len(kept), size):
        own = kept[start : start + size]
        yield Labels(
            columns={name: [each[n] for n in own] for name, each in labels.columns.items()},
            arrays={name: each[own] for name, each in labels.arrays.items()},
            splits={p: c if isinstance(c, str) else c[own] for p, c in labels.splits.items()},
            subjects=labels.subjects,
            editions=labels.editions,
            objects=labels.objects,
        )


def _numbered(
    names: Any, count: int, info: DatasetInfo, unlisted: dict[int, str]
) -> dict[str, Any]:
    """An object that the dataset does not list is numbered by its name, alike in every job."""
    slots = np.array(names, object)
    slots = np.broadcast_to(slots, (count, slots.shape[-1]))
    numbers = {name: number for number, name in info.objects.items()}
    for name in set(slots.flat) - {*numbers, None}:
        numbers[name] = zlib.crc32(name.encode()) >> 1
        unlisted[numbers[name]] = name
    none = fill_value(FIELDS["object_ids"])
    return {
        "object_ids": np.reshape([numbers.get(name, none) for name in slots.flat], slots.shape),
        "object_name": slots[:, 0].tolist(),
        "object_id": list(map(numbers.get, slots[:, 0])),
    }


def _as_column(name: str, values: Any, count: int) -> list[Any]:
    values = values.tolist() if isinstance(values, np.ndarray | np.generic) else values
    if not isinstance(values, list | tuple | range):
        return [values] * count
    if len(values) != count:
        raise DamagedMemberError(f"it gives {name} for {len(values):,} of {count:,} rows")
    return list(values)


def _as_array(field: Field, values: Any, count: int) -> Array:
    values = np.asarray(values)
    if field.categories and values.dtype.kind in "UO":
        values = np.vectorize(field.categories.index, otypes=[field.dtype])(values)
    own = values.shape[values.ndim - len(field.dims) :]
    wanted = [DIMENSIONS.get(name, size) for name, size in zip(field.dims, own, strict=False)]
    if list(own) != wanted or values.shape not in (own, (count, *own)):
        dims = " x ".join(str(DIMENSIONS.get(name, name)) for name in field.dims)
        raise DamagedMemberError(
            f"it gives {field.name} of shape {values.shape}, for {count:,} rows of {dims}"
        )
    return np.broadcast_to(values.astype(field.dtype, copy=False), (count, *own))


def _add_followers(arrays: dict[str, Array]) -> None:
    def lacks(name: str) -> bool:
        return name not in arrays or bool(np.isnan(arrays[name]).any())

    def fill(name: str, values: Array) -> None:
        given = arrays.setdefault(name, values)
        if given is not values:
            absent = np.isnan(given).all(axis=tuple(range(2, given.ndim)), keepdims=True)
            arrays[name] = np.where(absent, values, given).astype(given.dtype)

    for name, pixels in _PIXELS_OF.items():
        if {name, "intrinsics"} <= arrays.keys() and lacks(pixels):
            lenses = arrays["intrinsics"], arrays.get("distortion")
            fill(pixels, geometry.pixels_of(arrays[name], *lenses))
    if (placed := arrays.get("camera_from_hand")) is not None:
        if lacks("mano_root"):
            turns = geometry.nearest_rotation(placed[..., :3, :3])
            fill("mano_root", geometry.axis_angle_from_rotation(turns))
        fill("hand_scale", np.ones(placed.shape[:2]))


def _mark_missing(labels: Labels, fields: Mapping[str, Field]) -> None:
    """A slot is valid where all that it guards is finite. Half a value is a fault."""
    arrays, keys = labels.arrays, labels.columns["key"]
    floats = [fields[name] for name, values in arrays.items() if values.dtype.kind == "f"]
    for field in floats:
        values = arrays[field.name]
        depth = len(fields[field.valid].dims) if field.valid else 0
        finite = np.isfinite(values).reshape(*values.shape[: depth + 1], -1)
        whole = np.asarray(finite.all(axis=-1))
        if not field.valid:
            broken = ~whole
        else:
            # A matrix's last row is there even if the rest is not.
            stated = finite[..., : -4 if field.dims[-1:] == ("matrix_col",) else None]
            broken = ~whole & stated.any(axis=-1) & arrays.get(field.valid, True)
            arrays[field.valid] = whole & arrays.get(field.valid, True)
        for row in np.flatnonzero(broken.reshape(len(keys), -1).any(axis=1)).tolist():
            labels.faults.setdefault(keys[row], f"{field.name} of {keys[row]} is not finite")
    for field in floats:
        if field.valid and not (valid := arrays[field.valid]).all():
            arrays[field.name] = arrays[field.name].copy()
            arrays[field.name][~valid] = np.nan
