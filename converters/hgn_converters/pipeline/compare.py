"""`hgn verify --source`: reading the originals again, and comparing every value."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hgn_converters.archives.source import Source
from hgn_converters.interface import CONTEXT, LABELS, Converter, Labels
from hgn_converters.pipeline.detect import converter_named, listed_locations
from hgn_converters.pipeline.image_links import link_images, read_images
from hgn_converters.pipeline.inventory import Inventory
from hgn_converters.pipeline.label_tasks import Task, label_tasks
from hgn_converters.pipeline.members import Member, Origins
from hgn_converters.pipeline.objects import MeshTask
from hgn_converters.pipeline.plan import Plan, plan_part
from hgn_converters.pipeline.selection import Selection
from hgn_converters.pipeline.shared import SharedContext, stored_context, supplied_context
from hgn_converters.pipeline.survey import SHARED, Surveyor
from hgn_converters.pipeline.take_tasks import by_take, take_tasks
from hgn_converters.takes import TakeConverter
from hgn_schemas.fields import MESH_FIELDS, Field
from hgn_schemas.manifest import Fault, Part
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.image_codecs import EncodedImage
from hograspnet_io.store.labels import Array, padded
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store
from hograspnet_io.workers import Workers

_IMAGE_BATCH = 512
_UNCONVERTED = "unconverted"
_LOST = "its row is not in the store"
# Far below any measurement, and above the rounding by which two machines may differ.
_TOLERANCE = 1e-9


class _StoredPart(NamedTuple):
    """What a worker needs in order to open one part."""

    files: StoreFiles
    fields: dict[str, Field]
    entry: Part


class _Findings(NamedTuple):
    faults: list[Fault]
    compared: Counter[str]


def compare_with_sources(
    store: Store, locations: Sequence[Location], workers: Workers, progress: Progress
) -> tuple[list[str], list[str]]:
    """Return the faults, and remarks on how much of the store the sources could vouch for."""
    converter = converter_named(store.manifest.converter)
    found = _Findings([], Counter())
    entries = {part.name: part for part in store.manifest.parts}
    with tempfile.TemporaryDirectory(prefix="hgn-verify-") as scratch:
        inventory = Inventory(
            Surveyor(converter, {}, Selection(), Path(scratch)), workers, progress
        )
        inventory.add([Source.at(each, None) for each in listed_locations(locations)])
        unreadable = [survey.fault for survey in inventory.surveys if survey.fault]
        shared = plan_part(converter, inventory.supply(SHARED), workers)
        context = stored_context(store.files, store.manifest)
        supplied, damaged = supplied_context(converter, shared, {}, replace=True)
        for key in sorted(supplied.keys() & context.keys()):
            if supplied[key] != context[key]:
                member = shared.supplied[CONTEXT][key]
                damaged.append(member.fault(shared.origins, "it differs from the store's copy"))
        meshes = MeshTask.of(converter, shared, store.manifest.objects)
        _compare_meshes(store, meshes, damaged, found.compared)
        found.faults.extend(f for f in (*unreadable, *damaged) if f not in store.manifest.skipped)
        sizes = {name: size for name, size in inventory.part_sizes.items() if name in entries}
        with progress.stage("Comparing", sum(sizes.values())) as stage:
            for name, size in sizes.items():
                part = _StoredPart(store.files, store.manifest.fields, entries[name])
                plan = plan_part(converter, inventory.supply(name), workers)
                for result in _compare_part(converter, part, plan, context, workers):
                    found.faults.extend(result.faults)
                    found.compared.update(result.compared)
                inventory.release(name)
                stage.advance(size)
        absent = [name for name in inventory.part_sizes if name not in entries]
    totals = {
        "rows of labels": len(store),
        "images": sum(column.count for part in entries.values() for column in part.images),
        "meshes": len(store.manifest.objects),
    }
    shares = ", ".join(f"{found.compared[what]:,} of {n:,} {what}" for what, n in totals.items())
    remarks = [f"Compared with the sources: {shares}."]
    if unconverted := found.compared.pop(_UNCONVERTED, 0):
        remarks.append(f"{unconverted:,} image files are of fields that were not converted.")
    if absent:
        remarks.append(f"In the sources and not in the store: {', '.join(absent)}.")
    faults = [str(fault) for fault in sorted(found.faults)]
    if not faults and not found.compared.total():
        faults.append(
            "The sources hold nothing that is in this store. Give those it was made from."
        )
    return faults, remarks


def _compare_part(
    converter: Converter, part: _StoredPart, plan: Plan, context: dict[str, bytes], workers: Workers
) -> Iterator[_Findings]:
    reader = PartReader(*part)
    rows = {key: row for row, key in enumerate(reader.column("key").to_pylist())}
    skipped = {fault.key for fault in reader.skipped()}
    known = {(fault.kind, fault.key) for fault in reader.skipped()}
    labels = plan.supplied[LABELS]
    faults = list(plan.faults)
    tasks: Sequence[Task]
    if isinstance(converter, TakeConverter):
        takes = by_take(converter, labels.values(), SharedContext(converter, context))
        tasks = take_tasks(converter, plan.origins, takes, context)
        faults += link_images(converter, plan, rows, workers)
    else:
        faults += (labels[key].fault(plan.origins, _LOST) for key in labels.keys() - rows.keys())
        stored = (labels[key] for key in labels if key in rows and (LABELS, key) not in known)
        tasks = label_tasks(converter, plan, stored, context)
    for differing, refused, count in workers.map(partial(_compare_labels, part), tasks):
        faults += refused
        faults += ((m or labels[key]).fault(plan.origins, why, key) for key, why, m in differing)
        yield _Findings([], Counter({"rows of labels": count}))
    yield _Findings([f for f in faults if f.key not in skipped or _is_news(f, known)], Counter())
    batches = []
    for kind in converter.image_kinds:
        own = [
            (rows[key], member)
            for key, member in plan.supplied[kind].items()
            if key in rows and (kind, key) not in known
        ]
        batches += [own[start : start + _IMAGE_BATCH] for start in range(0, len(own), _IMAGE_BATCH)]
    yield from workers.map(partial(_compare_images, converter, part, plan.origins), batches)


def _compare_labels(
    part: _StoredPart, task: Task
) -> tuple[list[tuple[str, str, Member | None]], list[Fault], int]:
    """Return each difference's key, cause and file, the unreadable rows, and how many were read."""
    reader = PartReader(*part)
    rows = {key: row for row, key in enumerate(reader.column("key").to_pylist())}
    differing: list[tuple[str, str, Member | None]] = []
    refused, count = list[Fault](), 0
    for labels, faults, _, source in task.batches(part.entry.omitted):
        refused += faults
        keys = labels.columns["key"]
        places = np.array([rows.get(key, -1) for key in keys], int)
        differing += ((keys[n], _LOST, source) for n in np.flatnonzero(places < 0).tolist())
        count += int((is_stored := places >= 0).sum())
        for name, same in _agreement(reader, places.clip(0), labels) if is_stored.any() else ():
            wrong = is_stored & ~same.reshape(len(keys), -1).all(axis=1)
            differing += ((keys[n], _differs(name), source) for n in np.flatnonzero(wrong).tolist())
    return differing, refused, count


def _is_news(fault: Fault, known: Collection[tuple[str, str]]) -> bool:
    """Tell a difference in a stored row from a fault that was skipped on request."""
    return fault.cause.endswith(_differs("")) and (fault.kind, fault.key) not in known


def _agreement(reader: PartReader, rows: Array, labels: Labels) -> Iterator[tuple[str, Array]]:
    for name, values in labels.columns.items():
        stored = reader.column(name).take(rows).to_pylist()
        yield name, np.array([mine == theirs for mine, theirs in zip(stored, values, strict=True)])
    for stream, origins in labels.origins.items():
        corner = np.stack([reader.values(f"{stream}_{axis}", rows) for axis in "xy"], axis=1)
        yield f"the place of {stream}", np.isclose(corner, origins, 0, 0, equal_nan=True)
    for name, array in labels.arrays.items():
        if name in reader.label_groups:
            field, kept = reader.fields[name], reader.labels(name).take(rows)
            shape = tuple(map(max, kept.shape[1:], array.shape[1:], strict=True))
            mine, theirs = (
                padded(field, each.astype(field.dtype), shape) for each in (kept, array)
            )
            yield name, np.isclose(mine, theirs, rtol=0, atol=_TOLERANCE, equal_nan=True)


def _compare_images(
    converter: Converter, part: _StoredPart, origins: Origins, batch: Sequence[tuple[int, Member]]
) -> _Findings:
    reader, kind = PartReader(*part), batch[0][1].kind
    stream, fields, needs = converter.image_kinds[kind]
    size = next(each.size for each in converter.describe().streams if each.name == stream)
    columns = [
        reader.images(stream, f.name) for f in fields if (stream, f.name) in reader.image_columns
    ]
    found = _Findings([], Counter())
    for row, member in batch:
        if not all(column.lengths[row] for column in columns):
            found.faults.append(member.fault(origins, "its row lacks this image; convert it again"))
    found.compared[_UNCONVERTED] += len(batch) * (not columns)
    batch = [(row, member) for row, member in batch if any(each.lengths[row] for each in columns)]
    contents = read_images(origins, [member for _, member in batch])
    for (row, member), data in zip(batch, contents, strict=True):
        try:
            if isinstance(data, DamagedMemberError):
                raise data
            facts = {name: reader.column(name)[row].as_py() for name in needs}
            originals = converter.read_images(kind, data, size, facts)
        except DamagedMemberError as error:
            found.faults.append(member.fault(origins, error))
            continue
        for column in columns:
            if image := column.encoded([row])[0]:
                found.compared["images"] += 1
                original = originals[column.field.name]
                if isinstance(original, EncodedImage):
                    same = bytes(image.data) == original.data
                else:
                    same = np.array_equal(column.decode(image), original)
                if not same:
                    found.faults.append(member.fault(origins, _differs(column.field.name)))
    return found


def _compare_meshes(
    store: Store, task: MeshTask, faults: list[Fault], compared: Counter[str]
) -> None:
    for original, _ in task.meshes(faults, {}):
        if original.name in store.manifest.objects:
            compared["meshes"] += 1
            stored = store.meshes.read(store.manifest.objects[original.name])
            blamed = task.main_member(original.name)
            faults += (
                blamed.fault(task.origins, _differs(field.name))
                for field in MESH_FIELDS
                if not _equal(getattr(stored, field.name), getattr(original, field.name))
            )


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and second is not None:
        return np.array_equal(first, second.astype(first.dtype), equal_nan=True)
    return type(first) is type(second) and bool(first == second)


def _differs(name: str) -> str:
    return f"{name} in the store differs from this file"
