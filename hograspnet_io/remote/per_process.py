"""State that a forked process must not share with its parent: locks, threads and sockets."""

import os
from collections.abc import Callable
from functools import wraps


def per_process[T](make: Callable[[], T]) -> Callable[[], T]:
    """Make one value in each process, on first use. Threads that race all get the same one."""
    # A child keeps what it inherited: collecting it would close its parent's connections.
    values: dict[int, T] = {}
    inherited: list[T] = []

    def start_afresh() -> None:
        inherited.extend(values.values())
        values.clear()

    @wraps(make)
    def get() -> T:
        return values[0] if values else values.setdefault(0, make())

    os.register_at_fork(after_in_child=start_afresh)
    return get
