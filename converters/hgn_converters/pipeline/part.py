"""Converting one part: deciding which rows it has, and what must be written for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from hgn_converters.interface import CONTEXT, LABELS
from hgn_converters.pipeline.columns import UNEVEN, Columns, ColumnWriter, Written
from hgn_converters.pipeline.image_links import link_images
from hgn_converters.pipeline.inventory import Supply
from hgn_converters.pipeline.job import Job, digest_of, read_receipt, write_receipt
from hgn_converters.pipeline.label_tasks import StagedBatch, Task, label_tasks, stage_labels
from hgn_converters.pipeline.members import Checksums, Member, Records, read_records, write_records
from hgn_converters.pipeline.objects import with_objects
from hgn_converters.pipeline.pairing import (
    delivery_notes,
    keys_having,
    pairing_faults,
    with_image_gaps,
)
from hgn_converters.pipeline.part_files import moved_rows, write_frames, write_labels, write_skipped
from hgn_converters.pipeline.plan import plan_part, refuse_changes
from hgn_converters.pipeline.rows import RowPool
from hgn_converters.pipeline.shared import SharedContext
from hgn_converters.pipeline.take_tasks import (
    Takes,
    by_take,
    incomplete_takes,
    is_unread,
    take_tasks,
)
from hgn_converters.takes import TakeConverter
from hgn_schemas.manifest import Fault, Part, files_in
from hograspnet_io.errors import CorruptStoreError, HgnError
from hograspnet_io.keys import key_order, keys_sha256
from hograspnet_io.store.part import PartReader


class PartOutcome(msgspec.Struct):
    """`part` is null if nothing is to be committed: nothing changed, or there were `faults`.

    Attributes:
        kinds: the kinds of file that the run had for its rows.
        moved: how many stored rows changed their split, by protocol.
    """

    name: str
    part: Part | None = None
    faults: list[Fault] = []
    new_rows: int = 0
    new_images: int = 0
    passed_over: dict[str, int] = {}
    kinds: set[str] = set()
    moved: dict[str, int] = {}
    editions: set[str] = set()
    subjects: dict[str, dict[str, Any]] = {}
    objects: dict[int, str] = {}


def convert_part(
    job: Job,
    name: str,
    staging: str,
    base: PartReader | None,
    supply: Supply,
    advance: Callable[[int], None],
) -> PartOutcome:
    """Stage a part, or pick up the one that an interrupted run staged from the same files."""
    lineage = digest_of(base and base.entry)
    options = str(job.selection), job.replace, job.skip_bad, job.context_digest
    receipt = f"{staging}/{digest_of(lineage, supply.digest, options)}.part"
    outcome = read_receipt(job.root, receipt, PartOutcome)
    if outcome is None:
        writer = ColumnWriter(job, name, staging, lineage, supply.origins, advance)
        build = _PartBuild(job, name, base, supply, writer)
        outcome = build.run()
        if outcome.part:
            write_receipt(job.root, receipt, outcome)
            build.delete_drafts(outcome.part)
    return outcome


class _PartBuild:
    def __init__(
        self, job: Job, name: str, base: PartReader | None, supply: Supply, writer: ColumnWriter
    ) -> None:
        self._job, self._name, self._writer = job, name, writer
        self._plan = plan_part(job.converter, supply, job.workers)
        self._faults = list(self._plan.faults)
        self._checksums: Checksums = defaultdict(dict)
        self._drafts: Columns = Columns([], {})
        self._records: Records = defaultdict(dict)
        self._known: list[Fault] = []
        self._base = base
        if base:
            try:
                self._records, self._known = (
                    read_records(job.files, base.entry.members),
                    base.skipped(),
                )
                base.frames()
            except CorruptStoreError:
                if not (job.replace and self._plan.supplied[LABELS]):
                    raise
                self._base, self._records, self._known = None, defaultdict(dict), []
        omitted = job.selection.omitted_labels(job.converter)
        self._omitted = sorted(omitted & set(self._base.entry.omitted) if self._base else omitted)

    def run(self) -> PartOutcome:
        job, base, plan = self._job, self._base, self._plan
        if not job.replace:
            refuse_changes(plan, self._records, job.workers)
        staged = self._stage_labels()
        if not (renews := self._renews_rows()):
            for each in staged:
                each.batch.labels.notes.clear()
        pool = RowPool(job.converter, base, staged, renews)
        if isinstance(job.converter, TakeConverter):
            self._faults += link_images(job.converter, plan, pool.positions, job.workers)
            if not job.replace:
                refuse_changes(plan, self._records, job.workers)
        old = Columns(pool.base_keys, base.image_columns if base else {})
        self._faults += self._lasting_image_faults()
        absent = {fault.key for fault in self._known} - pool.positions.keys()
        faulty = {fault.key for fault in self._faults} | absent
        self._faults += pairing_faults(job, plan, pool, old, faulty)
        keys = self._sound_keys(pool)
        fresh = {kind: self._fresh_images(kind, keys, old) for kind in job.converter.image_kinds}
        outcome = PartOutcome(self._name, passed_over=dict(+plan.passed_over))

        # Even a part that will fail has its sound shards written, for the next run to pick up.
        written = self._write_images(old, pool, keys, fresh)
        self._faults += written.faults
        accepted = {(fault.key, fault.kind, fault.cause) for fault in self._known}
        new_faults = {f for f in self._faults if (f.key, f.kind, f.cause) not in accepted}
        if new_faults and not job.skip_bad:
            outcome.faults = sorted(new_faults)
            return outcome
        if written.faults and (sound := self._sound_keys(pool)) != keys:
            self._drafts, keys = written.columns, sound
            written = self._write_images(self._drafts, pool, keys, {})

        kept = set(keys)
        outcome.new_rows = len(kept.difference(pool.base_keys))
        outcome.new_images = sum(
            len(kept.intersection(self._checksums[kind], fresh[kind])) for kind in fresh
        )
        if keys or self._faults:
            outcome.kinds = {kind for kind, members in plan.supplied.items() if members}
        new_labels = keys != pool.base_keys or any(map(pool.is_fresh, keys))
        new_takes = keys and plan.supplied[CONTEXT].keys() - self._records[CONTEXT].keys()
        if (
            new_labels
            or new_takes
            or outcome.new_images
            or not set(self._faults) <= set(self._known)
        ):
            outcome.part = self._write_part(pool, staged, written.columns, new_labels)
            outcome.moved = moved_rows(job, base, outcome.part) if base and not job.replace else {}
            for each in staged:
                outcome.subjects |= each.batch.labels.subjects
                outcome.objects = with_objects(outcome.objects, each.batch.labels.objects)
                if each.batch.labels.columns["key"]:
                    outcome.editions |= each.batch.labels.editions
        for each in staged:
            each.path.unlink(missing_ok=True)
        return outcome

    def _sound_keys(self, pool: RowPool) -> list[str]:
        """A row that is already stored stays, without the file that is at fault."""
        refused = {fault.key for fault in self._faults}.difference(pool.base_keys)
        refused |= {fault.key for fault in self._faults if fault.cause == UNEVEN}
        return sorted(pool.positions.keys() - refused, key=key_order)

    def delete_drafts(self, part: Part) -> None:
        """Free the shards that still held damaged rows. They were never live."""
        live = set(files_in((part, self._base and self._base.entry)))
        for file in set(files_in(list(self._drafts.entries.values()))) - live:
            (self._job.root / file.path).unlink()

    def _stage_labels(self) -> list[StagedBatch]:
        job = self._job
        disputed = {fault.key for fault in self._faults if fault.kind == LABELS}
        members = [each for key, each in self._plan.supplied[LABELS].items() if key not in disputed]
        tasks: Sequence[Task]
        if isinstance(job.converter, TakeConverter):
            takes = self._takes_to_read(job.converter, members)
            members = [member for own in takes.values() for member in own]
            tasks = take_tasks(job.converter, self._plan.origins, takes, job.context)
        else:
            if self._base and not self._starts_afresh():
                stored = set(self._base.column("key").to_pylist())
                members = [member for member in members if member.key not in stored]
            tasks = label_tasks(job.converter, self._plan, members, job.context)
        placed = [(job.scratch / f"{self._name}-{n}.labels", task) for n, task in enumerate(tasks)]
        # Where label files hold images too, the time goes into those, and they are counted there.
        size = sum(member.entry.size for member in members)
        share = 0 if LABELS in job.converter.image_kinds else size // max(len(tasks), 1)
        stage = partial(stage_labels, self._omitted)
        results = job.workers.map(stage, placed, lambda _: self._writer.advance(share))
        staged = [each for own in results for each in own]
        for each in staged:
            self._faults += each.batch.faults
            self._remember(each.batch.checksums)
        return staged

    def _takes_to_read(self, converter: TakeConverter, members: Sequence[Member]) -> Takes:
        """A take is read whole if it has a new file, or if it may bring back a skipped row."""
        context = SharedContext(converter, self._job.context)
        takes = {
            name: own
            for name, own in by_take(converter, members, context).items()
            if self._starts_afresh() or self._known or any(is_unread(m, self._records) for m in own)
        }
        for name in incomplete_takes(converter, takes, self._records, context):
            members = takes.pop(name)
            if new := [m for m in members if self._job.replace or is_unread(m, self._records)]:
                cause = f"the stored rows of {name} also rest on other label files"
                raise HgnError(
                    f"{new[0].fault(self._plan.origins, cause)}. Give it together with the "
                    "archives that they came from. The store is unchanged."
                )
        return takes

    def _renews_rows(self) -> bool:
        """Rows that were read again from the same files are no news."""
        read = map(self._plan.supplied[LABELS].__getitem__, self._checksums[LABELS])
        return self._starts_afresh() or any(is_unread(member, self._records) for member in read)

    def _starts_afresh(self) -> bool:
        return not self._base or self._job.replace or self._is_outdated(self._base.entry)

    def _is_outdated(self, entry: Part) -> bool:
        more_context = entry.lacking_context not in ("", self._job.context_digest)
        return more_context or list(entry.omitted) != self._omitted

    def _lasting_image_faults(self) -> list[Fault]:
        """An image that was skipped is not tried again until another copy of it comes."""
        return [
            fault
            for fault in self._known
            if fault.kind not in (LABELS, CONTEXT)
            if (member := self._plan.supplied[fault.kind].get(fault.key)) is None
            or (member.copy_stamp(self._plan.origins) == fault.stamp and not self._job.replace)
        ]

    def _fresh_images(self, kind: str, keys: Iterable[str], old: Columns) -> dict[str, Member]:
        job, members = self._job, self._plan.supplied[kind]
        if not members or not job.selection.image_fields(job.converter, kind):
            return {}
        settled = set() if job.replace else keys_having(job, kind, old)
        settled |= {fault.key for fault in self._faults if fault.kind == kind}
        return {key: members[key] for key in keys if key in members and key not in settled}

    def _write_images(
        self, old: Columns, pool: RowPool, keys: Sequence[str], fresh: dict[str, dict[str, Member]]
    ) -> Written:
        if not keys:
            return Written(Columns([], {}))
        written = self._writer.write(old, pool.frames(keys), fresh)
        self._remember(written.checksums)
        return written

    def _remember(self, checksums: Checksums) -> None:
        for kind, by_key in checksums.items():
            self._checksums[kind] |= by_key
        checksums.clear()

    def _write_part(
        self, pool: RowPool, staged: Sequence[StagedBatch], columns: Columns, new_labels: bool
    ) -> Part:
        job, keys = self._job, columns.keys
        base = self._base.entry if self._base else None
        kept = set(keys)
        records = self._updated_records(kept)
        takes = {*map(job.converter.take_of, records[LABELS]), *records[CONTEXT]}
        images = [column for column in columns.entries.values() if column.count]
        frames, splits = write_frames(job, self._name, pool, keys, images, takes)
        labels = base.labels if base and not new_labels else ()
        if keys and new_labels:
            inputs = self._writer.lineage, keys, self._omitted, job.context_digest
            digest = digest_of(
                inputs,
                sorted(self._checksums[LABELS].items()),
                list(records[CONTEXT].values()),
            )
            labels = (write_labels(job, f"parts/{self._name}/labels-{digest}.zarr", pool, keys),)

        renewed = {fault.key for fault in self._faults} | kept | self._checksums[LABELS].keys()
        renewed |= self._plan.videos
        skipped = {*self._faults, *(fault for fault in self._known if fault.key not in renewed)}
        has_old_rows = not all(map(pool.is_fresh, keys))
        notes = Counter(base.notes if base and has_old_rows else {})
        for each in staged:
            notes.update(each.batch.labels.notes)
        for note in delivery_notes(job, self._name, self._plan, takes):
            notes[note] = len(keys)
        if not job.converter.pictures_every_row:
            notes = with_image_gaps(notes, images, len(keys))
        lacking = job.context_digest * any(each.batch.labels.lacks_context for each in staged)
        return Part(
            name=self._name,
            rows=len(keys),
            keys_sha256=keys_sha256(keys),
            frames=frames,
            labels=labels,
            images=tuple(sorted(images, key=lambda column: (column.stream, column.field))),
            splits=splits,
            members=write_records(job.root, self._name, records),
            skipped=write_skipped(job, self._name, skipped),
            skipped_rows=len({fault.key for fault in skipped} - kept),
            notes=dict(sorted(notes.items())),
            omitted=base.omitted if base and has_old_rows else tuple(self._omitted),
            lacking_context=base.lacking_context if base and has_old_rows else lacking,
        )

    def _updated_records(self, kept: set[str]) -> Records:
        """Remember what each row was made from, and the names of label files that gave no row."""
        records, supplied = self._records, self._plan.supplied
        for kind in (LABELS, CONTEXT):
            for key, member in supplied[kind].items():
                records[kind].setdefault(key, (member.entry.size, None, member.entry.stamp))
        for kind, by_key in self._checksums.items():
            for key, crc32 in by_key.items():
                entry = supplied[kind][key].entry
                records[kind][key] = entry.size, crc32, entry.stamp
        live = kept | set(map(self._job.converter.take_of, kept))
        if isinstance(self._job.converter, TakeConverter):
            live |= records[LABELS].keys()
        for own in records.values():
            for key in own.keys() - live:
                own[key] = own[key][0], None, own[key][2]
        return records
