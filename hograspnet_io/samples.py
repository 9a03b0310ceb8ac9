"""Assembling rows into dictionaries of arrays, in the pixels of one stream."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from hgn_schemas.fields import DERIVED_BY, FIELDS, Field
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.store.gather import Picks
from hograspnet_io.store.labels import Array, Rows, padded
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store
from hograspnet_io.stored_images import StoredImage, as_objects, decode_many, decode_stored
from hograspnet_io.streams import PartImages

Sample = dict[str, Any]

# Past this many parts in one batch, joining a column once is worth its memory.
_FEW_PARTS = 3


class PartSamples:
    """The fields of one part. `rows` is one row or an array of rows, counted in the part."""

    def __init__(self, store: Store, part: PartReader, stream: str | None) -> None:
        self.part = part
        streams = {each.name: each for each in store.info.streams}
        self.images = PartImages(part, store.info.streams, streams[stream]) if stream else None
        self.image_names = self.images.names if self.images else []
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
            remedy = "convert the archive that holds it"
            if name in DERIVED_BY and name not in self.part.entry.omitted:
                remedy = f"run `hgn derive STORE {DERIVED_BY[name]}`"
            raise HgnError(
                f"{key} has no {name!r} in this stream. Keep the rows that do with "
                f".where(has_{name}=True), or {remedy}."
            )

    def label(self, name: str, rows: Any) -> Any:
        """Return a column of the frames table, or a box."""
        if name in self.part.column_names:
            return self.part.values(name, rows)
        if name not in self.label_names:
            self.require(name, rows)
        assert self.images
        return self.images.box(rows) if name == "image_box" else self.images.mask_box(rows)

    def stored(self, name: str, rows: Sequence[int]) -> list[StoredImage]:
        if (images := self.images and self.images.stored(name, rows)) is None:
            self.require(name, np.array(rows))
        return images or []


class Samples:
    """Reads rows of a store. `names` of None stands for every field that the rows have."""

    def __init__(self, store: Store, stream: str | None) -> None:
        self.store = store
        self.stream = stream
        self._parts: dict[str, PartSamples] = {}
        self._joined: dict[str, tuple[Array, Array | None] | None] = {}
        self._is_cut = any(each.within for each in store.info.streams if each.name == stream)
        fields = store.manifest.fields.values()
        self._in_pixels = {f.name for f in fields if f.frame == "image" and not f.is_image}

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
        part, fields = self.of(reader), self.store.manifest.fields
        if names is None:
            names = part.label_names + [n for n in part.image_names if part.present(n, row)]
        origin = part.label("image_box", row)[:2] if self._is_cut else None
        sample = {}
        for name in names:
            if name in reader.label_groups:
                values, shape = reader.labels(name).row(row), self.store.row_shapes[name]
                if values.shape != shape:
                    values = padded(fields[name], values[None], shape)[0]
                sample[name] = _named(fields[name], _moved(fields[name], values, origin))
            elif self.is_image(name):
                sample[name] = decode_stored(fields[name], part.stored(name, [row])[0])
            else:
                value = part.label(name, row)
                sample[name] = value.item() if isinstance(value, np.generic) else value
        return sample

    def many(self, rows: Rows, names: Sequence[str] | None) -> Sample:
        if names is None:
            names = self.common_names(rows)
        if not len(rows):
            return {name: self._nothing(name) for name in names}
        batch = self.fetch(rows, names)
        for name in batch.keys() & self.store.manifest.fields.keys():
            field = self.store.manifest.fields[name]
            batch[name] = (decode_many if field.is_image else _named)(field, batch[name])
        return batch

    def common_names(self, rows: Rows) -> list[str]:
        """Name the fields that every one of these rows has."""
        if not len(rows) or self._everywhere.issuperset(self.names):
            return self.names
        groups = [(self._at(place), own) for place, own in self.store.pick(rows).by_part()]
        return [
            name
            for name in self.names
            if name in self._everywhere
            or all(part.present(name, own).all() for part, own in groups)
        ]

    def fetch(self, rows: Rows, names: Sequence[str]) -> dict[str, Array]:
        """Do all the reading for one row or more. Images stay encoded, and categories numbered."""
        picks, fields = self.store.pick(rows), self.store.manifest.fields
        origin = None
        if self._is_cut and any(name in self._in_pixels for name in names):
            origin = self._column("image_box", picks)[:, :2]
        batch = {}
        for name in names:
            if name in self.store.row_shapes:
                gather = self.store.gather(name)
                for place in picks.touched - gather.having:
                    self._at(place).require(name, picks.own[picks.parts == place])
                batch[name] = _moved(fields[name], gather.take(picks), origin)
            elif self.is_image(name):
                pieces = (
                    self._at(place).stored(name, own.tolist()) for place, own in picks.by_part()
                )
                batch[name] = picks.in_order(list(map(as_objects, pieces)))
            else:
                batch[name] = self._column(name, picks)
        return batch

    def _at(self, place: int) -> PartSamples:
        return self.of(self.store.parts[place])

    @cached_property
    def _everywhere(self) -> frozenset[str]:
        """The fields that every row is known to have, with no look at single rows."""
        each = (
            frozenset(self.of(part).label_names).union(
                column.field
                for column in part.entry.images
                if (column.stream, column.count) == (self.stream, part.entry.rows)
            )
            for part in self.store.parts
        )
        return frozenset.intersection(*each)

    def _column(self, name: str, picks: Picks) -> Array:
        if len(picks.touched) > _FEW_PARTS:
            if name == "key":
                keys = {place: self.store.parts[place].column(name) for place in picks.touched}
                rows = zip(picks.parts.tolist(), picks.own.tolist(), strict=True)
                return as_objects([keys[place][row].as_py() for place, row in rows])
            if whole := self._whole(name):
                values = whole[0][picks.rows]
                return values if whole[1] is None else whole[1][values]
        return picks.in_order([self._at(place).label(name, own) for place, own in picks.by_part()])

    def _whole(self, name: str) -> tuple[Array, Array | None] | None:
        """Join a column across all parts: numbers, or codes and the text that they stand for."""
        if name not in self._joined:
            parts = [self.of(part) for part in self.store.parts]
            if not all(
                name in part.part.column_names or name in part.label_names for part in parts
            ):
                self._joined[name] = None
            elif name in parts[0].part.column_names and pa.types.is_dictionary(
                parts[0].part.column(name).type
            ):
                groups = group_rows(self.store, name)
                self._joined[name] = groups.of_row, as_objects(groups.values)
            else:
                self._joined[name] = (
                    np.concatenate([part.label(name, slice(None)) for part in parts]),
                    None,
                )
        return self._joined[name]

    def _nothing(self, name: str) -> Any:
        """Return no rows, with the field's type and shape."""
        if len(example := np.flatnonzero(self.present(name))[:1]):
            return self.many(example, [name])[name][:0]
        return []


def _named(field: Field, values: Array) -> Array:
    return np.array(field.categories)[values] if field.categories else values


def _moved(field: Field, values: Array, origin: Array | None) -> Array:
    """Take pixels of the full frame, in place, to those of an image cut at `origin`."""
    if origin is not None and field.frame == "image":
        if field.dims == FIELDS["intrinsics"].dims:
            values[..., :2, 2] -= origin
        elif field.dims[-1:] in (("uv",), ("box",)):
            values[..., :2] -= origin.reshape(*origin.shape[:-1], *[1] * (len(field.dims) - 1), 2)
    return values
