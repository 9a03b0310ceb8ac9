"""Reading an image column by offset, which is the same for Zarr shards and Arrow files."""

import struct
from collections import defaultdict
from collections.abc import Sequence

import google_crc32c
import numpy as np
import pyarrow as pa

from hgn_schemas.fields import Field
from hgn_schemas.manifest import ImageColumn
from hograspnet_io.store import zarr_layout
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.image_codecs import EncodedImage, decode_image
from hograspnet_io.store.image_writer import INDEX_ENTRY
from hograspnet_io.store.labels import Array


class ImageReader:
    """The images of one column. Each one's CRC32C is checked on every read."""

    def __init__(self, files: StoreFiles, field: Field, entry: ImageColumn) -> None:
        self.field = field
        self.entry = entry
        self._files = files
        index = pa.ipc.open_file(files.read(entry.index)).get_batch(0)
        self._offsets, self.lengths, self._crcs, self.widths, self.heights = (
            np.frombuffer(index[name].buffers()[1], INDEX_ENTRY[name], len(index))
            for name in INDEX_ENTRY.names or ()
        )
        self._unchecked_shards: set[int] = set()
        # Only stock Zarr needs these bytes, so they are worth checking only where it is free.
        if files.is_local and entry.container == "zarr":
            self._unchecked_shards.update(range(len(entry.shards)))
            for file in entry.metadata:
                files.read(file)

    def encoded(self, rows: Sequence[int]) -> list[EncodedImage | None]:
        """Return each row's stored bytes, or None where it has no image."""
        by_shard = defaultdict(list)
        for position, row in enumerate(rows):
            if self.lengths[row]:
                by_shard[row // self.entry.shard_rows].append((position, row))
        images: list[EncodedImage | None] = [None] * len(rows)
        for number, wanted in by_shard.items():
            shard = self.entry.shards[number]
            if number in self._unchecked_shards:
                zarr_layout.check_shard_index(self._files, shard, self.entry.shard_rows)
                self._unchecked_shards.discard(number)
            ranges = [(self._offsets.item(row), self.lengths.item(row)) for _, row in wanted]
            fetched = self._files.read_ranges(shard, ranges)
            for (position, row), data in zip(wanted, fetched, strict=True):
                if google_crc32c.value(data) != self._crcs.item(row):
                    raise self._files.damaged(shard, f"the checksum of row {row} is wrong")
                images[position] = EncodedImage(data, self.widths.item(row), self.heights.item(row))
        return images

    def decode(self, image: EncodedImage, out: Array | None = None) -> Array:
        try:
            return decode_image(self.field, image, out)
        except (ValueError, RuntimeError, OSError, struct.error) as error:
            cause = f"an image that it lists cannot be decoded ({error})"
            raise self._files.damaged(self.entry.index, cause) from None
