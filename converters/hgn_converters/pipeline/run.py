"""One conversion, from the sources that a user names to the commit."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from typing import Any

from hgn_converters.archives.source import Source
from hgn_converters.exports.source import open_export
from hgn_converters.interface import Converter
from hgn_converters.pipeline import recognition
from hgn_converters.pipeline.commit import Changes, format_held, require_format
from hgn_converters.pipeline.detect import (
    converter_named,
    detect_format,
    installed_converters,
    listed_locations,
)
from hgn_converters.pipeline.inventory import Inventory
from hgn_converters.pipeline.job import Job, digest_of
from hgn_converters.pipeline.objects import MeshTask
from hgn_converters.pipeline.part import PartOutcome, convert_part
from hgn_converters.pipeline.plan import plan_part
from hgn_converters.pipeline.report import Report, derived_remarks, report_run
from hgn_converters.pipeline.selection import Selection
from hgn_converters.pipeline.shared import stored_context, supplied_context
from hgn_converters.pipeline.survey import SHARED, Surveyor
from hgn_converters.pipeline.unfinished import Progression
from hgn_schemas.manifest import Fault, Manifest
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import part_order
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.manifest_file import read_manifest
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.writer import StoreWriter, is_vacant, writable_root
from hograspnet_io.workers import Workers
lazy from hgn_converters.exports.run import convert_export


def convert(
    sources: Location | Iterable[Location],
    store: Location,
    *,
    format: str | None = None,
    subjects: Iterable[str | int] = (),
    fields: Iterable[str] = (),
    split: str | None = None,
    skip_bad: bool = False,
    replace: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Report:
    """Convert archives, folders or an export into a store, which is made, added to or resumed.

    The arguments are those of `hgn convert`. With more than one worker, a script must call this
    under `if __name__ == "__main__":`.

    Raises:
        DamagedSourceError: after committing every subject that had no fault.
        HgnError: for any other fault in the request, with the store's content unchanged.
    """
    with Workers(workers, scheduler) as pool:
        locations, root = listed_locations(sources), writable_root(store)
        selection = Selection.of(subjects, fields)
        if export := open_export(locations, storage_options):
            return convert_export(export, root, selection, split, replace, pool, Progress(progress))
        if split is not None:
            raise HgnError(
                "--split is for one export or Hub dataset. Of archives, choose --subjects."
            )
        opened = [Source.at(location, storage_options) for location in locations]
        existing = None if is_vacant(root) else format_held(read_manifest(StoreFiles(root)))
        name = format.lower() if format else existing or detect_format(opened)
        converter = converter_named(name)
        require_format(root, existing, name)
        selection.check_fields(converter)
        rivals = {} if format else {n: c for n, c in installed_converters().items() if n != name}
        with StoreWriter(root, create_for=name) as writer:
            run = Run(
                name, converter, selection, skip_bad, replace, writer, pool, Progress(progress)
            )
            report = run.convert(opened, rivals)
    report.raise_if_failed()
    return report


@dataclass(frozen=True)
class Run:
    format: str
    converter: Converter
    selection: Selection
    skip_bad: bool
    replace: bool
    writer: StoreWriter
    workers: Workers
    progress: Progress

    def convert(self, sources: Sequence[Source], rivals: Mapping[str, Converter]) -> Report:
        identity = digest_of([ascii(source.label) for source in sources], str(self.selection))
        scratch = self.writer.root / self._claim(f"run-{identity}", "the same command")
        shutil.rmtree(scratch)
        scratch.mkdir()
        try:
            surveyor = Surveyor(self.converter, rivals, self.selection, scratch)
            return self._convert(sources, surveyor)
        except BaseException:
            self.workers.stop()
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _convert(self, sources: Sequence[Source], surveyor: Surveyor) -> Report:
        writer, converter = self.writer, self.converter
        before = read_manifest(writer.files)
        inventory = Inventory(surveyor, self.workers, self.progress)
        present = partial(recognition.record_of, before, self.selection)
        inventory.add(sources, lambda source: not self.replace and bool(present(source)))

        shared = plan_part(converter, inventory.supply(SHARED), self.workers)
        stored = stored_context(writer.files, before, self.replace)
        supplied, faults = supplied_context(converter, shared, stored, self.replace)
        faults += shared.faults
        context = stored | supplied
        job = Job(
            converter,
            self.selection,
            self.skip_bad,
            self.replace,
            writer.files,
            surveyor.scratch,
            self.workers,
            context,
            digest_of(sorted(context.items())),
        )
        recognised = recognition.reconsider(inventory, before, job)
        recognition.require_something_to_do(
            inventory, recognised, job, any(shared.supplied.values())
        )

        held = self._held_back(inventory, before)
        faults += (survey.fault for survey in inventory.surveys if survey.fault)
        staging = {
            name: self._claim(f"part-{name}", name)
            for name in sorted(inventory.part_sizes)
            if name not in held
        }
        # Read again, now that no other job can change these parts.
        before = read_manifest(writer.files)
        outcomes = self._convert_parts(job, inventory, staging, before)
        outcomes += (PartOutcome(name, faults=own) for name, own in held.items())
        outcomes.sort(key=lambda outcome: part_order(outcome.name))
        stored_meshes = {} if self.replace else before.objects
        named = [each.objects for each in (before.dataset, *outcomes) if each]
        mesh_task = MeshTask.of(converter, shared, {n for own in named for n in own.values()})
        if mesh_task.members:
            self.progress.say("Reading meshes.")
        meshes, mesh_faults = mesh_task.write(writer.root, stored_meshes)
        faults += mesh_faults

        accepted = [fault for fault in faults if self.skip_bad or fault in before.skipped]
        refused = sorted(set(faults) - set(accepted))
        records = recognition.source_records(inventory, outcomes, faults, job)
        sound = {source.name for source in (*records, *recognised)}
        progression = Progression(job, outcomes, refused, sound, {*mesh_task.members, *supplied})
        changes = Changes(
            self.format, job, outcomes, meshes, supplied, records, progression, accepted
        )
        after = writer.commit(changes.apply)
        for name in staging.keys() - {each.name for each in outcomes if each.faults}:
            shutil.rmtree(writer.root / staging[name])
        report = report_run(job, inventory, outcomes, after)
        report.meshes = len(meshes)
        report.remarks += derived_remarks(before, after)
        report.recognised = [source.name for source in recognised]
        report.skipped += accepted
        report.faults = sorted({*report.faults, *refused})
        return report

    def _held_back(self, inventory: Inventory, before: Manifest) -> dict[str, list[Fault]]:
        """Find the parts that would look complete while a source of theirs is unreadable."""
        held: dict[str, list[Fault]] = {}
        for survey in inventory.surveys:
            if survey.fault and not self.skip_bad and survey.fault not in before.skipped:
                for part in inventory.parts_of(survey):
                    held.setdefault(part, []).append(survey.fault)
        return held

    def _convert_parts(
        self, job: Job, inventory: Inventory, staging: Mapping[str, str], before: Manifest
    ) -> list[PartOutcome]:
        sizes = {name: size for name, size in inventory.part_sizes.items() if name in staging}
        bases = {part.name: part for part in before.parts}

        def convert_one(name: str) -> PartOutcome:
            left = sizes[name]

            def advance(amount: int) -> None:
                nonlocal left
                left -= amount
                stage.advance(amount)

            base = PartReader(job.files, before.fields, bases[name]) if name in bases else None
            outcome = convert_part(job, name, staging[name], base, inventory.supply(name), advance)
            inventory.release(name)
            stage.advance(left, needed_work=False)
            return outcome

        with self.progress.stage("Converting", sum(sizes.values())) as stage:
            if self.workers.count == 1 or len(sizes) == 1:
                return list(map(convert_one, sizes))
            # While one part is planned or finished here, another keeps the workers busy.
            with ThreadPoolExecutor(max(2, self.workers.count // 8)) as drivers:
                futures = [drivers.submit(convert_one, name) for name in sizes]
                try:
                    return [future.result() for future in as_completed(futures)]
                except BaseException:
                    drivers.shutdown(wait=False, cancel_futures=True)
                    self.workers.stop()
                    raise

    def _claim(self, name: str, what: str) -> str:
        waiting = partial(self.progress.say, f"Waiting for another job that is converting {what}.")
        return self.writer.claim(name, waiting)
