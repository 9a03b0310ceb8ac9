"""Source files that a converter has claimed, and the table that remembers them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import pyarrow as pa
from isal import isal_zlib

from hgn_converters.archives.reading import read_entries
from hgn_converters.archives.source import Entry, Source
from hgn_schemas.manifest import Fault, File
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.tables import read_table, write_row_groups

Origins = Mapping[int, Source]
# The CRC-32 of files, by their kind and key.
Checksums = dict[str, dict[str, int]]


class Member(msgspec.Struct, array_like=True, gc=False):
    """`origin` numbers the source that it is read from. Of a video, it may be one `frame`."""

    kind: str
    key: str
    origin: int
    entry: Entry
    frame: int = 0
    frames: int = 0

    @property
    def share_of_bytes(self) -> int:
        return self.entry.size // max(self.frames, 1)

    def fault(self, origins: Origins, cause: object, key: str | None = None) -> Fault:
        source = origins[self.origin]
        member = self.entry.path.encode(errors="replace").decode()
        return Fault(
            self.key if key is None else key,
            source.name,
            "" if member == source.name else member,
            str(cause),
            self.kind,
            self.copy_stamp(origins),
        )

    def copy_stamp(self, origins: Origins) -> int:
        """Tell copies apart: a zip that is downloaded again states the same CRC-32 as before."""
        return self.entry.stamp ^ int(origins[self.origin].fingerprint[:15] or "0", 16) << 1

    def crc32_of(self, data: bytes) -> int:
        return isal_zlib.crc32(data) if self.entry.crc32 is None else self.entry.crc32


def origins_of(members: Sequence[Member], origins: Origins) -> Origins:
    """Keep what a task needs, for a run may have hundreds of sources."""
    return {number: origins[number] for number in {member.origin for member in members}}


def read_members(
    origins: Origins, members: Sequence[Member]
) -> Iterator[bytes | DamagedMemberError]:
    by_origin = defaultdict(list)
    for member in members:
        by_origin[member.origin].append(member.entry)
    readers = {number: read_entries(origins[number], own) for number, own in by_origin.items()}
    return (next(readers[member.origin]) for member in members)


# Size, CRC-32 and stamp. A file that was named but not converted has no CRC-32.
Record = tuple[int, int | None, int]
Records = dict[str, dict[str, Record]]

_RECORDS = pa.schema(
    {"kind": "string", "key": "string", "size": "int64", "crc32": "uint32", "stamp": "int64"}
)


def read_records(files: StoreFiles, file: File) -> Records:
    records: Records = defaultdict(dict)
    columns = read_table(files, file).to_pydict().values()
    for kind, key, size, crc32, stamp in zip(*columns, strict=True):
        records[kind][key] = size, crc32, stamp
    return records


def write_records(root: Path, part: str, records: Records) -> File:
    def tables() -> Iterator[pa.Table]:
        for kind, by_key in sorted(records.items()):
            if keys := sorted(by_key):
                facts = zip(*map(by_key.__getitem__, keys), strict=True)
                yield pa.table([[kind] * len(keys), keys, *facts], schema=_RECORDS)

    return write_row_groups(root, f"parts/{part}/members.parquet", _RECORDS, tables())
