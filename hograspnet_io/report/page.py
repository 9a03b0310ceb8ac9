"""The report as one HTML file."""

import base64
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hograspnet_io.cli.output import counted
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, is_url, local_path, public_name
from hograspnet_io.progress import Progress
from hograspnet_io.report import lens
from hograspnet_io.report.agreement import SAMPLE_ROWS, ObjectShapes, read_rows, spread
from hograspnet_io.report.charts import error_chart, lens_chart
from hograspnet_io.report.findings import Findings, examine, in_fullest_stream
from hograspnet_io.report.pictures import PICTURE_FIELDS, draw_row
from hograspnet_io.store.labels import Rows
from hograspnet_io.store.new_file import write_file
from hograspnet_io.workers import Workers

_SAMPLES = 12
_WORST_PICTURED, _WORST_LISTED = 10, 50
_MOST_LENS_CHARTS = 12


def write_report(
    dataset: Dataset,
    path: Location,
    rows: int | None = SAMPLE_ROWS,
    *,
    seed: int = 0,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Write the page about a whole store. The other arguments are `measure_agreement`'s."""
    file = _destination(path)
    if len(dataset) != len(dataset.store):
        raise HgnError("A report covers a whole store. For a view, use `measure_agreement`.")
    dataset = in_fullest_stream(dataset)
    findings = examine(dataset, rows, seed, workers, progress)
    # A file's name may hold bytes that are not text.
    write_file(file.parent, file.name, _html(dataset, findings).encode(errors="backslashreplace"))
    return findings


def _destination(path: Location) -> Path:
    """Refuse a bad path before the work, not after it."""
    if is_url(path):
        raise HgnError(f"{public_name(os.fspath(path))}: cannot write to a URL. Give a local file.")
    file = Path(local_path(path))
    if file.is_dir():
        raise HgnError(f"{file}: this is a folder. Name a file, such as {file / 'report.html'}.")
    if file.suffix.lower() not in (".html", ".htm"):
        raise HgnError(f"{file}: the report is a web page. Give a name that ends in .html.")
    if not file.parent.is_dir():
        raise HgnError(f"{file}: its folder does not exist. Make it, or choose another.")
    if not os.access(file.parent, os.W_OK | os.X_OK):
        raise HgnError(f"{file}: its folder cannot be written to. Choose another.")
    return file


def _html(dataset: Dataset, findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        number=lambda value, style=",": "\N{EN DASH}" if value is None else format(value, style),
        counted=counted,
    )
    shapes, table = ObjectShapes(dataset), findings.agreement
    measured = table.select(["body", "error_mm"]).drop_null()
    worst = _worst_rows(table)
    worst_rows = np.array([dataset.store.find(line["key"]) for line in worst], np.int64)
    offsets = lens.offsets_by_camera(table)
    charted = sorted(findings.lenses, key=lambda fit: fit.verdict != "distorted")
    return environment.get_template("page.html").render(
        summary=findings.summary,
        info=dataset.info,
        findings=findings,
        samples=_pictures(dataset, _sample_rows(dataset, findings.seed), shapes, 1),
        bases={each["values"]: each["counts"] for each in table["basis"].value_counts().tolist()},
        spreads=[_spread_of(measured, body) for body in measured["body"].unique().to_pylist()],
        worst=worst,
        worst_pictures=_pictures(dataset, worst_rows[:_WORST_PICTURED], shapes, 3),
        lens=lens,
        lens_charts=[
            (fit, lens_chart(offsets[fit.camera], fit)) for fit in charted[:_MOST_LENS_CHARTS]
        ],
    )


def _worst_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Return the worst line of each of the worst rows."""
    order = pc.array_sort_indices(table["error_mm"], order="descending")
    worst: dict[str, dict[str, Any]] = {}
    for line in table.take(order[: 3 * _WORST_LISTED]).to_pylist():
        if line["error_mm"] is not None:
            worst.setdefault(line["key"], line)
    return list(worst.values())[:_WORST_LISTED]


def _spread_of(measured: pa.Table, body: str) -> dict[str, Any]:
    errors = measured.filter(pc.field("body") == body)["error_mm"].to_numpy()
    median, high = np.quantile(errors, (0.5, 0.95))
    chart = error_chart(errors)
    return {"body": body, "count": len(errors), "median": median, "high": high, "chart": chart}


def _sample_rows(dataset: Dataset, seed: int) -> Rows:
    """Prefer rows in colour, then in depth, then any that has joints to draw."""
    for name in ("rgb", "depth", "joints_2d"):
        if len(rows := np.flatnonzero(dataset.samples.present(name))):
            break
    return spread(rows, _SAMPLES, seed)


def _pictures(
    dataset: Dataset, rows: Rows, shapes: ObjectShapes, panels: int
) -> list[tuple[str, dict[str, bytes]]]:
    objects = shapes.of(rows) if len(rows) else {}
    read = read_rows(dataset.samples, rows, PICTURE_FIELDS)
    return [(row["key"], draw_row(row, objects, panels)) for row in read]
