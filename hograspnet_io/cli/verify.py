"""`hgn verify`."""

from typing import Annotated

import typer

from hograspnet_io.cli.options import QuietOption, StoreArgument, WorkersOption
from hograspnet_io.cli.output import counted, first_lines, show
from hograspnet_io.errors import HgnError
lazy from hograspnet_io.plugins import load_plugin
lazy from hograspnet_io.progress import Progress
lazy from hograspnet_io.store.files import StoreFiles
lazy from hograspnet_io.store.reader import Store
lazy from hograspnet_io.verify import verify_store
lazy from hograspnet_io.workers import Workers


def verify(
    store: StoreArgument,
    more_sources: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE...", help="Also compare every value with these originals."),
    ] = None,
    workers: WorkersOption = None,
    quiet: QuietOption = False,
) -> None:
    """Check checksums, schema and geometry. Exits with 1 on any fault."""
    if more_sources and not source:
        raise HgnError("Give one store. Its originals come after --source.")
    opened, progress = Store(StoreFiles(store)), Progress(not quiet)
    with Workers(workers) as pool:
        faults = verify_store(opened, pool, progress)
        if not faults:
            show(f"Checksums, schema and geometry are right for {counted(len(opened), 'row')}.")
        if source and not faults:
            compare = load_plugin("services", "compare_with_sources")
            faults, remarks = compare(opened, [*source, *(more_sources or ())], pool, progress)
            show("\n".join(remarks))
    if faults:
        raise HgnError(f"{counted(len(faults), 'fault')} found:\n{first_lines(faults, 200)}")
