"""An export, opened for checked reading."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hgn_converters.archives.source import ARCHIVE_NAME
from hgn_schemas.export import Export
from hgn_schemas.manifest import File
from hograspnet_io.errors import CorruptStoreError, DamagedMemberError, HgnError
from hograspnet_io.hub.layout import INDEX, decode_index
from hograspnet_io.locations import Location
from hograspnet_io.remote.faults import RemoteError
from hograspnet_io.remote.hub_faults import is_hub_url
from hograspnet_io.store.files import StoreFiles


class ExportedFile(NamedTuple):
    files: StoreFiles
    entry: File

    @contextmanager
    def opened(self) -> Iterator[pq.ParquetFile]:
        with blamed_on(f"{self.files.name}/{self.entry.path}"):
            yield pq.ParquetFile(self.files.read(self.entry))

    def table(self) -> pa.Table:
        with self.opened() as parquet:
            return parquet.read(use_threads=False)


class OpenExport:
    def __init__(self, files: StoreFiles, index: Export) -> None:
        self.files, self.index = files, index
        self._entries = {file.path: file for file in index.files}

    def file(self, path: str) -> ExportedFile:
        with blamed_on(f"{self.files.name}/{INDEX}"):
            return ExportedFile(self.files, self._entries[path])


def open_export(
    sources: Sequence[Location], storage_options: Mapping[str, Any] | None
) -> OpenExport | None:
    """Return None if the sources are anything but one export."""
    if len(sources) != 1 or ARCHIVE_NAME.search(os.fspath(sources[0]).partition("?")[0]):
        return None
    try:
        files = StoreFiles(sources[0], storage_options)
        data = files.read_unchecked(INDEX)
    except FileNotFoundError, NotADirectoryError:
        return None
    except RemoteError:
        # A bucket may refuse to say that a file is absent, and still hold archives.
        if is_hub_url(os.fspath(sources[0])):
            raise
        return None
    return OpenExport(files, decode_index(files.name, data))


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    """An export's index has no checksum, and a stranger's files may hold anything."""
    remedy = "The export is damaged: ask for it to be written again, into a new place."
    try:
        yield
    except CorruptStoreError as error:
        raise HgnError(f"{error.fault}. {remedy}") from None
    except (pa.ArrowException, DamagedMemberError, ValueError, LookupError, TypeError) as error:
        raise HgnError(
            f"{name}: it does not hold what the index says ({error}). {remedy}"
        ) from None
