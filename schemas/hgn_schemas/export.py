"""The types of `hgn.json`, which lists what `hgn export` and `hgn publish` wrote."""

from typing import Literal

import msgspec

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field, Name
from hgn_schemas.manifest import Derivation, File, MeshEntry, PartSplit, Positive, StorePath

EXPORT_VERSION = 1


class FileSet(msgspec.Struct, frozen=True):
    """The Parquet files of a part's rows that are in the same split of every built-in protocol.

    Attributes:
        splits: by protocol. One that has these rows in no split is absent.
        labels: the files with no images.
        streams: for each stream, the files with the same rows and their images.
    """

    splits: dict[Name, Literal["train", "val", "test"]]
    rows: Positive
    labels: tuple[StorePath, ...]
    streams: dict[Name, tuple[StorePath, ...]]


class ExportedPart(msgspec.Struct, frozen=True, kw_only=True):
    """The exported rows of one part of the store.

    Attributes:
        shapes: one row's shape, for each label array.
        images: the image fields that some row has, for each stream.
        notes, omitted, skipped_rows: as in the store's manifest.
        derived: how the arrays that are not the source's own were computed.
    """

    name: Name
    rows: Positive
    keys_sha256: str
    shapes: dict[Name, tuple[Positive, ...]]
    images: dict[Name, tuple[Name, ...]]
    splits: dict[Name, PartSplit]
    sets: tuple[FileSet, ...]
    notes: dict[str, int] = {}
    omitted: tuple[str, ...] = ()
    skipped_rows: int = 0
    # Left out when empty, for stores recognise an export by a digest of this entry.
    derived: tuple[Derivation, ...] | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if sum(each.rows for each in self.sets) != self.rows or any(
            each.streams.keys() != self.images.keys() for each in self.sets
        ):
            raise ValueError(f"the files of {self.name} do not cover its rows and streams")


class Export(msgspec.Struct, frozen=True, kw_only=True):
    """One version of an export.

    Attributes:
        content: a digest of all that is exported, which is known before any file is written.
        store_rows: the rows of the store, of which the parts may hold only some.
        streams: those that have images. The first is the one that plain configs serve.
        label_stream: the stream whose pixels the label files refer to; null for the full frame.
        splits, split_members, objects, subjects: as in a store's manifest, for these rows.
        files: every file of this version, but for the card and this one.
    """

    format: Literal["hgn-export"] = "hgn-export"
    format_version: int = EXPORT_VERSION
    content: str
    converter: str
    dataset: DatasetInfo
    fields: dict[Name, Field]
    store_rows: int
    streams: tuple[Name, ...]
    label_stream: Name | None
    parts: tuple[ExportedPart, ...]
    splits: dict[Name, File]
    split_members: dict[Name, File]
    objects: dict[str, MeshEntry]
    subjects: File | None
    files: tuple[File, ...]

    def __post_init__(self) -> None:
        if any(part.splits.keys() != self.dataset.protocols.keys() for part in self.parts):
            raise ValueError("a part lacks a built-in protocol")
