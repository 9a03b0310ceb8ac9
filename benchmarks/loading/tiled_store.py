"""A store with as many rows and subjects as HOGraspNet, made by the real pipeline in minutes."""

import csv
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from hgn_converters.hograspnet import converter, facts, names
from hgn_converters.interface import Labels
from hgn_converters.pipeline.run import convert
from inputs import SAMPLES
from loading.corpus import built_once

_PAIRS = [(item.id, grasp) for item in facts.OBJECTS.values() for grasp in item.grasps]
_TRIALS = 3
_EXAMPLES = 16


class _Tiling(converter.HOGraspNet):
    """Gives each empty label file its own names, and the numbers of one of a few examples."""

    def __init__(self, examples: Labels) -> None:
        self._examples = examples

    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        keys = [key for key, _ in files]
        sequences, cameras, frames = zip(*(key.rsplit("/", 2) for key in keys), strict=True)
        takes = [names.parse_take(sequence) for sequence in sequences]
        examples, picks = self._examples, np.arange(len(keys)) % _EXAMPLES
        columns = {name: [values[0]] * len(keys) for name, values in examples.columns.items()} | {
            "key": keys,
            "subject": [names.subject_name(take.subject) for take in takes],
            "sequence": list(sequences),
            "camera": list(cameras),
            "frame": [int(frame) for frame in frames],
            "trial": [take.trial for take in takes],
            "grasp_id": [take.grasp_id for take in takes],
            "object_id": [take.object_id for take in takes],
            "object_name": [facts.OBJECTS[take.object_id].name for take in takes],
        }
        arrays = {name: values[picks] for name, values in examples.arrays.items()}
        origins = {name: values[picks] for name, values in examples.origins.items()}
        return Labels(columns, arrays, origins, editions=examples.editions)


def tiled_store(scratch: Path, example_zips: Path, share: float) -> Path:
    """Each subject has this share of its real number of rows."""
    with (SAMPLES / "hograspnet" / "subject_counts.csv").open(encoding="utf-8-sig") as file:
        counts = {
            int(row["Subject"][1:]): round(int(row["count"]) * share)
            for row in csv.DictReader(file)
        }
    folder = scratch / f"load-tiled-{sum(counts.values())}" / "store"
    return built_once(folder, partial(_build, counts, example_zips))


def _build(counts: Mapping[int, int], example_zips: Path, store: Path) -> None:
    zips = store.with_name("zips")
    zips.mkdir(exist_ok=True)
    for subject, rows in counts.items():
        with zipfile.ZipFile(zips / f"GraspNet_S{subject}_2_Labeling_data.zip", "w") as archive:
            for member in islice(_members(subject), rows):
                archive.writestr(member, b"")
    with mock.patch.object(converter, "HOGraspNet", partial(_Tiling, _examples(example_zips))):
        convert(zips, store)
    shutil.rmtree(zips)


def _members(subject: int) -> Iterator[str]:
    views = product(range(1000), _PAIRS, range(_TRIALS), facts.CAMERAS)
    for frame, (item, grasp), trial, camera in views:
        take = f"230905_S{subject:02d}_obj_{item:02d}_grasp_{grasp}/trial_{trial}"
        yield f"{take}/annotation/{camera}/{camera}_{frame}.json"


def _examples(zips: Path) -> Labels:
    with zipfile.ZipFile(next(zips.glob("*Labeling_data.zip"))) as archive:
        claims = {name: names.claim(name) for name in archive.namelist()[:_EXAMPLES]}
        files = [(claim.key, archive.read(name)) for name, claim in claims.items() if claim]
    return converter.HOGraspNet().read_labels(files, {})
