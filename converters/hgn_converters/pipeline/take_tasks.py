"""Reading the label files of a `TakeConverter`, a few whole takes at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from hgn_converters.interface import LABELS, Labels
from hgn_converters.pipeline.label_tasks import BATCH_ROWS, ReadBatch
from hgn_converters.pipeline.members import Member, Origins, Records, origins_of, read_members
from hgn_converters.pipeline.shared import SharedContext
from hgn_converters.takes import Take, TakeConverter
from hgn_converters.takes.checks import check
from hgn_converters.takes.rows import completed, sound_blocks
from hgn_converters.takes.take import ROLE_MARK, as_damage
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import DamagedMemberError

Takes = Mapping[str, Sequence[Member]]

_TASK_BYTES = 1 << 20
_BLOCK_ROWS = 2048
_TAKES = msgspec.msgpack.Decoder(dict[str, list[Member]])


@dataclass(frozen=True)
class TakeTask:
    """`takes` is an encoded `Takes`."""

    converter: TakeConverter
    origins: Origins
    takes: bytes
    shared: Mapping[str, bytes]

    def batches(self, omitted: Collection[str] = ()) -> Iterator[ReadBatch]:
        context = SharedContext(self.converter, self.shared)
        for name, members in _TAKES.decode(self.takes).items():
            yield from self._read(name, members, context, omitted)

    def _read(
        self, name: str, members: list[Member], context: SharedContext, omitted: Collection[str]
    ) -> Iterator[ReadBatch]:
        """Yield the take's blocks, and then one of no rows with its faults and notes."""
        files = {member.key.partition(ROLE_MARK)[2]: member for member in members}
        checksums: dict[str, int] = {}

        def fetch(roles: Sequence[str]) -> Iterator[bytes | DamagedMemberError]:
            own = [files[role] for role in roles]
            for member, data in zip(own, read_members(self.origins, own), strict=True):
                if isinstance(data, bytes):
                    checksums[member.key] = member.crc32_of(data)
                yield data

        take, faults = Take(name, files.keys(), fetch, context, omitted), list[Fault]()
        try:
            with as_damage():
                for rows in filter(lambda each: each.keys, self.converter.read_take(take)):
                    info, blamed = self.converter.describe(rows.edition), files[take.latest]
                    labels = completed(rows, self.converter.label_fields, info)
                    check(labels)
                    faults += (blamed.fault(self.origins, c, k) for k, c in labels.faults.items())
                    for block in sound_blocks(labels, _BLOCK_ROWS):
                        yield ReadBatch(block, [], {}, blamed)
        except DamagedMemberError as error:
            take.faults.setdefault(take.latest, str(error))
            checksums.clear()
        for role, cause in take.faults.items():
            faults.append(files[role].fault(self.origins, cause))
            checksums.pop(files[role].key, None)
        facts = Labels(notes=take.notes, lacks_context=take.lacks_context)
        yield ReadBatch(facts, faults, {LABELS: checksums})


def by_take(
    converter: TakeConverter, members: Iterable[Member], context: Mapping[str, Any]
) -> dict[str, list[Member]]:
    takes = defaultdict(list)
    for member in sorted(members, key=lambda each: each.key):
        takes[converter.take_of_file(member.key, context)].append(member)
    return takes


def take_tasks(
    converter: TakeConverter, origins: Origins, takes: Takes, shared: Mapping[str, bytes]
) -> list[TakeTask]:
    groups: list[dict[str, Sequence[Member]]] = []
    files = size = 0
    for name, members in takes.items():
        if not groups or files >= BATCH_ROWS or size >= _TASK_BYTES:
            groups.append({})
            files = size = 0
        groups[-1][name] = members
        files, size = files + len(members), size + sum(each.entry.size for each in members)
    return [
        TakeTask(
            converter,
            origins_of([member for own in group.values() for member in own], origins),
            msgspec.msgpack.encode(group),
            shared,
        )
        for group in groups
    ]


def is_unread(member: Member, records: Records) -> bool:
    return records[LABELS].get(member.key, (0, None, 0))[1] is None


def incomplete_takes(
    converter: TakeConverter, takes: Takes, records: Records, context: Mapping[str, Any]
) -> list[str]:
    """Name the takes that come with fewer files than the store's rows had."""
    supplied = {member.key for members in takes.values() for member in members}
    absent = (k for k, record in records[LABELS].items() if record[1] is not None)
    lacking = {converter.take_of_file(key, context) for key in absent if key not in supplied}
    return sorted(lacking & takes.keys())
