"""What a view looks like in xarray: its variables, dimensions, coordinates and attributes."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import DIMENSIONS, FIELDS, Field, fill_value
from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.lazy.field_array import FieldArray
from hograspnet_io.store.labels import Array

LABELS = {
    "joint": OPENPOSE_HAND.joints,
    "xyz": ("x", "y", "z"),
    "uv": ("u", "v"),
    "channel": ("red", "green", "blue"),
    "box": ("x", "y", "width", "height"),
    "distortion_term": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
}

Wrap = Callable[[FieldArray], Any]


def labelled(
    dataset: Dataset, lazy: Wrap, *, load_columns: bool, dropped: Collection[str] = ()
) -> xr.Dataset:
    """Lay a view out over `row`. `lazy` gives the data of each variable that is not loaded."""
    fields = _fields(dataset, dropped)
    sizes, images_differ = _sizes(dataset, fields.values())
    if images_differ and "image_box" not in dropped:
        fields["image_box"] = FIELDS["image_box"]
    variables: dict[str, xr.Variable[Any, Any, Any]] = {}
    coordinates: dict[str, Any] = {}
    for name, field in fields.items():
        is_column = field.storage == "column"
        if is_column and load_columns and name != "key":
            data = _column(dataset, field)
        else:
            row_shape = tuple(sizes[dimension] for dimension in field.dims)
            fill = field.categories[0] if field.categories else fill_value(field)
            data = lazy(FieldArray(dataset, name, row_shape, _dtype(dataset, field), fill))
        attributes = _attributes(field, dataset.info)
        if field.is_image and images_differ:
            attributes["padding"] = "Zeros beyond each row's width and height in `image_box`."
        # Without `fastpath`, xarray makes a new string for every row of a text column.
        variable = xr.Variable(("row", *field.dims), data, attributes, fastpath=True)
        (coordinates if is_column else variables)[name] = variable
    dimensions = {dimension for field in fields.values() for dimension in field.dims}
    coordinates = _indexes(dataset, dimensions, dropped) | coordinates
    return xr.Dataset(variables, coordinates, _dataset_attributes(dataset))


def _fields(dataset: Dataset, dropped: Collection[str]) -> dict[str, Field]:
    """The selection, or else all that every row has; and the scalar columns in either case."""
    declared = dataclasses.replace(dataset, selection=None).fields
    wanted = {name: field for name, field in declared.items() if field.storage == "column"}
    wanted |= dataset.fields
    selection = dataset.selection or ()
    wanted |= {name: _undeclared(name) for name in selection if name not in wanted}
    fields = {}
    for name in (name for name in wanted if name not in dropped):
        present = dataset.samples.present(name)
        if present.all() or (present := present[dataset.store_rows]).all():
            fields[name] = wanted[name]
        elif name in selection:
            key = dataset.select("key")[int(present.argmin())]["key"]
            raise HgnError(
                f"{np.count_nonzero(~present):,} of {len(dataset):,} rows have no {name!r} in this "
                f"stream, such as {key}. Keep the rows that do with .where(has_{name}=True), or "
                "convert the archive that holds it."
            )
    return fields


def _undeclared(name: str) -> Field:
    """Describe a column that the store adds to the frames table, such as `split_s0`."""
    kinds: dict[str, Any] = {"split": "string", "has": "bool"}
    return Field("column", name, kinds.get(name.partition("_")[0], "int32"), (), "")


def _sizes(dataset: Dataset, fields: Iterable[Field]) -> tuple[dict[str, int], bool]:
    """Give each dimension its widest size, and tell whether the images' sizes differ."""
    sizes, images_differ = dict(DIMENSIONS), False
    for field in fields:
        if field.storage == "array":
            for name, size in zip(field.dims, dataset.store.row_shapes[field.name], strict=True):
                sizes[name] = max(size, sizes.get(name, 0))
        elif field.is_image and "x" not in sizes:
            (sizes["x"], sizes["y"]), images_differ = _image_size(dataset)
    return sizes, images_differ


def _image_size(dataset: Dataset) -> tuple[tuple[int, int], bool]:
    stream = next(each for each in dataset.info.streams if each.name == dataset.samples.stream)
    if stream.size or not len(dataset):
        return stream.size or (0, 0), False
    sizes = dataset.select("image_box").read(slice(None))["image_box"][:, 2:]
    width, height = sizes.max(axis=0)
    return (int(width), int(height)), bool((sizes != (width, height)).any())


def _column(dataset: Dataset, field: Field) -> Array:
    if not len(dataset):
        return np.empty(0, _declared_dtype(field))
    return np.asarray(dataset.select(field.name).read(slice(None))[field.name])


def _dtype(dataset: Dataset, field: Field) -> np.dtype[Any]:
    declared = _declared_dtype(field)
    if field.storage == "column" and declared.kind in "iub":
        # Only the values tell whether there are nulls, which need a wider type.
        return _column(dataset, field).dtype
    return declared


def _declared_dtype(field: Field) -> np.dtype[Any]:
    if field.categories:
        return np.array(field.categories).dtype
    return np.dtype(object if field.dtype in ("string", "binary") else field.dtype)


def _indexes(dataset: Dataset, dimensions: set[str], dropped: Collection[str]) -> dict[str, Any]:
    labels = dict(LABELS)
    if skeleton := dataset.info.native_skeleton:
        labels["native_joint"] = skeleton.joints
    is_whole = len(dataset) == len(dataset.store)
    rows = pd.RangeIndex(len(dataset)) if is_whole else dataset.store_rows.astype(np.int64)
    indexes: dict[str, Any] = {"row": ("row", rows, {"description": "Position in the store."})}
    indexes |= {name: list(labels[name]) for name in labels if name in dimensions}
    return {name: index for name, index in indexes.items() if name not in dropped}


def _attributes(field: Field, info: DatasetInfo) -> dict[str, str]:
    facts = {
        "description": field.description,
        "units": field.unit,
        "frame": field.frame,
        "valid": field.valid,
        "definition": info.definitions.get(field.name),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _dataset_attributes(dataset: Dataset) -> dict[str, str]:
    info = dataset.info
    facts = {
        "title": info.title,
        "licence": info.licence,
        "citation": info.citation,
        "conventions": info.conventions,
        "stream": dataset.samples.stream,
    }
    return {name: fact for name, fact in facts.items() if fact}
