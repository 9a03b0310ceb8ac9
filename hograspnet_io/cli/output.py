"""Plain text for terminals and logs."""

import json
import re
from collections.abc import Iterable, Sequence

MOST_LINES = 20


def plain(text: object) -> str:
    """Escape control characters, which a file's name could otherwise use to drive a terminal."""
    unsafe = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
    return re.sub(unsafe, lambda match: ascii(match[0])[1:-1], str(text))


def show(text: object = "") -> None:
    print(plain(text))


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def show_table(rows: Sequence[Sequence[object]]) -> None:
    """Print aligned columns, with numbers to the right."""
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(cell, int) for cell in column) for column in zip(*rows, strict=True)]
    for row in cells:
        aligned = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        show("  ".join(aligned).rstrip())


def first_lines(items: Iterable[object], most: int = MOST_LINES) -> str:
    """Indent the first few items, and count the rest."""
    lines = [f"  {item}" for item in items]
    more = [f"  ... and {len(lines) - most:,} more"] if len(lines) > most else []
    return "\n".join(lines[:most] + more)


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("sh") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
