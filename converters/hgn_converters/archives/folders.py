"""Unpacked folders, and the archives that lie in them."""

import os
import zlib
from collections.abc import Iterator

from hgn_converters.archives.source import Entry, Source
from hograspnet_io.store.writer import WRITERS_LOCK


def folder_entries(source: Source) -> Iterator[Entry]:
    """Yield every file below a folder. Links are followed, and stores are passed over."""
    if source.fs:
        for path, facts in sorted(source.fs.find(source.path, detail=True).items()):
            stamp = zlib.crc32(repr(sorted(facts.items())).encode())
            # A web server's listing gives no sizes.
            size = source.fs.size(path) if facts["size"] is None else facts["size"]
            yield Entry(path.removeprefix(source.path).lstrip("/"), size, stamp)
        return
    seen = set()
    pending = [""]
    while pending:
        folder = pending.pop()
        status = os.stat(f"{source.path}/{folder}")
        if (status.st_dev, status.st_ino) in seen:
            continue
        seen.add((status.st_dev, status.st_ino))
        with os.scandir(f"{source.path}/{folder}") as listing:
            children = sorted(listing, key=lambda child: child.name)
        if any(child.name == WRITERS_LOCK for child in children):
            continue
        inner = []
        for child in children:
            if child.is_dir():
                inner.append(f"{folder}{child.name}/")
            elif child.is_file():
                status = child.stat()
                # Unpacking sets the time of modification back, and nothing can set this one.
                yield Entry(folder + child.name, status.st_size, status.st_ctime_ns)
            else:
                yield Entry(
                    folder + child.name, 0, 0, problem="it is a broken link or special file"
                )
        pending += reversed(inner)


def source_within(folder: Source, path: str) -> Source:
    return Source.on(folder.fs, f"{folder.path}/{path}", f"{folder.label}/{path}")
