"""Where tasks run: in this process, or on Dask in local processes or a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from types import TracebackType
from typing import Any, Self, TypeVar

from hograspnet_io.errors import HgnError
from hograspnet_io.startup import tune_own_process

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    """Count the cores that this process may use, which under Slurm is not the machine's."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


class Workers:
    """Runs lists of independent tasks. Processes start at the first list that needs them.

    Args:
        count: local processes; 1 or 0 works in this process, and None uses every core.
        scheduler: address of a running `distributed` scheduler, used in place of `count`.
    """

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        self.count = available_cores() if count is None else max(count, 1)
        self._pool: ProcessPoolExecutor | None = None
        self._client: Any = None
        self._starting = threading.Lock()
        self._lifeline: Connection | None = None
        if multiprocessing.current_process().name != "MainProcess" and not _has_parent():
            # A worker is importing the user's script, which would wait for its own parent's locks.
            raise SystemExit(1)
        if scheduler:
            self._client = _connect(scheduler)
            self.count = max(sum(self._client.nthreads().values()), 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._pool and error is None:
            self._pool.shutdown()
        self.stop()

    def stop(self) -> None:
        """End the workers now. Calls to `map` in other threads then raise."""
        if self._pool and self._lifeline:
            self._lifeline.close()
            self._pool.shutdown(cancel_futures=True)
        if self._client:
            self._client.close()

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        on_result: Callable[[Result], None] = lambda result: None,
    ) -> list[Result]:
        """Return `function(item)` for each item, calling `on_result` here as each one ends."""
        tasks = [partial(function, item) for item in items]
        if self._client:
            return self._on_cluster(tasks, on_result)
        if self.count > 1 and len(tasks) > 1:
            return self._in_processes(tasks, on_result)
        results = []
        for task in tasks:
            results.append(task())
            on_result(results[-1])
        return results

    def _in_processes(
        self, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        from dask import local

        # Dask starts equal tasks from the last name down, and callers put long ones first.
        names = (f"task-{number:09d}" for number in range(len(tasks), 0, -1))
        graph: Mapping[Any, Any] = {name: (task,) for name, task in zip(names, tasks, strict=True)}
        executor = self._processes()
        report = (None, None, None, lambda key, result, *state: on_result(result), None)
        try:
            results = local.get_async(
                executor.submit, self.count, graph, list(graph), callbacks=[report], chunksize=1
            )
        except BrokenExecutor:
            raise HgnError(
                "A worker process died. If memory ran out, use fewer --workers; finished work is "
                'kept. A Python script must start work under `if __name__ == "__main__":`.'
            ) from None
        return list(results)

    def _processes(self) -> ProcessPoolExecutor:
        with self._starting:
            if self._pool is None:
                context = multiprocessing.get_context("spawn")
                far_end, self._lifeline = context.Pipe(duplex=False)
                self._pool = ProcessPoolExecutor(self.count, context, _follow_parent, (far_end,))
            return self._pool

    def _on_cluster(
        self, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        from distributed import as_completed

        futures = [self._client.submit(task, pure=False) for task in tasks]
        results = {}
        for future in as_completed(futures, loop=self._client.loop):
            results[future.key] = future.result()
            on_result(results[future.key])
        return [results[future.key] for future in futures]


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise HgnError(
            "--scheduler needs Dask's `distributed`: install the `cluster` extra."
        ) from None
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HgnError(f"{scheduler}: no Dask scheduler answers there ({error}).") from None


def _has_parent() -> bool:
    return multiprocessing.parent_process() is not None


def _follow_parent(lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, and never outlive it: an orphan would keep writing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Blosc makes a lock. Under "spawn" it would get a name, which a sudden exit leaks loudly.
    multiprocessing.set_start_method("fork", force=True)
    tune_own_process()

    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=exit_when_cut, daemon=True).start()
