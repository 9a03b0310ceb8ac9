"""The names in an export, and reading its index."""

import hashlib
from collections.abc import Iterable, Mapping

import msgspec

from hgn_schemas.export import EXPORT_VERSION, Export
from hgn_schemas.manifest import SPLITS
from hograspnet_io.errors import HgnError

CARD = "README.md"
INDEX = "hgn.json"
LICENCE = "LICENSE"
RECEIPTS = "hgn-pending/"
LABELS = "labels"
# Before the name of a label's column that keeps the full frame's pixels.
UNCUT = "full_frame_"

CONFIG_SPLITS = {"train": ("train",), "val": ("val",), "test": ("test",), "trainval": SPLITS[:2]}


def digest_of(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


def folder_of(stream: str | None, part: str, digest: str) -> str:
    return f"{'images/' + stream if stream else LABELS}/{part}-{digest}"


def file_name(protocols: Iterable[str], splits: Mapping[str, str], number: int) -> str:
    """Spell out the rows' splits, so that one glob finds a split's files in a folder."""
    spelt = (f"{protocol}-{splits.get(protocol, 'none')}" for protocol in protocols)
    return ".".join(["rows", *spelt, f"{number:05d}", "parquet"])


def file_glob(protocol: str, split: str) -> str:
    return f"*.{protocol}-{'[tv][ra][al]*' if split == 'trainval' else split}.*"


def decode_index(name: str, data: bytes) -> Export:
    try:
        stated = msgspec.json.decode(data, type=_Versioned)
        if stated.format_version > EXPORT_VERSION:
            raise HgnError(
                f"{name}/{INDEX}: it has format version {stated.format_version}, and this release "
                f"reads up to {EXPORT_VERSION}. Upgrade hograspnet-io."
            )
        return msgspec.json.decode(data, type=Export)
    except (msgspec.DecodeError, RecursionError) as error:
        raise HgnError(
            f"{name}/{INDEX}: not an index that hgn wrote ({error}). Restore it from an earlier "
            "version, or export to a new place."
        ) from None


class _Versioned(msgspec.Struct):
    format_version: int
