"""One conversion of an export, from its index to the commit."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa

from hgn_converters.exports.part import PartRequest, restore_part
from hgn_converters.exports.protocols import with_custom_protocols
from hgn_converters.exports.requests import Chooser
from hgn_converters.exports.source import OpenExport, blamed_on
from hgn_converters.pipeline.commit import (
    format_held,
    parts_with,
    require_format,
    write_subjects,
)
from hgn_converters.pipeline.job import read_receipt, write_receipt
from hgn_converters.pipeline.objects import with_objects
from hgn_converters.pipeline.report import Report
from hgn_converters.pipeline.selection import Selection
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field
from hgn_schemas.manifest import File, Manifest, MeshEntry, Part, Source, files_in
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.choice import chosen_fields
from hograspnet_io.progress import Progress, Stage
from hograspnet_io.splits.assignment import write_built_in_splits
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.manifest_file import fields_with, read_manifest
from hograspnet_io.store.new_file import write_file
from hograspnet_io.store.reader import Store
from hograspnet_io.store.writer import StoreWriter
from hograspnet_io.workers import Workers


def convert_export(
    export: OpenExport,
    root: Path,
    selection: Selection,
    split: str | None,
    replace: bool,
    workers: Workers,
    progress: Progress,
) -> Report:
    index = export.index
    fields = chosen_fields(index.fields, selection.fields)
    chooser = Chooser(export, fields, split)
    if absent := selection.subjects_missing_from(part.name for part in index.parts):
        raise HgnError(f"{export.files.name} has no subject {', '.join(absent)}.")
    entries = [e for e in index.parts if selection.wants_part(e.name) and chooser.has_rows(e)]
    if not entries:
        raise HgnError(f"{export.files.name}: none of these subjects' rows is in {split}.")
    report = Report(str(root), index.dataset.title)
    with StoreWriter(root, create_for=index.converter) as writer:
        waiting = partial(
            progress.say, "Waiting for another job that is converting these subjects."
        )
        staging = {
            name: writer.claim(f"part-{name}", waiting) for name in sorted(e.name for e in entries)
        }
        before = read_manifest(writer.files)
        _require_same_dataset(root, before, export)
        found = {entry.name: chooser.wanted(entry, before, replace) for entry in entries}
        wanted = {name: each for name, each in found.items() if each}
        with progress.stage(
            "Converting", sum(each.request.size for each in wanted.values())
        ) as stage:
            parts = [
                _staged(w.request, writer, staging[name], workers, stage)
                for name, w in wanted.items()
            ]
        records = [wanted[part.name].record(part) for part in parts]
        meshes = _meshes(export, root, {} if replace else before.objects)
        after = writer.commit(_Changes(export, root, fields, parts, records, meshes, replace).apply)
        for folder in staging.values():
            shutil.rmtree(root / folder)
    report.rows, report.meshes = sum(part.rows for part in after.parts), len(meshes)
    had = {part.name: part for part in before.parts if not replace}
    report.converted = {
        part.name: (
            part.rows - (old.rows if old else 0),
            _images(part) - (_images(old) if old else 0),
        )
        for part in parts
        for old in [had.get(part.name)]
    }
    report.unchanged = [name for name in found if name not in wanted]
    if report.rows < index.store_rows:
        report.remarks.append(
            f"The exported store had {index.store_rows:,} rows, so splits here may lack some."
        )
    if index.dataset.synthetic:
        report.remarks.append("This data is synthetic.")
    return report


def _images(part: Part) -> int:
    return sum(column.count for column in part.images)


def _staged(
    request: PartRequest, writer: StoreWriter, staging: str, workers: Workers, stage: Stage
) -> Part:
    receipt = f"{staging}/{request.digest}.part"
    if part := read_receipt(writer.root, receipt, Part):
        stage.advance(request.size, needed_work=False)
        return part
    with blamed_on(f"{request.export.files.name}: part {request.entry.name}"):
        part = restore_part(request, writer, staging, workers, stage.advance)
    write_receipt(writer.root, receipt, part)
    for spool in (writer.root / staging).glob("*.spool*"):
        spool.unlink()
    return part


def _meshes(
    export: OpenExport, root: Path, stored: Mapping[str, MeshEntry]
) -> dict[str, MeshEntry]:
    new = {name: entry for name, entry in export.index.objects.items() if name not in stored}
    with blamed_on(export.files.name):
        copies = {
            file: write_file(
                root, "shared/objects.parquet", export.files.read(file), name_by_content=True
            )
            for file in set(files_in(new))
        }
    return {
        name: msgspec.structs.replace(each, file=copies[each.file]) for name, each in new.items()
    }


def _require_same_dataset(root: Path, store: Manifest, export: OpenExport) -> None:
    theirs = export.index.dataset
    require_format(root, format_held(store), export.index.converter)
    if (ours := store.dataset) and (ours.edition, ours.protocols.keys()) != (
        theirs.edition,
        theirs.protocols.keys(),
    ):
        raise HgnError(
            f"{root} holds {ours.title}, not this {theirs.title}. Convert into another folder."
        )


@dataclass(frozen=True)
class _Changes:
    export: OpenExport
    root: Path
    fields: Mapping[str, Field]
    parts: Sequence[Part]
    records: Sequence[Source]
    meshes: Mapping[str, MeshEntry]
    replace: bool

    def apply(self, current: Manifest) -> Manifest:
        index = self.export.index
        _require_same_dataset(self.root, current, self.export)
        changed = {part.name: part for part in self.parts}
        parts = parts_with(current, changed)
        streams = {column.stream for part in parts for column in part.images}
        others = (each for each in current.sources if changed.keys().isdisjoint(each.parts))
        manifest = msgspec.structs.replace(
            current,
            converter=index.converter,
            dataset=_with_objects_of(current.dataset or index.dataset, index.dataset),
            default_stream=current.default_stream
            or next((s for s in index.streams if s in streams), index.label_stream),
            selected_from=max(current.selected_from, index.store_rows),
            fields=fields_with(current, self.fields),
            sources=(*others, *self.records),
            parts=parts,
            splits=current.splits | write_built_in_splits(self.root, index.dataset, parts),
            objects=dict(sorted({**current.objects, **self.meshes}.items())),
            unfinished={
                name: why for name, why in current.unfinished.items() if name not in changed
            },
        )
        manifest = msgspec.structs.replace(manifest, subjects=self._subjects(manifest))
        return with_custom_protocols(self.root, manifest, self.export, self.replace)

    def _subjects(self, manifest: Manifest) -> File | None:
        store, listed = Store(StoreFiles(self.root), manifest), self.export.index.subjects
        if not listed or "subject" not in store.column_names:
            return manifest.subjects
        present = set(store.column("subject").cast(pa.string()).unique().to_pylist())
        rows = {row["subject"]: row for row in store.subjects().to_pylist()}
        with blamed_on(f"{self.export.files.name}/{listed.path}"):
            for row in self.export.file(listed.path).table().to_pylist():
                if row["subject"] in present:
                    known = {name: value for name, value in row.items() if value is not None}
                    rows[row["subject"]] = rows.get(row["subject"], {}) | known
            return write_subjects(self.root, rows)


def _with_objects_of(info: DatasetInfo, other: DatasetInfo) -> DatasetInfo:
    return msgspec.structs.replace(info, objects=with_objects(info.objects, other.objects))
