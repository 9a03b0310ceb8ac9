"""What each protocol holds now, and what its training and test rows have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hgn_schemas.manifest import SplitManifest
from hograspnet_io.splits import assignment, membership
from hograspnet_io.splits.assignment import TEST, UNASSIGNED, VAL
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.store.labels import Array
from hograspnet_io.store.reader import Store

_SHARED_COLUMNS = {
    "subjects": "subject",
    "takes": "sequence",
    "cameras": "camera",
    "objects": "object_name",
    "grasps": "grasp_id",
}


class ProtocolReport(NamedTuple):
    """`counts` is empty for a protocol that the store's rows cannot support."""

    protocol: SplitManifest
    counts: dict[str, int]
    notes: list[str]


def report(store: Store, name: str) -> ProtocolReport:
    protocol = membership.read_protocol(store, name)
    reasons = membership.unsupported_reasons(protocol)
    if membership.is_unavailable(protocol):
        return ProtocolReport(protocol, {}, [f"not available: {reasons[0]}"])
    notes = [f"leaves out some rows: {reason}" for reason in reasons]
    counts = dict(protocol.counts)
    if protocol.members:
        codes = membership.row_codes(store, protocol)
        counts = assignment.count(codes)
        if unassigned := int((codes == UNASSIGNED).sum()):
            notes.append(f"{unassigned:,} rows are in no split")
        if lost := sum(protocol.counts.values()) - sum(counts.values()):
            notes.append(f"{lost:,} of the members that its hash covers are no longer in the store")
    if empty := [split for split, rows in counts.items() if not rows]:
        notes.append(f"no row of this store is in {' or '.join(empty)}")
    if protocol.carved_val:
        counts["trainval"] = counts["train"] + counts["val"]
    return ProtocolReport(protocol, counts, notes)


def shared_with_test(
    store: Store, protocols: Sequence[SplitManifest]
) -> list[dict[str, tuple[int, int]]]:
    """For each protocol and kind of thing: how many of test's are in train or val, of how many."""
    groups = {
        label: group_rows(store, column).of_row
        for label, column in _SHARED_COLUMNS.items()
        if column in store.column_names
    }
    if "takes" in groups and "frame" in store.column_names:
        frames = group_rows(store, "frame")
        instants = groups["takes"].astype(np.int64) * len(frames.values) + frames.of_row
        groups["instants"] = np.unique(instants, return_inverse=True)[1]
    shared = []
    for protocol in protocols:
        codes = membership.row_codes(store, protocol)
        seen, tested = np.flatnonzero(codes <= VAL), np.flatnonzero(codes == TEST)
        shared.append({label: _overlap(of_row, seen, tested) for label, of_row in groups.items()})
    return shared


def _overlap(of_row: Array, seen: Array, tested: Array) -> tuple[int, int]:
    in_seen, in_test = np.zeros((2, of_row.max() + 1), bool)
    in_seen[of_row[seen]] = in_test[of_row[tested]] = True
    return int((in_seen & in_test).sum()), int(in_test.sum())
