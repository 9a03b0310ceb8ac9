"""Writing one shard of each field that a kind of image file gives."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hgn_converters.interface import Converter, Row
from hgn_converters.pipeline.image_links import read_images
from hgn_converters.pipeline.job import write_receipt
from hgn_converters.pipeline.members import Member, Origins
from hgn_schemas.manifest import Fault, ImageColumn
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.image_codecs import EncodedImage, encode_raster
from hograspnet_io.store.image_reader import ImageReader
from hograspnet_io.store.image_writer import ColumnLayout, ImageShardWriter, Shard

_COPIED_AT_ONCE = 32


class ShardRows(msgspec.Struct):
    """Where each row's image comes from: its member, or else its row in the donor, or nowhere."""

    keys: list[str]
    members: list[Member | None]
    donor_rows: list[int | None]
    facts: list[dict[str, object]]


class WrittenShards(msgspec.Struct):
    """One shard for each field. `checksums` holds the CRC-32 of each row's member."""

    shards: list[Shard]
    checksums: list[int | None]
    faults: list[Fault]
    source_bytes: int


@dataclass(frozen=True)
class ShardTask:
    """`rows` is an encoded `ShardRows`. `donors` has, for each layout, a column to copy from."""

    converter: Converter
    kind: str
    root: Path
    layouts: Sequence[ColumnLayout]
    donors: Sequence[ImageColumn | None]
    number: int
    origins: Origins
    rows: bytes
    receipt: str

    def write(self) -> WrittenShards:
        rows = msgspec.msgpack.decode(self.rows, type=ShardRows)
        members = [member for member in rows.members if member]
        contents = read_images(self.origins, members)
        copies = zip(
            *(self._copies(rows, *each) for each in zip(self.layouts, self.donors, strict=True)),
            strict=True,
        )
        written = WrittenShards([], [], [], sum(member.share_of_bytes for member in members))
        latest = None
        with ExitStack() as stack:
            writers = [
                stack.enter_context(ImageShardWriter(self.root, layout, self.number))
                for layout in self.layouts
            ]
            for place, (key, member, images) in enumerate(
                zip(rows.keys, rows.members, copies, strict=True)
            ):
                crc32 = None
                if member:
                    try:
                        if isinstance(data := next(contents), DamagedMemberError):
                            raise data
                        if rows.facts or data is not latest:
                            encoded = self._encode(data, rows.facts[place] if rows.facts else {})
                        images, latest = encoded, data
                        crc32 = member.crc32_of(data)
                    except DamagedMemberError as error:
                        written.faults.append(member.fault(self.origins, error))
                written.checksums.append(crc32)
                for writer, image in zip(writers, images, strict=True):
                    writer.append(key, image)
            written.shards = [writer.seal() for writer in writers]
        # A fault may have been the disk's or the network's, so a later run tries again.
        if not written.faults:
            write_receipt(self.root, self.receipt, written)
        return written

    def _encode(self, data: bytes, row: Row) -> tuple[EncodedImage, ...]:
        read = self.converter.read_images(self.kind, data, self.layouts[0].stream.size, row)
        return tuple(
            image
            if isinstance(image := read[layout.field.name], EncodedImage)
            else encode_raster(layout.field, image)
            for layout in self.layouts
        )

    def _copies(
        self, rows: ShardRows, layout: ColumnLayout, donor: ImageColumn | None
    ) -> Iterator[EncodedImage | None]:
        if donor is None or all(row is None for row in rows.donor_rows):
            yield from [None] * len(rows.keys)
            return
        reader = ImageReader(StoreFiles(self.root), layout.field, donor)
        for start in range(0, len(rows.keys), _COPIED_AT_ONCE):
            some = rows.donor_rows[start : start + _COPIED_AT_ONCE]
            images = iter(reader.encoded([row for row in some if row is not None]))
            yield from (None if row is None else next(images) for row in some)
