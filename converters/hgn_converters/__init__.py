"""Convert hand-object datasets into a store.

from hgn_converters import convert

report = convert(["downloads"], "store")
"""

lazy from hgn_converters.pipeline.run import convert
lazy from hgn_converters.writing import write

__all__ = ["convert", "write"]
