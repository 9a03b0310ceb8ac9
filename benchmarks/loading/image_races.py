"""Reading pixels: whole samples, warm and cold, and training crops with and without the cache."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import hograspnet_io as hgn
from loading import agreement, contestants
from loading.contestants import Batches, random_batches
from loading.corpus import Corpus, bytes_under, command
from loading.peers import Peer, WebDataset
from loading.results import OURS, Fact, Finding, Race
from loading.timing import (
    SETTINGS,
    cores_for,
    evict,
    in_child,
    medians,
    seconds_of,
    seconds_per_row,
    warm,
)

Entry = Callable[[Batches, int], Iterable[Any]]
# In one round, by the number of workers.
_BATCHES = {0: 7, 2: 14}
_BATCH_SIZE = 32
# Thirty-two full frames would be 330 MB.
_FULL_HD_BATCH_SIZE = 4
_COLD_ROUNDS = 3


def whole_samples(corpus: Corpus) -> list[Finding]:
    return _sample_race("Random RGB-D sample", corpus, _BATCH_SIZE)


def full_hd_samples(corpus: Corpus) -> list[Finding]:
    return _sample_race("Random RGB-D sample, full HD", corpus, _FULL_HD_BATCH_SIZE)


def cold_samples(corpus: Corpus) -> list[Finding]:
    store, peers = in_child(corpus.store), in_child(corpus.peers)
    # Pages that are not yet written cannot be dropped.
    os.sync()
    sources: dict[str, Path | Peer] = {OURS: store, **{peer.name: peer for peer in peers}}
    races: list[Finding] = []
    for workers, setting in SETTINGS.items():
        batches = random_batches(corpus.rows, _BATCHES[workers], _BATCH_SIZE)
        rounds = {
            name: partial(in_child, _cold_round, source, batches, workers)
            for name, source in sources.items()
        }
        times = medians(rounds, _COLD_ROUNDS, warm_up=False)
        races.append(Race("Random RGB-D sample, cold cache", setting, times))
    return races


def crops_from_originals(corpus: Corpus) -> list[Finding]:
    return _crop_race("Augmented 256 px batches", corpus, corpus.peers(), corpus.rows, cache=False)


def crops_from_cache(corpus: Corpus) -> list[Finding]:
    """The libraries hold the cache's own bytes. Loose files remain the originals."""
    peers = [*corpus.peers_on_the_crop_cache(), corpus.loose_files()]
    work = "Augmented batches, crop cache"
    return _crop_race(work, corpus, peers, corpus.cached_rows_in_peers, cache=True)


def cost_of_cache(corpus: Corpus) -> list[Finding]:
    copy = corpus.folder / "store-for-deriving"
    shutil.rmtree(copy, ignore_errors=True)
    command("convert", corpus.unpacked(), "-q", "-o", copy)
    before = bytes_under(copy)
    with cores_for(2):
        seconds = seconds_of(partial(command, "derive", copy, "crops", "-q"))
    added = bytes_under(copy) - before
    shutil.rmtree(copy)
    text = (
        f"{seconds:.1f} s on two cores; {added / corpus.rows / 1000:.0f} kB a row, "
        f"which adds {added / before:.0%} to the store"
    )
    values = {"rows": corpus.rows, "seconds": seconds, "bytes": added, "store_bytes": before}
    return [Fact(f"Building the crop cache of {corpus.rows:,} rows", text, values)]


def _sample_race(work: str, corpus: Corpus, batch_size: int) -> list[Finding]:
    ds, peers = hgn.open(corpus.store()), corpus.peers()
    agreement.require_same_samples(ds, peers)
    entries = {peer.name: partial(contestants.peer_samples, peer) for peer in peers}
    _warm_streams(peers)
    return _race(work, {OURS: partial(contestants.our_samples, ds), **entries}, len(ds), batch_size)


def _crop_race(
    work: str, corpus: Corpus, peers: list[Peer], rows: int, cache: bool
) -> list[Finding]:
    ds = hgn.open(corpus.store())
    agreement.require_alike_crops(ds, peers, rows, cache)
    ours = partial(contestants.our_loader, contestants.training_set(ds, cache))
    entries = {peer.name: partial(contestants.peer_crops, peer) for peer in peers}
    _warm_streams(peers)
    return _race(work, {OURS: ours, **entries}, rows, _BATCH_SIZE)


def _warm_streams(peers: list[Peer]) -> None:
    """A stream reads other rows in each round, so the warm-up round is not enough."""
    for peer in peers:
        if isinstance(peer, WebDataset):
            warm(peer.folder)


def _race(work: str, entries: Mapping[str, Entry], rows: int, batch_size: int) -> list[Finding]:
    races: list[Finding] = []
    for workers, setting in SETTINGS.items():
        batches = random_batches(rows, _BATCHES[workers], batch_size)
        rounds = {
            name: partial(seconds_per_row, enter(batches, workers), batch_size, workers)
            for name, enter in entries.items()
        }
        with cores_for(workers):
            races.append(Race(work, setting, medians(rounds)))
    return races


def _cold_round(source: Path | Peer, batches: Batches, workers: int) -> float:
    if isinstance(source, Peer):
        evict(source.folder)
        loader = contestants.peer_samples(source, batches, workers)
    else:
        evict(source)
        loader = contestants.our_samples(hgn.open(source), batches, workers)
    with cores_for(workers):
        return seconds_per_row(loader, _BATCH_SIZE, workers)
