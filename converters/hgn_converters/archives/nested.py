"""Zips within a zip. Their files cannot be reached by offset, so they are read as a stream's."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial

from hgn_converters.archives.listing import is_litter
from hgn_converters.archives.reading import read_entries
from hgn_converters.archives.source import Entry, Reader, Source, UnreadableSourceError
from hograspnet_io.errors import DamagedMemberError

MOST_BYTES = 1 << 30
_UNSOUND = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def inner_files(source: Source, path: str, entry: Entry) -> Iterator[tuple[str, Entry, Reader]]:
    """Yield the files of one member, as if it had been unpacked into a folder of its name."""
    if entry.size > MOST_BYTES:
        raise UnreadableSourceError("a zip in it is over 1 GB, so unpack it first", entry.path)
    (data,) = read_entries(source, [entry])
    try:
        if isinstance(data, DamagedMemberError):
            raise ValueError(data)
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _UNSOUND as error:
        raise UnreadableSourceError(f"a zip in it is damaged ({error})", entry.path) from None

    def read(member: zipfile.ZipInfo, name: str) -> bytes:
        try:
            with archive.open(member) as file:
                return file.read(member.file_size + 1)
        except _UNSOUND as error:
            raise UnreadableSourceError(f"a zip in it is damaged ({error})", name) from None

    for member in archive.infolist():
        if not member.is_dir() and not is_litter(member.filename):
            name, size = f"{entry.path}/{member.filename}", member.file_size
            own = Entry(name, size, member.CRC, span=size)
            yield f"{path[:-4]}/{member.filename}", own, partial(read, member, name)
