"""`hgn models`."""

from typing import Annotated

import typer

from hograspnet_io.cli.output import show, show_table
lazy from hograspnet_io.hands import registry


def models(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...", help="The official zip, its folder, a .pkl or an .npz."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--as", metavar="NAME", help="Which model a renamed file is: mano-left, ..."),
    ] = None,
) -> None:
    """Register your own MANO and SMPL files, or list the models."""
    for path in paths or ():
        for found, place in registry.register(path, name and name.lower()).items():
            show(f"Registered {found} from {place}.")
    present = registry.registered()
    states = [(each, "registered" if each in present else "missing") for each in registry.NAMES]
    show_table([("builtin", "included"), *states])
    show(f"They are kept in {registry.models_folder()}. HGN_MODELS names another folder.")
    for kind, advice in registry.DOWNLOADS.items():
        if not any(each.startswith(kind) for each in present):
            show(f"{kind.upper()}: {advice}, and run `hgn models FILE.zip`.")
