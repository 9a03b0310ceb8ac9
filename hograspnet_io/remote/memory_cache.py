"""Small pieces that are read again and again, kept in memory and fetched by one thread only."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hograspnet_io.remote.per_process import per_process

MAX_BYTES = 64 << 20
_ENTRY_OVERHEAD = 300

Range = tuple[int, int]
Fetch = Callable[[Sequence[Range]], Sequence[Any]]


class MemoryCache:
    """Ranges of files. The least recently used are dropped first."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._room = max_bytes
        self._held: OrderedDict[tuple[Hashable, Range], bytes] = OrderedDict()
        self._coming: dict[tuple[Hashable, Range], threading.Event] = {}
        self._lock = threading.Lock()

    def read(self, file: Hashable, ranges: Sequence[Range], fetch: Fetch) -> list[bytes]:
        found: dict[Range, bytes] = {}
        mine: list[Range] = []
        others: set[threading.Event] = set()
        done = threading.Event()
        try:
            with self._lock:
                for span in self._look_up(file, ranges, found):
                    if (coming := self._coming.setdefault((file, span), done)) is done:
                        mine.append(span)
                    else:
                        others.add(coming)
            self._fetch(file, mine, fetch, found)
        finally:
            with self._lock:
                for span in mine:
                    del self._coming[file, span]
            done.set()
        if others:
            for coming in others:
                coming.wait()
            with self._lock:
                failed_or_dropped = self._look_up(file, ranges, found)
            self._fetch(file, failed_or_dropped, fetch, found)
        return [found[span] for span in ranges]

    def forget(self, file: Hashable) -> None:
        with self._lock:
            for key in [key for key in self._held if key[0] == file]:
                self._room += len(self._held.pop(key)) + _ENTRY_OVERHEAD

    def _look_up(
        self, file: Hashable, ranges: Sequence[Range], found: dict[Range, bytes]
    ) -> list[Range]:
        """Add what is held to `found`, and return the rest."""
        for span in ranges:
            if (file, span) in self._held:
                self._held.move_to_end((file, span))
                found[span] = self._held[file, span]
        return [span for span in dict.fromkeys(ranges) if span not in found]

    def _fetch(
        self, file: Hashable, ranges: Sequence[Range], fetch: Fetch, found: dict[Range, bytes]
    ) -> None:
        if not ranges:
            return
        # Copied, for a view would keep the whole of a merged reply alive.
        found.update(zip(ranges, map(bytes, fetch(ranges)), strict=True))
        with self._lock:
            for span in ranges:
                if (file, span) not in self._held:
                    self._held[file, span] = found[span]
                    self._room -= len(found[span]) + _ENTRY_OVERHEAD
            while self._room < 0:
                self._room += len(self._held.popitem(last=False)[1]) + _ENTRY_OVERHEAD


memory_cache = per_process(MemoryCache)
