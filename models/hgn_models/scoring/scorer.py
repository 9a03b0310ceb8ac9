"""Rating predictions a block at a time."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hgn_models.metrics.intervals import RESAMPLES
from hgn_models.scoring.blocks import SHAPES, Block, checked
from hgn_models.scoring.class_tallies import ContactTally, GraspTally
from hgn_models.scoring.object_tally import ObjectTally
from hgn_models.scoring.point_tallies import JointTally, NativeJointTally, VertexTally
from hgn_models.scoring.published import Trained, published_figures
from hgn_models.scoring.result import Result, Summary
from hgn_models.scoring.tally import NAMED_KEYS, Rules, Tally
from hgn_models.scoring.truth import FileTruth, NoLabelsError, StoreTruth, Truth
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.groups import Groups
from hograspnet_io.splits.membership import read_protocol
from hograspnet_io.store.labels import Array

_KINDS: dict[str, type[Tally]] = {
    kind.field: kind
    for kind in (JointTally, VertexTally, NativeJointTally, ObjectTally, GraspTally, ContactTally)
}
_USUAL_COLUMNS = ("grasp_id", "object_name", "hand_side")
_MOST_USUAL_GROUPS = 100
_FEW_SEQUENCES = 10
_MOST_UNITS = 10_000
_ROWS_AT_ONCE = 1024


class Scorer:
    """Takes blocks in any order, and keeps a few numbers for each row.

    Args:
        view: the rows to be scored. `protocol` and `split` only say where they came from.
        root_relative: the hands' points are relative to the predicted wrist.
        estimator: "hflnet" or "grasp" chooses the published figures.
        by: columns to break the figures down by, in place of grasp, object and side.
        reflections: let Procrustes mirror a hand.
        quick: leave out ADD-S, F-scores, intervals, breakdowns and published figures.
    """

    def __init__(
        self,
        view: Dataset | Truth,
        *,
        protocol: str | None = None,
        split: str | None = None,
        root_relative: bool = False,
        estimator: str = "",
        trained_on: Sequence[Trained] = (),
        by: Sequence[str] = (),
        reflections: bool = False,
        quick: bool = False,
    ) -> None:
        self._truth = truth = view if isinstance(view, Truth) else StoreTruth(view)
        self._view = truth.view if isinstance(truth, StoreTruth) else None
        self._protocol = None
        if self._view is not None and protocol:
            self._protocol = read_protocol(self._view.store, protocol)
        self._split, self._estimator, self._trained_on = split, estimator, trained_on
        self._rules = Rules(bool(root_relative), bool(reflections), quick)
        self._by = {name: truth.groups(name) for name in ([by] if isinstance(by, str) else by)}
        self._rows = {key: row for row, key in enumerate(truth.keys)}
        self._seen = np.zeros(len(truth.keys), bool)
        self._extra: dict[str, None] = {}
        self._tallies: dict[str, Tally] = {}
        self._left_out: dict[str, str] = {}

    def add(self, block: Mapping[str, Any]) -> None:
        """Score `key` and any of the fields in `blocks.SHAPES`. Other names are ignored."""
        given = checked(block)
        rows = self._claim(given.pop("key"))
        for name in given:
            if name not in self._tallies and name not in self._left_out:
                try:
                    self._tallies[name] = _KINDS[name](self._truth, self._rules)
                except NoLabelsError as error:
                    self._left_out[name] = str(error)
        wanted = np.flatnonzero(rows >= 0)
        for start in range(0, len(wanted), _ROWS_AT_ONCE):
            places = wanted[start : start + _ROWS_AT_ONCE]
            piece: Block = {name: values[places] for name, values in given.items()}
            for name in piece.keys() & self._tallies.keys():
                self._tallies[name].add(rows[places], piece)

    def result(self, caveats: Iterable[str] = ()) -> Result:
        """Sum up what has been added. Labels with no prediction are counted in `coverage`."""
        result = self._heading()
        tallies = [self._tallies[name] for name in SHAPES if name in self._tallies]
        result.coverage = {tally.field: tally.coverage() for tally in tallies}
        tallies = [tally for tally in tallies if tally.gather()]
        units = None if self._rules.quick or not tallies else self._units(result, tallies)
        whole = Summary()
        for tally in tallies:
            whole.update(tally.summary(np.arange(len(tally.rows)), units))
        result.figures, result.intervals = whole.figures, whole.intervals
        result.left_out |= dict.fromkeys(whole.undefined, "It is not finite for some rows.")
        for tally in tallies:
            tally.describe(result)
        result.caveats += caveats
        if units is not None:
            for name, groups in (self._by or self._usual_groups()).items():
                breakdown = _breakdown(tallies, groups, units)
                if self._by or 1 < len(breakdown) <= _MOST_USUAL_GROUPS:
                    result.breakdowns[name] = breakdown
            if self._view is not None:
                result.published = published_figures(result, self._view, self._trained_on)
        return result

    def _claim(self, keys: Array) -> Array:
        """Return each key's row, or -1. Scoring a row twice would weigh it twice."""
        rows, fresh = np.empty(len(keys), np.int64), set()
        for place, key in enumerate(keys):
            rows[place] = row = self._rows.get(key, -1)
            if key in fresh or (self._seen[row] if row >= 0 else key in self._extra):
                raise HgnError(f"The key {key!r} is predicted twice. Give each row once.")
            fresh.add(key)
        self._seen[rows[rows >= 0]] = True
        self._extra |= dict.fromkeys(keys[rows < 0])
        return rows

    def _heading(self) -> Result:
        result = Result(
            dataset=self._truth.name if isinstance(self._truth, FileTruth) else "",
            rows=len(self._truth.keys),
            estimator=self._estimator,
            trained_on=[each._asdict() for each in self._trained_on],
            root_relative=self._rules.root_relative,
            reflections=self._rules.reflections,
            extra_rows=len(self._extra),
            extra_keys=list(self._extra)[:NAMED_KEYS],
            left_out=dict(self._left_out),
        )
        if self._protocol:
            result.protocol, result.split = self._protocol.name, self._split
            result.split_sha256 = self._protocol.sha256
        if self._view is not None:
            result.dataset, result.synthetic = self._view.info.title, self._view.info.synthetic
            whole = self._view.whole()
            if result.protocol and result.split:
                # The caller was warned of a protocol's gaps when it chose the rows.
                with warnings.catch_warnings(action="ignore"):
                    whole = whole.split(result.protocol, result.split)
            result.split_rows = len(whole)
        return result

    def _units(self, result: Result, tallies: list[Tally]) -> Array:
        """Return what the bootstrap draws for each row, and say which it is."""
        text = f"95%, from {RESAMPLES:,} seeded resamples of "
        count = 0
        if self._truth.has("sequence"):
            units = self._truth.groups("sequence").of_row
            count = len(np.unique(units[np.concatenate([tally.rows for tally in tallies])]))
        if count > 1:
            text += f"the {count:,} sequences."
            text += " So few give only a rough interval." * (count < _FEW_SEQUENCES)
        else:
            # Random bundles of rows vary as the rows do, and a million rows take minutes to draw.
            units = np.random.default_rng(0).permutation(result.rows) % _MOST_UNITS
            text += (
                f"rows, for there {'is only one sequence' if count else 'are no sequences'}. "
                "If neighbouring rows are alike, they are too narrow."
            )
        result.conventions["intervals"] = text
        return units

    def _usual_groups(self) -> dict[str, Groups]:
        usual = {name: self._truth.groups(name) for name in _USUAL_COLUMNS if self._truth.has(name)}
        return {
            name: groups
            for name, groups in usual.items()
            if len(np.unique(groups.of_row)) <= _MOST_USUAL_GROUPS
        }


def _breakdown(tallies: list[Tally], groups: Groups, units: Array) -> dict[str, Summary]:
    found: dict[int, Summary] = {}
    for tally in tallies:
        codes = groups.of_row[tally.rows]
        if codes.ndim > 1:
            # An object or a grasp goes with the row's first hand.
            codes = codes[np.arange(len(codes)), np.minimum(tally.slots, codes.shape[1] - 1)]
        order = np.argsort(codes, kind="stable")
        present, starts = np.unique(codes[order], return_index=True)
        for code, items in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
            found.setdefault(code, Summary()).update(tally.summary(items, units))
    values = groups.values
    ordered = sorted(found, key=lambda code: (values[code] is None, values[code]))
    return {
        "(none)" if values[code] is None else str(values[code]): found[code] for code in ordered
    }
