"""Reading listed files, in any order and from any process."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from isal import isal_zlib
from msgspec.structs import replace

from hgn_converters.archives.source import Entry, Source, UnreadableSourceError
from hgn_converters.archives.zips import body_of, unzip
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.ranges import read_remote_ranges

_REMOTE_BATCH_BYTES = 16 << 20


def read_entries(source: Source, entries: Sequence[Entry]) -> Iterator[bytes | DamagedMemberError]:
    """Yield each entry's checked content, or what is wrong with it."""
    readable = [entry for entry in entries if not entry.problem]
    spans = _remote_spans(source, readable) if source.fs else _local_spans(source, readable)
    for entry in entries:
        try:
            if entry.problem:
                raise DamagedMemberError(entry.problem)
            yield _checked(source, entry, next(spans))
        except DamagedMemberError as error:
            yield error


def check_names(source: Source, entries: Sequence[Entry]) -> None:
    """Make sure that these files of a zip are not ones of ours whose names were damaged."""
    heads = [replace(entry, span=min(entry.span, 30 + 4 * len(entry.path))) for entry in entries]
    spans = _remote_spans(source, heads) if source.fs else _local_spans(source, heads)
    for entry, span in zip(entries, spans, strict=True):
        try:
            body_of(entry, span)
        except DamagedMemberError:
            raise UnreadableSourceError("its directory is damaged", entry.path) from None


def _checked(source: Source, entry: Entry, span: Any) -> bytes:
    data = unzip(entry, span) if source.container == "zip" else bytes(span)
    if len(data) != entry.size:
        raise DamagedMemberError(f"it does not have the {entry.size:,} bytes that were listed")
    if entry.crc32 is not None and isal_zlib.crc32(data) != entry.crc32:
        raise DamagedMemberError("its checksum in the archive is wrong")
    return data


def _local_spans(source: Source, entries: Sequence[Entry]) -> Iterator[bytes]:
    if source.container == "folder":
        for entry in entries:
            with open(f"{source.path}/{entry.path}", "rb") as file:
                yield file.read(entry.size + 1)
        return
    with source.open() as file:
        for entry in entries:
            if source.pieces:
                file.seek(entry.offset)
                yield file.read(entry.span)
            else:
                yield os.pread(file.fileno(), entry.span, entry.offset)


def _remote_spans(source: Source, entries: Sequence[Entry]) -> Iterator[Any]:
    start = filled = 0
    for end, entry in enumerate(entries, 1):
        filled += entry.size
        if filled < _REMOTE_BATCH_BYTES and end < len(entries):
            continue
        batch, start, filled = entries[start:end], end, 0
        if source.container != "folder":
            ranges = [(each.offset, each.span) for each in batch]
            yield from read_remote_ranges(source.fs, source.path, ranges)
            continue
        paths = [f"{source.path}/{each.path}" for each in batch]
        for reply in source.fs.cat_ranges(paths, None, None):
            if isinstance(reply, BaseException):
                raise reply
            yield reply
