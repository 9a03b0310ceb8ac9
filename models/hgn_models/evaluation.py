"""A trained model's predictions for a store, and their score."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from hgn_models import leaks
from hgn_models.devices import device_of, workers_of
from hgn_models.estimator import Estimator
from hgn_models.record import key_table
from hgn_models.rows import torch_rows, usable
from hgn_models.scoring import Result, Scorer, Trained, write_predictions
from hgn_models.settings import Machine
from hgn_models.training.sources import StoreSource, source
from hgn_models.training.stopping import worker_options
from hgn_schemas.fields import FIELDS
from hograspnet_io import open as open_store
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.store.labels import Array, padded
from hograspnet_io.torch import Loader

_USUAL = Machine()
_BATCH_ROWS = 64


def predictions(
    model: Estimator[Any], view: Dataset, machine: Machine = _USUAL
) -> Iterator[dict[str, Array]]:
    """Yield blocks of predictions, for the rows that the model can read. No leak is looked for."""
    if not len(view := usable(model, view)):
        raise HgnError(f"{view.store.files.name}: none of these rows can be read by {model.name}.")
    model.to(device_of(machine)).eval()
    options = worker_options(workers_of(machine))
    loader = Loader(torch_rows(model, [view]), _BATCH_ROWS, rank=0, world_size=1, **options)
    hands = view.store.row_shapes.get("hand_side", (1,))

    def widened(name: str, values: Array) -> Array:
        if name in FIELDS and FIELDS[name].dims[:1] == ("hand",):
            return padded(FIELDS[name], values, (*hands, *values.shape[2:]))
        return values

    with Progress(machine.progress).stage("Predicting", len(view), "rows") as stage:
        for batch in loader:
            yield {name: widened(name, each) for name, each in model.predict(batch).items()}
            stage.advance(len(batch["key"]))


def evaluate(
    model: Estimator[Any],
    store: Location | Dataset,
    protocol: str | None = None,
    split: str = "test",
    *,
    where: Iterable[str] = (),
    by: Sequence[str] = (),
    keep: Location | None = None,
    allow_leak: bool = False,
    machine: Machine = _USUAL,
) -> Result:
    """Score a model on one split. Rows that it was trained on are refused.

    Args:
        protocol: by default, the one that it was trained under, or else the dataset's first.
        keep: an `.npz` for the predictions.
    """
    if keep and not os.fspath(keep).endswith(".npz"):
        raise HgnError(f"{keep}: predictions are kept as an .npz file. Give such a name.")
    view = store if isinstance(store, Dataset) else open_store(store)
    data = model.record.data if model.record else []
    own = (d.protocol for d in data if d.title == view.info.title)
    chosen = source(view, protocol or next(own, None), where)
    assert isinstance(chosen, StoreSource)
    view = chosen.view.split(chosen.protocol.name, split)
    tested = key_table(chosen.converter, view.info, view.frames)
    if (leak := leaks.leak(model.training_keys, tested, model.sees_pixels)) and not allow_leak:
        leaks.refuse(leak)
    scorer = Scorer(
        view,
        protocol=chosen.protocol.name,
        split=split,
        root_relative=model.root_relative,
        estimator=model.name,
        trained_on=[
            Trained(d.title, d.converter, d.synthetic, d.protocol, d.split, d.rows, record.preset)
            for record in filter(None, [model.record])
            for d in data
        ],
        by=by,
    )
    flagged: Counter[str] = Counter()

    def scored() -> Iterator[dict[str, Array]]:
        for block in predictions(model, view, machine):
            flagged.update({text: int(block[name].sum()) for name, text in model.flags.items()})
            if model.hand_model != getattr(view.info.hand_model, "name", None):
                # Another model's vertices have the same shape and other meanings.
                block.pop("hand_vertices", None)
            scorer.add(block)
            yield block

    if keep:
        write_predictions(keep, scored(), model.root_relative)
    for _ in () if keep else scored():
        pass
    caveats = [f"This score is inflated: {leak}."] * bool(leak)
    caveats += (text.format(f"{rows:,}") for text, rows in flagged.items() if rows)
    caveats += model.caveats() + (model.record.caveats() if model.record else [])
    return scorer.result(caveats=caveats)
