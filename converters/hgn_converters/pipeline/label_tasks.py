"""Reading label files in batches of whole takes."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from hgn_converters.interface import CONTEXT, LABELS, Converter, Labels
from hgn_converters.pipeline.members import Checksums, Member, Origins, origins_of, read_members
from hgn_converters.pipeline.plan import Plan
from hgn_converters.pipeline.shared import SharedContext
from hgn_converters.pipeline.survey import append_scratch
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import DamagedMemberError, HgnError
from hograspnet_io.keys import key_order
from hograspnet_io.store.labels import Array, padded

BATCH_ROWS = 512
_BATCH = msgspec.msgpack.Decoder(tuple[list[Member], list[Member]])


class ReadBatch(NamedTuple):
    """`checksums` covers each file that could be read. `source` answers for rows of a take."""

    labels: Labels
    faults: list[Fault]
    checksums: Checksums
    source: Member | None = None


class Task(Protocol):
    @property
    def converter(self) -> Converter: ...

    def batches(self, omitted: Collection[str] = ()) -> Iterator[ReadBatch]: ...


@dataclass(frozen=True)
class LabelTask:
    """`members` holds the label files and their takes' context, encoded to travel quickly."""

    converter: Converter
    origins: Origins
    members: bytes
    shared: Mapping[str, bytes]

    def batches(self, omitted: Collection[str] = ()) -> Iterator[ReadBatch]:
        rows, about_takes = _BATCH.decode(self.members)
        faults: list[Fault] = []
        checksums: Checksums = {LABELS: {}, CONTEXT: {}}
        takes: dict[str, Any] = {}
        broken: dict[str, tuple[Member, DamagedMemberError]] = {}
        for member, data in zip(about_takes, read_members(self.origins, about_takes), strict=True):
            try:
                if isinstance(data, DamagedMemberError):
                    raise data
                takes[member.key] = self.converter.read_context(member.key, data)
                checksums[CONTEXT][member.key] = member.crc32_of(data)
            except DamagedMemberError as error:
                broken[member.key] = member, error

        def files() -> Iterator[tuple[str, bytes]]:
            for member, data in zip(rows, read_members(self.origins, rows), strict=True):
                if broken and (blamed := broken.get(self.converter.take_of(member.key))):
                    faults.append(blamed[0].fault(self.origins, blamed[1], member.key))
                elif isinstance(data, DamagedMemberError):
                    faults.append(member.fault(self.origins, data))
                else:
                    checksums[LABELS][member.key] = member.crc32_of(data)
                    yield member.key, data

        context = ChainMap(takes, SharedContext(self.converter, self.shared))  # type: ignore[arg-type]
        labels = self.converter.read_labels(files(), context)
        _check_declared(self.converter, labels)
        refused = (member for member in rows if member.key in labels.faults)
        faults += (member.fault(self.origins, labels.faults[member.key]) for member in refused)
        yield ReadBatch(labels, faults, checksums)


def _check_declared(converter: Converter, labels: Labels) -> None:
    """Tell the author of a converter what is wrong, before the store is."""
    name = type(converter).__name__
    given = {*labels.columns, *labels.arrays} - {field.name for field in converter.label_fields}
    given |= labels.origins.keys() - {stream.name for stream in converter.describe().streams}
    if given:
        raise HgnError(f"The converter {name} gives {', '.join(sorted(given))} undeclared.")
    if not "".join(labels.columns["key"]).isprintable():
        raise HgnError(f"The converter {name} gives a key with a control character.")


def label_tasks(
    converter: Converter, plan: Plan, members: Iterable[Member], shared: Mapping[str, bytes]
) -> list[LabelTask]:
    """Keep each take whole, so that a converter can compare its cameras."""
    ordered = sorted(members, key=lambda member: key_order(member.key))
    batches: list[tuple[list[Member], list[Member]]] = []
    for take, rows in groupby(ordered, lambda member: converter.take_of(member.key)):
        if not batches or len(batches[-1][0]) >= BATCH_ROWS:
            batches.append(([], []))
        batches[-1][0].extend(rows)
        if take in plan.supplied[CONTEXT]:
            batches[-1][1].append(plan.supplied[CONTEXT][take])
    return [
        LabelTask(
            converter,
            origins_of([*rows, *takes], plan.origins),
            msgspec.msgpack.encode((rows, takes)),
            shared,
        )
        for rows, takes in batches
    ]


class StagedBatch(NamedTuple):
    """A batch whose arrays wait on disk, so that a part of any size needs little memory."""

    batch: ReadBatch
    path: Path
    layout: Mapping[str, tuple[int, str, tuple[int, ...]]]

    def arrays(self) -> dict[str, Array]:
        return {
            name: np.fromfile(self.path, dtype, math.prod(shape), offset=offset).reshape(shape)
            for name, (offset, dtype, shape) in self.layout.items()
        }


def stage_labels(omitted: Sequence[str], placed: tuple[Path, Task]) -> list[StagedBatch]:
    path, task = placed
    declared = {field.name: field for field in task.converter.label_fields}
    # A cluster may run a task twice.
    path.unlink(missing_ok=True)
    staged, offset = [], 0
    for batch in task.batches(omitted):
        layout, contents = {}, []
        for name, values in batch.labels.arrays.items():
            if name not in omitted and len(values):
                # Zarr has no chunk of size 0, so no hands are stored as one empty slot.
                values = padded(
                    declared[name],
                    values.astype(declared[name].dtype, copy=False),
                    [max(size, 1) for size in values.shape[1:]],
                )
                contents.append(np.ascontiguousarray(values).data)
                layout[name] = offset, declared[name].dtype, values.shape
                offset += contents[-1].nbytes
        batch.labels.arrays = {}
        append_scratch(path, *contents)
        staged.append(StagedBatch(batch, path, layout))
    return staged
