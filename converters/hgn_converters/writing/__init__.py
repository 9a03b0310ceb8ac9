"""Writing one's own rows into a store, with no converter to write."""

from hgn_converters.writing.run import write

__all__ = ["write"]
