"""`hgn derive`."""

from enum import StrEnum
from typing import Annotated, Any

import typer
lazy from rich.filesize import decimal

from hograspnet_io.cli.options import (
    QuietOption,
    SchedulerOption,
    WorkersOption,
    comma_list,
    require_values,
)
from hograspnet_io.cli.output import counted, show
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.recipe import DEFAULT_PADDING, DEFAULT_ROOM, Recipe
lazy from hgn_schemas.manifest import files_in
lazy from hograspnet_io.derive.crops import CacheRequest, delete_crops, derive_crops
lazy from hograspnet_io.derive.labels import delete_derived, derive_labels
lazy from hograspnet_io.plugins import load_plugin
lazy from hograspnet_io.progress import Progress
lazy from hograspnet_io.store.files import StoreFiles
lazy from hograspnet_io.store.manifest_file import read_manifest
lazy from hograspnet_io.workers import Workers


class Derivable(StrEnum):
    crops = "crops"
    joints = "joints"
    vertices = "vertices"
    contact = "contact"
    visibility = "visibility"
    phase = "phase"
    grasp = "grasp"


def derive(
    context: typer.Context,
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store's folder.")],
    what: Annotated[Derivable, typer.Argument(metavar="WHAT", help="One of the seven above.")],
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
        list[str] | None, typer.Option(metavar="A,B", help="Only these. Default: all.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="RUN", help="For grasp: a run of `hgn train grasp`.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Take it out of the store.")] = False,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    quiet: QuietOption = False,
) -> None:
    """Add to a store something that is computed from it. The same command resumes.

    \b
    joints      each hand's joints and place, for a dataset that has only MANO's parameters
    vertices    each hand's mesh, and axis-angles from the flat hand
    contact     distances, penetration and contact maps, on the hand and on the object
    visibility  which joints each camera sees
    phase       reach, hold or release, which `grasps()` needs
    grasp       model-labelled grasp types, by --model
    crops       a cache for training; --size to --stream are its options
    """
    require_values({"--fields": fields})
    if what != Derivable.crops:
        for option in ("size", "around", "padding", "room", "stream"):
            if getattr(context.get_parameter_source(option), "name", "") == "COMMANDLINE":
                raise HgnError(f"--{option} is an option of crops, not of {what}. Leave it out.")
    if delete and fields:
        raise HgnError(f"--delete takes out all of {what}. Then derive the --fields to keep.")
    if delete:
        _delete(store, what)
        return
    if (what == Derivable.grasp) != bool(model):
        raise HgnError("`grasp` and --model RUN go together.")
    make = load_plugin("services", "grasp_deriver")(model) if model else None
    with Workers(workers, scheduler) as pool:
        if what == Derivable.crops:
            recipe = Recipe(size, around, padding)  # type: ignore[arg-type]
            request = CacheRequest(recipe, room, stream, comma_list(fields))
            _crops(store, request, pool, Progress(not quiet))
        else:
            _labels(store, what.value, comma_list(fields), pool, Progress(not quiet), make)


def _delete(store: str, what: Derivable) -> None:
    if what == Derivable.crops:
        delete_crops(store)
    else:
        delete_derived(store, what.value)
    gone = "crop cache" if what == Derivable.crops else f"derived {what}"
    show(f"The store has no {gone} now. `hgn gc` frees its space.")


def _crops(store: str, request: CacheRequest, pool: Workers, progress: Progress) -> None:
    made = derive_crops(store, request, pool, progress)
    caches = [part.crop_cache for part in read_manifest(StoreFiles(store)).parts]
    total = decimal(sum(file.size for file in files_in(caches)))
    show(f"Cropped {counted(len(made), 'subject')}. The cache takes {total}.")
    show(f"Read it with to_torch(crop={request.recipe.crop}, cache=True).")


def _labels(
    store: str, what: str, fields: list[str], pool: Workers, progress: Progress, make: Any
) -> None:
    outcome = derive_labels(store, what, fields, pool, progress, make)
    names = ", ".join(outcome.fields)
    if not outcome.made:
        show(f"Every subject has {names} already.")
        return
    subjects = counted(len(outcome.made), "subject")
    show(f"Derived {names}: {counted(outcome.rows, 'row')} of {subjects}.")
    if outcome.empty:
        show(f"No result for {counted(outcome.empty, 'row')}: {outcome.why_empty}.")
