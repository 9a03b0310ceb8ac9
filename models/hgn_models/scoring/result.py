"""Figures, with all that is needed to read them rightly."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

lazy from hgn_models.scoring.folder import write_result
lazy from hgn_models.scoring.text import show_result


@dataclass
class Summary:
    """Figures of some rows.

    Attributes:
        counts: how many hands or objects were scored, by field.
        undefined: figures that have no finite value.
    """

    counts: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    undefined: list[str] = field(default_factory=list)

    def update(self, other: Summary) -> None:
        self.counts |= other.counts
        self.figures |= other.figures
        self.intervals |= other.intervals
        self.undefined += other.undefined


@dataclass
class Coverage:
    """Of one field. `labelled` and `scored` count hands or objects, and the keys are the first."""

    noun: str
    labelled: int
    scored: int
    unlabelled_rows: int
    missing_rows: int
    missing_keys: list[str]


@dataclass
class Confusion:
    """`counts` has a row for each true grasp and a column for each predicted one."""

    grasp_ids: list[int]
    names: list[str]
    counts: list[list[int]]


@dataclass
class Published:
    """A paper's figures, by the names of ours that come closest.

    Attributes:
        not_comparable: every known reason why ours is not the same measurement.
        by_object: the paper's `add_01d` of each object.
    """

    source: str
    figures: dict[str, float]
    not_comparable: list[str]
    by_object: dict[str, float] = field(default_factory=dict)


@dataclass(kw_only=True)
class Result:
    """docs/scoring.md explains each attribute."""

    dataset: str
    rows: int
    synthetic: bool = False
    protocol: str | None = None
    split: str | None = None
    split_sha256: str | None = None
    split_rows: int | None = None
    estimator: str = ""
    trained_on: list[dict[str, Any]] = field(default_factory=list)
    root_relative: bool = False
    reflections: bool = False
    figures: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, list[float]] = field(default_factory=dict)
    coverage: dict[str, Coverage] = field(default_factory=dict)
    extra_rows: int = 0
    extra_keys: list[str] = field(default_factory=list)
    conventions: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    published: list[Published] = field(default_factory=list)
    breakdowns: dict[str, dict[str, Summary]] = field(default_factory=dict)
    confusion: Confusion | None = None
    pck: dict[str, list[float]] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        """Every label of the predicted fields has a prediction."""
        return not any(each.missing_rows for each in self.coverage.values())

    def as_json(self) -> dict[str, Any]:
        """Return builtins, with the figures at the top level."""
        values = asdict(self)
        return {**values.pop("figures"), "complete": self.complete, **values}

    def show(self) -> None:
        show_result(self)

    def write(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write result.json, tables and plots, and return their paths."""
        return write_result(self, Path(folder))
