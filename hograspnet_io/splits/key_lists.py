"""A protocol from lists of keys that a user brings."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_schemas.dataset import Protocol
from hgn_schemas.manifest import SPLITS
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import local_path
from hograspnet_io.splits.assignment import UNASSIGNED
from hograspnet_io.splits.custom import Draft
from hograspnet_io.store.reader import Store
from hograspnet_io.text_tables import read_rows, under_header

MAX_LIST_BYTES = 256 << 20
_CODES = {name: code for code, name in enumerate(SPLITS)}
_CODES |= {"training": 0, "valid": 1, "validation": 1, "testing": 2}


def from_key_lists(store: Store, arguments: Sequence[str]) -> Draft:
    """Read `FILE`, with the columns key and split, or `SPLIT=FILE`, with a key on each line."""
    listed: dict[str, tuple[int, Path, int]] = {}
    names = []
    for argument in arguments:
        split, _, rest = argument.partition("=")
        code = _CODES.get(split.lower()) if rest else None
        path = Path(local_path(argument if code is None else rest))
        names.append(path.name)
        for line, key, row_code in _entries(path, code):
            first_code, first_path, first_line = listed.setdefault(key, (row_code, path, line))
            if first_code != row_code:
                raise HgnError(
                    f"{path}: line {line}: {key} is in {SPLITS[row_code]} here and in "
                    f"{SPLITS[first_code]} at {first_path.name} line {first_line}. Remove one."
                )
    if not listed:
        raise HgnError(f"{', '.join(names)}: no keys are listed.")
    keys = pa.array(list(listed), pa.string())
    positions = pc.index_in(store.column("key"), keys).fill_null(len(keys)).to_numpy()
    unknown = np.flatnonzero(np.bincount(positions, minlength=len(keys) + 1)[:-1] == 0)
    if len(unknown):
        key = keys[unknown[0]].as_py()
        raise HgnError(
            f"{listed[key][1]}: line {listed[key][2]}: the store has no key {key!r}; "
            f"{len(unknown)} of the {len(keys)} keys are unknown. Its keys look like "
            f"{store.column('key')[0]}. Convert the missing rows, or take them off the list."
        )
    codes = np.array([*(entry[0] for entry in listed.values()), UNASSIGNED], np.int8)[positions]
    rule = Protocol(f"The keys listed in {', '.join(names)}.", carved_val=False)
    return Draft(rule, {"keys": ",".join(names)}, codes)


def _entries(path: Path, code: int | None) -> Iterator[tuple[int, str, int]]:
    if path.stat().st_size > MAX_LIST_BYTES:
        raise HgnError(f"{path}: a list of keys may take {MAX_LIST_BYTES >> 20} MB at most.")
    rows = read_rows(str(path), path.read_bytes())
    headed = under_header(rows, ["key", "split"])
    if headed is None and code is not None:
        headed = under_header(rows, ["key"])
    for line, cells in rows if headed is None else headed:
        key, named = [*cells, ""][:2]
        row_code = _CODES.get(named.lower()) if named else code
        if row_code is None or code not in (None, row_code):
            expected = "train, val or test" if code is None else SPLITS[code]
            raise HgnError(
                f"{path}: line {line}: the split is {named!r}, not {expected}. Give a file with "
                "the columns key and split, or SPLIT=FILE with one key on each line."
            )
        yield line, key.replace("\\", "/"), row_code
