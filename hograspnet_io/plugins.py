"""Entry points, through which the core finds converters and commands that it cannot import."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any


@cache
def _installed() -> Any:
    return entry_points()


def load_plugins(group: str) -> dict[str, Any]:
    """Import everything that installed packages offer in `hgn.<group>`."""
    return {point.name: point.load() for point in _installed().select(group=f"hgn.{group}")}


def load_plugin(group: str, name: str) -> Any:
    """Import one of them alone."""
    return _installed().select(group=f"hgn.{group}")[name].load()
