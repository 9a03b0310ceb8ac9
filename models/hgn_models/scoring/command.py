"""`hgn score`."""

from pathlib import Path
from typing import Annotated

import typer

from hograspnet_io.cli.options import JsonOption, comma_list, require_values
from hograspnet_io.cli.output import show, show_json
from hograspnet_io.errors import HgnError
lazy from hgn_models.scoring import rating, submission


def score(
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS", help="An .npz or CSV with `key`, or a benchmark's own file."
        ),
    ],
    truth: Annotated[
        str, typer.Option(metavar="FILE_OR_STORE", help="A store, or a file of labels.")
    ],
    benchmark: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Follow dexycb, ho3d, freihand, icvl or nyu."),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Score one split of this. Default: the benchmark's, or all rows."
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="The protocol's split. Default: test.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUES", help="Keep these rows only. May be repeated."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Break figures down. Default: by grasp, object and side."
        ),
    ] = None,
    root_relative: Annotated[
        bool, typer.Option("--root-relative", help="Hands are relative to their wrists.")
    ] = False,
    reflections: Annotated[
        bool | None,
        typer.Option(
            help="Let Procrustes mirror. Default: only for dexycb, ho3d and freihand, as they do."
        ),
    ] = None,
    allow_missing: Annotated[
        bool, typer.Option("--allow-missing", help="Score even if some rows have no prediction.")
    ] = False,
    export: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="Write a submission to -o instead: dexycb, dexycb-bop, ho3d or freihand.",
        ),
    ] = None,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="A folder for JSON, tables and plots."),
    ] = None,
) -> None:
    """Rate anyone's predictions, or write them in a benchmark's format."""
    single = {"--truth": truth, "--benchmark": benchmark, "--protocol": protocol}
    single |= {"--split": split, "--export": export}
    require_values({name: [value] for name, value in single.items() if value is not None})
    require_values({"--where": where, "--by": by})
    if export:
        unused = {"--benchmark": benchmark, "--where": where, "--by": by, "--json": as_json}
        unused |= {"--allow-missing": allow_missing, "--reflections": reflections is not None}
        if given := [name for name, value in unused.items() if value]:
            raise HgnError(f"--export writes a whole split and scores nothing. Drop {given[0]}.")
        if output is None:
            raise HgnError("--export needs the file to write: add -o FILE.")
        for line in submission.write_submission(
            output,
            export,
            truth,
            predictions,
            protocol=protocol,
            split=split,
            root_relative=root_relative,
        ):
            show(line)
        return
    result = rating.score(
        predictions,
        truth,
        benchmark=benchmark,
        protocol=protocol,
        split=split,
        where=where or (),
        by=comma_list(by),
        root_relative=root_relative,
        reflections=reflections,
        allow_missing=allow_missing,
    )
    written = result.write(output) if output else []
    if as_json:
        show_json(result.as_json())
        return
    result.show()
    if written:
        show(f"Wrote {len(written)} files to {output}.")
