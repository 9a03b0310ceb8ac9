"""A local folder as the destination of an export."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hograspnet_io.errors import HgnError
from hograspnet_io.hub import layout
from hograspnet_io.locations import Location, is_url, local_path
from hograspnet_io.store.new_file import write_file
from hograspnet_io.store.writer import file_lock

_STAGING, _LOCK = ".hgn-staging", ".hgn-export.lock"


class Folder:
    def __init__(self, root: Path) -> None:
        self.name, self.root, self.staging = str(root), root, root / _STAGING

    def listing(self) -> tuple[str, dict[str, int]]:
        sizes = {}
        for parent, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for path in (Path(parent, name) for name in names if not name.startswith(".")):
                sizes[path.relative_to(self.root).as_posix()] = path.lstat().st_size
        return "", sizes

    def read(self, head: str, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def stage(self, root: Path, paths: Sequence[str]) -> None:
        """They were written inside the folder, and wait there."""

    def commit(
        self,
        message: str,
        staged: Sequence[str] = (),
        written: Mapping[str, bytes] = {},
        deleted: Sequence[str] = (),
        parent: str | None = None,
    ) -> str:
        """Claim files before placing them, and place the card last."""
        for path, data in written.items():
            write_file(self.staging, path, data)
        receipts = [path for path in written if path.startswith(layout.RECEIPTS)]
        for path in dict.fromkeys([*receipts, *staged, *written]):
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.staging / path).replace(self.root / path)
        for path in deleted:
            (self.root / path).unlink()
            with suppress(OSError):
                os.removedirs((self.root / path).parent)
        return ""


@contextmanager
def claimed_folder(location: Location) -> Iterator[Folder]:
    if is_url(location) or not os.fspath(location):
        raise HgnError("An export goes to a local folder. For the Hub, use `hgn publish`.")
    folder = Folder(Path(local_path(location)))
    names = set(os.listdir(folder.root)) if folder.root.exists() else set()
    if any(not name.startswith(".") for name in names) and not names & {layout.INDEX, _LOCK}:
        raise HgnError(
            f"{folder.name}: this holds other files, so it is left alone. Choose a new or empty "
            "folder, or that of an earlier export."
        )
    folder.root.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(file_lock(folder.root / _LOCK, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise HgnError(f"{folder.name}: another export is writing here. Wait for it.") from None
        shutil.rmtree(folder.staging, ignore_errors=True)
        stack.callback(shutil.rmtree, folder.staging, ignore_errors=True)
        yield folder
