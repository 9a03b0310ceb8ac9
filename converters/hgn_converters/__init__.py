"""Convert hand-object datasets into a store.

from hgn_converters import convert

report = convert(["downloads"], "store")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hgn_converters.pipeline.run import convert
    from hgn_converters.writing import write

__all__ = ["convert", "write"]
_HOMES = {"convert": "pipeline.run", "write": "writing"}


# Late, so that the command line starts without NumPy and Arrow.
def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
