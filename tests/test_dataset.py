import csv
import io
import pickle
import shutil
import warnings
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io as hgn
from hgn_converters import convert
from support import source_zips as source
from support.source_zips import facts, keys_of

IMAGE_KINDS = {
    "rgb": "rgb_crop",
    "rgb_augmented": "rgb_aug",
    "depth": "depth_crop",
    "hand_mask": "hand_mask",
    "object_mask": "obj_mask",
}


@pytest.fixture
def ds(store):
    return hgn.open(store)


@pytest.fixture
def keys(capture):
    return source.source_keys(capture)


def assert_same(sample, expected):
    assert sample.keys() == expected.keys()
    for name in expected:
        assert_array_equal(sample[name], expected[name], err_msg=name)


def test_rows_are_found_by_position_and_by_key(ds, keys):
    view = ds.select("key")
    assert len(ds) == len(keys)
    assert [sample["key"] for sample in view] == keys
    assert [view[key]["key"] for key in keys] == keys
    assert (view[-1]["key"], view[np.int64(3)]["key"]) == (keys[-1], keys[3])
    assert keys[5] in ds
    assert all(absent not in ds for absent in ("", "zzz", f"{keys[5]}0", 5))


def test_labels_are_the_sources_in_metres(ds, capture, keys):
    batch = ds.select(*facts(keys[0]), "joints_3d", "mano_pose", "contact").read(keys)
    for row, key in enumerate(keys):
        given = source.annotation(capture, key)
        assert {name: batch[name][row] for name in facts(key)} == facts(key)
        assert_allclose(batch["joints_3d"][row, 0] * 100, given["hand"]["3D_pose_per_cam"], 1e-15)
        assert batch["mano_pose"][row].tolist() == given["Mesh"][0]["mano_pose"]
        assert_array_equal(batch["contact"][row, 0], np.float32(given["contact"]))


def test_images_are_the_sources(ds, capture, keys):
    for key in keys[::9]:
        sample = ds[key]
        for name, kind in IMAGE_KINDS.items():
            assert_array_equal(sample[name], source.image(capture, kind, key), strict=True)


def test_a_sample_has_plain_scalars_and_the_declared_arrays(ds):
    sample = ds[0]
    assert sample.keys() == ds.fields.keys()
    assert [type(sample[name]) for name in ("key", "frame", "depth_scale")] == [str, int, float]
    assert sample["hand_side"].tolist() == ["right"]
    for name, field in ds.fields.items():
        if field.dims and not field.categories:
            assert (sample[name].dtype, sample[name].ndim) == (field.dtype, len(field.dims))


def test_changing_a_sample_does_not_change_the_next(ds):
    expected = pickle.loads(pickle.dumps(ds[0]))
    for value in (*ds[0].values(), *ds.read([0]).values()):
        if isinstance(value, np.ndarray):
            value[...] = 0
    assert_same(ds[0], expected)


@pytest.mark.parametrize("cut", [slice(10, 30), slice(None, None, 7), slice(-3, None), slice(5, 5)])
def test_a_slice_is_a_view(ds, keys, cut):
    assert keys_of(ds[cut]) == keys[cut]
    assert [sample["key"] for sample in ds[cut].select("key")] == keys[cut]
    assert [key for key in keys if key in ds[cut]] == keys[cut]


def test_read_keeps_the_order_and_repeats_across_parts(ds):
    rows = [len(ds) - 1, 0, 30, 0, -2]
    batch = ds.read(rows)
    for place, row in enumerate(rows):
        assert_same({name: values[place] for name, values in batch.items()}, ds[row])


def test_read_takes_any_way_of_naming_rows(ds, keys):
    view, wanted = ds[10:].select("key"), [keys[14], keys[12]]
    ways = [[4, 2], (4, 2), range(4, 0, -2), slice(4, 0, -2), iter([4, 2]), np.uint8([4, 2])]
    ways += [wanted, np.array(wanted), pa.array(wanted), [4, keys[12]]]
    for rows in ways:
        assert view.read(rows)["key"].tolist() == wanted
    assert view.read(np.arange(len(view)) < 2)["key"].tolist() == keys[10:12]
    assert view.read(keys[14])["key"].tolist() == view.read(4)["key"].tolist() == [keys[14]]


def test_reading_no_rows_keeps_types_and_shapes(ds):
    one = ds.read([0])
    for nothing in (ds.read([]), ds.where(camera="absent").read(slice(None))):
        assert nothing.keys() == one.keys()
        for name, values in nothing.items():
            assert (values.shape, values.dtype) == ((0, *one[name].shape[1:]), one[name].dtype)


@pytest.mark.parametrize(
    ("conditions", "keeps"),
    [
        ({"camera": "mas"}, lambda row: row["camera"] == "mas"),
        ({"grasp_id": [2, 16]}, lambda row: row["grasp_id"] in (2, 16)),
        ({"grasp_id": np.array([2, 16])}, lambda row: row["grasp_id"] in (2, 16)),
        ({"frame": range(2)}, lambda row: row["frame"] < 2),
        ({"subject": 74}, lambda row: row["subject"] == "S74"),
        ({"subject": {1, "S10"}}, lambda row: row["subject"] != "S74"),
        ({"subject": 1, "frame": 0}, lambda row: (row["subject"], row["frame"]) == ("S01", 0)),
        ({"object_ids": 27}, lambda row: row["object_id"] == 27),
        ({"hand_side": "right", "has_rgb": True}, lambda row: True),
        ({"hand_valid": False}, lambda row: False),
        ({"camera": []}, lambda row: False),
    ],
)
def test_where(ds, keys, conditions, keeps):
    assert keys_of(ds.where(**conditions)) == [key for key in keys if keeps(facts(key))]


def test_built_in_splits(ds, keys):
    for split, subject in (("train", "S01"), ("val", "S10"), ("test", "S74")):
        assert keys_of(ds.split("s1", split)) == [key for key in keys if f"_{subject}_" in key]
    assert keys_of(ds.split("S2", "trainval")) == [key for key in keys if "/sub3/" not in key]


def test_views_combine_in_any_order_and_leave_their_parent_alone(ds, keys):
    expected = [key for key in keys if "_S74_" in key and "/mas/" in key]
    first = ds.split("s1", "test").where(camera="mas").select("key")
    second = ds.select("key").where(camera="mas").split("s1", "test")
    assert keys_of(first) == keys_of(second) == expected
    assert first[1] == {"key": expected[1]}
    assert len(ds) == len(keys)


def test_select_gives_the_named_fields_in_order(ds):
    view = ds.select("joints_3d", "split_s1", "rgb", "rgb")
    assert list(view[0]) == list(view.read([0])) == ["joints_3d", "split_s1", "rgb"]
    assert view[0]["split_s1"] == "train"


def test_frames_is_an_arrow_table_of_the_views_rows(ds, keys):
    frames = ds[20:40].frames
    assert frames.select(list(facts(keys[0]))).to_pylist() == list(map(facts, keys[20:40]))
    assert frames["has_rgb"].to_pylist() == [True] * 20


def test_encoded_gives_the_sources_bytes_whatever_is_selected(ds, capture, keys):
    files, key = source.members(capture), keys[40]
    assert ds.select("depth").encoded(40) == files["rgb_crop", key]
    assert ds.encoded(key, "rgb_augmented") == files["rgb_aug", key]
    assert ds.stream("full").encoded(key) == files["rgb", key]


def test_a_mesh_is_the_sources_in_metres(ds, capture):
    with zipfile.ZipFile(capture / "HOGraspNet_obj_models.zip") as archive:
        text = archive.read("16_golf_ball/16_golf_ball.obj")
        texture = archive.read("16_golf_ball/16_golf_ball-TPO-T-DIFF.jpg")
    given = trimesh.load(io.BytesIO(text), "obj", process=False, skip_materials=True)
    for mesh in (ds.mesh("golf_ball"), ds.mesh(np.int32(16))):
        assert_allclose(mesh.vertices[mesh.faces], given.triangles * 0.0043, atol=1e-12)
        assert mesh.texture == texture


def test_subjects_are_the_sources(ds, capture):
    listed = csv.DictReader((capture / "HOGraspNet_subject_info.csv").read_text().splitlines())
    for row, given in zip(ds.subjects.to_pylist(), listed, strict=True):
        assert row["subject"] == f"S{given['Subject']:0>2}"
        assert (row["age"], row["sex"]) == (int(given["Age"]), given["Sex"])
        assert row["height"] == pytest.approx(float(given["Height(cm)"]) / 100)


def test_a_view_pickles_without_what_it_has_read(ds):
    view = ds.split("s1", "test").stream("full").select("depth", "intrinsics")
    expected = view[3]
    data = pickle.dumps(view)
    assert len(data) < 100_000
    assert keys_of(pickle.loads(data)) == keys_of(view)
    assert_same(pickle.loads(data)[3], expected)


def test_a_relative_path_survives_a_change_of_folder(store, keys, monkeypatch):
    monkeypatch.chdir(store)
    ds = hgn.open(".")
    monkeypatch.chdir("..")
    assert ds[0]["key"] == keys[0]


def test_a_url_reads_like_a_folder(ds, store):
    memory = fsspec.filesystem("memory")
    memory.put(str(store), "/test_dataset", recursive=True)
    try:
        remote = hgn.open("memory://test_dataset").split("s2", "test")
        assert_same(remote.read([9, 0]), ds.split("s2", "test").read([9, 0]))
        assert_same(remote[2], ds.split("s2", "test")[2])
    finally:
        memory.rm("/test_dataset", recursive=True)


def test_opening_needs_only_the_manifest(store, keys, tmp_path):
    shutil.copy(store / "manifest.json", tmp_path)
    ds = hgn.open(tmp_path)
    assert (len(ds), ds.info.synthetic) == (len(keys), True)
    assert f"{len(keys)} of {len(keys)} rows" in repr(ds)
    with pytest.raises(hgn.CorruptStoreError, match=r"frames-\w+\.parquet: it is missing"):
        ds[0]


def test_reading_needs_only_the_rows_part_and_the_selected_fields(ds, own_store):
    shutil.rmtree(own_store / "parts" / "S10")
    for folder in own_store.glob("parts/S01/*rgb*/"):
        shutil.rmtree(folder)
    names = "depth", "joints_2d", "camera"
    assert_same(hgn.open(own_store).select(*names)[0], ds.select(*names)[0])


def test_rows_that_lack_an_image_say_how_to_leave_them_out(capture, keys, tmp_path):
    given = source.archives(capture, 1, 2, 3, 4) + source.archives(capture, 10, 2)
    convert(given, tmp_path, workers=1)
    ds = hgn.open(tmp_path)
    with_images = [key for key in keys if "_S01_" in key]
    assert "rgb" in ds[0]
    assert "rgb" not in ds[-1]
    assert "rgb" not in ds.read([0, -1])
    for name in ("rgb", "mask_box"):
        with pytest.raises(hgn.HgnError, match=rf"S10.* has no '{name}'.*has_{name}=True"):
            ds.select(name).read([0, -1])
        assert keys_of(ds.where(**{f"has_{name}": True})) == with_images


def test_reading_warns_of_nothing(store):
    with warnings.catch_warnings(action="error"):
        hgn.open(store).split("s0", "train").stream("full").read([0])


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda ds: ds[:3][3], IndexError, "Row 3 is outside this view of 3 rows"),
        (lambda ds: ds[:3].read([0, -4]), IndexError, "Row -4 is outside this view of 3 rows"),
        (lambda ds: ds[:3].read([True, False]), IndexError, "mask must have this view's 3 rows"),
        (lambda ds: ds[1:][ds[0]["key"]], KeyError, "No row of this view has the key"),
        (lambda ds: ds["rgb"], KeyError, r"\.select\('rgb'\)"),
        (lambda ds: ds[[0, 1]], TypeError, "`read`"),
        (lambda ds: ds[::-1], hgn.HgnError, "`read`"),
        (lambda ds: ds.select("joints"), hgn.HgnError, "no field 'joints'.*joints_3d"),
        (lambda ds: ds.select(["rgb"]), hgn.HgnError, "separate arguments"),
        (lambda ds: ds.select(), hgn.HgnError, "separate arguments"),
        (lambda ds: ds.where(colour=1), hgn.HgnError, "No column is named 'colour'.*camera"),
        (lambda ds: ds.where(grasp_id="2"), hgn.HgnError, "holds int32"),
        (lambda ds: ds.where(frame=0.5), hgn.HgnError, "holds int32"),
        (lambda ds: ds.where(object_ids="mug"), hgn.HgnError, "holds int32"),
        (lambda ds: ds.where(hand_side="R"), hgn.HgnError, "'left', 'right'"),
        (lambda ds: ds.where(has_rgb="yes"), hgn.HgnError, "True or False"),
        (lambda ds: ds.split("s9", "test"), hgn.HgnError, "s0, s1, s2, s3, s4"),
        (lambda ds: ds.split("s0", "dev"), hgn.HgnError, "train, val, test or trainval"),
        (lambda ds: ds.stream("wide"), hgn.HgnError, "crop, full"),
        (lambda ds: ds.encoded(0, "depth"), hgn.HgnError, "not a colour image"),
        (lambda ds: ds.encoded(0, "color"), hgn.HgnError, "no field 'color'"),
        (lambda ds: ds.mesh("teapot"), hgn.HgnError, "no mesh of 'teapot'"),
    ],
)
def test_mistakes_are_explained(ds, action, error, message):
    with pytest.raises(error, match=message):
        action(ds)


def test_a_folder_that_is_no_store(capture):
    with pytest.raises(hgn.HgnError, match="not a store"):
        hgn.open(capture)
