"""`hgn export` and `hgn publish`."""

import os
import re
from typing import Annotated, Any

import typer
lazy from dask.utils import parse_bytes

from hograspnet_io.cli.options import (
    QuietOption,
    StoreArgument,
    WorkersOption,
    comma_list,
    require_values,
)
from hograspnet_io.cli.output import show
from hograspnet_io.errors import HgnError
lazy from hograspnet_io import hub

Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN=VALUES",
        help="Only such rows, as in subject=1-10, camera=mas,sub1 or split=s1/test. Repeatable.",
    ),
]
Fields = Annotated[
    list[str] | None, typer.Option(metavar="rgb,joints_3d", help="Only these fields.")
]
Streams = Annotated[
    list[str] | None, typer.Option("--stream", metavar="crop", help="Only this stream's images.")
]
Personal = Annotated[bool, typer.Option("--personal", help="Include people's age, sex and size.")]
Zarr = Annotated[bool, typer.Option("--zarr", help="Include the store itself, for hgn.open.")]
FileSize = Annotated[str, typer.Option(metavar="SIZE", help="About the most in one Parquet file.")]


def export(
    store: StoreArgument,
    folder: Annotated[str, typer.Argument(metavar="DIR", help="New, empty or an earlier export.")],
    where: Where = None,
    fields: Fields = None,
    streams: Streams = None,
    personal: Personal = False,
    zarr: Zarr = False,
    file_size: FileSize = "64MB",
    workers: WorkersOption = None,
    quiet: QuietOption = False,
) -> None:
    """Write a store as Parquet files and a card, which `datasets` loads."""
    chosen = _chosen(where, fields, streams, personal, zarr, file_size)
    show(hub.export(store, folder, workers=workers, progress=not quiet, **chosen))


def publish(
    store: StoreArgument,
    repository: Annotated[
        str, typer.Argument(metavar="ORG/NAME", help="Made private if it is new.")
    ],
    where: Where = None,
    fields: Fields = None,
    streams: Streams = None,
    personal: Personal = False,
    zarr: Zarr = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show files, size and visibility, and send nothing.")
    ] = False,
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public.")] = False,
    have_permission: Annotated[
        bool, typer.Option("--have-permission", help="The data's owners let you make it public.")
    ] = False,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: v1, v2 and so on.")
    ] = None,
    scratch: Annotated[
        str | None, typer.Option(metavar="DIR", help="For files in transit. Default: $TMPDIR.")
    ] = None,
    scratch_size: Annotated[
        str, typer.Option(metavar="SIZE", help="The most to keep there.")
    ] = "4GB",
    file_size: FileSize = "64MB",
    workers: WorkersOption = None,
    quiet: QuietOption = False,
) -> None:
    """Export a store to the Hugging Face Hub. Log in first, with `hf auth login` or HF_TOKEN.

    The same command resumes an interrupted run, and sends only what has changed.
    """
    # We show one bar for it all.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    report = hub.publish(
        store,
        repository,
        public=public,
        have_permission=have_permission,
        tag=tag,
        dry_run=dry_run,
        scratch=scratch,
        scratch_bytes=_bytes("--scratch-size", scratch_size),
        workers=workers,
        progress=not quiet,
        **_chosen(where, fields, streams, personal, zarr, file_size),
    )
    show(report)


def _chosen(
    where: list[str] | None,
    fields: list[str] | None,
    streams: list[str] | None,
    personal: bool,
    zarr: bool,
    file_size: str,
) -> dict[str, Any]:
    require_values({"--fields": fields, "--stream": streams})
    return {
        "where": where or (),
        "fields": comma_list(fields),
        "streams": comma_list(streams),
        "personal": personal,
        "zarr": zarr,
        "file_bytes": _bytes("--file-size", file_size),
    }


def _bytes(option: str, typed: str) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,9}(\.[0-9]+)?\s*[kmgt](i?b)?\s*", typed, re.IGNORECASE):
        raise HgnError(f"{option} takes a size with its unit, such as 500MB or 2GB, not {typed!r}.")
    return parse_bytes(typed.strip())
