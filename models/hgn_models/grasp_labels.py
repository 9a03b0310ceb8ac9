"""`hgn derive STORE grasp`: a classifier's labels, stored apart from any dataset's own."""

import hashlib
from collections.abc import Collection, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
lazy import torch

from hgn_models.commands import require_models
from hgn_schemas.fields import FIELDS, fill_value
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.store.labels import Array, Rows
lazy from hgn_models import rows as readable
lazy from hgn_models.downloads import fetched
lazy from hgn_models.evaluation import predictions
lazy from hgn_models.grasp import GraspClassifier
lazy from hgn_models.saving import WEIGHTS
lazy from hgn_models.settings import Machine


def grasp_deriver(run: str) -> Any:
    require_models()
    return partial(GraspLabels, run)


class GraspLabels(Deriver):
    method = (
        "Model-labelled: the likeliest class of a grasp classifier, from the mesh and contact of "
        "each row's hand with most contact. A hand that is over 3 cm from the object has none."
    )
    why_empty = "no labelled hand is near the object"

    def __init__(self, run: str, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        self._run = run
        self._digest = hashlib.sha256(fetched(run, WEIGHTS).read_bytes()).hexdigest()
        model = _loaded(run, self._digest)
        view = readable.usable(model, dataset)
        fields = readable.torch_rows(model, [view]).batches.sources[0].names
        self.needs = tuple(name for name in fields if name not in ("key", "grasp_id"))
        data = model.record.data if model.record else []
        trained_on = "; ".join(f"{each.title}, {each.protocol} {each.split}" for each in data)
        self.parameters = {"weights_sha256": self._digest, "trained_on": trained_on}

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        view = readable.keeping(part, rows)
        blocks = list(predictions(_loaded(self._run, self._digest), view, Machine(device="cpu")))
        found = {name: np.concatenate([each[name] for each in blocks]) for name in blocks[0]}
        valid = found["slot"][:, None] == np.arange(self.sizes(part)["hand"])
        valid &= (found["is_near"] & (found["grasp_id"] > 0))[:, None]
        grasps = found["grasp_id"][:, None]
        chances = found["grasp_probabilities"].max(axis=1, keepdims=True)
        return {
            "model_grasp_valid": valid,
            "model_grasp_id": np.where(valid, grasps, fill_value(FIELDS["model_grasp_id"])),
            "model_grasp_confidence": np.where(valid, chances, np.nan),
        }


@cache
def _loaded(run: str, digest: str) -> GraspClassifier:
    """A worker loads it once. It uses one thread, since OpenMP's do not survive a fork."""
    torch.set_num_threads(1)
    return GraspClassifier.from_pretrained(run)
