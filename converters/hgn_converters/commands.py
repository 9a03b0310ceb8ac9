"""`hgn convert`, `hgn synth` and `hgn formats`."""

import sys
import textwrap
from typing import Annotated, Any

import typer

from hograspnet_io.cli.options import (
    JsonOption,
    QuietOption,
    SchedulerOption,
    WorkersOption,
    comma_list,
    require_values,
)
from hograspnet_io.cli.output import counted, show, show_json, show_table
lazy from hgn_converters.catalogue import facts_of
lazy from hgn_converters.pipeline import run
lazy from hgn_converters.pipeline.detect import converter_named, installed_converters
lazy from hgn_converters.pipeline.report import DamagedSourceError
lazy from hgn_converters.synth import synthesise
lazy from hograspnet_io.progress import Progress
lazy from hograspnet_io.workers import available_cores


def convert(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE", help="zip, tar or tar.gz files, folders or an export; or URLs."
        ),
    ],
    store: Annotated[
        str, typer.Option("--output", "-o", metavar="STORE", help="The store to make or add to.")
    ],
    source_format: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="Default: detect it.")
    ] = None,
    subjects: Annotated[
        list[str] | None, typer.Option(metavar="1-10,74", help="Only these subjects.")
    ] = None,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="rgb,joints_3d", help="Only these fields.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(metavar="s1/train", help="Only this split of an export or Hub dataset."),
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out damaged rows, and record them.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Convert again what the store has of these sources.")
    ] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    quiet: QuietOption = False,
) -> None:
    """Convert a dataset's archives or folders into a store.

    The same command resumes an interrupted run, and adds what is new to an existing store.
    """
    require_values({"--subjects": subjects, "--fields": fields, "-o": [store]})
    try:
        report = run.convert(
            sources,
            store,
            format=source_format,
            subjects=comma_list(subjects),
            fields=comma_list(fields),
            split=split,
            skip_bad=skip_bad,
            replace=replace,
            workers=workers,
            scheduler=scheduler,
            progress=not quiet,
        )
    except DamagedSourceError as error:
        show(error.report)
        raise
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        raise
    show(report)


def synth(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    subjects: Annotated[int, typer.Option(metavar="N", help="How many people.")] = 3,
    seed: Annotated[int, typer.Option(metavar="S")] = 0,
    sequences: Annotated[
        int, typer.Option(metavar="N", help="Grasps by each person; 107 have every pair.")
    ] = 4,
    max_frames: Annotated[int, typer.Option(metavar="N", help="Most instants in a trial.")] = 6,
    full_frames: Annotated[bool, typer.Option(help="Write the 1920 x 1080 images.")] = True,
    images: Annotated[bool, typer.Option(help="Write any images.")] = True,
    distortion: Annotated[
        float,
        typer.Option(metavar="K1", help="Bend the pixels, and not the labels, as a lens does."),
    ] = 0.0,
    workers: WorkersOption = None,
    quiet: QuietOption = False,
) -> None:
    """Write a synthetic capture in HOGraspNet's download layout."""
    with Progress(not quiet).stage("Rendering", subjects, "subjects") as stage:
        summary = synthesise(
            folder,
            subjects=subjects,
            seed=seed,
            sequences=sequences,
            max_frames=max_frames,
            full_frames=full_frames,
            images=images,
            distortion=distortion,
            workers=available_cores() if workers is None else workers,
            on_progress=lambda done, _: stage.advance(min(done, 1)),
        )
    people = ", ".join(map(str, summary.subjects))
    show(f"Wrote {counted(summary.views, 'synthetic view')} of subjects {people} to {folder}.")


def formats(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show all of one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the datasets that can be converted, or describe one."""
    chosen = {name.lower(): converter_named(name.lower())} if name else installed_converters()
    found = {each: facts_of(converter) for each, converter in chosen.items()}
    if as_json:
        show_json(found)
    elif name:
        _show_facts(found[name.lower()])
    else:
        real = {each: "some" if one.about.checked else "none" for each, one in chosen.items()}
        lines = ((each, facts["title"], real[each], facts["url"]) for each, facts in found.items())
        show_table([("Format", "Dataset", "Real files met", "From"), *lines])
        show("`hgn formats NAME` gives its files, fields, splits and licence.")


def _show_facts(facts: dict[str, Any]) -> None:
    for label, value in facts.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, list):
            value = ", ".join(value)
        lines = (
            [f"{k}: {text}" for k, text in value.items()] if isinstance(value, dict) else [value]
        )
        for place, line in enumerate(filter(None, lines)):
            heading = "" if place else label.replace("_", " ").capitalize()
            show(
                textwrap.fill(
                    line, 100, initial_indent=heading.ljust(17), subsequent_indent=" " * 19
                )
            )
