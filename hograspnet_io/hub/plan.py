"""Every file of an export, worked out without reading a pixel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec

from hgn_schemas.export import Export
from hgn_schemas.manifest import File, SplitManifest, files_in
from hograspnet_io.hub import layout
from hograspnet_io.hub.choice import Choice
from hograspnet_io.hub.features import ANY_LENGTH, Column
from hograspnet_io.hub.items import Item
from hograspnet_io.hub.part_plan import PartPlan, plan_part
from hograspnet_io.hub.side_files import public_manifest, side_files
from hograspnet_io.store.manifest_file import MANIFEST, encode_manifest


@dataclass(frozen=True)
class Plan:
    """`index` has no `files` yet.

    Attributes:
        columns: of all parts' files together, by stream or None.
        roots: small files whose names stay from one version to the next.
    """

    choice: Choice
    index: Export
    protocols: Mapping[str, SplitManifest]
    columns: Mapping[str | None, Sequence[Column]]
    items: Sequence[Item]
    roots: Mapping[str, bytes]

    @classmethod
    def of(cls, choice: Choice) -> Self:
        store = choice.view.store
        parts = [plan_part(choice, *part) for part in choice.parts]
        side = side_files(choice, [part.entry for part in parts])
        items = [item for part in parts for own in part.items.values() for item in own]
        items += side.items
        roots = {layout.LICENCE: f"{store.info.title}: {store.info.licence}\n".encode()}
        if choice.zarr:
            manifest = public_manifest(choice, side)
            items += (Item.copy_of(store.files, file) for file in files_in(manifest.parts))
            roots[MANIFEST] = encode_manifest(manifest)
        used = {name for part in parts for name in part.entry.shapes}
        used |= {name for part in parts for names in part.entry.images.values() for name in names}
        index = Export(
            content="",
            converter=store.manifest.converter,
            dataset=store.info,
            fields={n: f for n, f in choice.fields.items() if n in used or f.storage == "column"},
            store_rows=choice.store_rows,
            streams=choice.streams,
            label_stream=choice.label_stream,
            parts=tuple(part.entry for part in parts),
            splits=side.splits,
            split_members=side.split_members,
            objects=store.manifest.objects,
            subjects=side.subjects,
            files=(),
        )
        index = msgspec.structs.replace(index, content=layout.digest_of(index, roots))
        columns = {stream: _joined(parts, stream) for stream in (None, *choice.streams)}
        return cls(choice, index, side.protocols, columns, items, roots)

    def index_of(self, files: Sequence[File]) -> bytes:
        listed = tuple(sorted(files, key=lambda file: file.path))
        return msgspec.json.encode(msgspec.structs.replace(self.index, files=listed)) + b"\n"


def _joined(parts: Sequence[PartPlan], stream: str | None) -> list[Column]:
    """Parts keep their own widths, so that a wider one changes no other's files."""
    joined: dict[str, Column] = {}
    for part in sorted(parts, key=lambda part: -len(part.columns[stream])):
        for column in part.columns[stream]:
            lengths = zip(joined.get(column.field.name, column).shape, column.shape, strict=True)
            shape = tuple(one if one == other else ANY_LENGTH for one, other in lengths)
            joined[column.field.name] = column._replace(shape=shape)
    return list(joined.values())
