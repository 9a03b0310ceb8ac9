import pickle
import shutil
import subprocess
import sys
from collections import Counter

import dask
import dask.array as da
import fsspec
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io as hgn
from hgn_converters import convert
from hograspnet_io.lazy.groups import group_mean
from support import source_zips as source
from support import toy_dataset as toy


@pytest.fixture(scope="module")
def ds(store):
    return hgn.open(store)


@pytest.fixture(scope="module")
def toy_store(tmp_path_factory):
    return toy.make_store(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def partly_imaged(capture, tmp_path_factory):
    """Subject 1 has crops, and subject 74 only labels."""
    folder = tmp_path_factory.mktemp("partly")
    archives = [*source.archives(capture, 1, 2, 4), *source.archives(capture, 74, 2)]
    convert(archives, folder, workers=1)
    return hgn.open(folder)


@pytest.fixture
def rows_read(monkeypatch):
    """Count the rows that are read of each image and label array."""
    counts, read = Counter(), hgn.Dataset.read

    def counting(view, rows):
        batch = read(view, rows)
        arrays = (name for name, field in view.fields.items() if field.storage != "column")
        counts.update({name: len(batch[name]) for name in arrays})
        return batch

    monkeypatch.setattr(hgn.Dataset, "read", counting)
    return counts


def assert_holds(x, batch):
    assert {name for name in x.variables if "row" in x[name].dims} == {"row", *batch}
    for name, values in batch.items():
        assert x[name].dtype == values.dtype, name
        assert_array_equal(x[name].values, values, name, strict=True)


@pytest.mark.parametrize("stream", ["crop", "full"])
def test_every_field_equals_what_read_gives(ds, stream):
    view = ds.stream(stream).split("s0", "train").where(camera="mas")[::3]
    x = view.to_xarray(chunks=2)
    assert len(set(x.subject.values)) > 1
    assert all(isinstance(variable.data, da.Array) for variable in x.data_vars.values())
    assert_holds(x, view.read(slice(None)))
    assert_array_equal(x.row, view.store_rows)
    assert x.attrs["stream"] == stream


def test_values_equal_stock_zarrs_reading(ds, store):
    labels = ds.stream("full").to_xarray(chunks=7)
    crops = ds.stream("crop").to_xarray()
    paths = [*store.glob("parts/S74/labels-*.zarr"), *store.glob("parts/S74/crop_*.zarr")]
    compared = set()
    for path in paths:
        group = zarr.open_group(path, mode="r")
        x = labels if path.name.startswith("labels") else crops
        x = x.isel(row=x.subject.values == "S74")
        assert x.key.values.tolist() == group["key"][:].tolist()
        for name, array in group.arrays():
            if name not in ("key", "hand_side"):
                assert x[name].dims == array.metadata.dimension_names
                assert_array_equal(x[name].values, array[:], strict=True)
                compared.add(name)
    assert compared >= {"contact", "joints_2d", "intrinsics", "depth", "hand_mask"}


def test_dimensions_have_labels_and_fields_have_units(ds):
    x, sample = ds.to_xarray(), ds[3]
    assert x.rgb.dims == ("row", "y", "x", "channel")
    assert x.joints_3d.sel(joint="index_tip", xyz="z")[3, 0] == sample["joints_3d"][0, 8, 2]
    assert_array_equal(x.rgb[3].sel(channel="blue"), sample["rgb"][..., 2])
    assert (x.joints_3d.attrs["units"], x.joints_3d.attrs["frame"]) == ("m", "camera")
    assert x.contact.attrs["definition"] == ds.info.definitions["contact"]
    assert x.depth.dtype == np.uint16
    assert_allclose((x.depth * x.depth_scale)[3], sample["depth"] * sample["depth_scale"])


def test_a_selection_keeps_the_columns_to_group_by(ds):
    x = ds.select("contact", "split_s0").to_xarray(chunks=16)
    assert list(x.data_vars) == ["contact"]
    assert x.split_s0.values.tolist() == ds.frames["split_s0"].to_pylist()
    batch = ds.select("contact", "grasp_id", "subject").read(slice(None))
    for column in ("grasp_id", "subject"):
        means = x.contact.groupby(column).mean().compute()
        assert means[column].values.tolist() == sorted(set(batch[column]))
        for value in means[column].values:
            expected = np.nanmean(batch["contact"][batch[column] == value], axis=0, dtype=float)
            assert_allclose(means.sel({column: value}), expected, atol=1e-6)


@pytest.mark.parametrize("by", ["subject", "frame", "lighting"])
def test_group_mean_equals_groupby_with_empty_slots_and_nulls(toy_store, by):
    joints = hgn.open(toy_store).to_xarray(chunks=5).joints_3d
    means = group_mean(joints.transpose("xyz", ...), by)
    assert isinstance(means.data, da.Array)
    expected = joints.compute().groupby(by).mean(keep_attrs=True)
    xr.testing.assert_allclose(means.transpose(*expected.dims), expected)
    assert (means.name, means.attrs) == ("joints_3d", joints.attrs)
    assert group_mean(joints[:0], by).values.shape == (0, 2, 21, 3)
    with pytest.raises(hgn.HgnError, match=f"Cannot group by 'joint'.*{by}"):
        group_mean(joints, "joint")


def test_group_mean_does_not_drift_in_single_precision():
    tenths = np.full((200_000, 2), 0.1, np.float32)
    values = xr.DataArray(tenths, {"side": ("row", np.arange(len(tenths)) % 2)}, ("row", "uv"))
    assert_allclose(group_mean(values, "side"), float(tenths[0, 0]), rtol=1e-12)


def test_a_pasted_mask_brings_its_box(ds):
    x = ds.stream("full").select("hand_mask").to_xarray()
    assert list(x.data_vars) == ["hand_mask", "mask_box"]


def test_rows_are_found_by_key(ds):
    view = ds.split("s0", "train").select("joints_3d")
    keys = [source.keys_of(view)[row] for row in (9, 2, 9)]
    expected = view.read(keys)["joints_3d"]
    for x in (view.to_xarray(keys=keys), view.to_xarray().set_xindex("key").sel(key=keys)):
        assert x.key.values.tolist() == keys
        assert_array_equal(x.joints_3d, expected)
    assert view.to_xarray(keys=keys[0]).key.values.tolist() == keys[:1]
    with pytest.raises(KeyError, match="No row of this view"):
        ds.split("s0", "test").to_xarray(keys=keys)


def test_views_of_one_store_align_by_row(ds):
    view = ds.select("joints_2d")
    shift = view.stream("full")[4:].to_xarray().joints_2d - view[:6].to_xarray().joints_2d
    assert shift.row.values.tolist() == [4, 5]
    assert_allclose(shift[:, 0, 0], ds.select("image_box").read([4, 5])["image_box"][:, :2])


def test_a_field_that_some_rows_lack_is_left_out_or_an_error(partly_imaged):
    assert "rgb" not in partly_imaged.to_xarray()
    assert "rgb" in partly_imaged.where(subject=1).to_xarray()
    lacking = partly_imaged.where(subject=74)
    message = rf"{len(lacking)} of .* no 'rgb'.*{lacking[0]['key']}.*where\(has_rgb=True\)"
    with pytest.raises(hgn.HgnError, match=message):
        partly_imaged.select("rgb").to_xarray()


def test_images_of_different_sizes_are_padded_and_bring_their_sizes(toy_store):
    x = hgn.open(toy_store).stream("photo").select("rgb", "depth").to_xarray(chunks=5).compute()
    assert x.rgb.shape == (12, 11, 14, 3)
    assert "padding" in x.rgb.attrs
    for row, key in enumerate(x.key.values):
        width, height = x.image_box[row, 2:].values.astype(int)
        for name, kind in (("rgb", "colour"), ("depth", "depth")):
            image = toy.pixels(key)[kind]
            assert_array_equal(x[name][row, :height, :width], image)
            assert x[name][row].sum() == image.sum()


def test_images_of_free_size_that_agree_are_not_padded(toy_store):
    view = hgn.open(toy_store).stream("photo").select("depth")[::6]
    x = view.to_xarray()
    assert (list(x.data_vars), "padding" in x.depth.attrs) == (["depth"], False)
    assert_array_equal(x.depth, view.read(slice(None))["depth"])


def test_a_plugins_fields_empty_slots_and_nulls_are_kept(toy_store):
    view = hgn.open(toy_store).stream("patch")
    assert_holds(view.to_xarray(chunks=4), view.read(slice(None)))
    assert_holds(xr.open_dataset(toy_store, stream="patch"), view.read(slice(None)))
    assert view.to_xarray().grip_force.dims == ("row", "hand", "pad")


def test_an_empty_view_keeps_its_types_and_shapes(ds, toy_store):
    whole, empty = ds.to_xarray(), ds[:0].to_xarray().compute()
    for name, variable in whole.variables.items():
        assert empty[name].dtype == variable.dtype, name
    assert empty.sizes == {**whole.sizes, "row": 0}
    assert hgn.open(toy_store).stream("photo")[:0].to_xarray().rgb.values.shape == (0, 0, 0, 3)
    assert ds.to_xarray(keys=[]).sizes["row"] == 0


def test_chunks_are_sized_in_bytes_or_rows(ds):
    x = ds.to_xarray()
    assert (x.rgb.data.chunksize, x.contact.data.npartitions) == ((16, 480, 640, 3), 1)
    x = ds.to_xarray(chunks="2MB")
    assert (x.rgb.chunks[0][0], x.hand_mask.chunks[0][0]) == (2, 4)
    assert ds.to_xarray(chunks="1kB").rgb.chunks[0][0] == 1
    assert ds.to_xarray(chunks=5).chunks["row"][0] == 5
    assert ds.to_xarray(chunks=-1).chunks["row"] == (len(ds),)


@pytest.mark.parametrize("chunks", [0, -2, 1.5, "large", None, {"row": 3}])
def test_other_chunks_are_refused(ds, chunks):
    with pytest.raises(hgn.HgnError, match="give a number of rows"):
        ds.to_xarray(chunks=chunks)


def test_dask_names_repeat_and_follow_the_data(ds, store, tmp_path):
    def name(view, **options):
        return view.to_xarray(**options).joints_2d.data.name

    assert name(ds) == name(hgn.open(store)) == name(ds.select("joints_2d"))
    names = [name(view) for view in (ds, ds[:4], ds[1:5], ds.stream("full"))]
    names.append(name(ds, chunks=3))
    for key in ("p2/lift/cam/8", "p2/lift/cam/9"):
        names.append(name(hgn.open(toy.make_store(tmp_path / "same", [key], images=False))))
        shutil.rmtree(tmp_path / "same")
    assert len(set(names)) == len(names)


def test_building_needs_no_image_or_label_file(own_store):
    for folder in own_store.glob("parts/*/*/"):
        shutil.rmtree(folder)
    for x in (hgn.open(own_store).to_xarray(), xr.open_dataset(own_store, chunks={})):
        assert "joints_3d" in repr(x)
        for name in ("rgb", "depth", "contact"):
            with pytest.raises(hgn.CorruptStoreError, match="it is missing"):
                x[name][0].compute()


@pytest.mark.parametrize("through", ["to_xarray", "backend", "chunked backend"])
def test_computing_reads_only_the_rows_and_fields_asked_for(ds, store, rows_read, through):
    chunks = {} if through == "chunked backend" else None
    x = ds.to_xarray() if through == "to_xarray" else xr.open_dataset(store, chunks=chunks)
    assert not rows_read
    x.rgb.isel(row=21).compute()
    x.contact[3:7].compute()
    x[["depth", "joints_3d"]].isel(row=-1).compute()
    assert rows_read == {"rgb": 1, "contact": 4, "depth": 1, "joints_3d": 1}


def test_the_graph_holds_no_data_that_was_read(ds):
    contact = ds.to_xarray().contact.data
    values = contact.compute()
    assert len(pickle.dumps(contact)) < len(pickle.dumps(ds)) + 5000
    assert_array_equal(pickle.loads(pickle.dumps(contact)).compute(), values)


def test_it_runs_on_a_cluster(ds, store):
    view = ds.split("s0", "train")
    x, backend = view.to_xarray(chunks=8), xr.open_dataset(store, chunks={})
    work = (
        x.contact.groupby("grasp_id").mean(),
        group_mean(x.contact, "grasp_id"),
        x.rgb[:10],
        backend.joints_3d,
        view.to_dask_frame().groupby("subject").frame.sum(),
    )
    expected = [each.compute(scheduler="sync") for each in work]
    options = {"threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        results = [each.compute() for each in work]
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(executed.values())
    for result, wanted in zip(results, expected, strict=True):
        assert result.equals(wanted)


def test_the_backend_gives_the_same_dataset_without_dask(ds, store):
    images = [name for name, field in ds.fields.items() if field.is_image]
    options = {"protocol": "s0", "split": "test", "stream": "full", "drop_variables": images}
    x = xr.open_dataset(store, engine="hgn", **options)
    assert not dask.is_dask_collection(x)
    expected = ds.split("s0", "test").stream("full").to_xarray()
    expected = expected.drop_vars([*images, "channel"], errors="ignore")
    xr.testing.assert_identical(x, expected)
    xr.testing.assert_identical(xr.open_dataset(store, chunks={}, **options), expected)


def test_the_backend_takes_any_index(ds, store, rows_read):
    x = xr.open_dataset(store, engine="hgn")
    corners = x.rgb.isel(row=[40, 2, 40], y=[5, 1], x=7, channel=slice(None, None, -1)).values
    assert rows_read["rgb"] <= 3
    rgb = ds.select("rgb").read([40, 2, 40])["rgb"]
    assert_array_equal(corners, rgb[:, [5, 1], 7, ::-1])
    joints = ds.select("joints_3d").read(slice(None))["joints_3d"]
    assert_array_equal(x.joints_3d[::-5], joints[::-5])
    points = {"row": xr.Variable("point", [8, 3]), "joint": xr.Variable("point", [0, 20])}
    assert_array_equal(x.joints_3d.isel(hand=0, **points), joints[[8, 3], 0, [0, 20]])
    assert x.key[5].item() == ds[5]["key"]


def test_the_backend_prefers_the_same_chunks(ds, store):
    x = xr.open_dataset(store, engine="hgn", chunks={}, drop_variables="depth")
    assert "depth" not in x
    assert x.rgb.chunks == ds.to_xarray().rgb.chunks


def test_the_backend_opens_a_url_with_its_options(ds, store):
    options = {"target_protocol": "file", "fo": str(store)}
    assert fsspec.filesystem("dir", **options).exists("manifest.json")
    x = xr.open_dataset("dir://", engine="hgn", storage_options=options)
    assert_array_equal(x.depth[2], ds[2]["depth"])


def test_the_backend_recognises_only_stores(store, tmp_path):
    backend = xr.backends.list_engines()["hgn"]
    assert backend.guess_can_open(store)
    assert backend.guess_can_open(f"file://{store}")
    (tmp_path / "manifest.json").write_text("{}")
    group = next(store.glob("parts/*/labels-*.zarr"))
    for other in (tmp_path, tmp_path / "absent", group, "memory://store", b"bytes", {}):
        assert not backend.guess_can_open(other)
    with pytest.raises(hgn.HgnError, match="together"):
        xr.open_dataset(store, split="train")


def test_importing_the_backend_imports_no_reader():
    code = (
        "import sys, xarray; before = set(sys.modules); import hograspnet_io.lazy.backend; "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before}); "
        "assert 'hograspnet_io.dataset' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["hograspnet_io"]
