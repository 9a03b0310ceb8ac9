"""Surveying all of a run's sources, and gathering what they hold for each part."""

import dataclasses
import hashlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from hgn_converters.archives.folders import source_within
from hgn_converters.archives.source import Source
from hgn_converters.archives.tars import is_streamed
from hgn_converters.pipeline.members import Member, Origins
from hgn_converters.pipeline.survey import SHARED, Survey, Surveyor, spool_number
from hograspnet_io.keys import part_order
from hograspnet_io.progress import Progress, Stage
from hograspnet_io.workers import Workers

_INDEX = msgspec.msgpack.Decoder(list[Member])


class Supply(NamedTuple):
    """One part's members. `digest` changes whenever any of them may have."""

    members: list[Member]
    origins: Origins
    digest: str


class Inventory:
    """The sources of a run. `surveys` are by their position in `sources`."""

    def __init__(self, surveyor: Surveyor, workers: Workers, progress: Progress) -> None:
        self.sources: list[Source] = []
        self.surveys: list[Survey] = []
        self.put_aside: list[Source] = []
        self.not_asked_for: list[Source] = []
        self._surveyor, self._workers, self._progress = surveyor, workers, progress

    def add(
        self, sources: Iterable[Source], put_aside: Callable[[Source], bool] = lambda source: False
    ) -> None:
        """Survey sources and the archives in them, except those to put aside."""
        fresh = []
        for source in sources:
            if not self._surveyor.selection.wants_archive(self._surveyor.converter, source.name):
                self.not_asked_for.append(source)
            elif put_aside(source):
                self.put_aside.append(source)
            elif _identity(source) not in map(_identity, self.sources):
                fresh.append((len(self.sources), source))
                self.sources.append(source)
        if not fresh:
            return
        streams = {number: source.size for number, source in fresh if is_streamed(source)}
        with self._watching(streams, len(fresh)) as on_survey:
            surveys = self._workers.map(self._surveyor.survey, fresh, on_survey)
        self.surveys += surveys
        nested = ((self.sources[each.number], path) for each in surveys for path in each.nested)
        self.add([source_within(folder, path) for folder, path in nested], put_aside)

    @property
    def readable(self) -> list[Survey]:
        return [survey for survey in self.surveys if not survey.fault]

    @property
    def part_sizes(self) -> dict[str, int]:
        sizes: Counter[str] = Counter()
        for survey in self.readable:
            sizes.update(survey.sizes)
        return {part: sizes[part] for part in sorted(sizes, key=part_order) if part != SHARED}

    def parts_of(self, survey: Survey) -> set[str]:
        """Name the parts that a source holds or, going by its name, should hold."""
        named_for = self._surveyor.converter.part_of_archive(self.sources[survey.number].name)
        return set(filter(None, (*survey.indexes, named_for)))

    def supply(self, part: str) -> Supply:
        members: list[Member] = []
        origins = {}
        digest = hashlib.sha256()
        for survey in self.readable:
            for index in survey.indexes.get(part, ()):
                data = index.read_bytes()
                digest.update(data)
                members += _INDEX.decode(data)
                origins[survey.number] = self.sources[survey.number]
            if part in survey.spooled:
                origins[spool_number(survey.number)] = self._spool(survey.number, part)
        return Supply(members, origins, digest.hexdigest())

    def release(self, part: str) -> None:
        """Free the disk that a part's spools take."""
        for survey in self.surveys:
            if part in survey.indexes:
                self._surveyor.spool_path(survey.number, part).unlink(missing_ok=True)

    def _spool(self, number: int, part: str) -> Source:
        path = str(self._surveyor.spool_path(number, part))
        return dataclasses.replace(
            self.sources[number], fs=None, path=path, container="tar", pieces=()
        )

    @contextmanager
    def _watching(self, streams: dict[int, int], count: int) -> Iterator[Callable[[Survey], None]]:
        """Show progress: in sources, or in bytes where streams make the wait long."""
        if not streams:
            with self._progress.stage("Listing", count, "sources", minor=True) as stage:
                yield lambda survey: stage.advance(1)
            return
        finished = threading.Event()

        def watch(stage: Stage) -> None:
            shown = 0
            while not finished.wait(1):
                read = sum(map(self._surveyor.position, streams))
                stage.advance(max(read - shown, 0))
                shown = max(read, shown)
            stage.advance(sum(streams.values()) - shown)

        with self._progress.stage("Reading archives", sum(streams.values())) as stage:
            watcher = threading.Thread(target=watch, args=(stage,), daemon=True)
            watcher.start()
            try:
                yield lambda survey: None
            finally:
                finished.set()
                watcher.join()


def _identity(source: Source) -> str:
    if source.fs:
        return source.label
    return (
        f"{source.name}/{source.fingerprint}"
        if source.fingerprint
        else os.path.realpath(source.path)
    )
