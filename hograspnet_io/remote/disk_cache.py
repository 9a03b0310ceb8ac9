"""Blocks of remote files, kept on a local disk under each file's SHA-256.

A cached file is sparse: a table with a stamp for each block, then the blocks at their own offsets.
A block counts only if its stamp fits it, so holes, torn writes and damage all read as absent.
All writers of a block write the same bytes, so no lock is needed.
"""

import hashlib
import os
import shutil
import warnings
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import google_crc32c

from hgn_schemas.manifest import File
from hograspnet_io.remote.memory_cache import Fetch, Range

BLOCK = 64 << 10
MAX_RESERVE = 10 << 30
_STAMP = 8


class DiskCache:
    """Never fails a read: what it cannot give or keep is fetched."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._has_warned = False

    def read(self, file: File, ranges: Sequence[Range], fetch: Fetch) -> list[memoryview]:
        wanted = {n for at, size in ranges for n in range(at // BLOCK, _blocks_in(at + size))}
        runs = _runs(wanted)
        loaded = [self._load(file, run) for run in runs]
        absent = _runs(block for _, lacking in loaded for block in lacking)
        firsts = [run.start for run in runs]
        buffers: list[Any] = [data for data, _ in loaded]
        fetched = fetch([_span(file, run) for run in absent]) if absent else []
        for run, data in zip(absent, fetched, strict=True):
            self._save(file, run, data)
            position = bisect_right(firsts, run.start) - 1
            if run == runs[position]:
                buffers[position] = data
                continue
            if isinstance(buffers[position], bytes):
                size = _span(file, runs[position])[1]
                buffers[position] = bytearray(buffers[position].ljust(size, b"\0"))
            at = (run.start - firsts[position]) * BLOCK
            buffers[position][at : at + len(data)] = data
        views = [memoryview(buffer).toreadonly() for buffer in buffers]
        pieces = []
        for offset, length in ranges:
            position = bisect_right(firsts, offset // BLOCK) - 1
            view = views[position][offset - firsts[position] * BLOCK :] if length else b""
            pieces.append(memoryview(view)[:length])
        return pieces

    def forget(self, file: File) -> None:
        with suppress(OSError):
            os.unlink(self._path(file))

    def _path(self, file: File) -> str:
        # Hashed again, so that no manifest can choose where we write.
        name = hashlib.sha256(f"{file.sha256} {file.size} {BLOCK}".encode()).hexdigest()
        return f"{self.folder}/{name[:2]}/{name}.blocks"

    def _load(self, file: File, run: range) -> tuple[bytes, Sequence[int]]:
        """Return a run's bytes, and those of its blocks that are absent from them."""
        offset, length = _span(file, run)
        try:
            with open(self._path(file), "rb", buffering=0) as cached:
                stamps = os.pread(cached.fileno(), len(run) * _STAMP, run.start * _STAMP)
                if not any(stamps):
                    return b"", run
                data = os.pread(cached.fileno(), length, _table_size(file) + offset)
        except OSError:
            return b"", run
        return data, [
            block
            for n, block in enumerate(run)
            if stamps[n * _STAMP : (n + 1) * _STAMP] != _stamp(block, data, n)
        ]

    def _save(self, file: File, run: range, data: Any) -> None:
        path = self._path(file)
        stamps = b"".join(_stamp(block, data, n) for n, block in enumerate(run))
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            disk = shutil.disk_usage(self.folder)
            if disk.free - len(data) < min(disk.total // 10, MAX_RESERVE):
                raise OSError("its disk is nearly full")
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            try:
                os.pwrite(descriptor, data, _table_size(file) + run.start * BLOCK)
                os.pwrite(descriptor, stamps, run.start * _STAMP)
            finally:
                os.close(descriptor)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"{self.folder}: nothing more can be cached ({error.strerror or error}). "
                    "Reading goes on from the remote store.",
                    stacklevel=2,
                )


def _blocks_in(size: int) -> int:
    return -(-size // BLOCK)


def _table_size(file: File) -> int:
    """Whole pages, so that blocks start on one."""
    return -(-_blocks_in(file.size) * _STAMP // 4096) * 4096


def _span(file: File, run: range) -> Range:
    return run.start * BLOCK, min(run.stop * BLOCK, file.size) - run.start * BLOCK


def _stamp(block: int, data: Any, position: int) -> bytes:
    """The block's number, counted from 1 so that a hole never fits, and its checksum."""
    crc: int = google_crc32c.value(memoryview(data)[position * BLOCK : (position + 1) * BLOCK])
    return ((block + 1) << 32 | crc).to_bytes(_STAMP, "little")


def _runs(blocks: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for block in sorted(blocks):
        start = runs.pop().start if runs and runs[-1].stop == block else block
        runs.append(range(start, block + 1))
    return runs
