"""Putting an export's shuffled images back in key order, through a spool on disk."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hgn_converters.decoding.images import check_size, checked_colour
from hgn_converters.exports.source import ExportedFile
from hgn_converters.pipeline.job import digest_of, read_receipt, write_receipt
from hgn_schemas.manifest import File, ImageColumn
from hograspnet_io.store import png
from hograspnet_io.store.image_codecs import EncodedImage, encode_raster
from hograspnet_io.store.image_writer import ColumnLayout, ImageShardWriter, Shard, finish_column
from hograspnet_io.store.new_file import NewFile
from hograspnet_io.workers import Workers


class _Spooled(NamedTuple):
    """Where an image waits, ready for the store."""

    path: str
    start: int
    length: int
    width: int
    height: int


# A row's key, and its image for each column.
_Row = tuple[str, list[_Spooled | None]]


class _Spool(msgspec.Struct):
    file: File
    rows: list[_Row]


def restore_images(
    root: Path,
    staging: str,
    layouts: Sequence[ColumnLayout],
    files: Sequence[ExportedFile],
    keys: pa.Array,
    workers: Workers,
    advance: Callable[[int], None],
) -> list[ImageColumn]:
    """Write one stream's columns. A file that an earlier run spooled is not fetched again."""
    spool = partial(_spool, root, staging, layouts)
    spooled = workers.map(spool, files, lambda done: advance(done[1]))
    by_key = {key: images for rows, _ in spooled for key, images in rows}
    names = keys.to_pylist()
    if not all(name in by_key for name in names):
        raise ValueError("the files with images lack some rows")
    rows, size = [(name, by_key[name]) for name in names], layouts[0].shard_rows
    pieces = list(enumerate(rows[start : start + size] for start in range(0, len(rows), size)))
    shards = workers.map(partial(_write_shards, root, layouts), pieces)
    columns = [
        finish_column(root, layout, names, own)
        for layout, own in zip(layouts, zip(*shards, strict=True), strict=True)
    ]
    return [column for column in columns if column.count]


def _spool(
    root: Path, staging: str, layouts: Sequence[ColumnLayout], file: ExportedFile
) -> tuple[list[_Row], int]:
    names = [layout.field.name for layout in layouts]
    path = f"{staging}/{digest_of(file.entry, names)}.spool"
    if done := read_receipt(root, f"{path}.rows", _Spool):
        return done.rows, file.entry.size
    rows: list[_Row] = []
    with file.opened() as parquet, NewFile(root, path) as spool:

        def keep(image: EncodedImage | None) -> _Spooled | None:
            if image is None:
                return None
            start = spool.tell()
            spool.write(image.data)
            return _Spooled(path, start, spool.tell() - start, image.width, image.height)

        for number in range(parquet.num_row_groups):
            group = parquet.read_row_group(number, ["key", *names], use_threads=False)
            rows += (
                (row["key"], [keep(_stored(each, row[each.field.name])) for each in layouts])
                for row in group.to_pylist()
            )
        write_receipt(root, f"{path}.rows", _Spool(spool.finish(), rows))
    return rows, file.entry.size


def _stored(layout: ColumnLayout, image: Mapping[str, Any] | None) -> EncodedImage | None:
    if image is None:
        return None
    if layout.field.storage == "colour":
        return checked_colour(image["bytes"], layout.stream.size)
    width, height = png.plane_size(image["bytes"])
    check_size((width, height), layout.stream.size)
    pixels = png.decode_plane(image["bytes"], np.empty((height, width), layout.field.dtype))
    return encode_raster(layout.field, pixels)


def _write_shards(
    root: Path, layouts: Sequence[ColumnLayout], piece: tuple[int, Sequence[_Row]]
) -> list[Shard]:
    number, rows = piece
    shards = []
    for place, layout in enumerate(layouts):
        with ImageShardWriter(root, layout, number) as writer:
            for key, images in rows:
                writer.append(key, _read(root, image) if (image := images[place]) else None)
            shards.append(writer.seal())
    return shards


def _read(root: Path, image: _Spooled) -> EncodedImage:
    with open(root / image.path, "rb") as spool:
        spool.seek(image.start)
        return EncodedImage(spool.read(image.length), image.width, image.height)
