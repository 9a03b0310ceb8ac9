"""Converting one part: deciding which rows it has, and what must be written for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import msgspec

from hgn_converters.interface import CONTEXT, LABELS
from hgn_converters.pipeline.columns import Columns, ColumnWriter, Written
from hgn_converters.pipeline.inventory import Supply
from hgn_converters.pipeline.job import Job, digest_of, read_receipt, write_receipt
from hgn_converters.pipeline.label_tasks import StagedBatch, label_tasks, stage_labels
from hgn_converters.pipeline.members import Member, Records, read_records, write_records
from hgn_converters.pipeline.part_files import write_frames, write_labels, write_skipped
from hgn_converters.pipeline.plan import plan_part, refuse_changes
from hgn_converters.pipeline.rows import RowPool
from hgn_schemas.manifest import Fault, Part, files_in
from hograspnet_io.errors import CorruptStoreError
from hograspnet_io.keys import key_order, keys_sha256
from hograspnet_io.store.part import PartReader

UNLABELLED = "without labels"


class PartOutcome(msgspec.Struct):
    """`part` is null if nothing is to be committed: nothing changed, or there were `faults`."""

    name: str
    part: Part | None = None
    faults: list[Fault] = []
    new_rows: int = 0
    new_images: int = 0
    passed_over: dict[str, int] = {}
    editions: set[str] = set()
    subjects: dict[str, dict[str, Any]] = {}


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
        self._plan = plan_part(supply, job.workers)
        self._faults = list(self._plan.faults)
        self._checksums: dict[tuple[str, str], int] = {}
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
        job, base = self._job, self._base
        if not job.replace:
            refuse_changes(self._plan, self._records, job.workers)
        staged = self._stage_labels()
        pool = RowPool(job.converter, base, staged)
        old = Columns(pool.base_keys, base.image_columns if base else {})
        self._faults += self._lasting_image_faults()
        self._check_pairing(pool, old)
        keys = sorted(pool.positions.keys() - {fault.key for fault in self._faults}, key=key_order)
        fresh = {kind: self._fresh_images(kind, keys, old) for kind in job.converter.image_kinds}
        outcome = PartOutcome(self._name, passed_over=dict(self._plan.passed_over))

        # Even a part that will fail has its sound shards written, for the next run to pick up.
        written = self._write_images(old, pool, keys, fresh)
        self._faults += written.faults
        accepted = {(fault.key, fault.kind, fault.cause) for fault in self._known}
        new_faults = {f for f in self._faults if (f.key, f.kind, f.cause) not in accepted}
        if new_faults and not job.skip_bad:
            outcome.faults = sorted(new_faults)
            return outcome
        if written.faults:
            self._drafts = written.columns
            keys = sorted(set(keys) - {fault.key for fault in written.faults}, key=key_order)
            written = self._write_images(self._drafts, pool, keys, {})

        kept = set(keys)
        outcome.new_rows = len(kept.difference(pool.base_keys))
        outcome.new_images = sum(len(kept.intersection(members)) for members in fresh.values())
        new_labels = keys != pool.base_keys or any(map(pool.is_fresh, keys))
        if new_labels or outcome.new_images or not set(self._faults) <= set(self._known):
            outcome.part = self._write_part(pool, staged, written.columns, new_labels)
            for each in staged:
                outcome.subjects |= each.batch.labels.subjects
                if each.batch.labels.columns["key"]:
                    outcome.editions |= each.batch.labels.editions
        for each in staged:
            each.path.unlink()
        return outcome

    def delete_drafts(self, part: Part) -> None:
        """Free the shards that still held damaged rows. They were never live."""
        live = set(files_in((part, self._base and self._base.entry)))
        for file in set(files_in(list(self._drafts.entries.values()))) - live:
            (self._job.root / file.path).unlink()

    def _stage_labels(self) -> list[StagedBatch]:
        job, base = self._job, self._base
        members = self._plan.supplied[LABELS]
        if base and not job.replace and not self._is_outdated(base.entry):
            stored = set(base.column("key").to_pylist())
            members = {key: member for key, member in members.items() if key not in stored}
        tasks = label_tasks(job.converter, self._plan, members.values(), job.context)
        placed = [(job.scratch / f"{self._name}-{n}.labels", task) for n, task in enumerate(tasks)]
        # Where label files hold images too, the time goes into those, and they are counted there.
        size = sum(member.entry.size for member in members.values())
        share = 0 if LABELS in job.converter.image_kinds else size // max(len(tasks), 1)
        stage = partial(stage_labels, self._omitted)
        staged = job.workers.map(stage, placed, lambda _: self._writer.advance(share))
        for each in staged:
            self._faults += each.batch.faults
            self._checksums |= each.batch.checksums
        return staged

    def _is_outdated(self, entry: Part) -> bool:
        more_context = entry.lacking_context not in ("", self._job.context_digest)
        return more_context or list(entry.omitted) != self._omitted

    def _lasting_image_faults(self) -> list[Fault]:
        """A row that was skipped for an image stays out until another copy of that comes."""
        return [
            fault
            for fault in self._known
            if fault.kind not in (LABELS, CONTEXT) and not self._job.replace
            if (member := self._plan.supplied[fault.kind].get(fault.key)) is None
            or member.copy_stamp(self._plan.origins) == fault.stamp
        ]

    def _check_pairing(self, pool: RowPool, old: Columns) -> None:
        """Find images that have no label, and labels whose image should have come and did not."""
        converter, plan = self._job.converter, self._plan
        refused = {
            fault.key for fault in (*self._faults, *self._known) if fault.key not in pool.positions
        }
        sound = pool.positions.keys() - {fault.key for fault in self._faults}
        # Labels that come with the images show how much of the part this delivery covers.
        covered = sound & plan.supplied[LABELS].keys() if plan.supplied[LABELS] else sound
        for kind, (stream, _, _) in converter.image_kinds.items():
            members = plan.supplied[kind]
            if kind == LABELS or not members:
                continue
            orphans = sorted(members.keys() - pool.positions.keys() - refused)
            if converter.labels_every_image and plan.supplied[LABELS]:
                self._faults += (
                    members[key].fault(plan.origins, "its label file is missing") for key in orphans
                )
            elif orphans:
                plan.passed_over[UNLABELLED] += len(orphans)
            lacking = sorted(covered - members.keys())
            if lacking := lacking and sorted(set(lacking) - self._keys_having(kind, old)):
                # Where a cut cannot be placed, the source had no way to make it either.
                placed = pool.frames(lacking)[f"{stream}_x"].is_valid().to_pylist()
                archive = plan.origins[next(iter(members.values())).origin].name
                cause = "it is missing, though its label is there"
                self._faults += (
                    Fault(key, archive, converter.path_of(kind, key), cause, kind)
                    for key, is_placed in zip(lacking, placed, strict=True)
                    if is_placed
                )

    def _keys_having(self, kind: str, old: Columns) -> set[str]:
        job = self._job
        stream = job.converter.image_kinds[kind].stream
        having = [
            old.keys_with(job, stream, f) for f in job.selection.image_fields(job.converter, kind)
        ]
        return set.intersection(*having) if having else set(old.keys)

    def _fresh_images(self, kind: str, keys: Iterable[str], old: Columns) -> dict[str, Member]:
        job, members = self._job, self._plan.supplied[kind]
        if not members or not job.selection.image_fields(job.converter, kind):
            return {}
        having = set() if job.replace else self._keys_having(kind, old)
        return {key: members[key] for key in keys if key in members and key not in having}

    def _write_images(
        self, old: Columns, pool: RowPool, keys: Sequence[str], fresh: dict[str, dict[str, Member]]
    ) -> Written:
        if not keys:
            return Written(Columns([], {}))
        written = self._writer.write(old, pool.frames(keys), fresh)
        self._checksums |= written.checksums
        return written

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
                [self._checksums.get((LABELS, key)) for key in keys],
                list(records[CONTEXT].values()),
            )
            labels = (write_labels(job, f"parts/{self._name}/labels-{digest}.zarr", pool, keys),)

        renewed = {fault.key for fault in self._faults}
        skipped = (
            {*self._faults, *(f for f in self._known if f.key not in renewed | kept)}
            if self._known
            else set(self._faults)
        )
        has_old_rows = not all(map(pool.is_fresh, keys))
        notes = Counter(base.notes if base and has_old_rows else {})
        for each in staged:
            notes.update(each.batch.labels.notes)
        for source in self._plan.origins.values():
            if job.converter.part_of_archive(source.name) not in (None, self._name):
                notes[f"{source.name} holds folders named for {self._name}"] = len(keys)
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
            skipped_rows=len({fault.key for fault in skipped}),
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
        for (kind, key), crc32 in self._checksums.items():
            entry = supplied[kind][key].entry
            records[kind][key] = entry.size, crc32, entry.stamp
        live = kept | set(map(self._job.converter.take_of, kept))
        for by_key in records.values():
            for key in by_key.keys() - live:
                by_key[key] = by_key[key][0], None, by_key[key][2]
        return records
