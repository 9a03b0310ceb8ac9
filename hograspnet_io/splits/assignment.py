"""Rows' splits as small integers, and the counts and hashes that describe them."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from hgn_schemas.dataset import DatasetInfo, Protocol
from hgn_schemas.manifest import SPLITS, File, Part, PartSplit, SplitManifest
from hograspnet_io.store.new_file import write_file

Codes = npt.NDArray[np.int8]

TRAIN, VAL, TEST, UNASSIGNED = range(4)
_NAMES = (*SPLITS, None)


def stable_fraction(*words: object) -> float:
    """Map names to [0, 1), the same on every machine and in every release."""
    digest = hashlib.sha256("/".join(map(str, words)).encode()).digest()
    return int.from_bytes(digest[:6]) / (1 << 48)


def is_val_sequence(sequence: str) -> bool:
    """Pick a tenth of the takes by name alone, so that no other take has a say."""
    return stable_fraction("val", sequence) < 0.1


def names_of(codes: Codes) -> pa.Array:
    return pa.array(_NAMES, pa.string()).take(codes)


def codes_of(names: pa.Array) -> Codes:
    if not pa.types.is_dictionary(names.type):
        names = names.dictionary_encode()
    table = [*(_NAMES.index(name) for name in names.dictionary.to_pylist()), UNASSIGNED]
    places = names.indices.fill_null(len(table) - 1) if names.null_count else names.indices
    codes: Codes = np.array(table, np.int8)[places.to_numpy()]
    return codes


def count(codes: Codes) -> dict[str, int]:
    return dict(zip(SPLITS, np.bincount(codes, minlength=4).tolist(), strict=False))


def describe_part(
    keys: pa.Array, codes: Codes, keys_sha256: str, unsupported: str = ""
) -> PartSplit:
    """Count a part's members and hash them, as one line of key, tab and split each."""
    ends = pa.array([*(f"\t{name}\n" for name in SPLITS), None], pa.string()).take(codes)
    lines = pc.binary_join_element_wise(keys, ends, "").drop_null()
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
    return PartSplit(count(codes), hashlib.sha256(text).hexdigest(), keys_sha256, unsupported)


def split_manifest(name: str, protocol: Protocol, parts: Mapping[str, PartSplit]) -> SplitManifest:
    parts = dict(sorted(parts.items()))
    filled = [part for part in parts.values() if any(part.counts.values())]
    return SplitManifest(
        name=name,
        rule=protocol.rule,
        carved_val=protocol.carved_val,
        counts={split: sum(part.counts[split] for part in filled) for split in SPLITS},
        sha256=hashlib.sha256("".join(f"{part.sha256}\n" for part in filled).encode()).hexdigest(),
        parts=parts,
    )


def write_split_manifest(root: Path, manifest: SplitManifest) -> File:
    data = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
    return write_file(root, f"splits/{manifest.name}.json", data, name_by_content=True)


def write_built_in_splits(root: Path, info: DatasetInfo, parts: Sequence[Part]) -> dict[str, File]:
    return {
        name: write_split_manifest(
            root, split_manifest(name, protocol, {p.name: p.splits[name] for p in parts if p.rows})
        )
        for name, protocol in info.protocols.items()
    }
