"""Means of the terms of many batches, kept on the device until they are asked for."""

from collections.abc import Callable, Mapping

import torch

from hgn_models.estimator import Term
from hograspnet_io.errors import HgnError


def total_loss(terms: Mapping[str, Term]) -> torch.Tensor:
    """A row with no label adds nothing, so a row's weight never depends on its batch."""
    weighted = [t.weight * (t.values * t.known).mean() for t in terms.values() if t.weight]
    if not weighted:
        raise HgnError("Every loss has a weight of 0. Set one above that.")
    return torch.stack(weighted).sum()


class Means:
    """`sums` has, for each term, its total, the rows that have its label, and all rows."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._losses: list[str] = []
        self._sums: torch.Tensor | None = None

    def add(self, terms: Mapping[str, Term]) -> None:
        self._names, self._losses = list(terms), [n for n, t in terms.items() if t.weight]
        values = torch.stack([term.values.detach().float() for term in terms.values()])
        known = torch.stack([term.known for term in terms.values()]).float()
        sums = torch.stack([values * known, known, torch.ones_like(known)]).sum(dim=2)
        self._sums = sums if self._sums is None else self._sums + sums

    def take(
        self, joined: Callable[[torch.Tensor], torch.Tensor] = lambda sums: sums
    ) -> tuple[dict[str, float], dict[str, int]]:
        """Return each term's mean and each loss's unlabelled rows, and start again."""
        if self._sums is None:
            return {}, {}
        sums, self._sums = dict(zip(self._names, joined(self._sums).T.tolist(), strict=True)), None
        means = {name: total / known for name, (total, known, _) in sums.items() if known}
        return means, {name: round(sums[name][2] - sums[name][1]) for name in self._losses}
