"""Timing on a machine whose speed drifts: contestants take turns, and medians are kept."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROUNDS = 5
SETTINGS = {0: "one core", 2: "two workers"}


@contextmanager
def cores_for(workers: int) -> Iterator[None]:
    """Pin every thread, since a library may have started its own."""
    allowed = sorted(os.sched_getaffinity(0))

    def pin(cores: list[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    pin(allowed[: max(workers, 1)])
    try:
        yield
    finally:
        pin(allowed)


def seconds_per_row(batches: Iterable[Any], batch_size: int, workers: int) -> float:
    """Time the steady state: the clock starts when each worker has given its first batch."""
    arrivals = []
    for batch in batches:
        del batch
        arrivals.append(time.perf_counter())
    steady = arrivals[max(workers, 1) - 1 :]
    return (steady[-1] - steady[0]) / (len(steady) - 1) / batch_size


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(
    contestants: Mapping[str, Callable[[], float]], rounds: int = ROUNDS, warm_up: bool = True
) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(warm_up + rounds):
        for name, measure in contestants.items():
            times[name].append(measure())
    return {name: statistics.median(each[-rounds:]) for name, each in times.items()}


def in_child[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """Keep this process free of threads and mapped files, which would spoil later measures."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def warm(folder: Path) -> None:
    for path in _files(folder):
        with open(path, "rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def evict(folder: Path) -> None:
    """Drop files' contents from the page cache. Pages that a process maps would stay."""
    for path in _files(folder):
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def _files(folder: Path) -> Iterator[str]:
    return (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
