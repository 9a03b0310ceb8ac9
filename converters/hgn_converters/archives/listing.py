"""The files of any source, less the litter that desktops add."""

import re
from collections.abc import Callable, Iterator

from hgn_converters.archives.folders import folder_entries
from hgn_converters.archives.source import Entry, Reader, Source
from hgn_converters.archives.tars import is_streamed, tar_entries
from hgn_converters.archives.zips import zip_entries

_LITTER = re.compile(
    r"/(?:\._|__MACOSX/|\.DS_Store$|Thumbs\.db$|desktop\.ini$|\.ipynb_checkpoints/|\.Trash)"
)


def list_files(
    source: Source, on_position: Callable[[int], None] = lambda position: None
) -> Iterator[tuple[str, Entry, Reader | None]]:
    """Yield each file's whole path with `/` separators, its entry and, in a stream, its reader."""
    prefix, streamed = source.prefix, is_streamed(source)
    for entry, reader in _entries(source, on_position):
        path = entry.path.replace("\\", "/").removeprefix("./")
        if not is_litter(path):
            yield prefix + path, entry, reader if streamed else None


def is_litter(path: str) -> bool:
    return bool(_LITTER.search(f"/{path}"))


def _entries(
    source: Source, on_position: Callable[[int], None]
) -> Iterator[tuple[Entry, Reader | None]]:
    if source.container in ("tar", "tar.gz"):
        return tar_entries(source, on_position)
    if source.container == "file":
        stamp = int(source.fingerprint[:15], 16)
        return iter([(Entry(source.name, source.size, stamp, span=source.size), None)])
    entries = zip_entries(source) if source.container == "zip" else folder_entries(source)
    return ((entry, None) for entry in entries)
