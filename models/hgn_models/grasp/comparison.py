"""Stores side by side, by t-SNE of their hands' shapes and of their grasps' features."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

import hograspnet_io
from hgn_models.estimator import Estimator
from hgn_models.evaluation import predictions
from hgn_models.grasp.model import GraspClassifier
from hgn_models.hand_labels import BETAS
from hgn_models.rows import distinct, keeping, usable
from hgn_models.settings import Machine
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.conditions import narrowed
from hograspnet_io.locations import Location
from hograspnet_io.report.evidence import evenly
from hograspnet_io.store.labels import Array
from hograspnet_io.store.new_file import write_file

_PERPLEXITY = 30
_FEWEST = 3


def compare(
    model: Estimator[Any],
    stores: Sequence[Location],
    folder: Path,
    most: int,
    where: Iterable[str],
    machine: Machine,
) -> list[Path]:
    """Write the features of up to `most` instants of each store, and their plot."""
    if not isinstance(model, GraspClassifier):
        raise HgnError(f"This takes a run of grasp, not of {model.name}.")
    views, where = list(map(hograspnet_io.open, stores)), list(where)
    each = [_features(model, narrowed(view, where), most, machine) for view in views]
    arrays = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
    arrays["store"] = np.repeat(range(len(each)), [len(own["key"]) for own in each])
    arrays["shape_tsne"], arrays["grasp_tsne"] = (_flat(arrays[n]) for n in ("betas", "embedding"))
    titles = [f"{view.info.title} ({Path(view.store.files.name).name})" for view in views]
    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, stores=titles, **arrays)
    files = {"embeddings.npz": packed.getvalue(), "tsne.png": _plot(arrays, titles)}
    return [folder / write_file(folder, name, data).path for name, data in files.items()]


def _features(
    model: GraspClassifier, view: Dataset, most: int, machine: Machine
) -> dict[str, Array]:
    view = distinct(model, usable(model, view))
    view = keeping(view, evenly(np.arange(len(view)), most))
    blocks = list(predictions(model, view, machine))
    found = {n: np.concatenate([b[n] for b in blocks]) for n in ("key", "grasp_id", "embedding")}
    found["betas"] = np.full((len(view), BETAS), np.nan)
    if "mano_betas" in view.samples.common_names(view.store_rows.astype(int)):
        slots = np.concatenate([block["slot"] for block in blocks])
        betas = view.select("mano_betas").read(found["key"].tolist())["mano_betas"]
        found["betas"] = betas[np.arange(len(view)), slots]
    return {name: values[found["grasp_id"] > 0] for name, values in found.items()}


def _flat(features: Array) -> Array:
    """Equal rows, such as a subject's shapes, get one place, where t-SNE would make a blob."""
    places, known = np.full((len(features), 2), np.nan), np.isfinite(features).all(axis=1)
    unique, own = np.unique(features[known], axis=0, return_inverse=True)
    if len(unique) >= _FEWEST:
        tsne = TSNE(perplexity=min(_PERPLEXITY, len(unique) / _FEWEST), random_state=0)
        places[known] = tsne.fit_transform(unique)[own]
    return places


def _plot(arrays: dict[str, Array], titles: Sequence[str]) -> bytes:
    figure = Figure(figsize=(10, 5.4), dpi=130, layout="constrained")
    panels = {"Hand shape": arrays["shape_tsne"], "Grasp features": arrays["grasp_tsne"]}
    for axes, (title, places) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        count = len(np.unique(places[np.isfinite(places[:, 0])], axis=0))
        axes.set(title=title if count else f"{title}: too few distinct", xticks=[], yticks=[])
        dots = [
            axes.scatter(
                *np.unique(places[arrays["store"] == store], axis=0).T,
                s=np.clip(20_000 / (count + 1), 4, 50),
                alpha=0.6,
                linewidths=0,
            )
            for store in range(len(titles))
        ]
    legend = figure.legend(dots, titles, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(packed := io.BytesIO(), format="png", metadata={"Software": None})
    return packed.getvalue()
