"""The rows of a view that an estimator can read, as a dataset for torch."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from hgn_models.estimator import Contents, Estimator
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.grasping.instants import instant_numbers
from hograspnet_io.hands import HandMeshes
from hograspnet_io.store.labels import Array
from hograspnet_io.torch import TorchDataset, mix


def keeping(view: Dataset, chosen: Array) -> Dataset:
    return dataclasses.replace(view, store_rows=view.store_rows[chosen])


def usable(model: Estimator[Any], view: Dataset) -> Dataset:
    """Keep the rows that have every required field."""
    for name in model.required(view.info):
        try:
            view.select(name)
        except HgnError as error:
            raise HgnError(f"{view.store.files.name}: {model.name} needs {name}. {error}") from None
        view = keeping(view, _having(view, name))
    return view


def distinct(model: Estimator[Any], view: Dataset) -> Dataset:
    """To a model that sees no pixels, the cameras of an instant are one sample."""
    if model.sees_pixels or not len(view):
        return view
    instants = instant_numbers(view, np.arange(len(view)))
    return keeping(view, np.sort(np.unique(instants, return_index=True)[1]))


def torch_rows(
    model: Estimator[Any], views: list[Dataset], *, augment: bool = False, cache: bool = False
) -> TorchDataset:
    datasets = []
    for view in (group for each in views for group in _alike(model, each)):
        names = {*view.samples.common_names(view.store_rows.astype(int)), *view.store.column_names}
        mesh = view.mesh if view.store.manifest.objects else None
        fields, crop, options = model.reading(Contents(view.info, names, mesh), augment=augment)
        if "camera_from_hand" in fields:
            # A wrong model file is an error, and not a run with every mesh masked.
            HandMeshes(view).load_all()
        options["cache"] = cache and model.sees_pixels
        datasets.append(view.select(*fields).to_torch(crop, **options))
    return datasets[0] if len(datasets) == 1 else mix(datasets)


def _alike(model: Estimator[Any], view: Dataset) -> Iterator[Dataset]:
    """Part the rows by which of the optional fields they have."""
    kinds = np.zeros(len(view), np.int64)
    for name in model.optional:
        if name in view.samples.names:
            kinds = 2 * kinds + _having(view, name)
    return (keeping(view, kinds == kind) for kind in np.unique(kinds))


def _having(view: Dataset, name: str) -> Array:
    return view.samples.present(name)[view.store_rows]
