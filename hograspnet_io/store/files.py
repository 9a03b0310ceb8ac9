"""Checked reading of a store's files, from a local folder or any fsspec URL."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa

from hgn_schemas.manifest import File
from hograspnet_io.errors import CorruptStoreError, HgnError
from hograspnet_io.locations import Location, is_url, local_path, public_name, resolve
from hograspnet_io.remote.store_files import RemoteFiles, WrongSizeError

MAX_OPEN_FILES = 128


class StoreFiles:
    """The files below one root. A listed file that is missing or altered raises."""

    def __init__(
        self,
        location: Location,
        storage_options: Mapping[str, Any] | None = None,
        cache: Location | None = None,
    ):
        if cache is not None and (not isinstance(cache, str | os.PathLike) or is_url(cache)):
            raise HgnError("cache must be the path of a local folder.")
        self.fs, self.root = resolve(location, storage_options)
        self.is_local = self.fs is None
        self.name = self.root if self.is_local else public_name(os.fspath(location)).rstrip("/")
        self._remote: RemoteFiles | None = None
        if not self.is_local:
            folder = local_path(cache) if cache else None
            self._remote = RemoteFiles(self.fs, self.root, folder)

    def damaged(self, file: File, cause: str) -> CorruptStoreError:
        if self._remote:
            # So that no cache outlives the file's repair.
            self._remote.forget(file)
        return CorruptStoreError.at(f"{self.name}/{file.path}", cause)

    def read_unchecked(self, path: str) -> bytes:
        if self._remote:
            return self._remote.read_unlisted(path)
        with open(f"{self.root}/{path}", "rb") as stream:
            return stream.read()

    def read(self, file: File) -> pa.Buffer:
        """Return a whole file, after checking its digest."""
        if self._remote:
            with self._must_exist(file):
                data = pa.py_buffer(self._remote.read(file))
        else:
            data = self.map(file)
        self._compare(file, hashlib.sha256(data).hexdigest())
        return data

    def check(self, file: File) -> None:
        """Check the digest of a file of any size, in constant memory and past any cache."""
        for _ in self.blocks(file):
            pass

    def blocks(self, file: File) -> Iterator[Any]:
        """Yield a file's bytes. Its digest is checked after the last of them."""
        digest = hashlib.sha256()
        with self._must_exist(file):
            for block in self._remote.stream(file) if self._remote else self._stream_local(file):
                digest.update(block)
                yield block
        self._compare(file, digest.hexdigest())

    def map(self, file: File) -> pa.Buffer:
        """Map a local file. The mapping holds no descriptor, and the caller checks its bytes."""
        with self._must_exist(file), pa.memory_map(f"{self.root}/{file.path}") as mapped:
            if mapped.size() != file.size:
                raise self.damaged(file, f"it has {mapped.size()} bytes, not {file.size}")
            return mapped.read_buffer()

    def read_ranges(self, file: File, ranges: Sequence[tuple[int, int]]) -> Sequence[Any]:
        """Return the bytes of each (offset, length). The caller checks them."""
        with self._must_exist(file):
            if self._remote:
                return self._remote.read_ranges(file, ranges)
            opened = _open_local(self, f"{self.root}/{file.path}")
        return [opened.read_at(length, offset) for offset, length in ranges]

    def _stream_local(self, file: File) -> Iterator[bytes]:
        with open(f"{self.root}/{file.path}", "rb") as stream:
            while block := stream.read(1 << 20):
                yield block

    def _compare(self, file: File, sha256: str) -> None:
        if sha256 != file.sha256:
            raise self.damaged(file, "its checksum is wrong")

    @contextmanager
    def _must_exist(self, file: File) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            cause = "it is missing (if `hgn gc` ran since the store was opened, open it again)"
            raise self.damaged(file, cause) from None
        except WrongSizeError as error:
            raise self.damaged(file, str(error)) from None


# Keyed by the owner too, so that opening a store again never reads a file that was replaced.
@lru_cache(MAX_OPEN_FILES)
def _open_local(owner: StoreFiles, path: str) -> pa.NativeFile:
    return pa.OSFile(path)
