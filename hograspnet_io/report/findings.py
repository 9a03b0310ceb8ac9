"""Everything that the report measures, before any of it is drawn."""

import dataclasses
from typing import Any

import pyarrow as pa

from hograspnet_io.dataset import Dataset
from hograspnet_io.progress import Progress
from hograspnet_io.report.agreement import checkable_rows, measure_agreement
from hograspnet_io.report.contents import Gap, class_balance, missing_data
from hograspnet_io.report.lens import LensFit, fit_lenses
from hograspnet_io.report.rows import IMAGES
from hograspnet_io.summary import summarise
from hograspnet_io.workers import Workers


@dataclasses.dataclass(frozen=True)
class Findings:
    """`agreement` covers `rows_checked` of the `rows_checkable` rows that have depth or a mask."""

    summary: dict[str, Any]
    stream: str | None
    rows_checkable: int
    rows_checked: int
    seed: int
    balance: dict[str, dict[str, int]]
    missing: list[Gap]
    lenses: list[LensFit]
    agreement: pa.Table

    def as_dict(self) -> dict[str, Any]:
        """Give the summary, with the rest under `report`. `agreement`'s columns stay in Arrow."""
        report = vars(self) | {
            "missing": [gap._asdict() for gap in self.missing],
            "lenses": [vars(lens) for lens in self.lenses],
            "agreement": {name: self.agreement[name] for name in self.agreement.column_names},
        }
        del report["summary"]
        return self.summary | {"report": report}


def examine(
    dataset: Dataset,
    rows: int | None,
    seed: int,
    workers: Workers | None,
    progress: Progress | None,
) -> Findings:
    agreement = measure_agreement(dataset, rows, seed=seed, workers=workers, progress=progress)
    checkable = len(checkable_rows(dataset))
    return Findings(
        summary=summarise(dataset.store),
        stream=dataset.samples.stream,
        rows_checkable=checkable,
        rows_checked=min(checkable, rows or checkable),
        seed=seed,
        balance=class_balance(dataset),
        missing=missing_data(dataset),
        lenses=fit_lenses(agreement),
        agreement=agreement,
    )


def in_fullest_stream(dataset: Dataset) -> Dataset:
    """Choose the stream with the most depth and masks, and the default among equals."""
    whole = dataclasses.replace(dataset, selection=None)
    views = [whole, *(whole.stream(stream.name) for stream in dataset.info.streams)]
    return max(views, key=lambda view: sum(view.samples.present(name).sum() for name in IMAGES))
