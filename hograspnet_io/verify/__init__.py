"""Checking a whole store: its files' checksums, then its schema and geometry."""

from functools import partial

from hgn_schemas.manifest import File, files_in
from hograspnet_io.errors import HgnError
from hograspnet_io.progress import Progress
from hograspnet_io.remote.faults import RemoteError
from hograspnet_io.splits.membership import read_protocol
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store
from hograspnet_io.verify.geometry import geometry_faults
from hograspnet_io.verify.schema import schema_faults, split_faults
from hograspnet_io.workers import Workers

_BATCH_BYTES = 256 << 20


def verify_store(store: Store, workers: Workers, progress: Progress) -> list[str]:
    """Return every fault found, each naming its file or row."""
    manifest = store.manifest
    faults = [
        f"Converting {name} failed and has not been repeated: {causes[0]}"
        for name, causes in manifest.unfinished.items()
    ]
    if not store.parts:
        return [*faults, "No conversion has finished. Run the same `hgn convert` command again."]
    damaged = _damaged_files(store, workers, progress)
    faults += damaged.values()
    for part in store.parts:
        if damaged.keys().isdisjoint(files_in(part.entry)):
            # A fresh reader, so that each part's mappings are dropped before the next.
            faults += _part_faults(store, store.part_reader(part.entry))
    if not damaged:
        for name in manifest.splits:
            faults += split_faults(store, read_protocol(store, name))
    return faults


def _damaged_files(store: Store, workers: Workers, progress: Progress) -> dict[File, str]:
    files = sorted(set(files_in(store.manifest)), key=lambda file: file.path)
    batches: list[list[File]] = [[]]
    filled = 0
    for file in files:
        if filled > _BATCH_BYTES:
            batches.append([])
            filled = 0
        batches[-1].append(file)
        filled += file.size
    with progress.stage("Checksums", sum(file.size for file in files)) as stage:
        results = workers.map(
            partial(_check_files, store.files), batches, lambda result: stage.advance(result[0])
        )
    return {file: message for _, found in results for file, message in found.items()}


def _check_files(files: StoreFiles, batch: list[File]) -> tuple[int, dict[File, str]]:
    damaged = {}
    for file in batch:
        try:
            files.check(file)
        except RemoteError:
            raise
        except HgnError as error:
            damaged[file] = str(error)
        except OSError as error:
            damaged[file] = f"{files.name}/{file.path}: cannot be read ({error.strerror or error})."
    return sum(file.size for file in batch), damaged


def _part_faults(store: Store, part: PartReader) -> list[str]:
    try:
        faults = list(schema_faults(store.info, part)) or list(geometry_faults(store.info, part))
    except RemoteError:
        raise
    except HgnError as error:
        faults = [str(error)]
    return [f"Part {part.entry.name}: {fault}" for fault in faults]
