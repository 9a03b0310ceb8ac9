"""A store of format version 1 and its export, as written, which every later release must read."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import hograspnet_io
from support.command import hgn
from support.plain_reader import PlainStore
from support.source_zips import keys_of
from support.stores import content

FROZEN = Path(__file__).parent / "data" / "store-v1.zip"


@pytest.fixture
def frozen(tmp_path):
    shutil.unpack_archive(FROZEN, tmp_path)
    return tmp_path


def test_it_verifies_without_its_converter(frozen):
    result = hgn("verify", frozen, "--workers", 1)
    assert result.code == 0, result
    assert json.loads(hgn("info", frozen, "--json").out)["format_version"] == 1


def test_it_gives_known_values(frozen):
    ds = hograspnet_io.open(frozen)
    sample = ds["p10/lift/cam/10"]
    assert len(ds) == 12
    assert (sample["subject"], sample["frame"], sample["lighting"]) == ("p10", 10, "dim")
    assert sample["hand_side"].tolist() == ["right", "right"]
    assert sample["joints_3d"][1, 0].tolist() == [63 / 1024, 64 / 1024, 3 + 65 / 1024]
    assert sample["camera_from_object"][:, 2, 3].tolist() == [8, 9, 10]
    assert (sample["rgb"].shape, sample["rgb"][3, 5].tolist()) == ((10, 14, 3), [50, 30, 8])
    assert sample["depth"][3, 5] == 8065
    patch = ds.stream("patch")["p10/lift/cam/9"]
    assert patch["hand_mask"][0].tolist() == [0, 0, 255, 0, 0, 255, 0, 0]
    assert patch["intrinsics"].tolist() == [[20, 0, 7], [0, 20, 6], [0, 0, 1]]
    assert ds.mesh("lid").vertices[3].tolist() == [0, 0, 0.1]
    assert ds.subjects["age"].to_pylist() == [22, 30]


def test_its_splits_and_their_hash(frozen):
    ds = hograspnet_io.open(frozen)
    assert keys_of(ds.split("late", "test").split("tasks", "train")) == [
        "p2/lift/cam/10",
        "p10/lift/cam/10",
    ]
    again = hgn("split", frozen, "again", "--hold-out", "frame", "--test", 10, "--val", 9)
    assert "f051423f2ef1" in again.out
    assert "f051423f2ef1" in hgn("split", frozen, "late").out


def test_it_reads_from_the_zip_as_the_plain_reader_reads_it(frozen):
    ds, plain = hograspnet_io.open(f"zip://::{FROZEN}"), PlainStore(frozen)
    for key in plain.rows:
        for name, value in plain.sample(key).items():
            assert_array_equal(ds[key][name], value)


def test_its_export_comes_back_whole(frozen, tmp_path_factory):
    export, back = tmp_path_factory.mktemp("export"), tmp_path_factory.mktemp("back")
    shutil.unpack_archive(FROZEN.with_name("export-v1.zip"), export)
    assert hgn("convert", export, "-o", back, "--workers", 1).code == 0
    found, right = content(back), content(frozen)
    # The same depth may be compressed in another way, so it is compared by value.
    for part in ("p2", "p10"):
        del found[part, ("photo", "depth")], right[part, ("photo", "depth")]
    assert found == right
    for row, original in zip(hograspnet_io.open(back), hograspnet_io.open(frozen), strict=True):
        assert_array_equal(row["depth"], original["depth"], strict=True)
