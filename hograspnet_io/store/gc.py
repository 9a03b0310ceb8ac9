"""Deleting superseded and half-staged files."""

import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hgn_schemas.manifest import Manifest, files_in
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.manifest_file import MANIFEST, read_manifest
from hograspnet_io.store.new_file import TEMPORARY_SUFFIX
from hograspnet_io.store.writer import STAGING, WRITERS_LOCK, file_lock, writable_root

# Staging goes first: its receipts must never outlive the files that they vouch for.
OWN_FOLDERS = (STAGING, "parts", "splits", "shared")


class Garbage(NamedTuple):
    files: int
    size: int


def collect_garbage(location: Location, *, dry_run: bool = False) -> Garbage:
    """Delete what the manifest does not list from the folders that a store owns."""
    root = writable_root(location)
    files = StoreFiles(root)
    if dry_run:
        return _measure(list(_dead_files(root, read_manifest(files))))
    read_manifest(files)
    try:
        with file_lock(root / WRITERS_LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB):
            dead = list(_dead_files(root, read_manifest(files)))
            garbage = _measure(dead)
            for path in dead:
                path.unlink()
            for folder, _ in _own_folders(root):
                if not any(folder.iterdir()):
                    folder.rmdir()
            return garbage
    except BlockingIOError:
        raise HgnError(f"{root}: a job is writing to this store. Wait for it to end.") from None


def _dead_files(root: Path, manifest: Manifest) -> Iterator[Path]:
    live = {root / file.path for file in files_in(manifest)}
    yield from root.glob(f"{MANIFEST}.*{TEMPORARY_SUFFIX}")
    for folder, names in _own_folders(root):
        yield from (folder / name for name in names if folder / name not in live)


def _own_folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Walk from the leaves up. Links to folders are not followed, for they may lead outside."""
    for top in OWN_FOLDERS:
        if not (root / top).is_symlink():
            for folder, _, names in os.walk(root / top, topdown=False):
                yield Path(folder), names


def _measure(paths: list[Path]) -> Garbage:
    counted = [path for path in paths if path.suffix != ".lock"]
    return Garbage(len(counted), sum(path.lstat().st_size for path in counted))
