"""One part of a store from an export's files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_converters.exports.images import restore_images
from hgn_converters.exports.source import ExportedFile, OpenExport
from hgn_converters.pipeline.job import digest_of
from hgn_converters.pipeline.members import write_records
from hgn_schemas.export import ExportedPart, FileSet
from hgn_schemas.fields import Field
from hgn_schemas.manifest import ImageColumn, LabelGroup, Part, PartSplit
from hograspnet_io.hub.columns import frame_fields
from hograspnet_io.hub.features import plain, stacked
from hograspnet_io.hub.layout import UNCUT
from hograspnet_io.keys import key_order, keys_sha256
from hograspnet_io.splits.assignment import codes_of, describe_part
from hograspnet_io.store.derived import narrowed
from hograspnet_io.store.frames import frames_table, presence_field, split_field
from hograspnet_io.store.image_writer import ColumnLayout, shard_rows_for
from hograspnet_io.store.labels import Array, write_label_group
from hograspnet_io.store.tables import arrow_field, write_table
from hograspnet_io.store.writer import StoreWriter
from hograspnet_io.workers import Workers

_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class PartRequest:
    """The rows of `sets`, or those of them that are among `keys`."""

    export: OpenExport
    entry: ExportedPart
    fields: Mapping[str, Field]
    sets: Sequence[FileSet]
    keys: pa.Array | None

    @property
    def images(self) -> dict[str, list[str]]:
        chosen = {
            s: [n for n in names if n in self.fields] for s, names in self.entry.images.items()
        }
        return {stream: names for stream, names in chosen.items() if names}

    def files(self, stream: str | None) -> list[ExportedFile]:
        paths = (each.streams[stream] if stream else each.labels for each in self.sets)
        return [self.export.file(path) for own in paths for path in own]

    @property
    def size(self) -> int:
        return sum(file.entry.size for s in (None, *self.images) for file in self.files(s))

    @property
    def digest(self) -> str:
        keys = self.keys and keys_sha256(sorted(self.keys.to_pylist()))
        return digest_of(self.entry, list(self.fields), self.sets, keys)


def restore_part(
    request: PartRequest,
    writer: StoreWriter,
    staging: str,
    workers: Workers,
    advance: Callable[[int], None],
) -> Part:
    entry, info, root = request.entry, request.export.index.dataset, writer.root
    table = _labels_in_key_order(request, workers)
    advance(sum(file.entry.size for file in request.files(None)))
    keys = table["key"].combine_chunks()
    names = keys.to_pylist()
    digest, folder, version = keys_sha256(names), f"parts/{entry.name}", request.digest
    images: list[ImageColumn] = []
    for stream in (each for each in info.streams if each.name in request.images):
        layouts = [
            ColumnLayout(
                stream,
                request.fields[name],
                f"{folder}/{stream.name}_{name}-{version}",
                shard_rows_for(len(keys)),
            )
            for name in request.images[stream.name]
        ]
        files = request.files(stream.name)
        images += restore_images(root, staging, layouts, files, keys, workers, advance)
    splits = _splits(entry, table, digest)
    if len(set(names)) < len(names) or (len(keys) == entry.rows and splits != entry.splits):
        raise ValueError("its keys or splits are not those stated")
    derived = {name for each in entry.derived or () for name in each.outputs}
    left_out = entry.shapes.keys() - request.fields.keys() - derived
    return Part(
        name=entry.name,
        rows=len(keys),
        keys_sha256=digest,
        frames=write_table(root, f"{folder}/frames.parquet", _frames(request, table)),
        labels=tuple(_label_groups(request, writer, table)),
        images=tuple(images),
        splits=splits,
        members=write_records(root, entry.name, {}),
        skipped_rows=entry.skipped_rows,
        notes=entry.notes if len(keys) == entry.rows else {},
        omitted=tuple(sorted({*entry.omitted, *left_out})),
    )


def _labels_in_key_order(request: PartRequest, workers: Workers) -> pa.Table:
    table = pa.concat_tables(map(plain, workers.map(ExportedFile.table, request.files(None))))
    if len(table) != sum(each.rows for each in request.sets):
        raise ValueError("it has another number of rows")
    if request.keys:
        table = table.filter(pc.is_in(table["key"], request.keys))
    orders = list(map(key_order, table["key"].to_pylist()))
    return table.take(sorted(range(len(orders)), key=orders.__getitem__))


def _splits(entry: ExportedPart, table: pa.Table, digest: str) -> dict[str, PartSplit]:
    keys = table["key"].combine_chunks()
    return {
        protocol: describe_part(
            keys,
            codes_of(table[split_field(protocol).name].combine_chunks()),
            digest,
            stated.unsupported,
        )
        for protocol, stated in entry.splits.items()
    }


def _frames(request: PartRequest, table: pa.Table) -> pa.Table:
    absent = {
        presence_field(stream, name).name
        for stream, names in request.entry.images.items()
        for name in names
        if name not in request.fields
    }
    return frames_table(
        {
            field: pa.array(np.zeros(len(table), bool))
            if field.name in absent
            else table[field.name].cast(arrow_field(field).type)
            for field in frame_fields(
                request.export.index.dataset, request.fields, table.column_names
            )
        }
    )


def _label_groups(
    request: PartRequest, writer: StoreWriter, table: pa.Table
) -> Iterator[LabelGroup]:
    fields = request.fields
    shapes = {fields[name]: shape for name, shape in request.entry.shapes.items() if name in fields}

    def values(block: pa.Table, field: Field) -> Array:
        name = UNCUT + field.name if UNCUT + field.name in block.column_names else field.name
        found = stacked(block[name].combine_chunks())
        if found.shape[1:] != shapes[field]:
            raise ValueError(f"{name} has another shape")
        return found.astype(field.dtype, copy=False)

    derived = narrowed(request.entry.derived or (), [field.name for field in shapes])
    made_by = {name: each for each in derived for name in each.outputs}
    for record in (None, *derived):
        if own := {f: shape for f, shape in shapes.items() if made_by.get(f.name) is record}:
            # Before room is made for the stated shapes.
            for field in own:
                values(table.slice(0, 1), field)
            blocks = (
                {field.name: values(table.slice(start, _BLOCK_ROWS), field) for field in own}
                for start in range(0, len(table), _BLOCK_ROWS)
            )
            kind = record.what if record else "labels"
            path = f"parts/{request.entry.name}/{kind}-{request.digest}.zarr"
            group = write_label_group(writer.root, path, table["key"].to_pylist(), own, blocks)
            yield msgspec.structs.replace(group, derivation=record)
