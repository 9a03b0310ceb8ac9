"""Matching a part's image files with its labels."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set

from hgn_converters.interface import LABELS, Converter
from hgn_converters.pipeline.columns import Columns
from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.plan import Plan
from hgn_converters.pipeline.rows import RowPool
from hgn_schemas.manifest import Fault, ImageColumn

UNLABELLED = "without labels"
_GAP = "no file gave "


def keys_having(job: Job, kind: str, old: Columns) -> set[str]:
    """Find the stored rows that have every wanted image of a kind."""
    stream = job.converter.image_kinds[kind].stream
    fields = job.selection.image_fields(job.converter, kind)
    having = [old.keys_with(job, stream, field) for field in fields]
    return set.intersection(*having) if having else set(old.keys)


def pairing_faults(
    job: Job, plan: Plan, pool: RowPool, old: Columns, faulty: Set[str]
) -> Iterator[Fault]:
    """Find images that have no label, and labels whose image should have come and did not."""
    converter = job.converter
    sound = pool.positions.keys() - (faulty - set(pool.base_keys))
    # Labels that come with the images show how much of the part this delivery covers.
    covered = sound & plan.supplied[LABELS].keys() if plan.supplied[LABELS] else sound
    for kind, (stream, _, _) in converter.image_kinds.items():
        members = plan.supplied[kind]
        if kind == LABELS or not members:
            continue
        orphans = sorted(members.keys() - pool.positions.keys() - faulty)
        if converter.labels_every_image and plan.supplied[LABELS]:
            for key in orphans:
                yield members[key].fault(plan.origins, "its label file is missing")
        elif orphans:
            plan.passed_over[UNLABELLED] += len(orphans)
        lacking = sorted(covered - members.keys()) if converter.pictures_every_row else []
        if lacking := lacking and sorted(set(lacking) - keys_having(job, kind, old)):
            # Where a cut cannot be placed, the source had no way to make it either.
            placed = pool.frames(lacking)[f"{stream}_x"].is_valid().to_pylist()
            archive = plan.origins[next(iter(members.values())).origin].name
            for key, is_placed in zip(lacking, placed, strict=True):
                if is_placed:
                    cause = "it is missing, though its label is there"
                    yield Fault(key, archive, converter.path_of(kind, key), cause, kind)


def delivery_notes(job: Job, part: str, plan: Plan, takes: Set[str]) -> Iterator[str]:
    """Tell what is odd about the archives, given the takes that have labels."""
    converter: Converter = job.converter
    for source in plan.origins.values():
        if converter.part_of_archive(source.name) not in (None, part):
            yield f"{source.name} holds folders named for {part}"
        for kind in converter.kinds_of_archive(source.name):
            if not plan.supplied[kind] and job.selection.wants_kind(converter, kind):
                yield f"{source.name} has no {kind} files, so their field is missing"
    if plan.passed_over[UNLABELLED] and converter.pictures_every_row:
        pictured = {
            converter.take_of(key) for kind in converter.image_kinds for key in plan.supplied[kind]
        }
        if unlabelled := sorted(pictured - takes):
            yield (
                f"{len(unlabelled)} takes, such as {unlabelled[0]}, have images and no labels; if "
                "their labels exist, a protocol that goes by a take's place will change with them"
            )


def with_image_gaps(notes: Counter[str], images: Sequence[ImageColumn], rows: int) -> Counter[str]:
    """Count afresh the rows that lack an image which others beside them have."""
    others = Counter({note: n for note, n in notes.items() if not note.startswith(_GAP)})
    return others + Counter({f"{_GAP}{each.field}": rows - each.count for each in images})
