"""Looking up which split each row of a store is in."""

import warnings

import msgspec
import numpy as np
import pyarrow.compute as pc

from hgn_schemas.manifest import SPLITS, SplitManifest
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.assignment import UNASSIGNED, VAL, Codes, codes_of
from hograspnet_io.store.frames import split_field
from hograspnet_io.store.labels import Array
from hograspnet_io.store.reader import Store
from hograspnet_io.store.tables import open_table


def read_protocol(store: Store, name: str) -> SplitManifest:
    """Read a protocol's manifest. The case of its name does not matter."""
    for known, file in store.manifest.splits.items():
        if known.lower() == name.lower():
            try:
                return msgspec.json.decode(store.files.read(file), type=SplitManifest)
            except msgspec.DecodeError as error:
                raise store.files.damaged(file, f"not a split manifest ({error})") from None
    names = ", ".join(store.manifest.splits)
    remedy = f"Use one of: {names}." if names else "The store has none: `hgn split` makes one."
    raise HgnError(f"No protocol is named {name!r}. {remedy}")


def unsupported_reasons(protocol: SplitManifest) -> list[str]:
    return [part.unsupported for part in protocol.parts.values() if part.unsupported]


def is_unavailable(protocol: SplitManifest) -> bool:
    return len(unsupported_reasons(protocol)) == len(protocol.parts)


def require_available(protocol: SplitManifest) -> None:
    if is_unavailable(protocol):
        raise HgnError(f"{protocol.name} is not available: {unsupported_reasons(protocol)[0]}.")


def row_codes(store: Store, protocol: SplitManifest) -> Codes:
    """Return each row's split. Rows that came after a custom protocol was made have none."""
    if protocol.members is None:
        column = split_field(protocol.name).name
        return np.concatenate([codes_of(part.column(column)) for part in store.parts])
    members = open_table(store.files, protocol.members, read_dictionary=["split"])
    row_groups = {name: position for position, name in enumerate(protocol.parts)}
    codes = []
    for part in store.parts:
        name = part.entry.name
        if name not in row_groups:
            codes.append(np.full(part.entry.rows, UNASSIGNED, np.int8))
            continue
        unchanged = protocol.parts[name].keys_sha256 == part.entry.keys_sha256
        columns = ["split"] if unchanged else ["key", "split"]
        frozen = members.read_row_group(row_groups[name], columns, use_threads=False)
        splits = frozen["split"].combine_chunks()
        if not unchanged:
            splits = splits.take(pc.index_in(part.column("key"), frozen["key"].combine_chunks()))
        codes.append(codes_of(splits))
    return np.concatenate(codes)


def split_mask(store: Store, protocol_name: str, split: str) -> Array:
    protocol = read_protocol(store, protocol_name)
    if split not in (*SPLITS, "trainval"):
        raise HgnError(f"No split is named {split!r}. Use train, val, test or trainval.")
    require_available(protocol)
    if reasons := unsupported_reasons(protocol):
        warnings.warn(f"{protocol.name} leaves out some rows: {'; '.join(reasons)}.", stacklevel=3)
    codes = row_codes(store, protocol)
    mask: Array = codes <= VAL if split == "trainval" else codes == SPLITS.index(split)
    return mask
