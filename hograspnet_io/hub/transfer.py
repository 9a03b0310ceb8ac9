"""Writing files in workers while earlier ones are sent, within a budget of scratch space."""

import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from rich.filesize import decimal

from hgn_schemas.manifest import File
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.destination import Destination, receipt
from hograspnet_io.hub.items import Item
from hograspnet_io.workers import Workers, available_cores

COMMIT_FILES = 100
# A killed run exports again what it had sent and not committed.
_COMMIT_SECONDS = 300
# Small files go with the commit, which must not time out.
_SMALL_FILE, _COMMIT_SMALL_BYTES = 10_000_000, 50_000_000
_BATCH_BYTES = 500_000_000
# What a file may take over its estimate.
_SLACK = 1.5


def share_budget(items: Sequence[Item], budget: int | None, workers: int | None) -> tuple[int, int]:
    """Return the number of workers, and the bytes at which a batch of files is sent.

    Scratch holds a file for each worker, the batch being sent, and the batch being filled.
    """
    count = min(available_cores() if workers is None else max(workers, 1), max(len(items), 1))
    if budget is None:
        return count, 0
    largest = max((int(item.size * (1 if item.file else _SLACK)) for item in items), default=1)
    if budget < 2 * largest:
        raise HgnError(
            f"Files of this size need {decimal(int(2.1 * largest))} of scratch space. Raise "
            "--scratch-size, or lower --file-size."
        )
    count = min(count, budget // largest - 1)
    return count, min((budget - (count + 1) * largest) // 2, _BATCH_BYTES)


class Transfer:
    """Files in `held` are staged and not committed, since a live version has their paths."""

    def __init__(
        self, destination: Destination, root: Path, batch_bytes: int, held: Collection[str]
    ) -> None:
        self._destination, self._root = destination, root
        self._batch_bytes, self._held = batch_bytes, held
        self._batch: list[File] = []
        self._uncommitted: list[File] = []
        self._committed_at = time.monotonic()

    def run(
        self, items: Sequence[Item], workers: Workers, on_sent: Callable[[File], None]
    ) -> list[File]:
        with ThreadPoolExecutor(1) as sender:
            sending: Future[None] = sender.submit(lambda: None)

            def flush() -> None:
                nonlocal sending
                sending.result()
                sending, self._batch = sender.submit(self._send, self._batch, on_sent), []

            def collect(file: File) -> None:
                self._batch.append(file)
                is_full = sum(each.size for each in self._batch) >= self._batch_bytes
                if is_full or len(self._batch) == COMMIT_FILES:
                    flush()

            files = workers.map(partial(_write, self._root), items, collect)
            flush()
            sending.result()
        self._commit()
        return files

    def _send(self, batch: Sequence[File], on_sent: Callable[[File], None]) -> None:
        if batch:
            self._destination.stage(self._root, [file.path for file in batch])
        for file in batch:
            on_sent(file)
            if file.path not in self._held:
                self._uncommitted.append(file)
            small = sum(each.size for each in self._uncommitted if each.size < _SMALL_FILE)
            if len(self._uncommitted) >= COMMIT_FILES - 1 or small > _COMMIT_SMALL_BYTES:
                self._commit()
        if time.monotonic() - self._committed_at > _COMMIT_SECONDS:
            self._commit()

    def _commit(self) -> None:
        files, self._uncommitted = self._uncommitted, []
        if files:
            paths = [file.path for file in files]
            self._destination.commit("Add files for the next version", paths, receipt(files))
        self._committed_at = time.monotonic()


def _write(root: Path, item: Item) -> File:
    return item.write(root)
