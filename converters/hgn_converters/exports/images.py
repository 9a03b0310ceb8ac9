"""Putting an export's shuffled images back in key order, through a spool on disk."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_converters.decoding.images import check_size, checked_colour
from hgn_converters.exports.source import ExportedFile
from hgn_converters.pipeline.job import digest_of
from hgn_schemas.manifest import ImageColumn
from hograspnet_io.store import png
from hograspnet_io.store.image_codecs import EncodedImage, encode_raster
from hograspnet_io.store.image_writer import ColumnLayout, ImageShardWriter, Shard, finish_column
from hograspnet_io.store.new_file import NewFile
from hograspnet_io.workers import Workers

_SPOOLED = pa.struct({"data": pa.binary(), "width": pa.int32(), "height": pa.int32()})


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
    paths = [path for path, _ in workers.map(spool, files, lambda done: advance(done[1]))]
    places = pc.index_in(keys, _joined(paths)["key"].combine_chunks())
    if places.null_count:
        raise ValueError("the files with images lack some rows")
    size = layouts[0].shard_rows
    pieces = list(enumerate(np.split(places.to_numpy(), range(size, len(keys), size))))
    shards = workers.map(partial(_write_shards, root, layouts, paths), pieces)
    names = keys.to_pylist()
    columns = [
        finish_column(root, layout, names, own)
        for layout, own in zip(layouts, zip(*shards, strict=True), strict=True)
    ]
    return [column for column in columns if column.count]


def _spool(
    root: Path, staging: str, layouts: Sequence[ColumnLayout], file: ExportedFile
) -> tuple[Path, int]:
    by_name = {layout.field.name: layout for layout in layouts}
    path = f"{staging}/{digest_of(file.entry, list(by_name))}.spool"
    if not (root / path).exists():
        schema = pa.schema({"key": pa.string()} | dict.fromkeys(by_name, _SPOOLED))
        with file.opened() as parquet, NewFile(root, path) as spool:
            with pa.ipc.new_file(spool, schema) as writer:
                for number in range(parquet.num_row_groups):
                    group = parquet.read_row_group(number, schema.names, use_threads=False)
                    columns = [
                        [_stored(layout, image) for image in group[name].to_pylist()]
                        for name, layout in by_name.items()
                    ]
                    writer.write_table(pa.table([group["key"], *columns], schema=schema))
            spool.finish()
    return root / path, file.entry.size


def _stored(layout: ColumnLayout, image: Mapping[str, Any] | None) -> EncodedImage | None:
    if image is None:
        return None
    if layout.field.storage == "colour":
        return checked_colour(image["bytes"], layout.stream.size)
    width, height = png.plane_size(image["bytes"])
    check_size((width, height), layout.stream.size)
    pixels = png.decode_plane(image["bytes"], np.empty((height, width), layout.field.dtype))
    return encode_raster(layout.field, pixels)


def _joined(paths: Sequence[Path]) -> pa.Table:
    def mapped(path: Path) -> pa.Table:
        with pa.memory_map(str(path)) as file:
            return pa.ipc.open_file(file.read_buffer()).read_all()

    return pa.concat_tables(map(mapped, paths))


def _write_shards(
    root: Path, layouts: Sequence[ColumnLayout], paths: Sequence[Path], piece: tuple[int, Any]
) -> list[Shard]:
    number, places = piece
    spooled, shards = _joined(paths), []
    for layout in layouts:
        keys, images = spooled["key"], spooled[layout.field.name]
        with ImageShardWriter(root, layout, number) as writer:
            for place in places.tolist():
                image = images[place].as_py()
                writer.append(keys[place].as_py(), image and EncodedImage(**image))
            shards.append(writer.seal())
    return shards
