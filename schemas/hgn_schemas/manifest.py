"""The types of `manifest.json` and of the split manifests."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field, Name

FORMAT_VERSION = 1
SPLITS = ("train", "val", "test")

# No component starts with a dot, so a path cannot leave the store.
_COMPONENT = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
StorePath = Annotated[str, msgspec.Meta(pattern=f"^{_COMPONENT}(/{_COMPONENT})*$")]
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(gt=0)]


class File(msgspec.Struct, frozen=True, gc=False):
    """A live file, by its path from the store's root."""

    path: StorePath
    size: Count
    sha256: str


class LabelArray(msgspec.Struct, frozen=True):
    """A Zarr array of one shard, whose uncompressed chunks lie in order from its first byte."""

    shape: tuple[Positive, ...]
    chunk_rows: Positive
    shard: File
    metadata: File


class Derivation(msgspec.Struct, frozen=True, kw_only=True):
    """How `hgn derive` computed some label arrays.

    Attributes:
        method: in words. Another method is another text.
        parameters: such as the digest of each hand model.
        inputs: the label and image fields that it read, and `mesh:<name>` for each mesh.
        outputs: the arrays that it wrote.
    """

    what: Name
    method: str
    parameters: dict[str, str]
    inputs: tuple[str, ...]
    outputs: tuple[Name, ...]


class LabelGroup(msgspec.Struct, frozen=True, omit_defaults=True):
    """A Zarr group of label arrays. `metadata` lists its own files and those of its keys.

    Attributes:
        derivation: null for the source's own labels.
        inputs_sha256: of what a derived group was computed from. It is dropped if that changes.
    """

    path: StorePath
    arrays: dict[Name, LabelArray]
    metadata: tuple[File, ...]
    derivation: Derivation | None = None
    inputs_sha256: str = ""


class ImageColumn(msgspec.Struct, frozen=True):
    """One image field of one stream: a Zarr group, or a folder of Arrow files.

    Attributes:
        count: the rows that have this image.
        shard_rows: row r is in `shards[r // shard_rows]`.
        index: an Arrow file with each row's offset, length, CRC32C and size.
    """

    stream: Name
    field: Name
    container: Literal["zarr", "arrow"]
    path: StorePath
    count: Count
    shard_rows: Positive
    index: File
    shards: tuple[File, ...]
    metadata: tuple[File, ...]


class CropCache(msgspec.Struct, frozen=True, kw_only=True):
    """Training crops cut from a part's images. Whatever rewrites the part leaves this out.

    Attributes:
        size, around, padding: the crop that it serves, as `to_torch` names them.
        room: the cut's side over that crop's side.
        meshes_sha256: of the meshes that placed the cuts, if any did.
        placement: holds `cache_from_image`, each row's map from the stream's pixels.
    """

    stream: Name
    size: Positive
    around: str
    padding: float
    room: float
    meshes_sha256: str
    placement: LabelGroup
    images: tuple[ImageColumn, ...]


class PartSplit(msgspec.Struct, frozen=True, omit_defaults=True):
    """One protocol's members in one part. `unsupported` says why there can be none."""

    counts: dict[str, int]
    sha256: str
    keys_sha256: str
    unsupported: str = ""


class Fault(msgspec.Struct, frozen=True, order=True):
    """Why a row, or a file that belongs to no row, was left out.

    Attributes:
        kind: the converter's name for this sort of file.
        stamp: changes whenever the file may have; 0 for one that is absent.
    """

    key: str
    archive: str
    member: str
    cause: str
    kind: str = ""
    stamp: int = 0

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.archive, self.member, self.cause)))


class Part(msgspec.Struct, frozen=True, kw_only=True):
    """Rows that are written together, normally one subject's.

    Attributes:
        members: a Parquet table of the source files that the rows came from.
        skipped: a Parquet table of the faults of the rows and images that were left out.
        notes: what conversion noticed and accepted, with the number of rows.
        omitted: label fields that were left out on request.
        lacking_context: if shared files such as calibration were missing, a digest of the rest;
            `replaced` if they have changed since.
    """

    name: Name
    rows: Count
    keys_sha256: str
    frames: File
    labels: tuple[LabelGroup, ...]
    images: tuple[ImageColumn, ...]
    splits: dict[Name, PartSplit]
    members: File
    skipped: File | None = None
    skipped_rows: Count = 0
    notes: dict[str, int] = {}
    omitted: tuple[str, ...] = ()
    lacking_context: str = ""
    crop_cache: CropCache | None = None


class Source(msgspec.Struct, frozen=True):
    """An archive or folder that was converted.

    Attributes:
        fingerprint: changes whenever the source may have.
        selection: the subjects and fields that were asked for, or empty for all.
        used_up: every file that was asked for is in the store.
    """

    name: str
    size: Count
    fingerprint: str
    selection: str
    parts: tuple[str, ...]
    used_up: bool


class MeshEntry(msgspec.Struct, frozen=True):
    """Where an object's mesh is, and a digest of the source files that it came from."""

    file: File
    row_group: Count
    source_sha256: str


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    """The whole state of a store.

    Attributes:
        converter: the name of the source format.
        default_stream: set by the first images or export to arrive, and never changed.
        selected_from: the rows of the store whose export this one came from, or else 0.
        splits: each protocol's manifest.
        split_members: each custom protocol's table of members.
        context: a Parquet table of small source files that all parts share, such as calibration.
        skipped: damaged archives, meshes and shared files that were left out on request.
        unfinished: parts and archives whose conversion failed, each with its first faults.
    """

    format: Literal["hgn-store"] = "hgn-store"
    format_version: int = FORMAT_VERSION
    converter: str
    dataset: DatasetInfo | None = None
    default_stream: str | None = None
    selected_from: int = 0
    fields: dict[Name, Field] = {}
    sources: tuple[Source, ...] = ()
    parts: tuple[Part, ...] = ()
    splits: dict[Name, File] = {}
    split_members: dict[Name, File] = {}
    objects: dict[str, MeshEntry] = {}
    subjects: File | None = None
    context: File | None = None
    skipped: tuple[Fault, ...] = ()
    unfinished: dict[str, tuple[Fault, ...]] = {}


class SplitManifest(msgspec.Struct, frozen=True, kw_only=True):
    """One protocol of one store.

    Attributes:
        sha256: depends on the members alone, so it is the value to quote in a paper.
        members: a Parquet table of keys and splits. Null for a built-in protocol, whose members
            are in the frames table's column `split_<name>`.
    """

    format: Literal["hgn-split"] = "hgn-split"
    format_version: int = FORMAT_VERSION
    name: Name
    rule: str
    carved_val: bool
    parameters: dict[str, str] = {}
    counts: dict[str, int]
    sha256: str
    parts: dict[Name, PartSplit]
    members: File | None = None


def files_in(entry: object) -> Iterator[File]:
    """Yield every file that a manifest, or a piece of one, lists."""
    if isinstance(entry, File):
        yield entry
    elif isinstance(entry, msgspec.Struct):
        yield from files_in(msgspec.structs.astuple(entry))
    elif isinstance(entry, dict | tuple | list):
        for item in entry.values() if isinstance(entry, dict) else entry:
            yield from files_in(item)
