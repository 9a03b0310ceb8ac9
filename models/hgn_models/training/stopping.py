"""Ending a run between two steps when it is told to stop."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hgn_models.devices import one_blas_thread


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collect SIGTERM and Ctrl-C. A second Ctrl-C interrupts as usual."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGINT:
                stack.callback(signal.signal, number, signal.signal(number, note))
        yield received


def worker_options(workers: int) -> dict[str, Any]:
    """A scheduler signals every process of a job, and a worker must last until the checkpoint."""
    if not workers or sys.platform != "linux":
        return {"num_workers": workers}
    return {
        "num_workers": workers,
        "multiprocessing_context": "fork",
        "worker_init_fn": _start_worker,
    }


def _start_worker(worker: int) -> None:
    parent = os.getppid()
    one_blas_thread()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
            pass
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
