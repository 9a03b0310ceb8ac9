"""HOGraspNet's five protocols."""

import csv
from collections import Counter

import numpy as np
import pytest

import hograspnet_io
from hgn_converters import convert
from hgn_converters.hograspnet.converter import HOGraspNet
from hgn_converters.hograspnet.facts import OBJECTS
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from support.hograspnet_files import View, write_download

TAKES = [
    {"trial": 2},
    {"trial": 10},
    {"trial": 3, "date": "230905"},
    {"trial": 0, "object_id": 2, "grasp": 1},
    {"trial": 1, "object_id": 2, "grasp": 1},
    {"trial": 1, "object_id": 17, "grasp": 16},
]
VIEWS = [
    View(camera, subject=subject, **take)
    for subject in (3, 10, 73, 74)
    for take in TAKES
    for camera in ("mas", "sub3")
]
IS_TEST = {
    # As text, trial_10 comes before trial_2.
    "s0": lambda view: (view.object_id, view.trial) in {(5, 10), (5, 3), (2, 0), (17, 1)},
    "s1": lambda view: view.subject == 74,
    "s2": lambda view: view.camera == "sub3",
    "s3": lambda view: view.object_id == 2,
    "s4": lambda view: view.grasp == 16,
}


def converted(folder, views, files=None):
    download = write_download(folder / "in", views, replace=files)
    convert(download, folder / "store", skip_bad=True, workers=1)
    return hograspnet_io.open(folder / "store")


def members(ds, protocol, split):
    return set(ds.split(protocol, split).frames["key"].to_pylist())


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return converted(tmp_path_factory.mktemp("splits"), VIEWS)


@pytest.mark.parametrize("protocol", IS_TEST)
def test_test_is_official_and_the_splits_share_out_every_row(ds, protocol):
    train, val, test = (members(ds, protocol, split) for split in ("train", "val", "test"))
    assert test == {view.key for view in VIEWS if IS_TEST[protocol](view)}
    assert sorted([*train, *val, *test]) == sorted(view.key for view in VIEWS)
    assert members(ds, protocol, "trainval") == train | val
    assert not {key.rsplit("/", 2)[0] for key in train} & {key.rsplit("/", 2)[0] for key in val}


def test_s1_validates_on_whole_subjects(ds):
    assert members(ds, "s1", "val") == {view.key for view in VIEWS if view.subject == 10}


def test_skipped_rows_and_absent_subjects_move_no_other_row(ds, tmp_path):
    views = [view for view in VIEWS if view.subject == 3]
    broken = {view.member(): b"{" for view in views if view.trial in (0, 10)}
    fewer = converted(tmp_path, views, broken)
    kept = set(fewer.frames["key"].to_pylist())
    assert len(kept) == len(views) - 4
    for protocol in IS_TEST:
        for split in ("train", "val", "test"):
            assert members(fewer, protocol, split) == members(ds, protocol, split) & kept


@pytest.fixture(scope="module")
def real_counts(samples):
    with open(samples / "hograspnet" / "object_grasp_counts.csv", encoding="utf-8-sig") as file:
        return {(int(r["Object"]), int(r["Grasp"])): int(r["Count"]) for r in csv.DictReader(file)}


def test_the_objects_have_the_grasps_of_the_real_dataset(real_counts):
    pairs = {(item.id, grasp) for item in OBJECTS.values() for grasp in item.grasps}
    assert pairs == real_counts.keys()


def test_s3_and_s4_have_the_official_sizes(real_counts):
    totals = {protocol: Counter() for protocol in ("s3", "s4")}
    for subject, ((item, grasp), count) in enumerate(real_counts.items(), 1):
        takes = [
            View(subject=subject, object_id=item, grasp=grasp, trial=n).take for n in range(20)
        ]
        keys = [f"{takes[row % 20]}/mas/{row // 20}" for row in range(count)]
        codes = HOGraspNet().splits(keys, takes)
        for protocol, total in totals.items():
            total.update(dict(enumerate(np.bincount(codes[protocol]).tolist())))
    assert [totals["s3"][TEST], totals["s4"][TEST]] == [369_853, 189_061]
    for total in totals.values():
        assert total[TRAIN] + total[VAL] + total[TEST] == 1_489_112
        assert 0.07 < total[VAL] / (total[TRAIN] + total[VAL]) < 0.13
