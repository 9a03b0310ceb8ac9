"""The bytes of a remote store's files: from memory, from the disk cache, or from the network."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from hgn_schemas.manifest import File
from hograspnet_io.ranges import MERGE_GAP, read_remote_ranges
from hograspnet_io.remote.disk_cache import DiskCache
from hograspnet_io.remote.memory_cache import Range, memory_cache
lazy from hograspnet_io.remote.file_system import RemoteFileSystem

# Such a file takes hardly longer to fetch than a piece of it.
SMALL_FILE = MERGE_GAP
_MAX_KEPT_FILE = 4 << 20
_MAX_KEPT_CHUNK = 128 << 10
_STREAM_BLOCK = 8 << 20


class WrongSizeError(Exception):
    """The server itself says that a file is not of its listed size."""


class RemoteFiles:
    """Unchecked bytes. Whoever finds them wrong calls `forget`."""

    def __init__(self, fs: RemoteFileSystem, root: str, cache_folder: str | None) -> None:
        self._fs = fs
        self._root = root
        self._disk = DiskCache(cache_folder) if cache_folder else None
        # Pickled copies share what is in memory, and a store that is opened again starts afresh.
        self._opening = os.urandom(8)

    def read_unlisted(self, path: str) -> bytes:
        return self._fs.cat_file(self._path(path))

    def read(self, file: File) -> Any:
        whole = [(0, file.size)]
        if file.size > _MAX_KEPT_FILE:
            return self._load(file, whole)[0]
        return self._remembered(file, whole)[0]

    def read_ranges(self, file: File, ranges: Sequence[Range]) -> Sequence[Any]:
        if any(offset + length > file.size for offset, length in ranges):
            ranges = [(min(at, file.size), max(min(n, file.size - at), 0)) for at, n in ranges]
        if ranges and file.size <= SMALL_FILE:
            whole = memoryview(self.read(file))
            return [whole[offset : offset + length] for offset, length in ranges]
        # Label chunks lie on a grid and serve many rows. Images do not, and would push them out.
        if all(0 < length <= _MAX_KEPT_CHUNK and not offset % length for offset, length in ranges):
            return self._remembered(file, ranges)
        return self._load(file, ranges)

    def stream(self, file: File) -> Iterator[Any]:
        """Yield what the server holds now, whatever is cached."""
        path = self._path(file.path)
        if file.size <= _STREAM_BLOCK and len(data := self._fs.cat_file(path)) == file.size:
            yield data
            return
        if (size := self._fs.size(path)) not in (None, file.size):
            raise WrongSizeError(f"it has {size} bytes, not {file.size}")
        for offset in range(0, file.size, _STREAM_BLOCK):
            yield from self._fetch(file, [(offset, min(_STREAM_BLOCK, file.size - offset))])

    def forget(self, file: File) -> None:
        memory_cache().forget((self._opening, file.path))
        if self._disk:
            self._disk.forget(file)

    def _remembered(self, file: File, ranges: Sequence[Range]) -> Sequence[bytes]:
        return memory_cache().read((self._opening, file.path), ranges, partial(self._load, file))

    def _load(self, file: File, ranges: Sequence[Range]) -> Sequence[Any]:
        if self._disk:
            return self._disk.read(file, ranges, partial(self._fetch, file))
        return self._fetch(file, ranges)

    def _fetch(self, file: File, ranges: Sequence[Range]) -> Sequence[Any]:
        pieces = read_remote_ranges(self._fs, self._path(file.path), ranges)
        if any(len(piece) != length for piece, (_, length) in zip(pieces, ranges, strict=True)):
            raise WrongSizeError(f"it has fewer than {file.size} bytes")
        return pieces

    def _path(self, path: str) -> str:
        """A web address keeps its query, which may be a token, at its end."""
        if not self._root.startswith(("http://", "https://")):
            return f"{self._root}/{path}"
        folder, mark, query = self._root.partition("?")
        return f"{folder.rstrip('/')}/{path}{mark}{query}"
