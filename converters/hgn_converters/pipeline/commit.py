"""Folding one run's results into whatever manifest is current when it ends."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from hgn_converters.interface import LABELS
from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.objects import with_objects
from hgn_converters.pipeline.part import PartOutcome
from hgn_converters.pipeline.shared import SharedContext, stored_context, write_context
from hgn_converters.pipeline.unfinished import Progression
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import SUBJECT_FIELDS, Field
from hgn_schemas.manifest import Fault, File, Manifest, MeshEntry, Part, Source
from hograspnet_io.errors import CorruptStoreError, HgnError
from hograspnet_io.keys import part_order
from hograspnet_io.splits.assignment import write_built_in_splits
from hograspnet_io.store.manifest_file import fields_with
from hograspnet_io.store.reader import Store
from hograspnet_io.store.tables import arrow_schema, write_table


def format_held(manifest: Manifest) -> str | None:
    """Name a store's source format. One that a mistaken command left empty has none yet."""
    return manifest.converter if manifest.parts or manifest.objects or manifest.context else None


def require_format(root: Path, held: str | None, wanted: str) -> None:
    if held not in (None, wanted):
        raise HgnError(f"{root} holds {held}, not {wanted}. Convert into another folder.")


def parts_with(current: Manifest, changed: Mapping[str, Part]) -> tuple[Part, ...]:
    by_name = {part.name: part for part in current.parts} | dict(changed)
    return tuple(by_name[name] for name in sorted(by_name, key=part_order))


def write_subjects(root: Path, rows: Mapping[str, Mapping[str, Any]]) -> File:
    ordered = [rows[name] for name in sorted(rows, key=part_order)]
    table = pa.Table.from_pylist(ordered, arrow_schema(SUBJECT_FIELDS))
    return write_table(root, "shared/subjects.parquet", table)


@dataclass(frozen=True)
class Changes:
    """What a run has staged.

    Attributes:
        context: the shared files that it was given.
        skipped: damaged sources and shared files that it was told to leave out.
    """

    format: str
    job: Job
    outcomes: Sequence[PartOutcome]
    meshes: Mapping[str, MeshEntry]
    context: Mapping[str, bytes]
    sources: Sequence[Source]
    progression: Progression
    skipped: Sequence[Fault]

    def apply(self, current: Manifest) -> Manifest:
        job = self.job
        require_format(job.root, format_held(current), self.format)
        changed = {each.name: each.part for each in self.outcomes if each.part}
        parts = parts_with(current, changed)
        filled = [part for part in parts if part.rows]
        info = self._info(current)
        stored = stored_context(job.files, current, job.replace)
        context = stored | dict(self.context)
        splits = dict(current.splits)
        if changed and info:
            splits |= write_built_in_splits(job.root, info, parts)
        unfinished, given_up = self.progression.apply(current.unfinished)
        if job.converter.labels_use_shared_context and any(
            context[key] != stored[key] for key in stored
        ):
            parts = self._outdate(parts, unfinished)
        objects = (
            {**current.objects, **self.meshes}
            if job.replace
            else {**self.meshes, **current.objects}
        )
        return msgspec.structs.replace(
            current,
            converter=self.format,
            dataset=info,
            default_stream=current.default_stream or _first_stream(info, filled),
            fields=self._fields(current, filled),
            sources=self._sources(current, changed),
            parts=parts,
            splits=splits,
            objects=dict(sorted(objects.items())),
            subjects=self._subjects(current, context)
            if changed or context != stored
            else current.subjects,
            context=write_context(job.root, context) if context != stored else current.context,
            skipped=tuple(sorted({*self._skipped(current), *given_up})),
            unfinished=unfinished,
        )

    def _outdate(
        self, parts: Sequence[Part], unfinished: dict[str, tuple[Fault, ...]]
    ) -> tuple[Part, ...]:
        """Mark the parts whose labels were made with shared files that this run replaces."""
        renewed = {each.name for each in self.outcomes if LABELS in each.kinds}
        stale = Fault("", "", "", "its calibration was replaced; convert its labels again", LABELS)
        for part in parts:
            if part.name not in renewed:
                unfinished[part.name] = (*unfinished.get(part.name, ()), stale)
        return tuple(
            part
            if part.name in renewed
            else msgspec.structs.replace(part, lacking_context="replaced")
            for part in parts
        )

    def _info(self, current: Manifest) -> DatasetInfo | None:
        editions = {edition for each in self.outcomes if each.part for edition in each.editions}
        if current.dataset:
            editions.add(current.dataset.edition)
        described = [self.job.converter.describe(edition) for edition in sorted(editions)]
        if len(described) > 1:
            raise HgnError(
                f"{self.job.root}: {' and '.join(info.title for info in described)} cannot share a "
                "store, so nothing was committed. Convert each into its own."
            )
        if (info := current.dataset or next(iter(described), None)) is None:
            return None
        objects = reduce(with_objects, (each.objects for each in self.outcomes), info.objects)
        return msgspec.structs.replace(info, objects=dict(sorted(objects.items())))

    def _fields(self, current: Manifest, parts: Sequence[Part]) -> dict[str, Field]:
        converter = self.job.converter
        images = [field for kind in converter.image_kinds.values() for field in kind.fields]
        used = {name for part in parts for group in part.labels for name in group.arrays}
        used |= {column.field for part in parts for column in part.images}
        added = {
            field.name: field
            for field in (*converter.label_fields, *images)
            if field.name in used or (parts and field.storage == "column")
        }
        return fields_with(current, added)

    def _sources(self, current: Manifest, changed: Collection[str]) -> tuple[Source, ...]:
        # An earlier source may have files for the new rows, or files that have been replaced.
        replaced = (
            set(changed) if self.job.replace else {o.name for o in self.outcomes if o.new_rows}
        )
        earlier = (
            msgspec.structs.replace(each, used_up=each.used_up and replaced.isdisjoint(each.parts))
            for each in current.sources
        )
        by_name = {(each.name, each.selection): each for each in (*earlier, *self.sources)}
        return tuple(by_name[name] for name in sorted(by_name))

    def _skipped(self, current: Manifest) -> tuple[Fault, ...]:
        reread = {source.name for source in self.sources}
        lasting = (
            fault
            for fault in current.skipped
            if fault.archive not in reread and fault.key not in {*self.meshes, *self.context}
        )
        return tuple(sorted({*lasting, *self.skipped}))

    def _subjects(self, current: Manifest, context: Mapping[str, bytes]) -> File | None:
        job = self.job
        try:
            stored = Store(job.files, current).subjects().to_pylist()
        except CorruptStoreError:
            if not job.replace:
                raise
            stored = []
        rows: dict[str, dict[str, Any]] = {row["subject"]: row for row in stored}
        for outcome in self.outcomes:
            for name, facts in outcome.subjects.items():
                rows[name] = rows.get(name, {"subject": name}) | facts
        for name, listed in job.converter.subjects(SharedContext(job.converter, context)).items():
            rows.get(name, {}).update(listed)
        return write_subjects(job.root, rows) if rows else None


def _first_stream(info: DatasetInfo | None, parts: Sequence[Part]) -> str | None:
    """Prefer a stream that has colour to one that has only masks."""
    columns = [column for part in parts for column in part.images]
    having = {each.stream for each in columns if each.field == "rgb"} or {
        each.stream for each in columns
    }
    return next((each.name for each in info.streams if each.name in having), None) if info else None
