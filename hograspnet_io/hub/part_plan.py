"""Cutting one part's rows into files, and naming those by what they will hold."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_schemas.export import EXPORT_VERSION, ExportedPart, FileSet
from hgn_schemas.manifest import SPLITS
from hograspnet_io.hub import layout
from hograspnet_io.hub.choice import Choice, stored_images
from hograspnet_io.hub.columns import image_columns, label_columns
from hograspnet_io.hub.features import Column
from hograspnet_io.hub.items import Item
from hograspnet_io.hub.row_files import RowFile
from hograspnet_io.keys import key_seeds, keys_sha256
from hograspnet_io.loading.draws import permutation
from hograspnet_io.splits.assignment import UNASSIGNED, codes_of, describe_part
from hograspnet_io.store.derived import derivations, narrowed, own_groups
from hograspnet_io.store.frames import box_fields, presence_field, split_field
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store

_FILE_ROWS = 2048
_GROUP_BYTES = 32_000_000
_GROUP_ROWS_WITH_IMAGES, _GROUP_ROWS = 100, 512
_SCALAR_BYTES, _FOOTER_BYTES = 4, 20_000
# Deflate shrinks by 1,032 times at the most, so an empty mask takes more than it does in Blosc.
_PIXELS_A_BYTE = 200


class PartPlan(NamedTuple):
    """`columns` and `items` go by stream, with None for the files that have no images."""

    entry: ExportedPart
    columns: dict[str | None, list[Column]]
    items: dict[str | None, list[Item]]


def plan_part(choice: Choice, part: PartReader, rows: Rows) -> PartPlan:
    return _Planner(choice, part, rows).plan()


class _Planner:
    def __init__(self, choice: Choice, part: PartReader, rows: Rows) -> None:
        self._choice, self._part, self._rows = choice, part, rows
        self._info = choice.view.info
        alone = msgspec.structs.replace(
            choice.view.store.manifest, parts=(part.entry,), sources=(), objects={}
        )
        self._store = Store(part.files, alone)
        self._images = {s: stored_images(part, rows, s, choice.fields) for s in choice.streams}
        kept = {presence_field(s, name).name for s in self._images for name in self._images[s]}
        self._absent = frozenset(presence_field(*pair).name for pair in part.image_columns) - kept
        self._codes = {
            protocol: codes_of(part.column(split_field(protocol).name))[rows]
            for protocol in self._info.protocols
        }
        self._digests: dict[str, str] = {}

    def plan(self) -> PartPlan:
        choice, part, info = self._choice, self._part, self._info
        shapes = {name: part.row_shape(name) for name in choice.fields if name in part.label_groups}
        facts = info, choice.fields, part.column_names, shapes
        columns: dict[str | None, list[Column]] = {None: label_columns(*facts, choice.label_stream)}
        columns |= {stream: image_columns(*facts, own) for stream, own in self._images.items()}
        groups = list(self._memberships())
        files = {stream: self._files(stream, own, groups) for stream, own in columns.items()}
        sets = []
        for place, (splits, rows) in enumerate(groups):
            paths = {stream: tuple(item.path for item in files[stream][place]) for stream in files}
            by_stream = {stream: paths[stream] for stream in choice.streams}
            sets.append(FileSet(splits, len(rows), paths[None], by_stream))
        keys = part.column("key").take(self._rows)
        digest = keys_sha256(keys.to_pylist())
        sourced = {name for group in own_groups(part.entry) for name in group.arrays}
        entry = ExportedPart(
            name=part.entry.name,
            rows=len(keys),
            keys_sha256=digest,
            shapes=shapes,
            images={stream: tuple(names) for stream, names in self._images.items()},
            splits={
                protocol: describe_part(
                    keys, codes, digest, part.entry.splits[protocol].unsupported
                )
                for protocol, codes in self._codes.items()
            },
            sets=tuple(sets),
            notes=part.entry.notes,
            omitted=tuple(sorted({*part.entry.omitted, *(sourced - shapes.keys())})),
            skipped_rows=part.entry.skipped_rows,
            derived=narrowed(derivations(part.entry).values(), shapes) or msgspec.UNSET,
        )
        items = {stream: [item for own in files[stream] for item in own] for stream in files}
        return PartPlan(entry, columns, items)

    def _memberships(self) -> Iterator[tuple[dict[str, Any], Rows]]:
        """Yield the rows that share all their splits, shuffled."""
        joined = np.zeros(len(self._rows), np.int64)
        for codes in self._codes.values():
            joined = np.unique(joined * (UNASSIGNED + 1) + codes, return_inverse=True)[1]
        order = permutation(key_seeds([self._part.entry.name])[0], len(joined))
        for membership in range(joined.max() + 1):
            own = order[joined[order] == membership]
            first = {protocol: codes[own[0]] for protocol, codes in self._codes.items()}
            splits = {p: SPLITS[code] for p, code in first.items() if code != UNASSIGNED}
            yield splits, self._rows[own].astype(np.uint32)

    def _files(
        self, stream: str | None, columns: Sequence[Column], groups: Sequence[tuple[Any, Rows]]
    ) -> list[list[Item]]:
        pixels = stream or self._choice.label_stream
        folder = layout.folder_of(stream, self._part.entry.name, self._digest(pixels, columns))
        sizes, sets = self._row_sizes(stream, columns), []
        group_rows = _GROUP_ROWS_WITH_IMAGES if stream else _GROUP_ROWS
        for splits, rows in groups:
            items = []
            for number, own in enumerate(_cut(rows, sizes, self._choice.file_bytes, _FILE_ROWS)):
                path = f"{folder}/{layout.file_name(self._codes, splits, number)}"
                row_groups = _cut(own, sizes, _GROUP_BYTES, group_rows)
                write = RowFile(path, self._store, pixels, columns, self._absent, row_groups)
                items.append(Item(path, int(sizes[own].sum()) + _FOOTER_BYTES, write))
            sets.append(items)
        return sets

    def _row_sizes(self, stream: str | None, columns: Sequence[Column]) -> Array:
        sizes = np.zeros(self._part.entry.rows, np.int64)
        for column in columns:
            field = column.field
            if stream and field.is_image:
                reader = self._part.images(stream, field.name)
                sizes += reader.lengths
                if field.storage != "colour":
                    sizes += reader.widths * reader.heights // _PIXELS_A_BYTE
            elif column.shape:
                sizes += math.prod(column.shape) * np.dtype(field.dtype).itemsize
            else:
                sizes += _SCALAR_BYTES
        return sizes

    def _digest(self, stream: str | None, columns: Sequence[Column]) -> str:
        """Cover all that decides these files' content, and nothing else of the store."""
        part, sources = self._part, []
        for column in columns:
            name = column.field.name
            if stream and column.field.is_image:
                stored = part.image_columns[stream, name]
                sources += [file.sha256 for file in (stored.index, *stored.shards)]
            elif name in part.label_groups:
                sources.append(part.label_groups[name].arrays[name].shard.sha256)
            elif name in part.column_names and name not in self._absent:
                sources.append(self._column_digest(name))
        for each in self._info.streams:
            if each.name == stream:
                sources += [self._column_digest(side.name) for side in box_fields(each)]
        features = [(column.field.name, column.embedded) for column in columns]
        return layout.digest_of(
            EXPORT_VERSION,
            self._choice.file_bytes,
            stream,
            part.entry.keys_sha256,
            features,
            sources,
        )

    def _column_digest(self, name: str) -> str:
        if name not in self._digests:
            texts = self._part.column(name).take(self._rows).cast(pa.string()).fill_null("\0")
            lines = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")
            self._digests[name] = hashlib.sha256(lines[0].as_buffer()).hexdigest()
        return self._digests[name]


def _cut(rows: Rows, sizes: Array, most_bytes: int, most_rows: int) -> list[Rows]:
    """Cut shuffled rows into even pieces, which then have about equal sizes."""
    count = max(math.ceil(sizes[rows].sum() / most_bytes), math.ceil(len(rows) / most_rows))
    return np.array_split(rows, min(count, len(rows)))
