"""A file that is yet to be written."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from hgn_schemas.manifest import File
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.new_file import NewFile, write_file


class Item(NamedTuple):
    """`write` takes the root to write under. With no `file`, `size` is an estimate."""

    path: str
    size: int
    write: Callable[[Path], File]
    file: File | None = None

    @classmethod
    def copy_of(cls, files: StoreFiles, file: File) -> Self:
        return cls(file.path, file.size, partial(_copy, files, file), file)

    @classmethod
    def holding(cls, path: str, data: bytes) -> Self:
        return cls(path, len(data), partial(write_file, path=path, data=data), entry_of(path, data))


def entry_of(path: str, data: bytes) -> File:
    return File(path, len(data), hashlib.sha256(data).hexdigest())


def _copy(files: StoreFiles, source: File, root: Path) -> File:
    with NewFile(root, source.path) as file:
        for block in files.blocks(source):
            file.write(block)
        return file.finish()
