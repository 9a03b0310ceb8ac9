"""Fetching runs of rows through Dask, ahead of their use, for slow or remote storage."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
lazy from dask.base import compute
lazy from dask.delayed import delayed

from hograspnet_io.errors import HgnError
from hograspnet_io.loading.batches import Batches, Fetch
from hograspnet_io.loading.draws import Draws
from hograspnet_io.loading.finisher import Fetched
from hograspnet_io.loading.source import Source
from hograspnet_io.store.labels import Rows
from hograspnet_io.stored_images import StoredImage
from hograspnet_io.workers import connect


@dataclass(frozen=True, kw_only=True)
class Chunks:
    """Each loading process holds about twice `megabytes` times `shuffled`, still encoded.

    Attributes:
        megabytes: the size of a run of neighbouring samples that is read at once.
        shuffled: how many runs are mixed to make batches.
        threads: how many are fetched at a time.
        scheduler: the address of a Dask cluster that fetches in place of those threads.
    """

    megabytes: float = 16
    shuffled: int = 12
    threads: int = 8
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not (self.megabytes > 0 and min(self.shuffled, self.threads) >= 1):
            raise HgnError("megabytes must be above 0, and shuffled and threads 1 or more.")

    def samples(self, batches: Batches) -> int:
        """Count the samples in one run."""
        row = max(source.bytes_per_row for source in batches.sources)
        return max(int(self.megabytes * 1e6 / row / max(batches.members, 1)), 1)


def prefetched(
    batches: Batches, windows: Iterable[Sequence[Draws]], chunks: Chunks
) -> Iterator[tuple[Draws, Fetch]]:
    """Yield each batch with a way to get its bytes from memory, while the next window loads."""
    with ExitStack() as stack:
        options: dict[str, Any]
        sources: Sequence[Any] = batches.sources
        if chunks.scheduler:
            client = stack.enter_context(connect(chunks.scheduler))
            options, sources = {"scheduler": client}, client.scatter(list(sources), hash=False)
        else:
            pool = stack.enter_context(ThreadPoolExecutor(chunks.threads))
            options = {"scheduler": "threads", "pool": pool}
        ahead = ThreadPoolExecutor(1)
        stack.callback(ahead.shutdown, cancel_futures=True)
        run = chunks.samples(batches) * max(batches.members, 1)
        load = partial(_load, batches, sources, run, options)
        pending = ((window, ahead.submit(load, window)) for window in windows)
        upcoming = next(pending, None)
        while upcoming:
            window, fetch = upcoming[0], upcoming[1].result()
            upcoming = next(pending, None)
            for draws in window:
                yield draws, fetch
            del fetch


def _load(
    batches: Batches,
    sources: Sequence[Any],
    run: int,
    options: dict[str, Any],
    window: Sequence[Draws],
) -> Fetch:
    owners, rows = batches.index.resolve(
        np.concatenate([each.indices for each in window]), window[0].seed
    )
    wanted = {source: np.unique(rows[owners == source]) for source in np.unique(owners).tolist()}
    wanted = {source: own[own >= 0] for source, own in wanted.items()}
    task = delayed(_fetch, pure=False, traverse=False)
    graph = {
        source: [task(sources[source], piece) for piece in _runs(own, run)]
        for source, own in wanted.items()
    }
    (pieces,) = compute(graph, **options)
    held = {
        source: {name: np.concatenate([piece[name] for piece in own]) for name in own[0]}
        for source, own in pieces.items()
    }

    def fetch(source: int, rows: Rows) -> Fetched:
        places = wanted[source].searchsorted(rows)
        return {name: values[places] for name, values in held[source].items()}

    return fetch


def _runs(rows: Rows, longest: int) -> list[Rows]:
    """Cut sorted rows where they jump, so that each task's reads lie close together."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > longest // 2 + 1) + 1)
    return [piece for run in runs for piece in np.array_split(run, max(len(run) // longest, 1))]


def _fetch(source: Source, rows: Rows) -> Fetched:
    fetched = source.fetch(rows)
    for values in fetched.values():
        if isinstance(values[0], StoredImage):
            # A view keeps its whole reply alive, unwanted rows too, and cannot be pickled.
            for image in values:
                image.encoded = image.encoded._replace(data=bytes(image.encoded.data))
    return fetched
