"""`hgn convert` and `hgn synth`."""

import sys
from typing import Annotated

import typer

from hograspnet_io.cli.options import (
    QuietOption,
    SchedulerOption,
    WorkersOption,
    comma_list,
    require_values,
)
from hograspnet_io.cli.output import counted, show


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
    from hgn_converters.pipeline import run
    from hgn_converters.pipeline.report import DamagedSourceError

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
    from hgn_converters.synth import synthesise
    from hograspnet_io.progress import Progress
    from hograspnet_io.workers import available_cores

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
