"""Adding derived label arrays: blocks on workers, kept until their part commits."""

import hashlib
import itertools
import math
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
lazy from rich.filesize import decimal

from hgn_schemas.fields import DERIVABLE, DIMENSIONS, FIELDS, Field
from hgn_schemas.manifest import Derivation, LabelGroup, Manifest, Part
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.contact import Contact
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.derive.joints import Joints
from hograspnet_io.derive.parts import one_part, with_parts_changed
from hograspnet_io.derive.phase import Phase
from hograspnet_io.derive.vertices import Vertices
from hograspnet_io.derive.visibility import Visibility
from hograspnet_io.errors import HgnError
from hograspnet_io.hands.stated import POSES, remedy_for
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.store.derived import derivations, inputs_digest, own_groups
from hograspnet_io.store.labels import Array, Rows, write_label_group
from hograspnet_io.store.manifest_file import fields_with
from hograspnet_io.store.new_file import NewFile
from hograspnet_io.store.reader import Store
from hograspnet_io.store.writer import StoreWriter
from hograspnet_io.workers import Workers

DERIVERS: dict[str, type[Deriver]] = {
    "joints": Joints,
    "vertices": Vertices,
    "contact": Contact,
    "visibility": Visibility,
    "phase": Phase,
}
_BLOCK_ROWS = 256
_BLOCK_BYTES = 256 << 20
_WORKERS_FOR_A_PART = 8


@dataclass
class Outcome:
    """`empty` counts the rows, of those computed, whose labels or meshes allowed no result."""

    fields: list[str]
    why_empty: str
    made: list[str] = field(default_factory=list)
    rows: int = 0
    empty: int = 0


@dataclass(frozen=True)
class _Job:
    """One part's group, whose `name` covers all that decides its content."""

    view: Dataset
    deriver: Deriver
    record: Derivation
    shapes: Mapping[Field, tuple[int, ...]]
    inputs_sha256: str

    @property
    def part(self) -> Part:
        return self.view.store.parts[0].entry

    @property
    def name(self) -> str:
        facts = msgspec.msgpack.encode((self.record, self.inputs_sha256))
        return f"{self.record.what}-{hashlib.sha256(facts).hexdigest()[:12]}"

    @property
    def row_bytes(self) -> int:
        return sum(np.dtype(f.dtype).itemsize * math.prod(s) for f, s in self.shapes.items())


def derive_labels(
    location: Location,
    what: str,
    wanted: Sequence[str],
    workers: Workers,
    progress: Progress,
    make: Callable[[Dataset, Collection[str]], Deriver] | None = None,
) -> Outcome:
    """Derive for each part that lacks these very fields. No `wanted` stands for all of them.

    `make` gives a deriver that is not among `DERIVERS`.
    """
    with StoreWriter(location) as writer:
        whole = Dataset.of(Store(writer.files))
    fields = _outputs(whole.store.manifest, what, wanted)
    deriver = (make or DERIVERS[what])(whole, [each.name for each in fields])
    plan = partial(_plan, what, deriver, fields, whole.samples.stream)
    pending = [job for part in whole.store.parts if (job := plan(whole.store, part.entry.name))]
    _require_room(writer.root, pending)
    outcome = Outcome(
        [each.name for each in fields if each.name in DERIVABLE[what]], deriver.why_empty
    )
    # In the order in which every job claims parts, so that two never wait for each other.
    names = sorted(job.part.name for job in pending)
    total, together = (
        sum(job.part.rows for job in pending),
        -(-workers.count // _WORKERS_FOR_A_PART),
    )
    del pending
    with progress.stage(f"Deriving {what}", total, "rows") as stage:
        for start in range(0, len(names), together):
            with StoreWriter(location) as writer:
                staging = {
                    name: writer.claim(
                        f"part-{name}", partial(progress.say, f"Waiting for a job on {name}.")
                    )
                    for name in names[start : start + together]
                }
                # Planned again, now that no other job can change these parts.
                store = Store(writer.files)
                jobs = [job for name in staging if (job := plan(store, name))]
                folders = [writer.root / staging[job.part.name] / job.name for job in jobs]
                blocks = [
                    list(_blocks(job, folder)) for job, folder in zip(jobs, folders, strict=True)
                ]
                tasks = list(itertools.chain(*blocks))
                done = [task for task in tasks if task.path.exists()]
                stage.advance(sum(len(task.rows) for task in done), needed_work=False)
                workers.map(
                    _Block.compute, [t for t in tasks if not t.path.exists()], stage.advance
                )
                for job, folder, own in zip(jobs, folders, blocks, strict=True):
                    writer.commit(
                        partial(_with_group, job, _write_group(writer.root, job, own, outcome))
                    )
                    shutil.rmtree(folder)
    return outcome


def delete_derived(location: Location, what: str) -> None:
    def without(manifest: Manifest) -> Manifest:
        changes = {part.name: {"labels": _other_groups(part, what)} for part in manifest.parts}
        return with_parts_changed(manifest, changes)

    with StoreWriter(location) as writer:
        for name in sorted(part.name for part in Store(writer.files).manifest.parts):
            writer.claim(f"part-{name}", lambda: None)
        writer.commit(without)


def _outputs(manifest: Manifest, what: str, wanted: Sequence[str]) -> list[Field]:
    """Choose the fields and their validity fields, apart from those that are the source's own."""
    taken = {name for part in manifest.parts for name in part.omitted}
    taken |= {name for p in manifest.parts for group in own_groups(p) for name in group.arrays}
    free = [name for name in DERIVABLE[what] if name not in taken]
    if "mano_pose" in free and manifest.fields.keys().isdisjoint(POSES[:-1]):
        free.remove("mano_pose")
    own = [
        {name for group in own_groups(p) for name in group.arrays} for p in manifest.parts if p.rows
    ]
    if "joints_2d" in free and not all("intrinsics" in names for names in own):
        free.remove("joints_2d")
    if others := [name for name in wanted if name not in free]:
        why = (
            "is the dataset's own, and is never replaced"
            if others[0] in taken
            else f"is not of {what}"
        )
        raise HgnError(f"--fields: {others[0]} {why}. Choose among: {', '.join(free)}.")
    if not free:
        raise HgnError(f"The dataset has its own {what}, which is never replaced.")
    chosen = {*(wanted or free), *(free if what in ("phase", "joints") else ())}
    earlier = (derivations(part).get(what) for part in manifest.parts)
    chosen |= {name for each in earlier if each for name in each.outputs if name in free}
    chosen |= {FIELDS[name].valid for name in chosen} - taken
    meanings = DERIVERS.get(what, Deriver).meanings
    return [
        msgspec.structs.replace(each, description=meanings.get(name, each.description))
        for name, each in FIELDS.items()
        if name in chosen
    ]


def _plan(
    what: str,
    deriver: Deriver,
    fields: Sequence[Field],
    stream: str | None,
    store: Store,
    name: str,
) -> _Job | None:
    """Return what a part still needs."""
    if (view := one_part(store, name, stream)) is None:
        return None
    part = view.store.parts[0]
    if absent := [n for n in deriver.needs if n not in (*part.label_groups, *part.column_names)]:
        remedy = remedy_for(absent, part.label_groups)
        raise HgnError(
            f"{store.files.name}: {what} needs {', '.join(absent)}, which {name} lacks. {remedy}"
        )
    record = Derivation(
        what=what,
        method=deriver.method,
        parameters=deriver.parameters,
        inputs=tuple(deriver.inputs(view)),
        outputs=tuple(each.name for each in fields),
    )
    if derivations(part.entry).get(what) == record:
        return None
    sizes = DIMENSIONS | deriver.sizes(view)
    shapes = {each: tuple(sizes[axis] for axis in each.dims) for each in fields}
    digest = inputs_digest(store.manifest, part.entry, record.inputs)
    # A fresh view, which has read and mapped nothing.
    return _Job(one_part(store, name, stream) or view, deriver, record, shapes, digest)


def _require_room(root: Path, jobs: Sequence[_Job]) -> None:
    sizes = [job.row_bytes * job.part.rows for job in jobs]
    needed, free = sum(sizes) + max(sizes, default=0), shutil.disk_usage(root).free
    if needed > free:
        raise HgnError(
            f"{root}: this needs {decimal(needed)}, and {decimal(free)} is free. Make room, or "
            "choose fewer --fields: the maps on the object's vertices are by far the largest."
        )


@dataclass(frozen=True)
class _Block:
    job: _Job
    rows: Rows
    path: Path

    def compute(self) -> int:
        found = self.job.deriver.compute(self.job.view, self.rows)
        with NewFile(self.path.parent, self.path.name) as file:
            for each in self.job.shapes:
                np.lib.format.write_array(file, found[each.name].astype(each.dtype, copy=False))
            file.finish()
        return len(self.rows)

    def read(self) -> dict[str, Array]:
        with self.path.open("rb") as file:
            return {each.name: np.lib.format.read_array(file) for each in self.job.shapes}


def _blocks(job: _Job, folder: Path) -> Iterator[_Block]:
    """Cut between takes where possible, so that the views of an instant are computed once."""
    rows = np.arange(job.part.rows)
    ends = rows + 1
    if "sequence" in job.view.store.column_names:
        takes = group_rows(job.view.store, "sequence").of_row
        last = np.zeros(takes.max() + 1, int)
        np.maximum.at(last, takes, rows)
        ends = ends[np.maximum.accumulate(last[takes]) == rows]
    most = len(rows) if job.deriver.whole_takes else max(_BLOCK_BYTES // job.row_bytes, 1)
    start = 0
    while start < len(rows):
        end = int(ends[ends.searchsorted(min(start + _BLOCK_ROWS, len(rows)))])
        end = min(end, start + most)
        yield _Block(job, rows[start:end], folder / f"{start}-{end}.block")
        start = end


def _write_group(root: Path, job: _Job, blocks: Sequence[_Block], outcome: Outcome) -> LabelGroup:
    def counted(block: _Block) -> dict[str, Array]:
        arrays = block.read()
        flags = [
            values for name, values in arrays.items() if name.endswith("_valid") or name == "phase"
        ]
        if flags:
            outcome.empty += int((~flags[0].reshape(len(block.rows), -1).any(axis=1)).sum())
        return arrays

    keys = job.view.store.parts[0].column("key").to_pylist()
    path = f"parts/{job.part.name}/{job.name}.zarr"
    group = write_label_group(root, path, keys, job.shapes, map(counted, blocks))
    outcome.made.append(job.part.name)
    outcome.rows += len(keys)
    return msgspec.structs.replace(group, derivation=job.record, inputs_sha256=job.inputs_sha256)


def _with_group(job: _Job, group: LabelGroup, manifest: Manifest) -> Manifest:
    labels = (*_other_groups(job.part, job.record.what), group)
    fields = fields_with(manifest, {each.name: each for each in job.shapes})
    changed = with_parts_changed(manifest, {job.part.name: {"labels": labels}})
    return msgspec.structs.replace(changed, fields=fields)


def _other_groups(part: Part, what: str) -> tuple[LabelGroup, ...]:
    return tuple(g for g in part.labels if not g.derivation or g.derivation.what != what)
