"""`hgn derive`."""

from enum import StrEnum
from typing import Annotated

import typer

from hograspnet_io.cli.options import QuietOption, SchedulerOption, WorkersOption, comma_list
from hograspnet_io.cli.output import counted, show
from hograspnet_io.loading.recipe import DEFAULT_PADDING, DEFAULT_ROOM, Recipe


class Derivable(StrEnum):
    crops = "crops"


def derive(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store's folder.")],
    what: Annotated[Derivable, typer.Argument(metavar="WHAT", help="crops: a cache for training.")],
    size: Annotated[int, typer.Option(metavar="PIXELS", help="The largest crop to serve.")] = 256,
    around: Annotated[str, typer.Option(metavar="hand|hand_object")] = "hand",
    padding: Annotated[
        float, typer.Option(metavar="X", help="A crop's side over the tightest square's.")
    ] = DEFAULT_PADDING,
    room: Annotated[
        float, typer.Option(metavar="X", help="The cached side over a crop's, for augmentation.")
    ] = DEFAULT_ROOM,
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the store's.")
    ] = None,
    fields: Annotated[
        list[str] | None, typer.Option(metavar="rgb,depth", help="Default: every image.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Take it out of the store.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    quiet: QuietOption = False,
) -> None:
    """Add to a store something that is computed from it."""
    from rich.filesize import decimal

    from hgn_schemas.manifest import files_in
    from hograspnet_io.derive.crops import CacheRequest, delete_crops, derive_crops
    from hograspnet_io.progress import Progress
    from hograspnet_io.store.files import StoreFiles
    from hograspnet_io.store.manifest_file import read_manifest
    from hograspnet_io.workers import Workers

    if delete:
        delete_crops(store)
        show("The store has no crop cache now. `hgn gc` frees its space.")
        return
    recipe = Recipe(size, around, padding)  # type: ignore[arg-type]
    with Workers(workers, scheduler) as pool:
        request = CacheRequest(recipe, room, stream, comma_list(fields))
        made = derive_crops(store, request, pool, Progress(not quiet))
    caches = [part.crop_cache for part in read_manifest(StoreFiles(store)).parts]
    total = decimal(sum(file.size for file in files_in(caches)))
    show(f"Cropped {counted(len(made), 'subject')}. The cache takes {total}.")
    show(f"Read it with to_torch(crop={size}, cache=True).")
