"""Comparing a part's supplied files with one another, and with what the store has."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from hgn_converters.interface import Converter
from hgn_converters.pipeline.inventory import Supply
from hgn_converters.pipeline.members import Member, Origins, Records, read_members
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import HgnError
from hograspnet_io.workers import Workers

_BATCH = 2048


class ChangedSourceError(HgnError):
    key = ""


@dataclass
class Plan:
    """`supplied` has one member for each kind and key. `videos` are the keys of sound ones."""

    origins: Origins
    supplied: dict[str, dict[str, Member]] = field(default_factory=lambda: defaultdict(dict))
    faults: list[Fault] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    videos: set[str] = field(default_factory=set)


def plan_part(converter: Converter, supply: Supply, workers: Workers) -> Plan:
    """Settle duplicates. The same file twice is harmless, if the dataset or two sources have it."""
    plan = Plan(supply.origins)
    repeats = []
    texts: dict[str, str] = {}
    for member in supply.members:
        # A subject has up to 300,000 files, and every kind repeats the same keys.
        member.kind = texts.setdefault(member.kind, member.kind)
        member.key = texts.setdefault(member.key, member.key)
        first = plan.supplied[member.kind].setdefault(member.key, member)
        if first is not member:
            repeats.append((first, member))
    _learn_checksums(plan.origins, [member for pair in repeats for member in pair], workers)
    for first, second in repeats:
        other = f"{plan.origins[first.origin].name}: {first.entry.path}"
        if first.origin == second.origin and not converter.repeats_files:
            plan.faults.append(second.fault(plan.origins, f"it is a duplicate of {other}"))
        elif (first.entry.size, first.entry.crc32) != (second.entry.size, second.entry.crc32):
            plan.faults.append(
                second.fault(plan.origins, f"it is a differing duplicate of {other}")
            )
        else:
            plan.passed_over["that another source also holds"] += 1
    return plan


def refuse_changes(plan: Plan, records: Records, workers: Workers) -> None:
    """Results may already rest on what the store holds, so changing it takes `--replace`."""
    doubtful = [
        (member, record)
        for kind, members in plan.supplied.items()
        for key, member in members.items()
        if (record := records[kind].get(key))
        and record[1] is not None
        and (record[0], record[2]) != (member.entry.size, member.entry.stamp)
    ]
    _learn_checksums(plan.origins, [member for member, _ in doubtful], workers)
    changed = [
        each for each, record in doubtful if record[:2] != (each.entry.size, each.entry.crc32)
    ]
    if changed:
        raise changed_error(changed, plan.origins)


def changed_error(changed: Sequence[Member], origins: Origins) -> HgnError:
    others = f", as do {len(changed) - 1:,} more" if len(changed) > 1 else ""
    fault = changed[0].fault(origins, f"it differs from the file that was converted{others}")
    remedy = "To take the new content, add --replace. The store is unchanged."
    error = ChangedSourceError(f"{fault}. {remedy}")
    error.key = fault.key
    return error


def _learn_checksums(origins: Origins, members: Sequence[Member], workers: Workers) -> None:
    unknown = [member for member in members if member.entry.crc32 is None]
    batches = [unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)]
    for batch, found in zip(
        batches, workers.map(partial(_checksums, origins), batches), strict=True
    ):
        for member, crc32 in zip(batch, found, strict=True):
            member.entry.crc32 = crc32


def _checksums(origins: Origins, members: Sequence[Member]) -> list[int | None]:
    return [
        member.crc32_of(data) if isinstance(data, bytes) else None
        for member, data in zip(members, read_members(origins, members), strict=True)
    ]
