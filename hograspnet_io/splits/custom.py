"""Protocols that users define. Their members are frozen when they are saved."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hgn_schemas.dataset import Protocol
from hgn_schemas.manifest import Manifest, SplitManifest
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import subject_number
from hograspnet_io.splits import assignment
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL, Codes
from hograspnet_io.splits.groups import Groups, group_rows, no_such_value
from hograspnet_io.splits.membership import read_protocol
from hograspnet_io.store.reader import Store
from hograspnet_io.store.tables import write_row_groups
from hograspnet_io.store.writer import StoreWriter

_CARVED = "Val is a tenth of the other takes."
_MEMBERS = pa.schema([("key", pa.string()), ("split", pa.string())])


class Draft(NamedTuple):
    """A split for each row of a store, and how it was chosen."""

    protocol: Protocol
    parameters: dict[str, str]
    codes: Codes


class PartMembers(NamedTuple):
    keys: pa.Array
    codes: Codes
    keys_sha256: str


def hold_out(store: Store, column: str, test: Sequence[str], val: Sequence[str] = ()) -> Draft:
    """Test on the rows that have one of the given values in a column."""
    groups = group_rows(store, column)
    test_groups, val_groups = (_named(groups, column, names) for names in (test, val))
    if both := set(test_groups) & set(val_groups):
        raise HgnError(f"{column} {groups.values[min(both)]} is in both --test and --val.")
    by_group = np.full(len(groups.values), TRAIN, np.int8)
    by_group[test_groups], by_group[val_groups] = TEST, VAL
    codes = by_group[groups.of_row]
    parameters = {"hold_out": column, "test": ",".join(test), "val": ",".join(val)}
    rule = f"Test is {column} {', '.join(test)}. "
    rule += f"Val is {column} {', '.join(val)}." if val else _CARVED
    return Draft(Protocol(rule, not val), parameters, codes if val else _carve_val(store, codes))


def k_fold(store: Store, column: str, folds: int, seed: int) -> list[Draft]:
    """Deal whole groups, in a seeded order, to whichever fold has the fewest rows so far."""
    groups = group_rows(store, column)
    if not 2 <= folds <= len(groups.values):
        raise HgnError(f"--folds must be from 2 to the {len(groups.values)} values of {column}.")
    fold_of, totals, sizes = np.empty(len(groups.values), int), [0] * folds, groups.sizes().tolist()
    for group in _shuffled(groups, seed):
        fold_of[group] = fold = totals.index(min(totals))
        totals[fold] += sizes[group]
    return [
        Draft(
            Protocol(f"Test is fold {fold} of {folds} by {column}, seed {seed}. {_CARVED}", True),
            {"by": column, "folds": str(folds), "fold": str(fold), "seed": str(seed)},
            _carve_val(
                store, np.where(fold_of == fold, TEST, TRAIN).astype(np.int8)[groups.of_row]
            ),
        )
        for fold in range(folds)
    ]


def by_ratios(store: Store, column: str, ratios: Sequence[float], seed: int) -> Draft:
    """Cut the groups, in a seeded order, where their rows come nearest to the given shares."""
    if len(ratios) != 3 or not (np.isfinite(ratios).all() and min(ratios) >= 0 and ratios[0] > 0):
        raise HgnError("--ratios takes three shares, for train, val and test, such as 80,10,10.")
    groups = group_rows(store, column)
    order = _shuffled(groups, seed)
    filled = [code for code, ratio in enumerate(ratios) if ratio]
    if len(order) < len(filled):
        raise HgnError(f"{column} has {len(order)} values, too few for {len(filled)} splits.")
    shares = np.cumsum(groups.sizes()[order]) / len(store)
    by_group, start = np.empty(len(order), np.int8), 0
    for position, code in enumerate(filled):
        nearest = int(np.abs(shares - sum(ratios[: code + 1]) / sum(ratios)).argmin()) + 1
        end = min(max(nearest, start + 1), len(order) - (len(filled) - 1 - position))
        by_group[order[start:end]], start = code, end
    shown = ",".join(f"{ratio:g}" for ratio in ratios)
    return Draft(
        Protocol(f"Train, val and test in the ratios {shown} by {column}, seed {seed}.", False),
        {"by": column, "ratios": shown, "seed": str(seed)},
        by_group[groups.of_row],
    )


def save(writer: StoreWriter, store: Store, drafts: Mapping[str, Draft], replace: bool) -> None:
    """Freeze drafts under their names. An existing name keeps its members unless `replace`."""
    for name, draft in drafts.items():
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise HgnError(f"{name!r} cannot name a protocol. Use letters, digits, _ and -.")
        if name.lower() in map(str.lower, store.info.protocols):
            raise HgnError(f"{name} is a built-in protocol. Choose another name.")
        training = draft.codes <= (VAL if draft.protocol.carved_val else TRAIN)
        if "keys" not in draft.parameters and not training.any():
            raise HgnError(f"{name} would have no training rows. Hold out less.")
    frozen = [freeze_draft(writer.root, store, name, draft) for name, draft in drafts.items()]

    def add(current: Manifest) -> Manifest:
        splits, members = dict(current.splits), dict(current.split_members)
        hashes = {protocol.name.lower(): protocol.sha256 for protocol in frozen}
        for old in _superseded(Store(writer.files, current), frozen):
            if old.sha256 != hashes.get(old.name.lower()) and not replace:
                raise HgnError(
                    f"{old.name} exists with other members, and results may depend on them. "
                    "Choose another name, or add --replace."
                )
            del splits[old.name], members[old.name]
        for protocol in frozen:
            assert protocol.members
            splits[protocol.name] = assignment.write_split_manifest(writer.root, protocol)
            members[protocol.name] = protocol.members
        return msgspec.structs.replace(current, splits=splits, split_members=members)

    writer.commit(add)


def _superseded(store: Store, new: Sequence[SplitManifest]) -> list[SplitManifest]:
    """Find the protocols of the same names, and all folds of a k-fold of the same name."""
    names = {each.name.lower() for each in new}
    k_folds = set(map(_k_fold_name, new)) - {None}
    stored = (read_protocol(store, name) for name in store.manifest.split_members)
    return [each for each in stored if each.name.lower() in names or _k_fold_name(each) in k_folds]


def _k_fold_name(protocol: SplitManifest) -> str | None:
    return protocol.name.lower().rpartition("_")[0] if "fold" in protocol.parameters else None


def freeze_draft(root: Path, store: Store, name: str, draft: Draft) -> SplitManifest:
    pieces = zip(store.parts, np.split(draft.codes, store.starts[1:-1]), strict=True)
    parts = {
        part.entry.name: PartMembers(part.column("key"), codes, part.entry.keys_sha256)
        for part, codes in pieces
    }
    return freeze(root, name, draft.protocol, draft.parameters, parts)


def freeze(
    root: Path,
    name: str,
    protocol: Protocol,
    parameters: dict[str, str],
    parts: Mapping[str, PartMembers],
) -> SplitManifest:
    """Write a protocol's table of members, and return the manifest that lists it."""
    # The row groups must follow the split manifest's parts, which are sorted as text.
    tables = (
        pa.table([parts[part].keys, assignment.names_of(parts[part].codes)], schema=_MEMBERS)
        for part in sorted(parts)
    )
    members = write_row_groups(root, f"splits/{name}.parquet", _MEMBERS, tables)
    described = {part: assignment.describe_part(*own) for part, own in parts.items()}
    manifest = assignment.split_manifest(name, protocol, described)
    return msgspec.structs.replace(manifest, parameters=parameters, members=members)


def _named(groups: Groups, column: str, names: Sequence[str]) -> list[int]:
    """Find the groups that a user typed. A name that matches nothing is most likely a slip."""
    found = []
    for name in names:
        number = int(name) if name.isdecimal() else None
        matches = [
            group
            for group, value in enumerate(groups.values)
            if str(value).lower() == name.lower()
            or (number is not None and number == _number_of(column, value))
        ]
        if not matches:
            raise no_such_value(column, name, groups.values)
        found += matches
    return found


def _number_of(column: str, value: object) -> object:
    return subject_number(str(value)) if column == "subject" else value


def _shuffled(groups: Groups, seed: int) -> list[int]:
    draws = [assignment.stable_fraction(seed, value) for value in groups.values]
    return sorted(range(len(draws)), key=draws.__getitem__)


def _carve_val(store: Store, codes: Codes) -> Codes:
    if "sequence" not in store.column_names:
        raise HgnError("This dataset names no takes to carve val from. Use --val or --ratios.")
    takes = group_rows(store, "sequence")
    carved = np.array([assignment.is_val_sequence(take) for take in takes.values])[takes.of_row]
    return np.where(carved & (codes == TRAIN), VAL, codes).astype(np.int8)
