"""`hgn view`."""

from pathlib import Path
from typing import Annotated

import typer

from hograspnet_io.cli.options import QuietOption, StoreArgument
from hograspnet_io.cli.output import plain, show
lazy import hograspnet_io
lazy from hograspnet_io.progress import Progress
lazy from hograspnet_io.view import Take, files, viewer


def view(
    store: StoreArgument,
    key: Annotated[
        str | None,
        typer.Option(
            "--key",
            metavar="KEY",
            help="A row's key or a take's name. Default: a grasp that many cameras see.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write a sheet (.png), an animation (.gif, .webp), meshes (.glb, .obj) or a "
            "recording (.rrd), and open no window.",
        ),
    ] = None,
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which images. Default: the store's.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PIXELS", help="A panel's side. Default: 320, and 224 if animated."),
    ] = None,
    quiet: QuietOption = False,
) -> None:
    """Look at a take: its cameras, hands, objects and contact."""
    if output:
        files.check_request(output, size)
    dataset = hograspnet_io.open(store)
    progress = Progress(not quiet)
    take = Take(
        dataset if stream is None else dataset.stream(stream),
        key,
        on_note=lambda note: typer.echo(plain(note), err=True),
    )
    if output:
        files.save(take, output, size=size, progress=progress)
        is_whole_take = output.suffix.lower() in (".gif", ".webp", ".rrd")
        show(f"Wrote {take.name if is_whole_take else take.key} to {output}.")
    else:
        viewer.show(take, progress)
