"""Numbers in text files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array
from hograspnet_io.text_tables import NumberedRow, read_rows

_UNKNOWN = {"", "na", "n/a", "#n/a", "null", "none"}


def text_rows(path: Path) -> list[NumberedRow]:
    if not (rows := read_rows(str(path), path.read_bytes())):
        raise HgnError(f"{path}: it has no rows.")
    return rows


def numbers(path: Path, rows: Sequence[NumberedRow]) -> Array:
    """Read rows of one length. An empty cell is NaN."""
    values = np.empty((len(rows), len(rows[0][1])))
    for place, (line, cells) in enumerate(rows):
        try:
            values[place] = [*map(float, cells)]
        except ValueError:
            values[place] = [_number(path, line, cell) for cell in cells]
    return values


def number_lines(path: Path, widths: Sequence[int], layout: str) -> Array:
    """Read a file with no header. Its lines all have one of `widths` numbers."""
    rows = [(line, " ".join(cells).split()) for line, cells in text_rows(path)]
    width = len(rows[0][1]) if len(rows[0][1]) in widths else widths[0]
    for line, cells in rows:
        if len(cells) != width:
            raise HgnError(
                f"{path}: line {line:,} should have {width} numbers, and has {len(cells)}. Each "
                f"line is {layout}, with decimal points and no header."
            )
    return numbers(path, rows)


def _number(path: Path, line: int, cell: str) -> float:
    try:
        return np.nan if cell.lower() in _UNKNOWN else float(cell)
    except ValueError:
        raise HgnError(
            f"{path}: line {line:,}: {cell[:40]!r} is not a number. Write it plainly, as in -0.25."
        ) from None
