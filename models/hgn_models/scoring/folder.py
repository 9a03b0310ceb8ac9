"""A result as files."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hgn_models.scoring import plots
from hgn_models.scoring.result import Result, Summary
from hgn_models.scoring.text import published_by_object
from hograspnet_io.cli.output import plain
from hograspnet_io.errors import HgnError
from hograspnet_io.store.new_file import write_file

_RESULT = "result.json"
_OURS = re.compile(r"(figures|pck|confusion|(\w+_)?by_[\w-]+)\.(csv|png)")


def write_result(result: Result, folder: Path) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise HgnError(f"{folder}: this is a file. Name a folder for the results.")
    files = dict(_tables(result)) | dict(plots.charts(result))
    stale = set(_earlier_files(folder)) - set(files)
    text = json.dumps(result.as_json() | {"files": list(files)}, indent=2, allow_nan=False)
    files[_RESULT] = f"{text}\n".encode()
    for name, data in files.items():
        write_file(folder, name, data)
    # An earlier result's plot would pass for one of this result.
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    return [folder / name for name in files]


def _earlier_files(folder: Path) -> list[str]:
    try:
        return list(filter(_OURS.fullmatch, json.loads((folder / _RESULT).read_bytes())["files"]))
    except OSError, ValueError, LookupError, TypeError:
        return []


def _tables(result: Result) -> Iterator[tuple[str, bytes]]:
    whole = Summary(figures=result.figures, intervals=result.intervals)
    rows = ([name, *_with_ends(whole, name)] for name in result.figures)
    yield "figures.csv", _csv(["figure", "value", "low", "high"], rows)
    for column, groups in result.breakdowns.items():
        yield f"by_{column}.csv", _breakdown(result, column, groups)
    if result.pck:
        yield "pck.csv", _csv(list(result.pck), zip(*result.pck.values(), strict=True))
    if matrix := result.confusion:
        rows = ([n, *row] for n, row in zip(matrix.grasp_ids, matrix.counts, strict=True))
        yield "confusion.csv", _csv(["true", *(f"predicted_{n}" for n in matrix.grasp_ids)], rows)


def _breakdown(result: Result, column: str, groups: dict[str, Summary]) -> bytes:
    paper = published_by_object(result) if column == "object_name" else {}
    names = [n for n in result.figures if column != "object_name" or "class_mean" not in n]
    header = [column, *(f"{field}_count" for field in result.coverage)]
    header += [name + end for name in names for end in ("", "_low", "_high")]
    rows = (
        [
            value,
            *(summary.counts.get(field, 0) for field in result.coverage),
            *(cell for name in names for cell in _with_ends(summary, name)),
            *[paper.get(value)] * bool(paper),
        ]
        for value, summary in groups.items()
    )
    return _csv(header + ["published_add_01d"] * bool(paper), rows)


def _with_ends(summary: Summary, name: str) -> list[object]:
    return [summary.figures.get(name), *summary.intervals.get(name, (None, None))]


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in (header, *rows))
    return text.getvalue().encode()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(value, str):
        return value
    is_formula = re.match(r"\s*[=+@-]", value) and not re.fullmatch(r"-[\d.]+", value)
    return "'" * bool(is_formula) + plain(value)
