"""Exporting a store in the Hub's layout, and publishing it.

from hograspnet_io.hub import publish

publish("store", "org/name", where="subject=1-10")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hograspnet_io.hub.exporting import export
    from hograspnet_io.hub.publishing import publish

__all__ = ["export", "publish"]


# Late, so that converting and loading can use the layout without the rest.
def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.{name}ing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
