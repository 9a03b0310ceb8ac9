"""`hgn info`."""

import json
import sys
import warnings
from typing import Annotated, Any

import typer
lazy from rich.filesize import decimal

from hograspnet_io.cli.options import (
    JsonOption,
    QuietOption,
    SchedulerOption,
    StoreArgument,
    WorkersOption,
)
from hograspnet_io.cli.output import counted, first_lines, show, show_json, show_table
from hograspnet_io.errors import HgnError
lazy import hograspnet_io
lazy from hograspnet_io.progress import Progress
lazy from hograspnet_io.report import Findings, write_report
lazy from hograspnet_io.report.agreement import SAMPLE_ROWS
lazy from hograspnet_io.store.files import StoreFiles
lazy from hograspnet_io.store.reader import Store
lazy from hograspnet_io.summary import summarise
lazy from hograspnet_io.workers import Workers

_NOUNS = {"sequence": "take", "object_name": "object", "grasp_id": "grasp"}


def info(
    store: StoreArgument,
    as_json: JsonOption = False,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE.html", help="Write a page that checks labels against pixels."),
    ] = None,
    check: Annotated[
        str | None,
        typer.Option(metavar="N|all", help="Rows that the report checks. Default: a sample."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Chooses that sample.")] = 0,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    quiet: QuietOption = False,
) -> None:
    """Describe a store: its rows, fields, splits and caveats."""
    if report is not None:
        findings = _write_report(store, report, check, seed, workers, scheduler, quiet)
        if as_json:
            # A column at a time, for there may be millions of lines.
            whole = findings.as_dict()
            json.dump(whole, sys.stdout, indent=2, default=lambda column: column.to_pylist())
            show()
        else:
            _show_summary(findings.summary)
            show(f"\nWrote {report}, with {counted(findings.rows_checked, 'row')} checked.")
    elif check is not None:
        raise HgnError("--check is an option of the report. Add --report FILE.html.")
    else:
        (show_json if as_json else _show_summary)(summarise(Store(StoreFiles(store))))


def _write_report(
    store: str,
    file: str,
    check: str | None,
    seed: int,
    workers: int | None,
    scheduler: str | None,
    quiet: bool,
) -> Findings:
    rows: int | None = SAMPLE_ROWS
    if check == "all":
        rows = None
    elif check is not None and not (check.isdecimal() and (rows := int(check))):
        raise HgnError(f"--check is {check!r}. Give a number of rows, 1 or more, or `all`.")
    # The summary that follows says which conversions failed.
    with Workers(workers, scheduler) as pool, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*`hgn info` says why")
        dataset = hograspnet_io.open(store)
        return write_report(
            dataset, file, rows, seed=seed, workers=pool, progress=Progress(not quiet)
        )


def _show_summary(summary: dict[str, Any]) -> None:
    if summary["rows"]:
        _show_overview(summary)
        _show_fields(summary)
        _show_splits(summary)
    else:
        show("INCOMPLETE: no conversion has finished. Run the same `hgn convert` command again.")
    _show_caveats(summary)


def _show_overview(summary: dict[str, Any]) -> None:
    distinct = [counted(n, _NOUNS.get(name, name)) for name, n in summary["distinct"].items()]
    size = f"{decimal(summary['bytes'])} in {counted(summary['files'], 'file')}"
    rows = [
        ("Dataset", summary["title"]),
        ("Store", f"{summary['path']} ({size}, format version {summary['format_version']})"),
        ("Rows", f"{summary['rows']:,}, from {', '.join(distinct)}"),
        ("Meshes", str(len(summary["meshes"]))),
        ("Default stream", summary["default_stream"] or "none, for there are no images"),
        ("Hand model", (summary["hand_model"] or {}).get("name", "none")),
        (
            "Distortion",
            ". ".join(filter(None, (summary["distortion"], summary["distortion_note"]))),
        ),
        ("Licence", summary["licence"]),
    ]
    if cached := summary["crop_cache"]["parts"]:
        share = f"{len(cached)} of {counted(len(summary['parts']), 'subject')}"
        rows.append(("Crop cache", f"{share}, {decimal(summary['crop_cache']['bytes'])}"))
    for way in summary["derived"]:
        share = f"{len(way['parts'])} of {counted(len(summary['parts']), 'subject')}"
        rows.append(("Derived", f"{way['what']}, for {share}"))
    if summary["rows"] < (whole := summary["selected_from"]):
        rows.insert(3, ("Selection", f"from a store of {whole:,} rows, so splits may lack some"))
    if summary["synthetic"]:
        rows.insert(1, ("Synthetic", "yes: nothing here was captured"))
    show_table(rows)


def _show_fields(summary: dict[str, Any]) -> None:
    sizes = {stream["name"]: stream.get("size") for stream in summary["streams"]}
    rows: list[tuple[object, ...]] = [("Field", "Type", "Shape", "Unit", "Frame", "Rows")]
    for name, field in summary["fields"].items():
        facts = field["unit"], field["frame"]
        if not field["streams"]:
            shape = " x ".join(map(str, field["shape"] or ()))
            rows.append((name, field["dtype"], shape, *facts, field["rows"]))
        for stream, count in field["streams"].items():
            size = [*(sizes[stream] or "wh")][::-1] + [3] * (len(field["dims"]) - 2)
            rows.append(
                (f"{name} ({stream})", field["dtype"], " x ".join(map(str, size)), *facts, count)
            )
    show()
    show_table(rows)


def _show_splits(summary: dict[str, Any]) -> None:
    splits = ("train", "val", "test")
    rows = [(name, *map(counts.get, splits)) for name, counts in summary["splits"].items()]
    if rows:
        show()
        show_table([("Protocol", *splits), *rows])
    for name, notes in summary["split_notes"].items():
        show(f"{name}: {'; '.join(notes)}.")


def _show_caveats(summary: dict[str, Any]) -> None:
    def faults(entries: list[dict[str, str]]) -> str:
        named = ((entry["archive"], entry["member"], entry["cause"]) for entry in entries)
        return first_lines((": ".join(filter(None, parts)) for parts in named), 5)

    if summary["notes"]:
        show("\nNoticed while converting:")
        show(first_lines(f"{counted(n, 'row')}: {note}" for note, n in summary["notes"].items()))
    if summary["skipped"]:
        show(f"\nSkipped as damaged ({counted(summary['skipped_rows'], 'row')}; --json lists all):")
        show(faults(summary["skipped"]))
    for name, entries in summary["unfinished"].items():
        show(f"\nINCOMPLETE: converting {name} failed. Repeat it with good files or --skip-bad.")
        show(faults(entries))
    if unlisted := summary.get("unlisted", {}).get("files"):
        show(f"\n{counted(unlisted, 'file')} superseded or half-staged. `hgn gc` deletes them,")
        show("and with them the work that an interrupted conversion would resume from.")
