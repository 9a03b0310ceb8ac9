"""Reading labels alone: random batches, and a statistic over every row."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
from numpy.testing import assert_allclose

import hograspnet_io as hgn
from hograspnet_io.lazy.groups import group_mean
from loading.agreement import require_same_samples
from loading.contestants import our_labels, peer_labels, random_batches
from loading.corpus import Corpus, built_once
from loading.records import Array, read_annotation
from loading.results import LOOSE, OURS, Finding, Race
from loading.timing import SETTINGS, cores_for, medians, seconds_of, seconds_per_row

_BATCH_SIZE = 256
# In one round. Ours are too quick to time in as few.
_OUR_BATCHES, _LOOSE_BATCHES = 200, 8
_FILES_TIMED = 3000
_GRASP_IDS, _VERTICES = 34, 778
_WAYS: dict[str, Callable[[Any], Any]] = {
    "group_mean": lambda contact: group_mean(contact, "grasp_id"),
    "xarray's groupby": lambda contact: contact.groupby("grasp_id").mean(),
}


def label_batches(corpus: Corpus) -> list[Finding]:
    ds, loose = hgn.open(corpus.store()), corpus.loose_files()
    require_same_samples(ds, [loose], images=False)
    races: list[Finding] = []
    for workers, setting in SETTINGS.items():
        loaders = {
            OURS: our_labels(ds, random_batches(len(ds), _OUR_BATCHES, _BATCH_SIZE), workers),
            LOOSE: peer_labels(
                loose, random_batches(len(ds), _LOOSE_BATCHES, _BATCH_SIZE), workers
            ),
        }
        rounds = {
            name: partial(seconds_per_row, loader, _BATCH_SIZE, workers)
            for name, loader in loaders.items()
        }
        with cores_for(workers):
            races.append(Race(f"Label batches, {len(ds):,} rows", setting, medians(rounds)))
    return races


def mean_contact(corpus: Corpus) -> list[Finding]:
    """We read every row. Loose files are timed on a run of rows, as their cost is by the file."""
    store, folder, keys = corpus.store(), corpus.unpacked(), _keys(corpus)
    totals = contact_totals_of_loose_files(corpus)
    grasps = np.flatnonzero(totals[:, -1])
    expected = totals[grasps, :-1] / totals[grasps, -1:]
    for ours in (_our_means(store, way) for way in _WAYS):
        assert ours["grasp_id"].values.tolist() == grasps.tolist()
        assert_allclose(ours.transpose("grasp_id", ...).values[:, 0], expected, atol=1e-4)
    timed = keys[:_FILES_TIMED]
    races: list[Finding] = []
    for workers, setting in SETTINGS.items():
        scheduler = "threads" if workers else "synchronous"
        with (
            cores_for(workers),
            dask.config.set(scheduler=scheduler, num_workers=max(workers, 1)),
            _processes(max(workers, 1)) as pool,
        ):
            theirs = partial(_totals_in, pool, folder, timed)
            times = medians(
                {
                    LOOSE: partial(seconds_of, theirs),
                    **{way: partial(seconds_of, partial(_our_means, store, way)) for way in _WAYS},
                }
            )
        for way in _WAYS:
            per_row = {OURS: times[way] / len(keys), LOOSE: times[LOOSE] / len(timed)}
            races.append(Race(f"Mean contact by grasp, {way}", setting, per_row))
    return sorted(races, key=lambda race: race[0])


def contact_totals_of_loose_files(corpus: Corpus) -> Array:
    def add_up(folder: Path) -> None:
        with _processes(2) as pool:
            np.save(folder / "totals.npy", _totals_in(pool, corpus.unpacked(), _keys(corpus)))

    return np.load(built_once(corpus.folder / "contact", add_up) / "totals.npy")


def _our_means(store: Path, way: str) -> Any:
    return _WAYS[way](hgn.open(store).to_xarray().contact).compute()


def _keys(corpus: Corpus) -> list[str]:
    return corpus.loose_files().keys.astype(str).tolist()


def _processes(count: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("fork"))


def _totals_in(pool: ProcessPoolExecutor, folder: Path, keys: Sequence[str]) -> Array:
    return np.sum(list(pool.map(partial(_totals, folder), [keys[::2], keys[1::2]])), axis=0)


def _totals(folder: Path, keys: Sequence[str]) -> Array:
    """For each grasp, the sum at each vertex, and last the number of rows."""
    totals = np.zeros((_GRASP_IDS, _VERTICES + 1))
    for key in keys:
        annotation = read_annotation(folder, key)
        own = totals[annotation["Mesh"][0]["class_id"]]
        own[:-1] += annotation["contact"]
        own[-1] += 1
    return totals
