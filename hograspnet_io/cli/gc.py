"""`hgn gc`."""

from typing import Annotated

import typer
lazy from rich.filesize import decimal

from hograspnet_io.cli.options import StoreArgument
from hograspnet_io.cli.output import counted, show
lazy from hograspnet_io.store.gc import collect_garbage


def gc(
    store: StoreArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Delete superseded and half-staged files.

    An interrupted conversion then starts afresh, and a program that opened the store before its
    last change must open it again.
    """
    garbage = collect_garbage(store, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    show(f"{verb} {counted(garbage.files, 'file')}, {decimal(garbage.size)}.")
