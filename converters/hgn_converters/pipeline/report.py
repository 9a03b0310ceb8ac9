"""What a run did, for programs and for people."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from hgn_converters.pipeline.inventory import Inventory
from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.part import PartOutcome
from hgn_converters.pipeline.survey import NOT_ASKED_FOR
from hgn_schemas.manifest import Fault, Manifest
from hograspnet_io.cli.output import counted, first_lines
from hograspnet_io.errors import HgnError
from hograspnet_io.store.derived import derivations
from hograspnet_io.store.part import PartReader


@dataclass
class Report:
    """The result of `convert`.

    Attributes:
        rows: in the whole store.
        converted: the new rows and images of each part that changed.
        unchanged: parts whose supplied files were all in the store already.
        unlabelled: parts that were given images and have no labels.
        passed_over: how many files were left, by reason.
        skipped: what `skip_bad` left out.
        faults: what made the run fail.
    """

    store: str
    title: str
    rows: int = 0
    part_noun: str = "subject"
    converted: dict[str, tuple[int, int]] = field(default_factory=dict)
    meshes: int = 0
    unchanged: list[str] = field(default_factory=list)
    recognised: list[str] = field(default_factory=list)
    unlabelled: list[str] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    skipped: list[Fault] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    failed_parts: list[str] = field(default_factory=list)

    def raise_if_failed(self) -> None:
        if self.faults:
            raise DamagedSourceError(self)
        if not self.rows and self.skipped:
            raise HgnError(
                f"No sound row is left, so the store is empty:\n{first_lines(self.skipped)}"
            )
        if not self.rows and self.unlabelled:
            raise HgnError(
                f"The sources hold images of {', '.join(self.unlabelled)} and no labels, which "
                "define the rows. Give the labels too, or convert them first."
            )

    def __str__(self) -> str:
        lines = []
        if self.converted:
            lines.append(f"Converted {counted(len(self.converted), self.part_noun)}:")
            lines.append(
                first_lines(
                    f"{name}: {counted(rows, 'new row')}, {counted(images, 'image file')}"
                    for name, (rows, images) in self.converted.items()
                )
            )
        if self.meshes:
            lines.append(f"Converted {counted(self.meshes, 'mesh')}.")
        if self.recognised:
            lines.append(f"Already in the store: {counted(len(self.recognised), 'source')}.")
        if self.unchanged:
            lines.append(f"Nothing new for {', '.join(self.unchanged)}.")
        if self.unlabelled:
            lines.append(f"Not converted, for want of labels: {', '.join(self.unlabelled)}.")
        for reason, count in self.passed_over.items():
            example = f", such as {self.examples[reason]}" if reason in self.examples else ""
            lines.append(f"Passed over {counted(count, 'file')} {reason}{example}.")
        if self.skipped:
            lines += ["Skipped as damaged, and recorded in the store:", first_lines(self.skipped)]
        lines += self.remarks
        lines.append(f"{self.store} holds {counted(self.rows, 'row')} of {self.title}.")
        return "\n".join(lines)


def report_run(
    job: Job, inventory: Inventory, outcomes: Sequence[PartOutcome], after: Manifest
) -> Report:
    info = after.dataset or job.converter.describe()
    report = Report(job.files.name, info.title, sum(part.rows for part in after.parts))
    report.part_noun = job.converter.part_noun
    parts = {part.name: part for part in after.parts}
    for survey in inventory.surveys:
        report.passed_over.update(survey.passed_over)
        report.examples = survey.examples | report.examples
    if inventory.not_asked_for:
        report.passed_over[NOT_ASKED_FOR] += len(inventory.not_asked_for)
    for outcome in outcomes:
        report.passed_over.update(outcome.passed_over)
        if outcome.faults:
            report.faults += outcome.faults
            report.failed_parts.append(outcome.name)
        elif outcome.part:
            report.converted[outcome.name] = outcome.new_rows, outcome.new_images
            report.skipped += PartReader(job.files, after.fields, outcome.part).skipped()
            report.remarks += (
                f"Noticed in {counted(rows, 'row')} of {outcome.name}: {note}."
                for note, rows in outcome.part.notes.items()
            )
            report.remarks += (
                f"{counted(rows, 'stored row')} of {outcome.name} moved to another split of "
                f"{protocol}, which goes by the takes that the subject has."
                for protocol, rows in outcome.moved.items()
            )
        else:
            (report.unchanged if outcome.name in parts else report.unlabelled).append(outcome.name)
    waiting = (p.name for p in after.parts if p.lacking_context not in ("", job.context_digest))
    if names := ", ".join(waiting):
        report.remarks.append(
            f"{names} came before the store's present calibration. To fill in or renew the "
            "fields that need it, convert the labels again."
        )
    if absent := [name for name in job.selection.fields if name not in after.fields]:
        report.remarks.append(f"No source gave {', '.join(absent)}.")
    if earlier := after.unfinished.keys() - {
        *report.failed_parts,
        *(s.fault.archive for s in inventory.surveys if s.fault),
    }:
        report.remarks.append(f"INCOMPLETE: {', '.join(sorted(earlier))}. `hgn info` says why.")
    if info.synthetic:
        report.remarks.append("This data is synthetic.")
    return report


def derived_remarks(before: Manifest, after: Manifest) -> list[str]:
    """Name what `hgn derive` had made, and the parts that now lack it."""
    return [
        f"{', '.join(lacking)}: new or changed, so run `hgn derive STORE {what}` again."
        for what in dict.fromkeys(what for part in before.parts for what in derivations(part))
        if (lacking := [p.name for p in after.parts if p.rows and what not in derivations(p)])
    ]


class DamagedSourceError(HgnError):
    """Some source files cannot be used. The rest is committed, as `report` says."""

    def __init__(self, report: Report) -> None:
        self.report = report
        held = ", ".join(report.failed_parts)
        effect = (
            f" Nothing was committed for {held}, but the finished work is kept." if held else ""
        )
        super().__init__(
            f"{counted(len(report.faults), 'fault')} in the sources:\n"
            f"{first_lines(report.faults)}\n"
            f"Replace these files and run the same command, or add --skip-bad to go on without "
            f"them.{effect}"
        )
