"""Settings for processes that are ours alone: the command and its workers. Never a user's."""

import gc
import sys

lazy import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def tune_own_process() -> None:
    # Arrow imports pandas, if it is installed, just to ask whether a list is a Series, which
    # takes half a second. It asks once, and still imports pandas later if told to use it.
    sys.meta_path.insert(0, _NoPandas())
    try:
        pa.array([])
    finally:
        del sys.meta_path[0]
    # Listings and parsed labels are millions of short-lived objects with no cycles.
    gc.set_threshold(100_000)
