"""The documents tell the truth: a reader that follows them agrees with ours, and examples run."""

import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import hograspnet_io
from support import plain_reader
from support import toy_dataset as toy
from support.command import hgn
from support.source_zips import keys_of

# Enough rows in one part for several image shards and label chunks.
LONG_TAKE = [f"p2/lift/cam/{frame}" for frame in range(11, 150)]


@pytest.fixture(scope="module", params=["hograspnet", "toy", "toy without images"])
def any_store(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("described")
    if request.param == "hograspnet":
        shutil.copytree(request.getfixturevalue("store"), folder, dirs_exist_ok=True)
    else:
        toy.make_store(folder, toy.KEYS[1:], images=request.param == "toy")
    assert hgn("split", folder, "mine", "--ratios", "2,1,1").code == 0
    if request.param == "toy":
        toy.make_store(folder, [*toy.KEYS, *LONG_TAKE])
    return folder


def test_the_plain_reader_uses_none_of_our_code():
    assert not re.search("hograspnet_io|hgn_|support", Path(plain_reader.__file__).read_text())


def test_the_plain_reader_gives_the_same_samples(any_store):
    plain, ds = plain_reader.PlainStore(any_store), hograspnet_io.open(any_store)
    assert list(plain.rows) == keys_of(ds)
    for stream in (None, *plain.streams):
        view = ds.stream(stream) if stream else ds
        for key in keys_of(ds)[:: 1 if "photo" in plain.streams else 23]:
            ours, theirs = view[key], plain.sample(key, stream)
            assert ours.keys() == theirs.keys()
            for name in ours:
                assert_array_equal(ours[name], theirs[name], f"{key} {name}", strict=True)


def test_the_plain_reader_gives_the_same_splits_and_hashes(any_store):
    plain, ds = plain_reader.PlainStore(any_store), hograspnet_io.open(any_store)
    for name in plain.manifest["splits"]:
        assigned, protocol = plain.split_of(name), plain.protocol(name)
        for split in ("train", "val", "test"):
            keys = [key for key in assigned if assigned[key] == split]
            assert keys == keys_of(ds.split(name, split))
            assert len(keys) == protocol["counts"][split]
        assert plain.split_hash(name) == protocol["sha256"]


def test_the_members_row_groups_follow_the_parts_sorted_as_text(any_store):
    plain = plain_reader.PlainStore(any_store)
    protocol = plain.protocol("mine")
    members = pq.ParquetFile(any_store / protocol["members"]["path"])
    for position, name in enumerate(sorted(protocol["parts"])):
        keys = members.read_row_group(position)["key"].to_pylist()
        assert {plain.rows[key][0]["name"] for key in keys} == {name}


def test_the_plain_reader_gives_the_same_meshes_and_subjects(any_store):
    plain, ds = plain_reader.PlainStore(any_store), hograspnet_io.open(any_store)
    assert plain.subjects() == ds.subjects.to_pylist()
    for name in list(plain.manifest["objects"])[::10]:
        for field, value in plain.mesh(name).items():
            ours = getattr(ds.mesh(name), field)
            assert (ours.tolist() if isinstance(ours, np.ndarray) else ours) == value
