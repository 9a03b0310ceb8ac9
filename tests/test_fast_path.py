"""Direct reads equal stock Zarr's and whole decodes, and touch only what was selected."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

import hograspnet_io as hgn
from hgn_schemas.fields import FIELDS, fill_value
from hgn_schemas.manifest import files_in
from hograspnet_io.store import labels
from hograspnet_io.store.files import MAX_OPEN_FILES, StoreFiles
from hograspnet_io.store.image_codecs import EncodedImage, decode_image
from hograspnet_io.torch import Augment
from support import coded_dataset as coded
from support.batches import everything

# One subject has a single hand slot, and one has enough rows for several image shards.
KEYS = [
    *coded.KEYS[::3],
    *(f"p6/lift/top/{frame}" for frame in (1, 2, 4)),
    *(f"p7/lift/top/{frame}" for frame in range(70)),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Several chunks to each array, without thousands of rows.
        patch.setattr(labels, "CHUNK_BYTES", 2000)
        return coded.make_store(tmp_path_factory.mktemp("parts"), KEYS)


@pytest.fixture(scope="module")
def by_zarr(folder):
    rows = {}
    for path in folder.glob("parts/**/*.zarr"):
        arrays = {name: array[:] for name, array in zarr.open_group(path, mode="r").arrays()}
        for number, key in enumerate(arrays.pop("key").tolist()):
            rows.setdefault(key, {}).update({name: each[number] for name, each in arrays.items()})
    return rows


def assert_as_zarr_reads_it(name, ours, theirs):
    field = FIELDS[name]
    wide = np.full(ours.shape, fill_value(field), theirs.dtype)
    wide[tuple(map(slice, theirs.shape))] = theirs
    truth = np.array(field.categories)[wide] if field.categories else wide
    assert_array_equal(ours, truth, name, strict=True)


def test_single_rows_equal_zarrs(folder, by_zarr):
    ds = hgn.open(folder)
    assert len(ds) == len(by_zarr) == len(KEYS)
    for row in ds:
        assert by_zarr[row["key"]].keys() >= {"depth", "hand_mask", "object_mask", "joints_3d"}
        for name, values in by_zarr[row["key"]].items():
            assert_as_zarr_reads_it(name, row[name], values)


@settings(max_examples=20)
@given(
    st.lists(st.lists(st.integers(0, len(KEYS) - 1), min_size=1, max_size=25), max_size=3),
    st.booleans(),
)
def test_scattered_rows_equal_zarrs(folder, by_zarr, reads, with_narrow_part):
    ds = hgn.open(folder)
    ds = ds if with_narrow_part else ds.where(subject=[1, 2, 3, 4, 5, 7])
    frames = ds.frames.to_pylist()
    for rows in (*reads, range(len(ds) - 1, -1, -6)):
        rows = [row % len(ds) for row in rows]
        batch = ds.read(rows)
        for name in batch.keys() & frames[0].keys():
            assert batch[name].tolist() == [frames[row][name] for row in rows]
        for place, key in enumerate(batch["key"]):
            for name, values in by_zarr[key].items():
                assert_as_zarr_reads_it(name, batch[name][place], values)


def test_a_batch_can_be_changed_without_changing_the_next(folder):
    view = hgn.open(folder).select("joints_3d", "frame", "image_box")
    rows = np.arange(0, len(view), 5)
    truth = {name: values.copy() for name, values in view.read(rows).items()}
    for values in (*view.read(rows).values(), *view.read([0, 1]).values(), view[0]["joints_3d"]):
        values[...] = 0
    for name, values in view.read(rows).items():
        assert_array_equal(values, truth[name])


@pytest.fixture
def touched(monkeypatch):
    """The paths of the files that are read from now on."""
    paths = []
    for method in ("read", "map", "read_ranges"):

        def counted(self, file, *arguments, inner=getattr(StoreFiles, method), **options):  # noqa: B008
            paths.append(file.path)
            return inner(self, file, *arguments, **options)

        monkeypatch.setattr(StoreFiles, method, counted)
    return paths


def fields_in(ds, paths):
    """Name the (part, field) of each of these files that belongs to one field."""
    owners = {}
    for part in ds.store.manifest.parts:
        arrays = [item for group in part.labels for item in group.arrays.items()]
        for name, entry in (*arrays, *((column.field, column) for column in part.images)):
            owners |= {file.path: (part.name, name) for file in files_in(entry)}
    return {owners[path] for path in paths if path in owners}


@pytest.mark.parametrize("names", [("mano_pose",), ("depth", "joints_3d"), ("rgb",), ("frame",)])
@pytest.mark.parametrize(
    "read",
    [lambda view: view[0], lambda view: view.read([2, 0]), lambda view: view.to_torch()[0]],
    ids=["row", "rows", "torch"],
)
def test_only_the_selected_fields_of_the_chosen_parts_are_read(folder, touched, names, read):
    ds = hgn.open(folder)
    view = ds.split("tasks", "train").where(subject="p3").select(*names)
    assert not fields_in(ds, touched)
    read(view)
    assert fields_in(ds, touched) == {("p3", name) for name in names if name != "frame"}


def test_a_crop_reads_only_the_labels_that_place_it(folder, touched):
    ds = hgn.open(folder)
    everything(ds.select("rgb").to_torch(16, augment=True))
    assert {name for _, name in fields_in(ds, touched)} == {"rgb", "joints_2d", "intrinsics"}


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="no list of descriptors")
def test_open_files_stay_bounded(folder):
    before, views = len(os.listdir("/proc/self/fd")), [hgn.open(folder) for _ in range(12)]
    for view in views:
        view.read(slice(None, None, 3))
    shards = sum(len(c.shards) for part in views[0].store.manifest.parts for c in part.images)
    assert shards * len(views) > 2 * MAX_OPEN_FILES
    assert len(os.listdir("/proc/self/fd")) <= before + MAX_OPEN_FILES


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"subsampling": "4:2:0"}),
        ("RGB", {"subsampling": "4:2:2"}),
        ("RGB", {"subsampling": "4:4:4", "optimize": True}),
        ("L", {}),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_rows": 1}),
        ("RGB", {"restart_marker_blocks": 3, "comment": b"\xff\xc0 is no frame header here"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("size", [(64, 96), (53, 75)], ids=str)
def test_the_top_of_a_jpeg_is_exactly_that_of_the_whole(mode, options, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG", quality=90, **options)
    whole, image = simplejpeg.decode_jpeg(file.getvalue()), EncodedImage(file.getvalue(), *size)
    for rows in range(1, size[1] + 2):
        assert_array_equal(decode_image(FIELDS["rgb"], image, rows=rows)[:rows], whole[:rows])


@pytest.mark.parametrize(("stream", "crop"), [("crop", 24), ("crop", 300), ("full", 50)])
def test_crops_are_the_same_as_from_whole_decodes(store, monkeypatch, stream, crop):
    view = hgn.open(store).stream(stream).select("rgb", "depth")[::4]
    dataset = view.to_torch(crop, augment=Augment(rotation_degrees=180), padding=1)
    partial = everything(dataset)
    monkeypatch.setattr(
        "hograspnet_io.loading.pixels.rows_needed", lambda moves, size: [1 << 20] * len(moves)
    )
    for name, values in everything(dataset).items():
        assert_array_equal(partial[name], values, name)
