"""What a user asked to export."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

import hograspnet_io
from hgn_schemas.fields import Field, fields_left_out
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.conditions import narrowed
from hograspnet_io.locations import Location
from hograspnet_io.store.labels import Rows
from hograspnet_io.store.part import PartReader

Names = str | Iterable[str]

DEFAULT_FILE_BYTES = 64_000_000


@dataclass(frozen=True)
class Choice:
    """`parts` has each part's own row numbers. `streams` have images, and the default is first."""

    view: Dataset
    parts: Sequence[tuple[PartReader, Rows]]
    fields: dict[str, Field]
    streams: tuple[str, ...]
    personal: bool
    zarr: bool
    file_bytes: int

    @classmethod
    def of(
        cls,
        source: Location | Dataset,
        *,
        where: Names = (),
        fields: Names = (),
        streams: Names = (),
        personal: bool = False,
        zarr: bool = False,
        file_bytes: int = DEFAULT_FILE_BYTES,
    ) -> Self:
        view = source if isinstance(source, Dataset) else hograspnet_io.open(source)
        view = narrowed(view, _listed(where))
        manifest = view.store.manifest
        if not len(view):
            raise HgnError(f"{view.store.files.name}: no row meets all of these conditions.")
        if manifest.unfinished and len(view) == len(view.store):
            raise HgnError(
                f"{view.store.files.name}: the store is incomplete, and its export would look "
                "whole. Finish converting it, or choose the sound subjects with --where."
            )
        if not 0 < file_bytes <= 10**10:
            raise HgnError("The size of a file must be above 0, and at most 10 GB.")
        wanted = [name if name in manifest.fields else name.lower() for name in _listed(fields)]
        if view.selection and not wanted:
            # A view may select boxes and flags as well, which are exported in any case.
            wanted = ["key", *(name for name in view.selection if name in manifest.fields)]
        kept = chosen_fields(manifest.fields, wanted)
        picks = view.store.pick(view.store_rows.astype(np.int64))
        parts = [(view.store.parts[place], rows) for place, rows in picks.by_part()]
        view, candidates = _candidate_streams(view.select("key"), _listed(streams))
        stored = {
            stream: {name for part in parts for name in stored_images(*part, stream, kept)}
            for stream in candidates
        }
        for name in wanted:
            if kept[name].is_image and not any(name in names for names in stored.values()):
                raise HgnError(
                    f"None of these rows has {name!r} stored for the stream {' or '.join(stored)}. "
                    "Leave it out, or choose the stream that `hgn info` lists it under."
                )
        filled = tuple(stream for stream in stored if stored[stream])
        return cls(view, parts, kept, filled, personal, zarr, file_bytes)

    @property
    def store_rows(self) -> int:
        """A selection from a selection still lacks rows of the first store."""
        return max(len(self.view.store), self.view.store.manifest.selected_from)

    @property
    def label_stream(self) -> str | None:
        return self.streams[0] if self.streams else self.view.samples.stream


def chosen_fields(fields: dict[str, Field], wanted: Sequence[str]) -> dict[str, Field]:
    wanted = [name if name in fields else name.lower() for name in wanted]
    if unknown := [name for name in wanted if name not in fields]:
        raise HgnError(f"There is no field {unknown[0]!r}. Use any of: {', '.join(fields)}.")
    left_out = fields_left_out(fields.values(), wanted)
    return {name: field for name, field in fields.items() if name not in left_out}


def stored_images(part: PartReader, rows: Rows, stream: str, names: Iterable[str]) -> list[str]:
    """Name the images that some of these rows have in this very stream."""
    stored = (name for name in names if (stream, name) in part.image_columns)
    return [name for name in stored if part.images(stream, name).lengths[rows].any()]


def _candidate_streams(view: Dataset, named: Sequence[str]) -> tuple[Dataset, list[str]]:
    """Take those named, or the one that the view was turned to, or else all."""
    for name in reversed(named):
        view = view.stream(name)
    own = view.samples.stream
    if not named and own == view.store.manifest.default_stream:
        named = [stream.name for stream in view.info.streams]
    return view, list(dict.fromkeys([own, *named])) if own else []


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
