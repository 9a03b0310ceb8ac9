"""Changing a store: creating it, the locks that writers hold, and the one commit point."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from hgn_schemas.manifest import Manifest, files_in
from hograspnet_io.errors import HgnError, NotAStoreError
from hograspnet_io.locations import Location, is_url, local_path
from hograspnet_io.store.derived import without_stale
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.manifest_file import MANIFEST, encode_manifest, read_manifest
from hograspnet_io.store.new_file import TEMPORARY_SUFFIX, write_file

STAGING = "staging"
COMMIT_LOCK = ".commit.lock"
WRITERS_LOCK = ".writers.lock"


class StoreWriter(ExitStack):
    """A writer's hold on a store. While one is open, `hgn gc` deletes nothing.

    Args:
        create_for: make the store if the folder is absent or empty, for this source format.
    """

    def __init__(self, location: Location, create_for: str | None = None) -> None:
        super().__init__()
        self.root = writable_root(location)
        self.files = StoreFiles(self.root)
        self._create_for = create_for

    def __enter__(self) -> Self:
        if self._create_for and is_vacant(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            with file_lock(self.root / COMMIT_LOCK):
                if not (self.root / MANIFEST).exists():
                    empty = Manifest(converter=self._create_for)
                    write_file(self.root, MANIFEST, encode_manifest(empty))
        read_manifest(self.files)
        self.enter_context(file_lock(self.root / WRITERS_LOCK, fcntl.LOCK_SH))
        return self

    def claim(self, name: str, on_wait: Callable[[], None]) -> str:
        """Wait until no other job uses the staging folder `name`, and return its store path."""
        folder = self.root / STAGING / name
        folder.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f"{name}.lock")
        try:
            self.enter_context(file_lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            on_wait()
            self.enter_context(file_lock(lock))
            folder.mkdir(exist_ok=True)
        return f"{STAGING}/{name}"

    def commit(self, change: Callable[[Manifest], Manifest]) -> Manifest:
        """Replace the manifest with `change(current)`, which sees other jobs' commits."""
        with file_lock(self.root / COMMIT_LOCK):
            current = read_manifest(self.files)
            changed = without_stale(current, change(current))
            if changed != current:
                self._settle_new_files(current, changed)
                write_file(self.root, MANIFEST, encode_manifest(changed))
                _sync_folder(self.root)
            return changed

    def _settle_new_files(self, current: Manifest, changed: Manifest) -> None:
        """Make sure that the manifest never names a file that a power cut could take back."""
        kept = set(map(id, current.parts))
        new_parts = [part for part in changed.parts if id(part) not in kept]
        folders: set[Path] = set()
        for file in files_in((new_parts, changed.splits, changed.objects, changed.subjects)):
            path = self.root / file.path
            if not path.is_file() or path.stat().st_size != file.size:
                raise HgnError(
                    f"{path}: missing or of the wrong size, so nothing was committed. Every "
                    "worker must see the store at this path; if they do, run `hgn verify`."
                )
            folders.update(Path(file.path).parents)
        for folder in folders:
            _sync_folder(self.root / folder)


def writable_root(location: Location) -> Path:
    if is_url(location):
        raise HgnError(
            "A store is written to a POSIX file system, not to a URL. "
            "Use a local folder, and copy it when it is finished."
        )
    return Path(local_path(location))


def is_vacant(root: Path) -> bool:
    """Tell a place where a store may be made from an existing store, and refuse anything else."""
    if not root.exists():
        return True
    if root.is_dir() and all(_is_litter(entry.name) for entry in root.iterdir()):
        return True
    try:
        read_manifest(StoreFiles(root))
    except NotAStoreError:
        raise HgnError(
            f"{root}: this exists and is not a store, so it is left alone. "
            "Choose a new or empty folder."
        ) from None
    return False


def _is_litter(name: str) -> bool:
    interrupted = name.startswith(MANIFEST) and name.endswith(TEMPORARY_SUFFIX)
    return interrupted or name in (COMMIT_LOCK, ".DS_Store")


@contextmanager
def file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Hold an advisory lock. The kernel frees it when its holder dies."""
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, mode)
        except BlockingIOError:
            raise
        except OSError as error:
            raise HgnError(
                f"{path}: this file system cannot lock files ({error.strerror}). "
                "On Lustre, mount it with `flock`; or convert elsewhere and copy the store."
            ) from None
        yield


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
