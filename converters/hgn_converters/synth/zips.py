"""Zips whose bytes depend on nothing but their members, and that appear only when whole."""

import marshal
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

_MEMBER_TIME = (2024, 1, 1, 0, 0, 0)
_UNIX = 3


def spool(path: Path, members: Iterable[tuple[str, str, bytes]]) -> None:
    """Keep (kind of zip, name, content) on disk until it is their turn to be packed."""
    with path.open("wb") as file:
        for member in members:
            marshal.dump(tuple(member), file)


def unspool(path: Path) -> Iterator[tuple[str, str, bytes]]:
    """Yield what was spooled, and delete it."""
    with path.open("rb") as file:
        while file.peek(1):
            yield marshal.load(file)
    path.unlink()


class ZipSet(ExitStack):
    """Zips that are written side by side, by kind. They are kept if it is left with no error."""

    def open(self, paths: Mapping[str, Path]) -> None:
        """Finish the zips that are open, and start these."""
        self.close()
        self._archives = {}
        for kind, path in paths.items():
            unfinished = self.enter_context(renamed_when_whole(path))
            self._archives[kind] = self.enter_context(zipfile.ZipFile(unfinished, "w"))

    def add(self, kind: str, name: str, content: bytes) -> None:
        member = zipfile.ZipInfo(name, _MEMBER_TIME)
        member.create_system = _UNIX
        member.external_attr = 0o100644 << 16
        # The download deflates everything, but images gain nothing from the effort.
        effort = 0 if name.endswith((".jpg", ".png")) else 1
        self._archives[kind].writestr(member, content, zipfile.ZIP_DEFLATED, effort)


@contextmanager
def renamed_when_whole(path: Path) -> Iterator[Path]:
    unfinished = path.with_name(f".{path.stem}.partial")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
