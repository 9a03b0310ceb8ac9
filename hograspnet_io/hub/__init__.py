"""Exporting a store in the Hub's layout, and publishing it.

from hograspnet_io.hub import publish

publish("store", "org/name", where="subject=1-10")
"""

lazy from hograspnet_io.hub.exporting import export
lazy from hograspnet_io.hub.publishing import publish

__all__ = ["export", "publish"]
