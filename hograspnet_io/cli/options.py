"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from hograspnet_io.errors import HgnError

StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="The store's folder or URL.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Local processes. Default: one for each core."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."
    ),
]


def comma_list(values: list[str] | None) -> list[str]:
    """Join a repeated option's values, each of which may hold several."""
    items = (item.strip() for value in values or () for item in value.split(","))
    return [item for item in items if item]


def require_values(options: dict[str, list[str] | None]) -> None:
    """An unset shell variable must not turn a choice into the whole dataset."""
    for option, given in options.items():
        if given and not comma_list(given):
            raise HgnError(f"{option} is empty. Give it a value.")
