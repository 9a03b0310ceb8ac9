"""Converters that read a take's label files together, and give its rows in blocks."""

from hgn_converters.takes.converter import Rule, TakeConverter
from hgn_converters.takes.rows import Rows, declared
from hgn_converters.takes.take import Take

__all__ = ["Rows", "Rule", "Take", "TakeConverter", "declared"]
