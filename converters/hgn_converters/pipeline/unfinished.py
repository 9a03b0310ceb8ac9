"""Which faults still keep a store from being complete.

A fault stays until a run supplies sound files in its place, or is told to go on without them.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from hgn_converters.interface import LABELS
from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.part import PartOutcome
from hgn_schemas.manifest import Fault

_KEPT_OF_A_KIND = 10


@dataclass(frozen=True)
class Progression:
    """What one run did about faults.

    Attributes:
        faults: those of sources and shared files that it was not told to skip.
        sound_sources: the names of sources that it read or recognised.
        sound_shared: the keys of meshes and shared files that it read.
    """

    job: Job
    outcomes: Sequence[PartOutcome]
    faults: Sequence[Fault]
    sound_sources: Collection[str]
    sound_shared: Collection[str]

    def apply(
        self, before: Mapping[str, Sequence[Fault]]
    ) -> tuple[dict[str, tuple[Fault, ...]], list[Fault]]:
        """Return the faults that remain, by part or archive, and those that are now skipped."""
        outcomes = {outcome.name: outcome for outcome in self.outcomes}
        remaining: dict[str, set[Fault]] = defaultdict(set)
        given_up = []
        for name, faults in before.items():
            for fault in faults:
                if self._is_made_good(fault, name, outcomes.get(name)):
                    continue
                is_selected = name == fault.archive or self.job.selection.wants_part(name)
                if self.job.skip_bad and is_selected:
                    given_up.append(fault)
                else:
                    remaining[name].add(fault)
        of_parts = {fault for outcome in self.outcomes for fault in outcome.faults}
        for fault in set(self.faults) - of_parts:
            remaining[fault.archive].add(fault)
        for outcome in self.outcomes:
            if outcome.faults:
                renewed = {(fault.archive, fault.kind) for fault in outcome.faults}
                earlier = remaining[outcome.name]
                remaining[outcome.name] = {f for f in earlier if (f.archive, f.kind) not in renewed}
                remaining[outcome.name].update(outcome.faults)
        return {name: _first_of_each_kind(remaining[name]) for name in sorted(remaining)}, given_up

    def _is_made_good(self, fault: Fault, name: str, outcome: PartOutcome | None) -> bool:
        if outcome is None:
            is_shared = name == fault.archive and fault.key in self.sound_shared
            return is_shared or fault.archive in self.sound_sources
        if outcome.faults:
            return False
        kinds = [fault.kind] if fault.kind else self.job.converter.kinds_of_archive(fault.archive)
        return (fault.archive in self.sound_sources and not fault.kind) or (
            not outcome.kinds.isdisjoint(kinds or [LABELS])
        )


def _first_of_each_kind(faults: Collection[Fault]) -> tuple[Fault, ...]:
    by_kind = defaultdict(list)
    for fault in sorted(faults):
        by_kind[fault.archive, fault.kind].append(fault)
    return tuple(sorted(fault for own in by_kind.values() for fault in own[:_KEPT_OF_A_KIND]))
