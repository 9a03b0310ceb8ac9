"""Knowing a source that the store already holds, without reading it again."""

from collections.abc import Sequence

from hgn_converters.archives.source import Source
from hgn_converters.pipeline.inventory import Inventory
from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.pairing import UNLABELLED
from hgn_converters.pipeline.part import PartOutcome
from hgn_converters.pipeline.selection import Selection
from hgn_converters.pipeline.survey import SHARED
from hgn_converters.takes import TakeConverter
from hgn_schemas import manifest as stored
from hograspnet_io.errors import HgnError


def record_of(
    manifest: stored.Manifest, selection: Selection, source: Source
) -> stored.Source | None:
    """Find the record of this very archive, if reading it again could change nothing."""
    # A skipped row may come back with the help of any source of its part.
    open_parts = {part.name for part in manifest.parts if part.skipped}
    for record in manifest.sources:
        if (
            record.used_up
            and (record.name, record.fingerprint) == (source.name, source.fingerprint)
            and record.selection in ("", str(selection))
            and open_parts.isdisjoint(record.parts)
        ):
            return record
    return None


def reconsider(inventory: Inventory, manifest: stored.Manifest, job: Job) -> list[stored.Source]:
    """Survey the known sources that can now give more, and return the records of the rest."""
    waiting = {p.name for p in manifest.parts if p.lacking_context not in ("", job.context_digest)}
    if isinstance(job.converter, TakeConverter):
        # A take's files are read together, wherever each lies.
        waiting.update(*(survey.labelled for survey in inventory.surveys))
    records = []
    for source in inventory.put_aside:
        record = record_of(manifest, job.selection, source)
        assert record
        if waiting.isdisjoint(record.parts):
            records.append(record)
        else:
            inventory.add([source])
    return records


def require_something_to_do(
    inventory: Inventory, recognised: Sequence[stored.Source], job: Job, has_shared_files: bool
) -> None:
    found = {part for survey in inventory.surveys for part in inventory.parts_of(survey)}
    found |= {part for record in recognised for part in record.parts}
    if any(survey.fault for survey in inventory.surveys):
        return  # that is the thing to report
    if missing := job.selection.subjects_missing_from(found):
        raise HgnError(
            f"The sources hold nothing of {job.converter.part_noun} {', '.join(missing)}. "
            "Check --subjects, which takes numbers, names or ranges, such as 1-10,74."
        )
    if not (found or recognised or has_shared_files):
        raise HgnError(
            f"{', '.join(source.label for source in inventory.sources[:3])}: no file here is "
            f"{job.converter.describe().title}'s. Give its archives, or the folders that they "
            "unpack into, with their names unchanged."
        )


def source_records(
    inventory: Inventory,
    outcomes: Sequence[PartOutcome],
    shared_faults: Sequence[stored.Fault],
    job: Job,
) -> list[stored.Source]:
    open_parts = {each.name for each in outcomes if each.faults or UNLABELLED in each.passed_over}
    # Later rows may need the same meshes at other scales.
    if shared_faults or job.converter.scales_meshes:
        open_parts.add(SHARED)
    return [
        stored.Source(
            name=source.name,
            size=source.size,
            fingerprint=source.fingerprint,
            selection=str(job.selection),
            parts=tuple(sorted(inventory.parts_of(survey))),
            # A folder has no fingerprint: any file in it may change unseen.
            used_up=bool(source.fingerprint) and open_parts.isdisjoint(survey.indexes),
        )
        for survey in inventory.readable
        if (source := inventory.sources[survey.number]).fingerprint or survey.indexes
    ]
