"""A pool of local processes that starts quickly and never outlives its parent."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection

from hograspnet_io.startup import tune_own_process


class ProcessPool(ProcessPoolExecutor):
    """Forks at once where that is safe, which saves each worker its imports. Else it spawns."""

    def __init__(self, count: int) -> None:
        if (
            multiprocessing.current_process().name != "MainProcess"
            and not multiprocessing.parent_process()
        ):
            # A worker is importing the user's script, which would wait for its parent's locks.
            raise SystemExit(1)
        forks = sys.platform == "linux" and threading.active_count() == 1
        context = multiprocessing.get_context("fork" if forks else "spawn")
        far_end, self._lifeline = context.Pipe(duplex=False)
        inherited = self._lifeline if forks else None
        super().__init__(count, context, _follow_parent, (far_end, inherited))
        if forks:
            # Python counts the threads of Arrow's allocator and of BLAS, which do survive a fork.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self.submit(int)

    def kill(self) -> None:
        """End the workers now, in the middle of their tasks."""
        self._lifeline.close()
        self.shutdown(cancel_futures=True)


def _follow_parent(lifeline: Connection, parents_end: Connection | None) -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would keep writing."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parents_end:
        parents_end.close()
    # Blosc makes a lock. Under "spawn" it would get a name, which a sudden exit leaks loudly.
    multiprocessing.set_start_method("fork", force=True)

    def exit_when_cut() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=exit_when_cut, daemon=True).start()
    tune_own_process()
