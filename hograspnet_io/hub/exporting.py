"""`export`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.choice import Choice, Names
from hograspnet_io.hub.configs import configs_of
from hograspnet_io.hub.destination import State
from hograspnet_io.hub.folder import claimed_folder
from hograspnet_io.hub.plan import Plan
from hograspnet_io.hub.report import Report
from hograspnet_io.hub.update import Update
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress


class Options(TypedDict, total=False):
    """What to export, as `hgn export` names it."""

    where: Names
    fields: Names
    streams: Names
    personal: bool
    zarr: bool
    file_bytes: int


def export(
    source: Location | Dataset,
    folder: Location,
    *,
    workers: int | None = None,
    progress: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Write a store, or a view of one, as a folder that `datasets.load_dataset` reads.

    An earlier export in the folder is brought up to date. With more than one worker, a script must
    call this under `if __name__ == "__main__":`.
    """
    plan = Plan.of(Choice.of(source, **options))
    with claimed_folder(folder) as destination:
        files = plan.choice.view.store.files
        if files.is_local and destination.root.samefile(files.root):
            raise HgnError(f"{files.name}: this is the store itself. Export to another folder.")
        update = Update(plan, destination, State.of(destination), None)
        _, written, sent = update.run(destination.staging, None, workers, Progress(progress))
    sizes = {file.path: file.size for file in written}
    return report_of(update, destination.name, sizes, [file.path for file in sent])


def report_of(
    update: Update, place: str, sizes: Mapping[str, int], sent: Sequence[str], **facts: Any
) -> Report:
    plan = update.plan
    configs = [config.name for config in configs_of(plan.index)]
    title, rows = plan.index.dataset.title, len(plan.choice.view)
    return Report(place, title, rows, configs, sizes, sent, update.superseded, **facts)
