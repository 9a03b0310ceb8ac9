"""What is kept of one predicted field: a few numbers for each hand or object that was scored."""

import abc
import dataclasses
from typing import ClassVar

import numpy as np

from hgn_models.metrics import group_sums, interval_of_sums
from hgn_models.scoring.blocks import Block, with_slots
from hgn_models.scoring.result import Coverage, Result, Summary
from hgn_models.scoring.truth import NoLabelsError, Truth
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

NAMED_KEYS = 5


@dataclasses.dataclass(frozen=True)
class Rules:
    root_relative: bool = False
    reflections: bool = False
    quick: bool = False


class Tally(abc.ABC):
    """An item is one slot of one row. Every figure is a function of means over items.

    Attributes:
        rows, slots: where each item is. `gather` sets them.
    """

    field: ClassVar[str]
    noun: ClassVar[str] = "hand"

    def __init__(self, truth: Truth, rules: Rules) -> None:
        self.truth, self.rules = truth, rules
        self.labelled = self._labelled()
        if not self.labelled.any():
            raise NoLabelsError(f"None of these rows has a label for `{self.field}`.")
        self._scored = np.zeros_like(self.labelled)
        self._chunks: list[tuple[Array, Array, Array]] = []
        self._names: list[str] = []

    def _labelled(self) -> Array:
        return np.array(self.truth.labelled(self.field))

    @abc.abstractmethod
    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        """Return named numbers for each item. `at` marks the items in the block's (rows, slots)."""

    def figures(self, means: Block) -> Block:
        return means

    @abc.abstractmethod
    def describe(self, result: Result) -> None:
        """Add what a reader needs to know beside the figures."""

    def add(self, rows: Array, block: Block) -> None:
        slots = self.labelled.shape[1]
        own = self._predicted(with_slots(block[self.field], slots))
        true = self.truth.read(self.field, rows)[:, :slots]
        if own.shape != true.shape:
            raise HgnError(
                f"`{self.field}` has {own.shape[2:]} numbers for each {self.noun}, and the labels "
                f"have {true.shape[2:]}. Predict the same points."
            )
        inner, known = tuple(range(2, true.ndim)), np.isfinite(true)
        self.labelled[rows] &= known.any(inner)
        at = self.labelled[rows] & (np.isfinite(own) | ~known).all(inner)
        if at.any():
            places, item_slots = at.nonzero()
            with np.errstate(all="ignore"):
                values = self.measure(own[at], true[at], rows[places], block, at)
                table = np.column_stack(list(values.values())).astype(np.float32)
            self._names = list(values)
            self._chunks.append((rows[places], item_slots, table))
            self._scored[rows] = at

    def _predicted(self, values: Array) -> Array:
        return values

    def gather(self) -> bool:
        """Join the items in the rows' order, and tell whether there are any."""
        if self._chunks:
            rows, slots, values = map(np.concatenate, zip(*self._chunks, strict=True))
            order = np.lexsort((slots, rows))
            self._chunks = [(rows[order], slots[order], values[order])]
            self.rows, self.slots, self._values = self._chunks[0]
        return bool(self._chunks)

    def sums(self, items: Array, groups: Array, count: int) -> Block:
        return dict(zip(self._names, group_sums(self._values[items], groups, count).T, strict=True))

    def summary(self, items: Array, units: Array | None) -> Summary:
        """`units` gives each row's sequence. Without them there are no intervals."""
        drawn = np.zeros(len(items), int) if units is None else units[self.rows[items]]
        _, groups, sizes = np.unique(drawn, return_inverse=True, return_counts=True)
        named = self.sums(items, groups, len(sizes))
        sums = np.column_stack(list(named.values()))

        def figures_of(means: Array) -> Block:
            with np.errstate(all="ignore"):
                return self.figures(dict(zip(named, means.T, strict=True)))

        def statistic(means: Array) -> Array:
            return np.column_stack(list(figures_of(means).values()))

        figures = figures_of(sums.sum(0, keepdims=True) / len(items))
        summary = Summary(counts={self.field: len(items)})
        summary.figures = {name: float(v[0]) for name, v in figures.items() if np.isfinite(v[0])}
        summary.undefined = [name for name in figures if name not in summary.figures]
        if len(sizes) > 1:
            with np.errstate(all="ignore"):
                ends = interval_of_sums(sums, sizes, statistic).T
            for name, (low, high) in zip(figures, ends.tolist(), strict=True):
                if name in summary.figures and np.isfinite(high - low):
                    summary.intervals[name] = [low, high]
        return summary

    def coverage(self) -> Coverage:
        missing = np.flatnonzero((self.labelled & ~self._scored).any(1))
        return Coverage(
            noun=self.noun,
            labelled=int(self.labelled.sum()),
            scored=int(self._scored.sum()),
            unlabelled_rows=int((~self.labelled.any(1)).sum()),
            missing_rows=len(missing),
            missing_keys=[self.truth.keys[row] for row in missing[:NAMED_KEYS]],
        )
