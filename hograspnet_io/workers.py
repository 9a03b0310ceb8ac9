"""Where tasks run: on Dask, in this process, in local processes or on a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from types import TracebackType
from typing import Any, Self, TypeVar

from hograspnet_io.errors import HgnError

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
        if self._pool:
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
        return self._on_this_machine(tasks, on_result)

    def _on_this_machine(
        self, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        from dask import local

        graph: Mapping[Any, Any] = {("task", index): (task,) for index, task in enumerate(tasks)}
        executor: Any = local.synchronous_executor
        if self.count > 1 and len(tasks) > 1:
            executor = self._pool = self._pool or ProcessPoolExecutor(
                self.count, multiprocessing.get_context("spawn"), initializer=_follow_parent
            )
        report = (None, None, None, lambda key, result, *state: on_result(result), None)
        try:
            results = local.get_async(  # type: ignore[no-untyped-call]
                executor.submit, self.count, graph, list(graph), callbacks=[report], chunksize=1
            )
        except BrokenExecutor:
            raise HgnError(
                "A worker process died. If memory ran out, use fewer --workers; finished work is "
                'kept. A Python script must start work under `if __name__ == "__main__":`.'
            ) from None
        return list(results)

    def _on_cluster(
        self, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        from distributed import as_completed

        futures = [self._client.submit(task, pure=False) for task in tasks]
        results = {}
        for future in as_completed(futures):  # type: ignore[no-untyped-call]
            results[future.key] = future.result()
            on_result(results[future.key])
        return [results[future.key] for future in futures]


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise HgnError("--scheduler needs Dask's `distributed`: install the `cluster` extra.") from None
    try:
        return Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise HgnError(f"{scheduler}: no Dask scheduler answers there ({error}).") from None


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and never outlive it: an orphan would keep writing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
