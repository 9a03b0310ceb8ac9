"""Where tasks run: in this process, or on Dask in local processes or a cluster."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from importlib import import_module
from types import TracebackType
from typing import Any, Self

lazy from dask import local
lazy from dask.system import CPU_COUNT
lazy from distributed import as_completed

from hograspnet_io.errors import HgnError
from hograspnet_io.processes import ProcessPool


def available_cores() -> int:
    """Count the cores that this process may use, which under Slurm is not the machine's."""
    return int(CPU_COUNT)


class Workers:
    """Runs lists of independent tasks. Make it before any thread or lock.

    Args:
        count: local processes; 1 or 0 works in this process, and None uses every core.
        scheduler: address of a running `distributed` scheduler, used in place of `count`.
    """

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        self.count = available_cores() if count is None else max(count, 1)
        self._pool: ProcessPool | None = None
        self._client: Any = None
        if scheduler:
            self._client = connect(scheduler)
            self.count = max(sum(self._client.nthreads().values()), 1)
        elif self.count > 1:
            # Before the fork, so that it is imported once.
            import_module("dask.local")
            self._pool = ProcessPool(self.count)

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
        if self._pool:
            self._pool.kill()
        if self._client:
            self._client.close()

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        on_result: Callable[[Result], None] = lambda result: None,
    ) -> list[Result]:
        """Return `function(item)` for each item, calling `on_result` here as each one ends."""
        tasks = [partial(function, item) for item in items]
        if self._client:
            return self._on_cluster(tasks, on_result)
        if self._pool and len(tasks) > 1:
            return self._in_processes(self._pool, tasks, on_result)
        results = []
        for task in tasks:
            results.append(task())
            on_result(results[-1])
        return results

    def _in_processes[Result](
        self,
        pool: ProcessPool,
        tasks: Sequence[Callable[[], Result]],
        on_result: Callable[[Result], None],
    ) -> list[Result]:
        # Dask starts equal tasks from the last name down, and callers put long ones first.
        names = (f"task-{number:09d}" for number in range(len(tasks), 0, -1))
        graph: Mapping[Any, Any] = {name: (task,) for name, task in zip(names, tasks, strict=True)}
        report = (None, None, None, lambda key, result, *state: on_result(result), None)
        try:
            results = local.get_async(
                pool.submit, self.count, graph, list(graph), callbacks=[report], chunksize=1
            )
        except BrokenExecutor:
            raise HgnError(
                "A worker process died. If memory ran out, use fewer --workers; finished work is "
                'kept. A Python script must start work under `if __name__ == "__main__":`.'
            ) from None
        return list(results)

    def _on_cluster[Result](
        self, tasks: Sequence[Callable[[], Result]], on_result: Callable[[Result], None]
    ) -> list[Result]:
        futures = [self._client.submit(task, pure=False) for task in tasks]
        results = {}
        for future in as_completed(futures, loop=self._client.loop):
            results[future.key] = future.result()
            on_result(results[future.key])
        return [results[future.key] for future in futures]


def connect(scheduler: str) -> Any:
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
