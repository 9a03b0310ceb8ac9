"""The converter of what `write` has spooled."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from hgn_converters.decoding.images import check_size
from hgn_converters.interface import Claim, Converter, ImageKind, Images, Labels, Row, Size
from hgn_converters.takes.checks import check
from hgn_converters.takes.rows import Rows, completed, sound_blocks
from hgn_converters.writing.spool import SLOT_AXES, SPLIT_PREFIX, unpacked
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field, fill_value
from hgn_schemas.manifest import SPLITS
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.splits.assignment import UNASSIGNED, Codes
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_LARGEST_OBJECT_M = 5


class Spooled(Converter):
    pictures_every_row = False

    def __init__(self, info: DatasetInfo, labels: Sequence[Field], images: Sequence[Field]) -> None:
        self._info = info
        stream = info.streams[0].name
        kinds = {field.name: ImageKind(stream, (field,)) for field in images}
        vars(self).update(label_fields=tuple(labels), image_kinds=kinds)

    def describe(self, edition: str = "") -> DatasetInfo:
        return self._info

    def claim(self, path: str) -> Claim | None:
        part, kind, key = path.removesuffix(".spooled").split("/")[-3:]
        return Claim(kind, unquote(key), part.strip("_"))

    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        rows = {key: unpacked(data) for key, data in files}

        def each(name: str) -> list[Any]:
            return [row.get(name) for row in rows.values()]

        given = {field: each(field.name) for field in self.label_fields}
        widths = _widths(given)
        values: dict[str, Any] = {
            field.name: own if field.storage == "column" else _stacked(field, own, widths)
            for field, own in given.items()
            if any(value is not None for value in own)
        }
        if any(names := each("object_names")):
            slots = widths["object"]
            values["object_names"] = [[*(own or ()), *[None] * slots][:slots] for own in names]
        splits = {
            name: [SPLITS.index(side) if side else UNASSIGNED for side in each(SPLIT_PREFIX + name)]
            for name in self._info.protocols
        }
        try:
            block = Rows(list(rows), splits, self._info.edition, **values)
            labels = completed(block, self.label_fields, self._info)
            _refuse_losses(labels, values, self.label_fields)
            check(labels)
        except DamagedMemberError as error:
            return Labels(faults=dict.fromkeys(rows, str(error)))
        sound = next(iter(sound_blocks(labels, len(rows))), Labels())
        sound.faults = labels.faults
        return sound

    def splits(self, keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
        return {}

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if self.image_kinds[kind].fields[0].storage == "colour":
            return super().read_images(kind, data, size, row)
        images: dict[str, Array] = unpacked(data)
        check_size(images[kind].shape[::-1], size)
        return images

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        mesh = Mesh(**unpacked(files["mesh"]))
        vertices, faces = np.reshape(mesh.vertices, (-1, 3)), np.reshape(mesh.faces, (-1, 3))
        if not (np.isfinite(vertices).all() and 0 <= faces.min() <= faces.max() < len(vertices)):
            raise DamagedMemberError("a face or a vertex is out of range")
        if (extent := np.ptp(vertices, axis=0).max()) > _LARGEST_OBJECT_M:
            raise DamagedMemberError(f"it is {extent:,.0f} m across; give metres")
        return mesh


def _widths(given: Mapping[Field, Sequence[Any]]) -> dict[str, int]:
    """Find the greatest length of each axis."""
    widths: dict[str, int] = {}
    for field, values in given.items():
        for shape in {np.shape(each) for each in values if each is not None}:
            for axis, size in zip(field.dims, shape, strict=True):
                widths[axis] = max(widths.get(axis, 0), size)
    return widths


def _refuse_losses(labels: Labels, given: Mapping[str, Any], fields: Sequence[Field]) -> None:
    """Fields that share a validity flag are kept together or not at all."""
    keys = labels.columns["key"]
    for field in fields:
        if field.valid and field.name in given and field.dtype.startswith("float"):
            lost = np.isfinite(given[field.name]) & np.isnan(labels.arrays[field.name])
            if (stated := given.get(field.valid)) is not None:
                lost[~stated] = False
            others = (f.name for f in fields if f.valid == field.valid and f.name in given)
            cause = f"a slot needs all or none of {', '.join(others)}"
            for row in np.flatnonzero(lost.reshape(len(keys), -1).any(axis=1)).tolist():
                labels.faults.setdefault(keys[row], cause)


def _stacked(field: Field, values: Sequence[Array | None], widths: Mapping[str, int]) -> Array:
    own = _widths({field: values})
    widest = [(widths if axis in SLOT_AXES else own)[axis] for axis in field.dims]
    stacked = np.full((len(values), *widest), fill_value(field), field.dtype)
    for row, each in enumerate(values):
        if each is not None:
            stacked[row, ...][tuple(map(slice, each.shape))] = each
    return stacked
