"""Figures of grasp classes and of contact."""

import numpy as np

from hgn_models import metrics
from hgn_models.metrics.classes import CONTACT_BINS
from hgn_models.scoring.blocks import Block
from hgn_models.scoring.result import Confusion, Result
from hgn_models.scoring.tally import Rules, Tally
from hgn_models.scoring.truth import Truth
from hgn_schemas.taxonomy import GRASP_CLASSES, GRASPS
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

_FIRST_TOUCHING_BIN = 4
_COUNTS = ("hits", "predicted", "true")


class GraspTally(Tally):
    field = "grasp_id"
    noun = "grasp"

    def __init__(self, truth: Truth, rules: Rules) -> None:
        super().__init__(truth, rules)
        self._counts = np.zeros((max(GRASPS) + 1,) * 2, int)

    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        if len(strange := np.setdiff1d([own, true], list(GRASPS))):
            raise HgnError(
                f"`grasp_id` holds {strange[0]:g}. Give Feix numbers from 1 to {max(GRASPS)}."
            )
        self._counts += metrics.confusion_matrix(own.astype(int), true.astype(int), len(GRASPS) + 1)
        return {"accuracy": own == true}

    def describe(self, result: Result) -> None:
        # The paper's order, which keeps similar grasps together.
        ordered = dict.fromkeys([*GRASP_CLASSES, *GRASPS])
        ids = [n for n in ordered if self._counts[n].any() or self._counts[:, n].any()]
        counts = self._counts[np.ix_(ids, ids)].tolist()
        result.confusion = Confusion(ids, [GRASPS[n].name for n in ids], counts)


class ContactTally(Tally):
    field = "contact"

    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        cells = metrics.contact_bins(true).astype(int) * CONTACT_BINS + metrics.contact_bins(own)
        cells += CONTACT_BINS**2 * np.arange(len(own))[:, None]
        flat = np.bincount(cells[np.isfinite(true)], minlength=len(own) * CONTACT_BINS**2)
        counts = flat.reshape(len(own), CONTACT_BINS, CONTACT_BINS)
        kinds = counts.diagonal(0, 1, 2), counts.sum(1), counts.sum(2)
        values = {
            f"{name}/{n}": column
            for name, kind in zip(_COUNTS, kinds, strict=True)
            for n, column in enumerate(kind.T)
        }
        return values | {"both": counts[:, _FIRST_TOUCHING_BIN:, _FIRST_TOUCHING_BIN:].sum((1, 2))}

    def figures(self, means: Block) -> Block:
        hits, own, true = (
            np.array([means[f"{name}/{n}"] for n in range(CONTACT_BINS)]) for name in _COUNTS
        )
        touching = own[_FIRST_TOUCHING_BIN:].sum(0), true[_FIRST_TOUCHING_BIN:].sum(0)
        return {
            "contact_f1_micro": hits.sum(0) / true.sum(0),
            "contact_f1_macro": np.nanmean(metrics.f1_of_counts(hits, own, true), axis=0),
            "contact_f1_binary": metrics.f1_of_counts(means["both"], *touching),
        }

    def describe(self, result: Result) -> None:
        result.conventions["contact"] = (
            "`micro` and `macro` are over ten bins of contact, and `binary` is contact of 0.4 or "
            "more. Vertices of all hands are pooled."
        )
        if "contact_f1_binary" not in result.figures:
            result.left_out["contact_f1_binary"] = "No contact reaches 0.4 on either side."
