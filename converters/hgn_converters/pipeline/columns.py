"""Bringing a part's image columns up to date with its rows and its supplied files."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from hgn_converters.pipeline.image_tasks import ShardRows, ShardTask, WrittenShards
from hgn_converters.pipeline.job import Job, digest_of, read_receipt
from hgn_converters.pipeline.members import Checksums, Member, Origins, origins_of
from hgn_schemas.fields import Field
from hgn_schemas.manifest import Fault, ImageColumn
from hograspnet_io.store.image_reader import ImageReader
from hograspnet_io.store.image_writer import ColumnLayout, finish_column, shard_rows_for

UNEVEN = "this row's images differ in size"


class Columns(NamedTuple):
    """Image columns, by stream and field, whose rows are `keys`."""

    keys: Sequence[str]
    entries: Mapping[tuple[str, str], ImageColumn]

    def keys_with(self, job: Job, stream: str, image: Field) -> set[str]:
        if (stream, image.name) not in self.entries:
            return set()
        lengths = ImageReader(job.files, image, self.entries[stream, image.name]).lengths
        return set(map(self.keys.__getitem__, np.flatnonzero(lengths).tolist()))


@dataclass
class Written:
    """`checksums` covers each member that was converted."""

    columns: Columns
    faults: list[Fault] = field(default_factory=list)
    checksums: Checksums = field(default_factory=dict)


@dataclass(frozen=True)
class ColumnWriter:
    """`lineage` differs between any two states of a part, so a live file is never rewritten."""

    job: Job
    part: str
    staging: str
    lineage: str
    origins: Origins
    advance: Callable[[int], None]

    def write(
        self, old: Columns, frames: pa.Table, fresh: Mapping[str, Mapping[str, Member]]
    ) -> Written:
        """Give each row its fresh member's images, or else those that it has in `old`."""
        keys = frames["key"].to_pylist()
        entries = dict(old.entries)
        same_rows = keys == old.keys
        old_rows = {key: row for row, key in enumerate(old.keys)}
        by_kind = {
            kind: tasks
            for kind in self.job.converter.image_kinds
            if fresh.get(kind) or not same_rows
            if (tasks := self._tasks(kind, old, old_rows, frames, keys, fresh.get(kind, {})))
        }
        results = self._run([task for tasks in by_kind.values() for task in tasks])
        written = Written(Columns(keys, entries))
        for kind, tasks in by_kind.items():
            own = [results[task.receipt] for task in tasks]
            for place, layout in enumerate(tasks[0].layouts):
                shards = [result.shards[place] for result in own]
                column = finish_column(self.job.root, layout, keys, shards)
                entries[column.stream, column.field] = column
            written.faults += (fault for result in own for fault in result.faults)
            found = zip(keys, (crc32 for result in own for crc32 in result.checksums), strict=True)
            written.checksums[kind] = {key: crc32 for key, crc32 in found if crc32 is not None}
        for stream in self.job.converter.describe().streams:
            if stream.size is None:
                written.faults += self._uneven_rows(stream.name, written.columns, fresh)
        return written

    def _uneven_rows(
        self, stream: str, columns: Columns, fresh: Mapping[str, Mapping[str, Member]]
    ) -> Iterator[Fault]:
        """A stream's images share their pixels' positions, so a row's must have one size."""
        kinds = {n: k for n, k in self.job.converter.image_kinds.items() if k.stream == stream}
        sizes = np.zeros((len(columns.keys), 2), int)
        uneven = np.zeros(len(columns.keys), bool)
        for image in (image for kind in kinds.values() for image in kind.fields):
            if entry := columns.entries.get((stream, image.name)):
                reader = ImageReader(self.job.files, image, entry)
                own, present = np.stack([reader.widths, reader.heights], 1), reader.lengths > 0
                uneven |= present & sizes.any(axis=1) & (own != sizes).any(axis=1)
                sizes[present] = own[present]
        for key in map(columns.keys.__getitem__, np.flatnonzero(uneven).tolist()):
            newest = [fresh[kind][key] for kind in kinds if key in fresh.get(kind, ())][-1]
            yield newest.fault(self.origins, UNEVEN)

    def _tasks(
        self,
        kind: str,
        old: Columns,
        old_rows: Mapping[str, int],
        frames: pa.Table,
        keys: list[str],
        fresh: Mapping[str, Member],
    ) -> list[ShardTask]:
        converter = self.job.converter
        stream_name, fields, needs = converter.image_kinds[kind]
        stream = next(each for each in converter.describe().streams if each.name == stream_name)
        asked = self.job.selection.image_fields(converter, kind) if fresh else ()
        fields = tuple(f for f in fields if f in asked or (stream.name, f.name) in old.entries)
        if not fields:
            return []
        size = shard_rows_for(len(keys))
        facts = frames.select(needs).to_pylist() if needs else []
        members = [fresh.get(key) for key in keys]
        donors = [old.entries.get((stream.name, image.name)) for image in fields]
        stamps = [member and (member.entry.size, member.entry.stamp) for member in members]
        digest = digest_of(self.lineage, kind, keys, stamps, facts, donors)
        layouts = [
            ColumnLayout(
                stream, image, f"parts/{self.part}/{stream.name}_{image.name}-{digest}", size
            )
            for image in fields
        ]
        tasks = []
        for number, start in enumerate(range(0, len(keys), size)):
            span = slice(start, start + size)
            own = zip(keys[span], members[span], strict=True)
            copied = [None if member else old_rows.get(key) for key, member in own]
            rows = msgspec.msgpack.encode(ShardRows(keys[span], members[span], copied, facts[span]))
            origins = origins_of([member for member in members[span] if member], self.origins)
            receipt = f"{self.staging}/{digest_of([each.stem for each in layouts])}-{number}.shard"
            tasks.append(
                ShardTask(
                    converter, kind, self.job.root, layouts, donors, number, origins, rows, receipt
                )
            )
        return tasks

    def _run(self, tasks: Collection[ShardTask]) -> dict[str, WrittenShards]:
        results = {
            task.receipt: result
            for task in tasks
            if (result := read_receipt(self.job.root, task.receipt, WrittenShards))
        }
        pending = sorted(
            (task for task in tasks if task.receipt not in results), key=_cost, reverse=True
        )
        done = self.job.workers.map(
            ShardTask.write, pending, lambda each: self.advance(each.source_bytes)
        )
        return results | {task.receipt: result for task, result in zip(pending, done, strict=True)}


def _cost(task: ShardTask) -> float:
    """Guess well enough that the short tasks come last, and workers finish together."""
    width, height = task.layouts[0].stream.size or (1, 1)
    weights = {"depth": 8, "mask": 1.5, "colour": 1}
    return width * height * sum(weights[layout.field.storage] for layout in task.layouts)
