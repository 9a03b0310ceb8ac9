"""Files that appear whole or not at all."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from hograspnet_io.errors import HgnError
from hograspnet_io.store.new_file import NewFile


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[NewFile]:
    if path.exists() and not path.is_file():
        raise HgnError(f"{path}: this is not a plain file. Give the name of a file to write.")
    with NewFile(path.parent, path.name) as file:
        yield file
        file.finish()


class _Sink:
    """What zipfile asks of a stream that cannot seek."""

    def __init__(self, file: NewFile) -> None:
        self._file = file

    def write(self, data: bytes) -> int:
        self._file.write(data)
        return len(data)

    def flush(self) -> None:
        """`finish` does that."""


@contextlib.contextmanager
def new_zip(path: Path, method: int = zipfile.ZIP_STORED) -> Iterator[zipfile.ZipFile]:
    with (
        new_file(path) as file,
        zipfile.ZipFile(cast(IO[bytes], _Sink(file)), "w", method, compresslevel=1) as archive,
    ):
        yield archive
