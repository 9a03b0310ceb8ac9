"""Reading the small text tables that people type, or save from a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from hograspnet_io.errors import HgnError

NumberedRow = tuple[int, list[str]]


def read_rows(name: str, data: bytes) -> list[NumberedRow]:
    """Return the rows that are not empty, with their line numbers and with cells trimmed."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise HgnError(f"{name}: not UTF-8 text. Save it as CSV UTF-8.")
    separator = max("\t;,|", key=text[: 1 << 16].count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise HgnError(f"{name}: line {reader.line_num}: {error}. Save it as CSV.") from None
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("#")]


def under_header(rows: Sequence[NumberedRow], headings: Sequence[str]) -> list[NumberedRow] | None:
    """Return the named columns of the rows below their header, or None if there is no header.

    Title rows may come first. A heading's case, spaces and punctuation do not matter.
    """
    wanted = [_plain(heading) for heading in headings]
    for position, (_, header) in enumerate(rows[:20]):
        found = [_plain(cell) for cell in header]
        if set(wanted) <= set(found):
            places = [found.index(heading) for heading in wanted]
            return [
                (line, [cells[place] if place < len(cells) else "" for place in places])
                for line, cells in rows[position + 1 :]
                if cells != header
            ]
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()
