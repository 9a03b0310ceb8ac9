"""Sorting one source's files by part. A stream's files are spooled as they pass."""

import copy
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from isal import isal_zlib

from hgn_converters.archives.listing import list_files
from hgn_converters.archives.nested import inner_files
from hgn_converters.archives.reading import check_names
from hgn_converters.archives.source import (
    ARCHIVE_NAME,
    Entry,
    Reader,
    Source,
    UnreadableSourceError,
)
from hgn_converters.interface import LABELS, MESH, Claim, Converter
from hgn_converters.pipeline.members import Member
from hgn_converters.pipeline.selection import Selection
from hgn_schemas.manifest import Fault
from hograspnet_io.errors import HgnError

SHARED = ""
NOT_ASKED_FOR = "not asked for"
_NAMES_CHECKED = 1000
_HELD_MEMBERS = 10_000
_HELD_BYTES = 16 << 20


def spool_number(number: int) -> int:
    """Number, among origins, the spool of a source."""
    return ~number


@dataclass
class Survey:
    """What one source holds.

    Attributes:
        indexes: for each part, files that each list some of its members.
        sizes: the bytes of each part's members.
        labelled: the parts that it has label files of.
        spooled: the parts that have members in a spool.
        nested: archives found in a folder.
        passed_over: how many files were left, by reason, with the first of each.
        fault: why the source cannot be listed to its end.
    """

    number: int
    indexes: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    sizes: Counter[str] = field(default_factory=Counter)
    labelled: set[str] = field(default_factory=set)
    spooled: set[str] = field(default_factory=set)
    nested: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    fault: Fault | None = None


@dataclass(frozen=True)
class Surveyor:
    """`rivals` are the converters whose files must not be among the sources."""

    converter: Converter
    rivals: Mapping[str, Converter]
    selection: Selection
    scratch: Path

    def spool_path(self, number: int, part: str) -> Path:
        return self.scratch / f"{number}-{part}.spool"

    def position(self, number: int) -> int:
        """Tell how far a worker has read into a stream."""
        with suppress(OSError, ValueError):
            return int(self._position_path(number).read_text())
        return 0

    def survey(self, numbered: tuple[int, Source]) -> Survey:
        number, source = numbered
        survey = Survey(number)
        sorter = _Sorter(self, survey)
        converter, selection = self.converter, self.selection
        unwanted = {k for k in converter.image_kinds if not selection.wants_kind(converter, k)}
        strangers: list[Entry] = []
        named_for = converter.part_of_archive(source.name)
        wanted = {SHARED: True}
        told = time.monotonic()

        def tell(position: int) -> None:
            nonlocal told
            if time.monotonic() - told > 1:
                told = time.monotonic()
                self._position_path(number).write_text(str(position))

        try:
            for path, entry, reader in self._files(source, tell):
                claims = converter.claims(path)
                if not claims and source.container == "folder" and ARCHIVE_NAME.search(path):
                    survey.nested.append(entry.path)
                    continue
                for claim in claims:
                    if claim.part not in wanted:
                        names = filter(None, (claim.part, named_for))
                        wanted[claim.part] = any(map(selection.wants_part, names))
                if used := [c for c in claims if wanted[c.part] and c.kind not in unwanted]:
                    sorter.add(used, entry, reader)
                    continue
                reason = NOT_ASKED_FOR
                if not claims:
                    reason = "not used by this format"
                    # Another dataset has many files, and asking every format of each is slow.
                    if (seen := survey.passed_over[reason]) < _NAMES_CHECKED or not seen % 31:
                        self._refuse_other_formats(source, path, entry)
                    if len(strangers) < _NAMES_CHECKED and not reader:
                        strangers.append(entry)
                survey.passed_over[reason] += 1
                survey.examples.setdefault(reason, f"{source.name}: {entry.path}")
            if source.container == "zip":
                check_names(source, strangers)
            if (
                named_for
                and source.container != "folder"
                and not survey.sizes
                and not survey.passed_over[NOT_ASKED_FOR]
            ):
                raise UnreadableSourceError(f"it holds none of {named_for}'s files")
        except UnreadableSourceError as error:
            where = f"at or after {error.member}" if error.member else ""
            survey.fault = Fault("", source.name, where, f"{error}; download it again")
        sorter.flush_spools()
        sorter.flush_members()
        return survey

    def _files(
        self, source: Source, on_position: Callable[[int], None]
    ) -> Iterator[tuple[str, Entry, Reader | None]]:
        nests = self.converter.nests_zips and source.container == "zip"
        for path, entry, reader in list_files(source, on_position):
            if nests and path.lower().endswith(".zip"):
                yield from inner_files(source, path, entry)
            else:
                yield path, entry, reader

    def _position_path(self, number: int) -> Path:
        return self.scratch / f"{number}.position"

    def _refuse_other_formats(self, source: Source, path: str, entry: Entry) -> None:
        for name, rival in self.rivals.items():
            if any(each.telling and each.kind != MESH for each in rival.claims(path)):
                raise HgnError(
                    f"{source.label}: {entry.path} is in the format {name}, and a store holds one "
                    f"dataset, here {self.converter.describe().title}. Convert each into its own "
                    "store; --format picks one out of a mixed folder."
                )


class _Sorter:
    """Holds a bounded number of members and bytes, and never keeps a file open."""

    def __init__(self, surveyor: Surveyor, survey: Survey) -> None:
        self._surveyor, self._survey = surveyor, survey
        self._members: dict[str, list[Member]] = defaultdict(list)
        self._contents: dict[str, list[bytes]] = defaultdict(list)
        self._spool_sizes: Counter[str] = Counter()
        self._held_members = self._held_bytes = 0

    def add(self, claims: Sequence[Claim], entry: Entry, reader: Reader | None) -> None:
        survey = self._survey
        limit = max(self._surveyor.converter.size_limit(claim.kind) for claim in claims)
        if entry.size > limit:
            entry.problem = f"its {entry.size:,} bytes are over the limit of {limit >> 20} MB"
            entry.size = 0
        data = reader() if reader and not entry.problem else None
        for claim in claims:
            member = Member(claim.kind, claim.key, survey.number, entry)
            if data is not None:
                member.origin, member.entry = spool_number(survey.number), copy.copy(entry)
                self._spool(claim.part, member.entry, data)
                survey.spooled.add(claim.part)
            if claim.kind == LABELS:
                survey.labelled.add(claim.part)
            survey.sizes[claim.part] += entry.size
            self._members[claim.part].append(member)
        self._held_members += len(claims)
        if self._held_members >= _HELD_MEMBERS:
            self.flush_members()

    def _spool(self, part: str, entry: Entry, data: bytes) -> None:
        entry.offset = self._spool_sizes[part]
        entry.crc32 = entry.stamp = isal_zlib.crc32(data)
        self._spool_sizes[part] += len(data)
        self._contents[part].append(data)
        self._held_bytes += len(data)
        if self._held_bytes >= _HELD_BYTES:
            self.flush_spools()

    def flush_spools(self) -> None:
        for part, contents in self._contents.items():
            append_scratch(self._surveyor.spool_path(self._survey.number, part), *contents)
        self._contents.clear()
        self._held_bytes = 0

    def flush_members(self) -> None:
        for part, members in self._members.items():
            indexes = self._survey.indexes[part]
            indexes.append(self._surveyor.scratch / f"{self._survey.number}-{part}-{len(indexes)}")
            append_scratch(indexes[-1], msgspec.msgpack.encode(members))
        self._members.clear()
        self._held_members = 0


def append_scratch(path: Path, *contents: bytes | memoryview) -> None:
    """Write a file that no later run will read, so it needs no checksum and no sync."""
    try:
        with path.open("ab") as file:
            file.writelines(contents)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
