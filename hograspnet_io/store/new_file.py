"""Writing a file so that it appears whole or not at all."""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from hgn_schemas.manifest import File

TEMPORARY_SUFFIX = ".partial"


class NewFile:
    """A file of a store, under a temporary name until `finish` has put it on disk."""

    closed = False  # pyarrow asks this of a sink

    def __init__(self, root: Path, path: str) -> None:
        self.path = path
        self._root = root
        self._temporary = root / f"{path}.{secrets.token_hex(6)}{TEMPORARY_SUFFIX}"
        self._temporary.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._temporary.open("xb", buffering=1 << 18)
        self._digest = hashlib.sha256()
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # On a full disk, closing fails again, and the first error is the one to report.
        with contextlib.suppress(OSError):
            self._file.close()
        self._temporary.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.filename is None:
            error.filename = str(self._root / self.path)

    def write(self, data: Any) -> None:
        self._size += self._file.write(data)
        self._digest.update(data)

    def flush(self) -> None:
        """Libraries ask this of a sink. `finish` does it."""

    def tell(self) -> int:
        return self._size

    def finish(self, *, name_by_content: bool = False) -> File:
        """Name the file. `name_by_content` adds its digest, so nothing live is replaced."""
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        sha256 = self._digest.hexdigest()
        if name_by_content:
            stem, suffix = os.path.splitext(self.path)
            self.path = f"{stem}-{sha256[:12]}{suffix}"
        self._temporary.replace(self._root / self.path)
        return File(self.path, self._size, sha256)


def write_file(root: Path, path: str, data: Any, *, name_by_content: bool = False) -> File:
    with NewFile(root, path) as file:
        file.write(data)
        return file.finish(name_by_content=name_by_content)
