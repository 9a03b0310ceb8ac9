"""Tar archives, read in one pass from the first byte to the last."""

import gzip
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from isal import igzip, isal_zlib

from hgn_converters.archives.source import Entry, Reader, Source, UnreadableSourceError

_BLOCK = 1 << 20
_UNSOUND = (
    tarfile.TarError,
    gzip.BadGzipFile,
    isal_zlib.error,
    EOFError,
    ValueError,
    RecursionError,
)


def is_streamed(source: Source) -> bool:
    """Tell whether members can be had only as they pass. Remote headers are too many to seek."""
    return source.container == "tar.gz" or (source.container == "tar" and source.fs is not None)


def tar_entries(
    source: Source, on_position: Callable[[int], None]
) -> Iterator[tuple[Entry, Reader]]:
    last = ""
    try:
        with source.open() as file:
            inflated = igzip.IGzipFile(fileobj=file) if source.container == "tar.gz" else file
            stream = _ForwardOnly(inflated, can_skip=not is_streamed(source))
            archive: Any = tarfile.TarFile(fileobj=stream, errors="replace")  # type: ignore[arg-type]
            while member := archive.next():
                archive.members.clear()
                last = member.name
                on_position(file.tell())
                if not member.isdir():
                    yield _entry(source, member), partial(_read, stream, member)
            # tarfile takes a missing or garbled header for the end of the archive.
            if stream.last_read != bytes(tarfile.BLOCKSIZE):
                raise EOFError("it stops before its end mark")
            # Reading to the end is what makes gzip compare its checksum.
            while rest := stream.read(_BLOCK):
                if rest.count(0) != len(rest):
                    raise ValueError("more data follows its end mark")
    except _UNSOUND as error:
        raise UnreadableSourceError(f"not a whole tar archive ({error})", last) from None


def _entry(source: Source, member: tarfile.TarInfo) -> Entry:
    plain = member.isreg() and not member.issparse()
    problem = "" if plain else "it is a link or special file; unpack the archive and convert that"
    stamp = int(source.fingerprint[:15], 16)
    return Entry(
        member.name, member.size, stamp, None, member.offset_data, member.size, False, problem
    )


def _read(stream: _ForwardOnly, member: tarfile.TarInfo) -> bytes:
    try:
        data = stream.read_content(member.size)
        if len(data) < member.size:
            raise EOFError("it stops inside this member")
    except _UNSOUND as error:
        raise UnreadableSourceError(f"not a whole tar archive ({error})", member.name) from None
    return data


class _ForwardOnly:
    """The file that tarfile sees. Seeking back in gzip would inflate it again from the start."""

    def __init__(self, file: IO[bytes] | igzip.IGzipFile, can_skip: bool) -> None:
        self.last_read = b""
        self._file = file
        self._can_skip = can_skip
        self._position = 0

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _BLOCK:
            raise ValueError("a header is over 1 MB")
        self.last_read = self.read_content(size)
        return self.last_read

    def read_content(self, size: int) -> bytes:
        data = self._file.read(size)
        self._position += len(data)
        return data

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("a header points backwards")
        if self._can_skip:
            self._position = self._file.seek(position)
        while self._position < position and self.read(min(position - self._position, _BLOCK)):
            pass
