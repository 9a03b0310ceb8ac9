"""Writing an image column, one shard at a time, so that shards can be written in parallel."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import google_crc32c
import msgspec
import numpy as np
import pyarrow as pa

from hgn_schemas.dataset import Stream
from hgn_schemas.fields import Field
from hgn_schemas.manifest import File, ImageColumn
from hograspnet_io.store import zarr_layout
from hograspnet_io.store.image_codecs import EncodedImage, blosc_metadata
from hograspnet_io.store.new_file import NewFile

# A length of 0 marks a row with no image.
INDEX_ENTRY = np.dtype(
    [("offset", "<u8"), ("length", "<u4"), ("crc32c", "<u4"), ("width", "<u4"), ("height", "<u4")]
)
_ARROW_SCHEMA = pa.schema([("key", pa.string()), ("crc32c", pa.uint32()), ("data", pa.binary())])
_ARROW_BATCH_BYTES = 4 << 20


def shard_rows_for(rows: int) -> int:
    """Aim at eight shards a column: enough to share out, and few files. Workers play no part."""
    return min(max(math.ceil(rows / 8), 64), 2048, rows)


class ColumnLayout(NamedTuple):
    """Where a column's files go. `stem` is its store path, without a suffix."""

    stream: Stream
    field: Field
    stem: str
    shard_rows: int

    @property
    def container(self) -> Literal["zarr", "arrow"]:
        return "zarr" if self.stream.size and self.field.storage != "colour" else "arrow"

    @property
    def path(self) -> str:
        return f"{self.stem}.zarr" if self.container == "zarr" else self.stem

    def shard_path(self, number: int) -> str:
        if self.container == "zarr":
            return zarr_layout.shard_path(self.path, self.field, number)
        return f"{self.path}/{number:05d}.arrow"


class Shard(msgspec.Struct, frozen=True):
    """A written shard, with one `INDEX_ENTRY` for each of its rows."""

    file: File
    index: bytes


class ImageShardWriter(NewFile):
    """Takes the images of consecutive rows, then `seal` finishes the shard."""

    def __init__(self, root: Path, layout: ColumnLayout, number: int) -> None:
        super().__init__(root, layout.shard_path(number))
        self._entries: list[tuple[int, int, int, int, int]] = []
        self._batch: list[tuple[str, int | None, bytes | None]] = []
        self._batch_bytes = 0
        self._zarr = self._arrow = None
        if layout.container == "zarr":
            self._zarr = zarr_layout.ShardWriter(self, layout.shard_rows)
        else:
            self._arrow = pa.ipc.new_file(self, _ARROW_SCHEMA)

    def append(self, key: str, image: EncodedImage | None) -> None:
        data, width, height = image or (b"", 0, 0)
        crc32c = google_crc32c.value(data)
        offset = 0
        if not self._zarr:
            self._batch.append((key, crc32c, data) if image else (key, None, None))
            self._batch_bytes += len(data)
            if self._batch_bytes >= _ARROW_BATCH_BYTES:
                self._write_batch()
        elif image:
            offset = self._zarr.put(len(self._entries), data, crc32c)
        self._entries.append((offset, len(data), crc32c, width, height))

    def seal(self) -> Shard:
        index = np.array(self._entries, INDEX_ENTRY)
        if self._zarr:
            return Shard(self._zarr.finish(), index.tobytes())
        assert self._arrow
        self._write_batch()
        self._arrow.close()
        file = self.finish()
        index["offset"] = _arrow_offsets(self._root / file.path)
        return Shard(file, index.tobytes())

    def _write_batch(self) -> None:
        assert self._arrow
        if self._batch:
            columns = list(zip(*self._batch, strict=True))
            self._arrow.write_batch(pa.record_batch(columns, schema=_ARROW_SCHEMA))
        self._batch, self._batch_bytes = [], 0


def _arrow_offsets(path: Path) -> list[int]:
    """Ask Arrow where each image lies in the file, rather than assume its padding."""
    with pa.memory_map(str(path)) as mapped:
        whole = mapped.read_buffer()
    offsets: list[int] = []
    for chunk in pa.ipc.open_file(whole).read_all()["data"].chunks:
        _, starts, data = chunk.buffers()
        base = data.address - whole.address if data.size else 0
        offsets += [base + start for start in np.frombuffer(starts, "<i4", len(chunk)).tolist()]
    return offsets


def finish_column(
    root: Path, layout: ColumnLayout, keys: Sequence[str], shards: Sequence[Shard]
) -> ImageColumn:
    """Write the index and metadata of a column whose shards are all written."""
    stream, field = layout.stream, layout.field
    index = np.frombuffer(b"".join(shard.index for shard in shards), INDEX_ENTRY)
    assert len(index) == len(keys)
    table = pa.table({name: np.ascontiguousarray(index[name]) for name in INDEX_ENTRY.names or ()})
    with NewFile(root, f"{layout.stem}.index.arrow") as file:
        with pa.ipc.new_file(file, table.schema) as writer:
            writer.write_table(table)
        index_file = file.finish()
    metadata: dict[str, File] = {}
    if stream.size and layout.container == "zarr":
        array = zarr_layout.array_metadata(
            field,
            (len(keys), *stream.size[::-1]),
            shard_rows=layout.shard_rows,
            chunk_rows=1,
            fill=0,
            compressors=[blosc_metadata(field)],
        )
        attributes = {"stream": stream.name}
        metadata = zarr_layout.write_group(root, layout.path, keys, {field.name: array}, attributes)
    return ImageColumn(
        stream=stream.name,
        field=field.name,
        container=layout.container,
        path=layout.path,
        count=int(np.count_nonzero(index["length"])),
        shard_rows=layout.shard_rows,
        index=index_file,
        shards=tuple(shard.file for shard in shards),
        metadata=tuple(metadata.values()),
    )
