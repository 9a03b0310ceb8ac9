"""A source: one archive, one loose file, or the loose files of a folder."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any, Literal, Self

import msgspec

from hgn_converters.archives.pieces import Joined, Piece, whole_of
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, public_name, resolve

Container = Literal["zip", "tar", "tar.gz", "folder", "file"]

ARCHIVE_NAME = re.compile(r"\.((zip|tar|tgz|tar\.gz)(\.part[a-z]{2})?|z\d{2,3})$", re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16
_VERSION_FACTS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated", "created")


class UnreadableSourceError(HgnError):
    """An archive cannot be listed to its end. `member` is the last that was reached."""

    def __init__(self, cause: str, member: str = "") -> None:
        super().__init__(cause)
        self.member = member


class Entry(msgspec.Struct, array_like=True, gc=False):
    """A file of a source.

    Attributes:
        path: as the source spells it. It is only ever shown or read, never written to.
        stamp: changes whenever the content may have.
        offset, span: where its bytes lie in the archive; for a zip, from its local header.
        problem: why it must not be read.
        name_crc32: in a zip, of the name's bytes, which the member's own header repeats.
    """

    path: str
    size: int
    stamp: int
    crc32: int | None = None
    offset: int = 0
    span: int = 0
    deflated: bool = False
    problem: str = ""
    name_crc32: int = 0


# Reads an entry of a stream. It can be called only before the next entry is asked for.
Reader = Callable[[], bytes]


@dataclass(frozen=True)
class Source:
    """`fs` is None for a local path. `label` is safe to show, and `name` to store."""

    fs: Any
    path: str
    label: str
    name: str
    container: Container
    size: int = 0
    fingerprint: str = ""
    pieces: tuple[Piece, ...] = ()

    @classmethod
    def at(cls, location: Location, storage_options: Mapping[str, Any] | None = None) -> Self:
        fs, path = resolve(location, storage_options)
        return cls.on(fs, path, public_name(os.fspath(location)).rstrip("/") or "/")

    @classmethod
    def on(cls, fs: Any, path: str, label: str) -> Self:
        pieces: tuple[Piece, ...] = ()
        if not fs and os.path.isfile(path):
            given, (path, pieces) = path, whole_of(path)
            label = label if path == given else path
        name = (label if fs else path).rpartition("/")[2].encode(errors="replace").decode()
        try:
            # Over HTTP any page counts as a folder, so a name that is an archive's settles it.
            if fs.isdir(path) and not ARCHIVE_NAME.search(label) if fs else os.path.isdir(path):
                return cls(fs, path, label, name, "folder")
            size, version = _size_and_version(fs, pieces[-1][0] if pieces else path)
            size = sum(each for _, each in pieces) or size
            with cls(fs, path, label, name, "file", pieces=pieces).open(_SAMPLE_BYTES) as file:
                head = file.read(_SAMPLE_BYTES)
                file.seek(max(size - _SAMPLE_BYTES, 0))
                digest = hashlib.sha256(repr((size, version)).encode() + head + file.read())
        except FileNotFoundError:
            raise HgnError(f"{label}: no such file or folder. Check the path.") from None
        fingerprint = digest.hexdigest()[:24]
        return cls(fs, path, label, name, _container(name, head), size, fingerprint, pieces)

    @property
    def prefix(self) -> str:
        """What precedes its members' paths, so that a source may start at any depth."""
        whole = self.label if self.fs else self.path
        if self.container == "file":
            return whole.removesuffix(whole.rpartition("/")[2])
        return ARCHIVE_NAME.sub("", whole) + "/"

    def open(self, block_size: int = 8 << 20) -> IO[bytes]:
        if self.fs:
            return self.fs.open(self.path, "rb", block_size=block_size)  # type: ignore[no-any-return]
        return io.BufferedReader(Joined(self.pieces)) if self.pieces else open(self.path, "rb")


def _size_and_version(fs: Any, path: str) -> tuple[int, object]:
    if not fs:
        if not os.path.isfile(path) and os.path.exists(path):
            raise HgnError(f"{path}: not a regular file. Save the archive, then give its path.")
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    facts = fs.info(path)
    if facts.get("size") is None:
        raise HgnError(f"{public_name(path)}: the server gives no size. Download the file first.")
    return facts["size"], [facts.get(fact) for fact in _VERSION_FACTS]


def _container(name: str, head: bytes) -> Container:
    """Go by content, for browsers unzip tars without renaming them; then by name."""
    if head.startswith(b"\x1f\x8b"):
        return "tar.gz"
    if head[257:262] == b"ustar":
        return "tar"
    if name.lower().endswith(".npz"):
        return "file"
    if head.startswith(b"PK") or name.lower().endswith(".zip"):
        return "zip"
    return "tar" if ARCHIVE_NAME.search(name) else "file"
