"""The converter of what `write` has spooled."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from hgn_converters.decoding.images import check_size
from hgn_converters.interface import Claim, Converter, ImageKind, Images, Labels, Row, Size
from hgn_converters.takes.checks import check
from hgn_converters.takes.rows import Rows, completed, sound_blocks
from hgn_converters.writing.spool import SPLIT_PREFIX, unpacked
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field, fill_value
from hgn_schemas.manifest import SPLITS
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.splits.assignment import UNASSIGNED, Codes
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh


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

        values: dict[str, Any] = {}
        for field in self.label_fields:
            own = each(field.name)
            if any(value is not None for value in own):
                values[field.name] = own if field.storage == "column" else _stacked(field, own)
        if any(names := each("object_names")):
            slots = max(len(own or ()) for own in names)
            values["object_names"] = [[*(own or ()), *[None] * slots][:slots] for own in names]
        splits = {
            name: [SPLITS.index(side) if side else UNASSIGNED for side in each(SPLIT_PREFIX + name)]
            for name in self._info.protocols
        }
        try:
            block = Rows(list(rows), splits, self._info.edition, **values)
            labels = completed(block, self.label_fields, self._info)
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
        return mesh


def _stacked(field: Field, values: Sequence[Array | None]) -> Array:
    widest = np.max([each.shape for each in values if each is not None], axis=0).astype(int)
    stacked = np.full((len(values), *widest), fill_value(field), field.dtype)
    for row, each in enumerate(values):
        if each is not None:
            stacked[row, ...][tuple(map(slice, each.shape))] = each
    return stacked
