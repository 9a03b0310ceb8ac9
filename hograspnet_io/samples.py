"""Assembling rows into dictionaries of arrays, in the pixels of one stream."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from hgn_schemas.fields import FIELDS
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array, Rows, padded
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store
from hograspnet_io.streams import PartImages

Sample = dict[str, Any]


class PartSamples:
    """The fields of one part. `rows` is one row or an array of rows, counted in the part."""

    def __init__(self, store: Store, part: PartReader, stream: str | None) -> None:
        self.part = part
        self._row_shapes = store.row_shapes
        streams = {each.name: each for each in store.info.streams}
        self.images = PartImages(part, store.info.streams, streams[stream]) if stream else None
        self.image_names = self.images.names if self.images else []
        self.is_cut = bool(stream and streams[stream].within)
        self.has_masks = any(part.fields[name].storage == "mask" for name in self.image_names)

    @cached_property
    def label_names(self) -> list[str]:
        """Everything but the images that every row of this part has."""
        columns = [name for name in self.part.column_names if name in self.part.fields]
        boxes = ["image_box"] * bool(self.images) + ["mask_box"] * self.has_masks
        return [*columns, *self.part.label_groups, *boxes]

    def present(self, name: str, rows: Any) -> Any:
        if self.images and name in self.image_names:
            return self.images.present(name, rows)
        known = name in self.part.label_groups or name in self.label_names
        return np.full(np.shape(rows), known or name in self.part.column_names)

    def require(self, name: str, rows: Any) -> None:
        present = self.present(name, rows)
        if not present.all():
            key = self.part.values("key", int(np.ravel(rows)[np.argmin(present)]))
            raise HgnError(
                f"{key} has no {name!r} in this stream. Keep the rows that do with "
                f".where(has_{name}=True), or convert the archive that holds it."
            )

    def label(self, name: str, rows: Any) -> Any:
        if name in self.part.label_groups:
            return self._array(name, rows)
        if name in self.part.column_names:
            value = self.part.values(name, rows)
            return value.item() if isinstance(value, np.generic) else value
        self.require(name, rows)
        assert self.images
        return self.images.box(rows) if name == "image_box" else self.images.mask_box(rows)

    def _array(self, name: str, rows: Any) -> Array:
        field, reader = self.part.fields[name], self.part.labels(name)
        shape = self._row_shapes[name]
        if isinstance(rows, int):
            values = reader.row(rows)
            if values.shape != shape:
                values = padded(field, values[None], shape)[0]
        else:
            values = padded(field, reader.take(rows), shape)
        if field.categories:
            return np.array(field.categories)[values]
        if self.is_cut and field.frame == "image":
            assert self.images
            origin = self.images.box(rows)[..., :2]
            if field.dims == FIELDS["intrinsics"].dims:
                values[..., :2, 2] -= origin
            elif field.dims[-1:] in (("uv",), ("box",)):
                values[..., :2] -= origin.reshape(*origin.shape[:-1], *[1] * (len(shape) - 1), 2)
        return values


class Samples:
    """Reads rows of a store. `names` of None stands for every field that the rows have."""

    def __init__(self, store: Store, stream: str | None) -> None:
        self.store = store
        self.stream = stream
        self._parts: dict[str, PartSamples] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Samples, (self.store, self.stream)

    def of(self, part: PartReader) -> PartSamples:
        if part.entry.name not in self._parts:
            self._parts[part.entry.name] = PartSamples(self.store, part, self.stream)
        return self._parts[part.entry.name]

    @cached_property
    def names(self) -> list[str]:
        """Every field that some row has."""
        found = {name for part in self.store.parts for name in part.label_groups}
        found |= {name for part in self.store.parts for name in self.of(part).image_names}
        fields = self.store.manifest.fields
        names = [name for name in fields if name in found or fields[name].storage == "column"]
        masks = any(self.of(part).has_masks for part in self.store.parts)
        return names + ["image_box"] * bool(self.stream) + ["mask_box"] * masks

    @cached_property
    def pasted_masks(self) -> set[str]:
        """The masks that are stored for a smaller stream than this one."""
        smaller = {each.name for each in self.store.info.streams if each.within == self.stream}
        return {
            name
            for part in self.store.parts
            for stream, name in part.image_columns
            if stream in smaller and part.fields[name].storage == "mask"
        }

    def is_image(self, name: str) -> bool:
        field = self.store.manifest.fields.get(name)
        return field is not None and field.is_image

    def present(self, name: str) -> Array:
        """Tell, for each row of the store, whether it has a field."""
        return np.concatenate(
            [self.of(part).present(name, np.arange(part.entry.rows)) for part in self.store.parts]
        )

    def one(self, row: int, names: Sequence[str] | None) -> Sample:
        reader, row = self.store.locate(row)
        part = self.of(reader)
        if names is None:
            names = part.label_names + [
                name for name in part.image_names if part.present(name, row)
            ]
        return {
            name: self._images(name, [(part, [0], [row])], 1)[0]
            if self.is_image(name)
            else part.label(name, row)
            for name in names
        }

    def many(self, rows: Rows, names: Sequence[str] | None) -> Sample:
        groups = [(self.of(part), places, own) for part, places, own in self.store.by_part(rows)]
        if names is None:
            names = [
                name
                for name in self.names
                if all(part.present(name, own).all() for part, _, own in groups)
            ]
        if not groups:
            return {name: self._nothing(name) for name in names}
        back = np.argsort(np.concatenate([places for _, places, _ in groups]))
        return {
            name: self._images(name, groups, len(rows))
            if self.is_image(name)
            else np.concatenate([part.label(name, own) for part, _, own in groups])[back]
            for name in names
        }

    def _images(self, name: str, groups: Sequence[tuple[PartSamples, Any, Any]], count: int) -> Any:
        """Decode straight into one array, or into a list where the images' sizes differ."""
        field = self.store.manifest.fields[name]
        shapes: list[tuple[int, ...]] = [()] * count
        for part, places, rows in groups:
            part.require(name, rows)
            assert part.images
            for place, row in zip(places, rows, strict=True):
                shapes[place] = part.images.shape(field, row)
        out: Any
        if len(set(shapes)) == 1:
            out = np.empty((count, *shapes[0]), field.dtype)
        else:
            out = [np.empty(shape, field.dtype) for shape in shapes]
        for part, places, rows in groups:
            assert part.images
            part.images.read(name, [int(row) for row in rows], [out[place] for place in places])
        return out

    def _nothing(self, name: str) -> Any:
        """Return no rows, with the field's type and shape."""
        if len(example := np.flatnonzero(self.present(name))[:1]):
            return self.many(example, [name])[name][:0]
        return []
