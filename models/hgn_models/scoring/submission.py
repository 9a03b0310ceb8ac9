"""Turning keyed predictions into what a benchmark's server or script takes."""

from pathlib import Path

import numpy as np

from hgn_models.scoring.blocks import Block, is_whole, joined, with_slots
from hgn_models.scoring.formats import dexycb
from hgn_models.scoring.formats.places import column, listed_places, official_rows
from hgn_models.scoring.formats.pred_json import VERTICES, write_pred_zip
from hgn_models.scoring.inputs import Location, Source, chosen_rows, keyed, require_choice, vetted
from hgn_models.scoring.tally import NAMED_KEYS
from hgn_models.scoring.truth import StoreTruth
from hograspnet_io.cli.output import counted, first_lines
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

FORMATS = ("dexycb", "dexycb-bop", "ho3d", "freihand")


def write_submission(
    path: Location,
    benchmark: str,
    view: Dataset | Location,
    predictions: Source,
    *,
    protocol: str | None = None,
    split: str | None = None,
    root_relative: bool = False,
) -> list[str]:
    """Write the file for one whole split of the view's store. It needs no labels.

    Returns:
        Sentences for the user: what was written, and what was assumed.
    """
    benchmark, target = require_choice("submission format", benchmark, FORMATS), Path(path)
    store = view.whole() if isinstance(view, Dataset) else view
    rows, protocol, split = chosen_rows(store, benchmark.removesuffix("-bop"), protocol, split)
    given = vetted(keyed(predictions), root_relative)
    if target.exists() and Path(given.name).exists() and target.samefile(given.name):
        raise HgnError(f"{target}: this is the file of predictions. Name another.")
    if benchmark.startswith("dexycb"):
        places, scenes = dexycb.toolkit_places(rows, str(protocol), str(split))
    else:
        if target.suffix.lower() != ".zip":
            raise HgnError(f"{target}: {benchmark} takes a zip. Name it pred.zip.")
        places = listed_places(rows)
        if places.max() >= len(places):
            raise HgnError(
                f"{rows.store.files.name}: it has {len(places):,} of at least {places.max() + 1:,} "
                "frames, and a submission lists them all. Convert the whole evaluation set."
            )
    work = _Submission(given.name, joined(given), StoreTruth(rows), given.root_relative)
    if benchmark == "dexycb-bop":
        count = work.write_objects(target, scenes)
    elif benchmark == "dexycb":
        count = work.write_text(target, places)
    else:
        count = work.write_zip(target, benchmark, places)
    return [f"Wrote {counted(count, 'pose')} of {protocol} {split} to {target}.", *work.notes]


class _Submission:
    def __init__(self, name: str, block: Block, truth: StoreTruth, root_relative: bool) -> None:
        self._name, self._block, self._truth = name, block, truth
        self._is_relative = root_relative
        places = {key: place for place, key in enumerate(block["key"])}
        self._places = np.array([places.pop(key, -1) for key in truth.keys])
        self.notes: list[str] = []
        if places:
            self.notes.append(
                f"Left out {counted(len(places), 'key')} that this split lacks, such as "
                f"{next(iter(places))}."
            )

    def write_text(self, path: Path, places: Array) -> int:
        # The toolkit skips frames with no hand, so they need no line.
        needed = self._truth.labelled("joints_3d")[:, 0] if self._truth.has("joints_3d") else True
        joints = self._hands("joints_3d", needed)
        joints += self._shifts(joints, needed)
        known = np.isfinite(joints).all((1, 2))
        dexycb.write_hand_poses(path, places[known], joints[known])
        return int(known.sum())

    def write_zip(self, path: Path, benchmark: str, places: Array) -> int:
        joints = self._hands("joints_3d", True)
        shifts = self._shifts(joints, True)
        if "hand_vertices" in self._block:
            vertices = self._hands("hand_vertices", True)
            vertices += shifts
            if vertices.shape[1] != VERTICES:
                raise HgnError(f"{self._name}: give meshes of {VERTICES} vertices, or none.")
        else:
            vertices = np.zeros((len(joints), VERTICES, 3), np.int8)
            self.notes.append("There are no `hand_vertices`, so the meshes are zeros.")
        if (official := official_rows(self._truth.view)) not in (None, len(places)):
            self.notes.append(
                f"The official test set has {official:,} frames and this split has "
                f"{len(places):,}, so the benchmark will refuse this file."
            )
        order = np.argsort(places)
        write_pred_zip(path, benchmark, (joints + shifts)[order], vertices[order])
        return len(order)

    def write_objects(self, path: Path, scenes: Array) -> int:
        ids = self._truth.stored("object_ids")
        poses = with_slots(self._field("camera_from_object"), ids.shape[1])
        rows, slots = (is_whole(poses) & (ids > 0)).nonzero()
        if not len(rows):
            raise HgnError(f"{self._name}: no row of this split has a `camera_from_object`.")
        frames = column(self._truth.view, "frame").astype(int)
        images = np.column_stack([scenes[rows], frames[rows], ids[rows, slots]])
        dexycb.write_object_poses(path, images, poses[rows, slots])
        if absent := int((ids > 0).sum()) - len(rows):
            self.notes.append(
                f"No pose for {counted(absent, 'object')}: BOP counts those as misses."
            )
        return len(rows)

    def _field(self, name: str) -> Array:
        """Return a predicted field in the order of the split's rows."""
        if name not in self._block:
            raise HgnError(f"{self._name}: this submission needs `{name}`.")
        values: Array = self._block[name][self._places]
        values[self._places < 0] = np.nan
        return values

    def _hands(self, name: str, needed: Array | bool) -> Array:
        values = self._field(name)[:, :1]
        self._refuse(needed & ~is_whole(values)[:, 0], f"{self._name}: no finite `{name}`")
        return values[:, 0].astype(np.float64 if name == "joints_3d" else values.dtype)

    def _shifts(self, joints: Array, needed: Array | bool) -> Array:
        """Return what takes each relative hand to the store's wrist, as (rows, 1, 3)."""
        none = np.zeros((len(joints), 1, 3))
        if not self._is_relative:
            return none
        wrists = none * np.nan
        if self._truth.has("wrist_3d"):
            wrists = self._truth.stored("wrist_3d")[:, :1]
        elif self._truth.has("joints_3d"):
            wrists = self._truth.stored("joints_3d")[:, 0, :1]
        if not (known := np.isfinite(wrists).all((1, 2))).any():
            self.notes.append(
                "The store has no wrists to add, so only the benchmark's aligned figures will hold."
            )
            return none
        self._refuse(needed & ~known, "The store has no wrist to add")
        self.notes.append(
            "The store's true wrists were added, so the benchmark's absolute figures will be "
            "root-relative ones."
        )
        return np.asarray(wrists - joints[:, :1])

    def _refuse(self, lacking: Array, cause: str) -> None:
        if keys := [self._truth.keys[row] for row in np.flatnonzero(lacking)]:
            raise HgnError(
                f"{cause} for {counted(len(keys), 'row')}, and the benchmark needs them all:\n"
                + first_lines(keys, NAMED_KEYS)
            )
