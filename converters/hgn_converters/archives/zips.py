"""Zip archives. Members are read by offset, so a worker never parses the directory."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

from isal import igzip_lib

from hgn_converters.archives.source import Entry, Source, UnreadableSourceError
from hograspnet_io.errors import DamagedMemberError

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LONGEST_HEADER = _LOCAL_HEADER.size + 2 * 0xFFFF
# The last piece, the piece where the directory starts, and the directory's size and offset.
_END, _END_64 = struct.Struct("<4xHH4xII"), struct.Struct("<16xII16xQQ")
_LONGEST_END = 0xFFFF + 200
_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENCRYPTED, _UTF8 = 1, 1 << 11


def zip_entries(source: Source) -> Iterator[Entry]:
    """Yield the files in the order in which they lie."""
    try:
        with source.open() as file:
            members = sorted(_directory(source, file), key=lambda member: member.header_offset)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        raise UnreadableSourceError(f"not a whole zip archive ({error})") from None
    if members and members[0].header_offset < 0:
        raise UnreadableSourceError("not a whole zip archive (bytes are missing from it)")
    ends = [member.header_offset for member in members[1:]] + [source.size]
    for member, end in zip(members, ends, strict=False):
        # The directory has no checksum, and one wrong length hides the entries that follow.
        if _DIRECTORY_ENTRY in member.comment or _DIRECTORY_ENTRY in member.extra:
            raise UnreadableSourceError("its directory is damaged", member.filename)
        if member.filename.endswith(("/", "\\")) and not member.file_size:
            continue
        # Deflate never doubles a file, so the stated sizes cannot make a read much larger.
        longest = _LONGEST_HEADER + min(member.compress_size, 2 * member.file_size + 64)
        yield Entry(
            member.filename,
            member.file_size,
            member.CRC,
            member.CRC,
            member.header_offset,
            max(min(end - member.header_offset, longest), 0),
            member.compress_type == zipfile.ZIP_DEFLATED,
            _problem(member),
            zlib.crc32(
                member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
            ),
        )


def _directory(source: Source, file: IO[bytes]) -> list[zipfile.ZipInfo]:
    """`zipfile` refuses a spanned archive, so it is given the directory alone."""
    file.seek(max(source.size - _LONGEST_END, 0))
    tail = file.read()
    end = tail.rfind(b"PK\x05\x06")
    is_last_of_several = end >= 0 and any(tail[end + 4 : end + 6])
    if not is_last_of_several:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    last, first, size, offset = _END.unpack_from(tail, end)
    if tail[end - 20 : end - 16] == b"PK\x06\x07":
        last, first, size, offset = _END_64.unpack_from(tail, tail.rindex(b"PK\x06\x06", 0, end))
    if len(source.pieces) != last + 1:
        raise ValueError(f"it needs its pieces .z01 to .z{last:02} beside it, on a local disk")
    starts = list(accumulate((size for _, size in source.pieces), initial=0))
    file.seek(starts[min(first, last)] + offset)
    listing = file.read(min(size, source.size))
    alone = listing + b"PK\x05\x06" + struct.pack("<8xI6x", len(listing))
    members = zipfile.ZipFile(io.BytesIO(alone)).infolist()
    for member in members:
        member.header_offset += starts[min(member.volume, last)]
    return members


def _problem(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _ENCRYPTED:
        return "it is encrypted; unpack the archive and convert the folder"
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "it is not compressed with Deflate; unpack the archive and convert the folder"
    return ""


def body_of(entry: Entry, span: Any) -> memoryview:
    """Return what follows an entry's own header, which must agree with the directory."""
    try:
        signature, name_length, extra_length = _LOCAL_HEADER.unpack_from(span)
    except struct.error:
        signature = b""
    if signature != b"PK\x03\x04":
        raise DamagedMemberError("its header in the archive is damaged")
    rest = memoryview(span)[_LOCAL_HEADER.size :]
    if zlib.crc32(rest[:name_length]) != entry.name_crc32:
        raise DamagedMemberError("its name in the archive's directory is damaged")
    return rest[name_length + extra_length :]


def unzip(entry: Entry, span: Any) -> bytes:
    """Return the content within an entry's span, never inflating past its stated size."""
    body = body_of(entry, span)
    if not entry.deflated:
        return bytes(body[: entry.size])
    try:
        content: bytes = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE).decompress(
            body, entry.size + 1
        )
    except igzip_lib.IsalError as error:
        raise DamagedMemberError(f"it cannot be inflated ({error})") from None
    return content
