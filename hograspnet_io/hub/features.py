"""Columns as `datasets` and Arrow type them, derived from the field declarations."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field
from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.store.labels import Array

# `datasets` takes a column for an image only if it has exactly this type.
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
ANY_LENGTH = -1
_MOST_CLASSES = 1000


class Column(NamedTuple):
    """`classes` names the integers 0, 1, ... of a `ClassLabel`."""

    field: Field
    shape: tuple[int, ...] = ()
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, field: Field, info: DatasetInfo, shape: Sequence[int] = ()) -> Column:
        return cls(field, tuple(shape), field.categories or _classes(field.name, info))

    @property
    def arrow_type(self) -> pa.DataType:
        if self.field.is_image:
            return IMAGE
        kind = pa.type_for_alias("int64" if self.classes else self.field.dtype)
        for length in _list_lengths(self.shape):
            kind = pa.list_(kind, length)
        return kind

    @property
    def arrow_field(self) -> pa.Field:
        """Name the extension type of `datasets`, which other readers take for plain lists."""
        extension = self._tensor and {
            "ARROW:extension:name": f"datasets.features.features.Array{len(self.shape)}D"
            "ExtensionType",
            "ARROW:extension:metadata": json.dumps(list(self._tensor.values())),
        }
        return pa.field(self.field.name, self.arrow_type, metadata=extension)

    @property
    def embedded(self) -> dict[str, Any]:
        """The feature as a Parquet file's metadata spells it."""
        if self._tensor:
            return {**self._tensor, "_type": f"Array{len(self.shape)}D"}
        feature: dict[str, Any] = {"dtype": self.field.dtype, "_type": "Value"}
        if self.field.is_image:
            feature = {**self._image_options, "_type": "Image"}
        elif self.classes:
            feature = {"names": self.classes, "_type": "ClassLabel"}
        for length in _list_lengths(self.shape):
            feature = {"feature": feature, "length": length, "_type": "List"}
        return feature

    @property
    def in_card(self) -> dict[str, Any]:
        """The feature as a card spells it. `datasets` goes by the order of the keys."""
        if self._tensor:
            return {"name": self.field.name, "dtype": {f"array{len(self.shape)}_d": self._tensor}}
        kind: Any = self.field.dtype
        if self.field.is_image:
            kind = {"image": self._image_options} if self._image_options else "image"
        elif self.classes:
            names = {str(number): name for number, name in enumerate(self.classes)}
            kind = {"class_label": {"names": names}}
        feature = {"dtype": kind}
        for length in _list_lengths(self.shape):
            feature = {"list": feature} | ({} if length == ANY_LENGTH else {"length": length})
        return {"name": self.field.name, **feature}

    @property
    def _tensor(self) -> dict[str, Any] | None:
        """The arguments of `Array2D` to `Array5D`, whose first axis alone may vary."""
        if self.classes or not 2 <= len(self.shape) <= 5 or ANY_LENGTH in self.shape[1:]:
            return None
        shape = [None if length == ANY_LENGTH else length for length in self.shape]
        return {"shape": shape, "dtype": self.field.dtype}

    @property
    def _image_options(self) -> dict[str, str]:
        # A source's PNG may be grey or have alpha. Any mode would clip depth.
        return {"mode": "RGB"} if self.field.storage == "colour" else {}


def _list_lengths(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Never nest lists of fixed size.

    pyarrow 27 takes and filters a slice of those wrongly, with no error, and `datasets` has it do
    so when it shuffles or filters a stream.
    """
    return shape if len(shape) == 1 else (ANY_LENGTH,) * len(shape)


def _classes(name: str, info: DatasetInfo) -> tuple[str, ...]:
    """Keep the source's numbers as the classes' own, so that both mean the same."""
    names: Mapping[int, str] = {}
    if name == "grasp_id":
        names = {grasp.id: grasp.name for grasp in GRASPS.values()}
    elif name == "object_id":
        names = info.objects
    if not names or min(names) < 0 or max(names) > _MOST_CLASSES:
        return ()
    classes = tuple(names.get(number, f"unused_{number}") for number in range(max(names) + 1))
    return classes if len(set(classes)) == len(classes) else ()


def schema_of(columns: Sequence[Column]) -> pa.Schema:
    features = {column.field.name: column.embedded for column in columns}
    return pa.schema(
        [column.arrow_field for column in columns],
        {"huggingface": json.dumps({"info": {"features": features}})},
    )


def nested(values: Array) -> pa.Array:
    """Turn (rows, ...) into the lists of `Column.arrow_type`, with no copy."""
    items = pa.array(values.ravel())
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(items, values.shape[1])
    for axis in range(values.ndim - 1, 0, -1):
        starts = np.arange(math.prod(values.shape[:axis]) + 1) * values.shape[axis]
        items = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), items)
    return items


def plain(table: pa.Table) -> pa.Table:
    """Take off the extension types of `datasets`, which run Python for every slice."""
    kinds = (getattr(kind, "storage_type", kind) for kind in table.schema.types)
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def stacked(lists: pa.Array) -> Array:
    """Undo `nested`. Raises ValueError if the rows differ in shape."""
    shape = [len(lists)]
    while pa.types.is_nested(lists.type):
        lengths = lists.value_lengths().to_numpy(zero_copy_only=False)
        if lists.null_count or (lengths != lengths[0]).any():
            raise ValueError("its rows differ in shape")
        shape.append(int(lengths[0]))
        lists = lists.flatten()
    assert len(lists) == math.prod(shape)
    return np.array(lists.to_numpy(zero_copy_only=False)).reshape(shape)
