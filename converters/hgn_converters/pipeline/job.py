"""What every step of one run shares."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from hgn_converters.interface import Converter
from hgn_converters.pipeline.selection import Selection
from hgn_schemas.manifest import files_in
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.new_file import write_file
from hograspnet_io.workers import Workers


@dataclass(frozen=True)
class Job:
    """`context` holds the shared files of the store and of this run, by their keys."""

    converter: Converter
    selection: Selection
    skip_bad: bool
    replace: bool
    files: StoreFiles
    scratch: Path
    workers: Workers
    context: Mapping[str, bytes]
    context_digest: str

    @property
    def root(self) -> Path:
        return Path(self.files.root)


def digest_of(*inputs: object) -> str:
    """Name work by what it depends on, so that a later run finds it and never mistakes it."""
    return hashlib.sha256(msgspec.msgpack.encode(inputs)).hexdigest()[:12]


def write_receipt(root: Path, path: str, receipt: object) -> None:
    write_file(root, path, msgspec.msgpack.encode(receipt))


def read_receipt[Receipt](root: Path, path: str, kind: type[Receipt]) -> Receipt | None:
    """Return what an earlier run finished, if all of its files are still there."""
    try:
        receipt = msgspec.msgpack.decode((root / path).read_bytes(), type=kind)
        whole = all((root / file.path).stat().st_size == file.size for file in files_in(receipt))
    except FileNotFoundError, msgspec.DecodeError:
        return None
    return receipt if whole else None
