"""Another package's converter, with all that the schema allows and our own datasets lack."""

import json

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hograspnet_io
from hgn_converters.interface import standard_fields
from hograspnet_io import HgnError
from support import toy_dataset as toy
from support.command import hgn
from support.source_zips import keys_of


@pytest.fixture(scope="module")
def toy_store(tmp_path_factory):
    return toy.make_store(tmp_path_factory.mktemp("toy_store"))


@pytest.fixture
def ds(toy_store):
    return hograspnet_io.open(toy_store)


def test_the_command_finds_the_converter_through_its_entry_point(tmp_path):
    source, store = toy.write_source(tmp_path / "source"), tmp_path / "store"
    assert "known format" in hgn("convert", source, "-o", store, "--workers", 1).err
    with toy.installed():
        assert hgn("convert", source, "-o", store, "--workers", 1).code == 0
        checked = hgn("verify", store, "--source", source, "--workers", 1)
    assert checked.code == 0, checked
    assert json.loads(hgn("info", store, "--json").out)["format"] == "toy"


def test_parts_and_frames_are_in_numeric_order(ds):
    assert keys_of(ds) == toy.KEYS
    assert [ds[key]["key"] for key in toy.KEYS] == toy.KEYS


def test_images_keep_their_own_sizes(ds):
    batch = ds.read(toy.KEYS)
    for row, key in enumerate(toy.KEYS):
        for name, kind in (("rgb", "colour"), ("depth", "depth")):
            assert_array_equal(ds[key][name], toy.pixels(key)[kind], strict=True)
            assert_array_equal(batch[name][row], toy.pixels(key)[kind], strict=True)
    assert isinstance(batch["rgb"], list)
    assert ds.read([0, 6])["rgb"].shape == (2, 10, 12, 3)


def test_a_fixed_stream_is_cut_from_and_pasted_into_a_free_one(ds):
    key = "p10/lift/cam/9"
    images, patch = toy.pixels(key), ds.stream("patch")[key]
    assert_array_equal(patch["rgb"], images["colour"][2:8, 3:11])
    assert_array_equal(patch["hand_mask"], images["mask"])
    assert_array_equal(ds[key]["hand_mask"], np.pad(images["mask"], ((2, 3), (3, 2))))
    assert ds[key]["mask_box"].tolist() == [3, 2, 8, 6]


@pytest.mark.parametrize("corner", [[-1, 0], [7, 0], [np.nan, np.nan]])
def test_nothing_is_cut_or_pasted_where_the_box_is_outside_or_unknown(
    corner, tmp_path, monkeypatch
):
    usual = toy.annotation
    monkeypatch.setattr(toy, "annotation", lambda key: usual(key) | {"patch": corner})
    ds = hograspnet_io.open(toy.make_store(tmp_path, toy.KEYS[:1]))
    photo, patch = ds[0], ds.stream("patch")[0]
    assert {"rgb", "hand_mask"} & set(photo) == {"rgb"}
    assert {"rgb", "hand_mask"} & set(patch) == {"hand_mask"}
    assert_array_equal(patch["intrinsics"][:2, 2], np.subtract((10, 8), corner))


def test_a_box_in_pixels_moves_with_the_stream_and_keeps_its_size(ds):
    patch = ds.stream("patch")
    assert patch["p10/lift/cam/9"]["hand_box"][0].tolist() == [2, 2, 3, 2]
    assert patch.read([7, 0])["hand_box"][:, 0].tolist() == [[2, 2, 3, 2], [5, 2, 3, 2]]


def test_every_row_is_padded_to_the_most_hands_and_objects(ds):
    batch = ds.read(slice(None))
    for row, key in enumerate(toy.KEYS):
        given = toy.annotation(key)
        hands, objects = len(given["hand_side"]), len(given["object_ids"])
        for sample in (ds[key], {name: values[row] for name, values in batch.items()}):
            assert sample["hand_valid"].tolist() == [True] * hands + [False] * (2 - hands)
            assert sample["joints_3d"][:hands].tolist() == given["joints_3d"]
            assert np.isnan(sample["joints_3d"][hands:]).all()
            assert sample["object_ids"].tolist() == given["object_ids"] + [-(2**31)] * (3 - objects)
            assert sample["camera_from_object"][:objects].tolist() == given["camera_from_object"]
            assert np.isnan(sample["camera_from_object"][objects:]).all()
    sides = [["left", "none"], ["none", "none"], ["right", "none"], ["right", "right"]]
    assert batch["hand_side"][5:9].tolist() == sides


def test_where_looks_at_every_slot(ds):
    assert keys_of(ds.where(hand_side="left")) == toy.KEYS[:6]
    assert keys_of(ds.where(hand_valid=False)) == ["p10/lift/cam/8", "p10/pour/cam/8"]
    assert keys_of(ds.where(object_ids=3)) == ["p10/lift/cam/10", "p10/pour/cam/10"]


def test_fields_of_its_own_are_read_described_and_filtered(ds):
    assert_array_equal(ds[8]["grip_force"], np.array([[8, 0], [8, 1]], np.float32), strict=True)
    assert ds.fields["grip_force"].unit == "N"
    assert ds.read([0, 6, 7])["lighting"].tolist() == [None, None, "dim"]
    assert (len(ds.where(lighting="dim")), len(ds.where(lighting=None))) == (4, 8)


def test_a_hinged_mesh(ds):
    assert {name: getattr(ds.mesh(1), name).tolist() for name in toy.LID} == toy.LID
    with pytest.raises(HgnError, match="no mesh of 'cup'"):
        ds.mesh(2)


def test_custom_splits_where_parts_sort_differently_as_text(tmp_path):
    store = toy.make_store(tmp_path / "store", images=False)
    assert hgn("split", store, "people", "--hold-out", "subject", "--test", "p10").code == 0
    assert hgn("split", store, "dark", "--hold-out", "lighting", "--test", "dim").code == 0
    ds = hograspnet_io.open(store)
    assert keys_of(ds.split("people", "test")) == toy.KEYS[6:]
    assert keys_of(ds.split("dark", "test")) == keys_of(ds.where(lighting="dim"))
    assert keys_of(ds.split("tasks", "test")) == [key for key in toy.KEYS if "pour" in key]
    assert hgn("verify", store, "--workers", 1).code == 0


def test_a_store_without_images(tmp_path):
    store = toy.make_store(tmp_path / "store", images=False)
    ds = hograspnet_io.open(store)
    assert not {"rgb", "image_box"} & set(ds[0])
    assert ds[0]["intrinsics"].tolist() == toy.INTRINSICS
    assert (len(ds.where(has_rgb=True)), len(ds.where(has_rgb=False))) == (0, 12)
    assert "there are no images" in hgn("info", store).out
    with pytest.raises(HgnError, match="no field 'rgb'"):
        ds.encoded(0)


def test_a_dataset_with_no_protocols_and_no_takes(tmp_path, monkeypatch):
    info = msgspec.structs.replace(toy.Toy().describe(), protocols={})
    monkeypatch.setattr(toy.Toy, "describe", lambda *_: info)
    monkeypatch.setattr(toy.Toy, "splits", lambda *_: {})
    monkeypatch.setattr(toy.Toy, "label_fields", standard_fields("key intrinsics"))
    store = toy.make_store(tmp_path, images=False)
    assert "Protocol" not in hgn("info", store).out
    assert "has no protocols" in hgn("split", store).out
    assert "The store has none" in hgn("split", store, "s0").err
    assert "no takes" in hgn("split", store, "cv", "--folds", 2, "--by", "key").err
    counts = hgn("split", store, "dealt", "--ratios", "2,1,1", "--by", "key", "--json").out
    assert json.loads(counts) == {"dealt": {"train": 6, "val": 3, "test": 3}}


def test_a_protocol_that_some_parts_cannot_support_says_so(tmp_path, monkeypatch):
    usual = toy.Toy().splits

    def splits(_, keys, takes):
        return {"tasks": "p2 lacks a take"} if keys[0] in toy.KEYS[:6] else usual(keys, takes)

    monkeypatch.setattr(toy.Toy, "splits", splits)
    store = toy.make_store(tmp_path, toy.KEYS[:6], images=False)
    assert "tasks: not available: p2 lacks a take." in hgn("split", store).out
    with pytest.raises(HgnError, match="not available: p2 lacks a take"):
        hograspnet_io.open(store).split("tasks", "test")
    with pytest.warns(UserWarning, match="leaves out some rows: p2 lacks a take"):
        tested = hograspnet_io.open(toy.make_store(store, images=False)).split("tasks", "test")
    assert keys_of(tested) == toy.KEYS[9:]


def test_appending_rows_with_more_hands_widens_the_old_rows(tmp_path):
    store = toy.make_store(tmp_path / "store", toy.KEYS[:8])
    before = hograspnet_io.open(store)
    after = hograspnet_io.open(toy.make_store(store))
    assert (before[7]["joints_3d"].shape, after[7]["joints_3d"].shape) == ((1, 21, 3), (2, 21, 3))
    assert_array_equal(after[7]["joints_3d"][0], before[7]["joints_3d"][0])
    assert_array_equal(after[7]["depth"], toy.pixels(toy.KEYS[7])["depth"])


def test_info_shows_free_sizes(toy_store):
    lines = [" ".join(line.split()) for line in hgn("info", toy_store).out.splitlines()]
    assert "rgb (photo) uint8 h x w x 3 image 12" in lines
    assert "grip_force float32 2 x 2 N 12" in lines
    assert "Distortion none" in lines


def test_images_of_one_row_must_share_their_size(tmp_path, monkeypatch):
    usual = toy.pixels
    monkeypatch.setattr(toy, "pixels", lambda key: usual(key) | {"depth": usual(key)["depth"][:5]})
    with pytest.raises(HgnError, match=r"8\.depth\.png: this row's images differ in size"):
        toy.make_store(tmp_path, toy.KEYS[:1])


def test_a_subject_with_no_hands_has_one_empty_slot(tmp_path):
    row = hograspnet_io.open(toy.make_store(tmp_path, toy.KEYS[6:7]))[0]
    assert (row["hand_valid"].tolist(), row["hand_side"].tolist()) == ([False], ["none"])


def test_an_undeclared_field_is_named(tmp_path, monkeypatch):
    usual = toy.Toy.read_labels

    def read_labels(*arguments):
        labels = usual(*arguments)
        labels.arrays["surprise"] = labels.arrays["hand_valid"]
        return labels

    monkeypatch.setattr(toy.Toy, "read_labels", read_labels)
    with pytest.raises(HgnError, match="Toy gives surprise undeclared"):
        toy.make_store(tmp_path)
