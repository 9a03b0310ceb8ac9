"""Scoring a whole file of predictions."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgn_models.scoring.blocks import Predictions, joined
from hgn_models.scoring.formats import dexycb, pred_json, uvd
from hgn_models.scoring.inputs import (
    Chosen,
    Location,
    Source,
    blaming,
    chosen_rows,
    keyed,
    require_choice,
    vetted,
)
from hgn_models.scoring.result import Result
from hgn_models.scoring.scorer import Scorer
from hgn_models.scoring.text import extra_text, missing_text
from hgn_models.scoring.truth import FileTruth, StoreTruth
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.conditions import narrowed

BENCHMARKS = ("dexycb", "ho3d", "freihand", "icvl", "nyu")


def score(
    predictions: Source,
    truth: Location | Dataset,
    *,
    benchmark: str | None = None,
    protocol: str | None = None,
    split: str | None = None,
    where: Sequence[str] = (),
    by: Sequence[str] = (),
    root_relative: bool = False,
    reflections: bool | None = None,
    allow_missing: bool = False,
) -> Result:
    """Do what `hgn score` does.

    Args:
        predictions: a file, a block or several blocks.
        truth: a view, a store or a file of labels.
        reflections: by default, what the benchmark's script does, or else False.
    """
    benchmark = benchmark and require_choice("benchmark", benchmark, BENCHMARKS)
    labels: FileTruth | StoreTruth
    chosen = None
    if not isinstance(truth, Dataset) and Path(truth).is_file():
        if protocol or split or where:
            raise HgnError(f"{truth}: --protocol, --split and --where need a store as the truth.")
        labels, is_relative = _file_truth(Path(truth), benchmark, root_relative)
        root_relative |= is_relative
    else:
        chosen = chosen_rows(truth, benchmark, protocol, split)
        labels, protocol, split = StoreTruth(chosen.view), chosen.protocol, chosen.split
    given = vetted(_opened(predictions, benchmark, labels, chosen, allow_missing), root_relative)
    unwanted: set[str] = set()
    if chosen and where:
        unwanted, labels = set(labels.keys), StoreTruth(narrowed(chosen.view, where))
        unwanted.difference_update(labels.keys)
        if not labels.keys:
            raise HgnError(f"No row meets --where {' and '.join(where)}.")
    if reflections is None:
        reflections = bool(benchmark) and benchmark not in uvd.LAYOUTS
    scorer = Scorer(
        labels,
        protocol=protocol,
        split=split,
        root_relative=given.root_relative,
        by=by,
        reflections=reflections,
    )
    for block in given.blocks:
        kept = np.array([key not in unwanted for key in block["key"]], bool)
        with blaming(given.name):
            scorer.add({name: values[kept] for name, values in block.items()})
    narrowing = [f"Only rows with {' and '.join(where)} are scored."] * bool(where)
    result = scorer.result([*narrowing, *given.notes])
    _require_figures(given.name, result, allow_missing, bool(chosen and not protocol))
    return result


def _file_truth(path: Path, benchmark: str | None, root_relative: bool) -> tuple[FileTruth, bool]:
    if benchmark in uvd.LAYOUTS and path.suffix.lower() != ".npz":
        return uvd.read_labels(path, str(benchmark)), False
    if benchmark and benchmark not in uvd.LAYOUTS:
        raise HgnError(f"{path}: {benchmark} needs a store as the truth. `hgn convert` makes one.")
    labels = vetted(keyed(path), root_relative)
    return FileTruth(path.name, joined(labels)), labels.root_relative


def _opened(
    source: Source,
    benchmark: str | None,
    labels: FileTruth | StoreTruth,
    chosen: Chosen | None,
    allow_missing: bool,
) -> Predictions:
    if not benchmark or not isinstance(source, str | os.PathLike):
        return keyed(source)
    if (path := Path(source)).suffix.lower() == ".npz":
        return keyed(path)
    if benchmark in uvd.LAYOUTS:
        return uvd.read_uvd(path, benchmark, labels, allow_missing)
    assert chosen
    if benchmark == "dexycb":
        return dexycb.read_hand_poses(path, chosen.view, str(chosen.protocol), str(chosen.split))
    return pred_json.read_pred_json(path, benchmark, chosen.view, allow_missing)


def _require_figures(name: str, result: Result, allow_missing: bool, is_unsplit: bool) -> None:
    if not result.coverage:
        reasons = " ".join(result.left_out.values()) or "It has no field that can be scored."
        raise HgnError(f"{name}: nothing can be scored. {reasons}")
    if result.figures and (result.complete or allow_missing):
        return
    lines = [missing_text(field, c) for field, c in result.coverage.items() if c.missing_rows]
    lines += [extra_text(result)] * bool(result.extra_rows)
    if not result.figures:
        lines.append("Nothing can be scored. Are these the right keys, store and split?")
    else:
        choose = "choose the rows with --protocol, " * is_unsplit
        lines.append(f"Predict them, {choose}or score the rest with --allow-missing.")
    if "grasp_id" in result.coverage and result.coverage["grasp_id"].missing_rows:
        lines.append("`grasp_id` takes Feix numbers, not class indices, so 0 is no prediction.")
    raise HgnError(f"{name}: " + "\n".join(lines))
