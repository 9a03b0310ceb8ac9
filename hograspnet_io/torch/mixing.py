"""Several stores as one dataset."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from hograspnet_io.errors import HgnError
from hograspnet_io.loading.index import Index, Joined, Resampled
from hograspnet_io.loading.source import Source
from hograspnet_io.torch.dataset import TorchDataset

_OF_THE_HAND_MODEL = (
    "mano_",
    "camera_from_hand",
    "camera_from_model",
    "hand_scale",
    "hand_vertices",
    "contact",
)


def mix(datasets: Sequence[TorchDataset], weights: Sequence[float] | None = None) -> TorchDataset:
    """Join datasets. A batch has the fields that all give, and each sample's `source`.

    Args:
        weights: each dataset's share of the samples, reached by repeating the ones that fall
            short. By default every sample occurs once.
    """
    if not datasets or not all(isinstance(each, TorchDataset) and len(each) for each in datasets):
        raise HgnError("mix takes a list of datasets from .to_torch(), none of them empty.")
    each = [dataset.batches for dataset in datasets]
    sources = [source for batches in each for source in batches.sources]
    if len({(batches.members, batches.valid) for batches in each}) > 1:
        raise HgnError("Samples of rows, views and windows, or of different lengths, cannot mix.")
    transformed = {bool(source.recipe.transform) for source in sources}
    if len(transformed) > 1:
        raise HgnError("Give every dataset a transform=, or none.")
    sources = sources if any(transformed) else _alike(sources)
    index: Index = Joined([b.index for b in each], [len(b.sources) for b in each])
    if weights is not None:
        shares = np.array(weights, float)
        if shares.shape != (len(each),) or not (np.isfinite(shares) & (shares > 0)).all():
            raise HgnError(f"Give a weight above 0 for each of the {len(each)} datasets.")
        index = Resampled(index, None, np.array([len(batches) for batches in each]), shares)
    shapes = [source.dataset.store.row_shapes for source in sources]
    slots = {
        name: tuple(np.max([own[name] for own in shapes], axis=0).tolist())
        for name in sources[0].names
        if name in shapes[0] and not any(transformed)
    }
    return TorchDataset(dataclasses.replace(each[0], sources=sources, index=index, slots=slots))


def _alike(sources: Sequence[Source]) -> list[Source]:
    """Narrow the sources to their common fields, and refuse any that differ in meaning."""
    names = [name for name in sources[0].names if all(name in each.names for each in sources)]
    for source in sources:
        if lost := set(source.dataset.selection or ()) - set(names):
            raise HgnError(f"{min(lost)} is selected in one dataset and absent from another.")
    if not names:
        raise HgnError("The datasets have no field in common.")
    narrowed = [Source(source.dataset.select(*names), source.recipe) for source in sources]
    forms = {
        (each.size if each.images else None, each.recipe.points, each.recipe.normalize)
        for each in narrowed
    }
    if len(forms) > 1:
        raise HgnError("Give every dataset the same crop=, points= and normalize=.")
    models = {getattr(each.dataset.info.hand_model, "name", None) for each in narrowed}
    if len(models) > 1 and (
        tied := [name for name in names if name.startswith(_OF_THE_HAND_MODEL)]
    ):
        raise HgnError(
            f"{', '.join(tied)} belong to different hand models in these datasets "
            f"({', '.join(sorted(map(str, models)))}). Select other fields."
        )
    infos = [each.dataset.info for each in narrowed]
    numbering: dict[str, list[object]] = {
        **{f"native_joints_{n}d": [info.native_skeleton for info in infos] for n in (2, 3)},
        **{n: [i.definitions.get(n) for i in infos] for n in ("detections_2d", "segmentation")},
    }
    for name, meanings in numbering.items():
        if name in names and any(meaning != meanings[0] for meaning in meanings):
            raise HgnError(
                f"{name} is numbered differently in these datasets. Select other fields."
            )
    return narrowed
