"""Keeping the Hub's clients on loopback. It imports nothing of ours, so any process can run it."""

import os
import sys
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder

LOOPBACK = (None, "127.0.0.1", "::1", "localhost", b"127.0.0.1", b"::1", b"localhost")

_watchers = []


def guard_process(hidden_packages):
    def stop(host):
        print(f"This process tried to reach {host}.", file=sys.stderr, flush=True)
        os._exit(97)

    _install_hook()
    _watchers.append(stop)
    sys.meta_path.insert(0, _NoParquetExport)
    sys.modules.update(dict.fromkeys(hidden_packages))


@contextmanager
def loopback_only():
    """Refuse other hosts, and fail at the end too, since the clients swallow some errors."""
    _install_hook()
    tried = []
    _watchers.append(tried.append)
    sys.meta_path.insert(0, _NoParquetExport)
    try:
        yield
    finally:
        sys.meta_path.remove(_NoParquetExport)
        _watchers.pop()
        assert not tried, f"tried to reach {tried}"


@cache
def _install_hook():
    """Once, for an audit hook cannot be removed."""

    def audit(event, arguments):
        if event == "socket.connect" and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
            host = arguments[0]
        else:
            return
        if _watchers and host not in LOOPBACK:
            _watchers[-1](host)
            raise RuntimeError(f"{host} is not loopback")

    sys.addaudithook(audit)


class _NoParquetExport:
    """Keeps `datasets`, once imported, from asking the viewer's host. No variable does that."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "datasets.config":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_adjust(module):
            execute(module)
            module.USE_PARQUET_EXPORT = False

        spec.loader.exec_module = execute_and_adjust
        return spec
