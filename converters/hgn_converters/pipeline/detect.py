"""Finding the sources that a user meant, and the converter that reads them."""

import os
from collections.abc import Iterable
from contextlib import suppress

from hgn_converters.archives.folders import source_within
from hgn_converters.archives.listing import list_files
from hgn_converters.archives.source import ARCHIVE_NAME, Source, UnreadableSourceError
from hgn_converters.interface import MESH, Converter
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location
from hograspnet_io.plugins import load_plugins


def installed_converters() -> dict[str, Converter]:
    return {name: kind() for name, kind in sorted(load_plugins("converters").items())}


def converter_named(name: str) -> Converter:
    converters = installed_converters()
    if name not in converters:
        raise HgnError(f"No format is named {name!r}. Use one of: {', '.join(converters)}.")
    return converters[name]


def listed_locations(locations: Location | Iterable[Location]) -> list[Location]:
    listed = [locations] if isinstance(locations, str | os.PathLike) else list(locations)
    if not listed or not all(map(os.fspath, listed)):
        raise HgnError("A source is empty or missing. Give the dataset's archives or their folder.")
    return listed


def detect_format(sources: Iterable[Source]) -> str:
    """Name the converter that knows the first recognisable file. Surveying finds any mixture."""
    converters = installed_converters()
    pending = list(sources)
    shown = ", ".join(source.label for source in pending[:3])
    unreadable = []
    # Datasets share YCB's meshes, so those decide only if nothing else does.
    by_meshes = set()
    for source in pending:
        for name, converter in converters.items():
            if converter.part_of_archive(source.name):
                return name
        try:
            for path, entry, _ in list_files(source):
                for name, converter in converters.items():
                    for claim in filter(lambda each: each.telling, converter.claims(path)):
                        if claim.kind != MESH:
                            return name
                        by_meshes.add(name)
                if source.container == "folder" and ARCHIVE_NAME.search(path):
                    with suppress(HgnError):
                        pending.append(source_within(source, entry.path))
        except UnreadableSourceError as error:
            unreadable.append(f"{source.label}: {error}. Download it again.")
    if len(by_meshes) > 1:
        raise HgnError(
            f"{shown}: these meshes may be for {' or '.join(sorted(by_meshes))}. Give them with "
            "the dataset's labels, or add --format."
        )
    if by_meshes:
        return by_meshes.pop()
    if unreadable:
        raise HgnError(unreadable[0])
    raise HgnError(
        f"{shown}: no file here belongs to a known format. Give the dataset's archives, or the "
        "folders that they unpack into, with their names unchanged. `hgn formats` lists them."
    )
