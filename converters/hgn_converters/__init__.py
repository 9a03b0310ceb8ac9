"""Convert hand-object datasets into a store.

from hgn_converters import convert

report = convert(["downloads"], "store")
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hgn_converters.pipeline.run import convert

__all__ = ["convert"]


# Late, so that the command line starts without NumPy and Arrow.
def __getattr__(name: str) -> Any:
    if name == "convert":
        from hgn_converters.pipeline.run import convert

        return convert
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
