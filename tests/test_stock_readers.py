"""Stock xarray, pyarrow and DuckDB read a store where our packages cannot be imported."""

import pickle
import shutil
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hograspnet_io
from hgn_converters import convert
from support import source_zips as source
from support import toy_dataset as toy
from support.command import hgn

READ_EVERYTHING = """
import pickle, sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["hograspnet_io", "hgn_schemas", "hgn_converters"]))
import duckdb, pyarrow.ipc, pyarrow.parquet, xarray

found = {}
for path in sorted(Path(sys.argv[1]).rglob("*")):
    if path.suffix == ".zarr":
        group = xarray.open_zarr(path)
        assert list(group.coords) == ["key"]
        found[path] = {name: (each.dims, each.values) for name, each in group.variables.items()}
    elif path.suffix in (".parquet", ".arrow"):
        if path.suffix == ".parquet":
            table, relation = pyarrow.parquet.read_table(path), duckdb.read_parquet(str(path))
        else:
            table = pyarrow.ipc.open_file(path).read_all()
            relation = duckdb.from_arrow(table)
        table.validate(full=True)
        found[path] = table.to_pylist()
        assert pyarrow.table(relation).to_pylist() == found[path], path
pickle.dump(found, sys.stdout.buffer)
"""


@pytest.fixture(scope="module", params=["hograspnet", "toy"])
def read(request, capture, tmp_path_factory):
    """A store, and what stock tools found in each of its groups and tables."""
    store = tmp_path_factory.mktemp("stock")
    if request.param == "toy":
        toy.make_store(store)
    else:
        shared = sorted(capture.glob("HOGraspNet_*"))
        convert([*source.archives(capture, 1, 1, 2, 3, 4), *shared], store, workers=1)
    assert hgn("split", store, "mine", "--ratios", "2,1,1").code == hgn("gc", store).code == 0
    command = [sys.executable, "-W", "error::UserWarning", "-c", READ_EVERYTHING, store]
    done = subprocess.run(command, capture_output=True, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    yield store, pickle.loads(done.stdout)
    shutil.rmtree(store)


def matching(read, pattern):
    store, found = read
    paths = sorted(store.glob(pattern))
    assert paths, pattern
    return [found[path] for path in paths]


def test_xarray_reads_the_labels(read):
    ds = hograspnet_io.open(read[0])
    ds = ds.stream(next(stream.name for stream in ds.info.streams if not stream.within))
    declared = {name for name, field in ds.fields.items() if field.storage == "array"}
    for group in matching(read, "parts/*/labels-*.zarr"):
        assert set(group) == {"key", *declared}
        ours = ds.select(*declared).read(group["key"][1].tolist())
        for name in declared:
            dims, values = group[name]
            if categories := ds.fields[name].categories:
                values = np.array(categories)[values]
            assert dims == ("row", *ds.fields[name].dims)
            assert_array_equal(values, ours[name][tuple(map(slice, values.shape))], strict=True)


def test_xarray_reads_depth_and_masks(read):
    ds = hograspnet_io.open(read[0])
    images = {path: group for path, group in read[1].items() if path.match("*_*.zarr")}
    assert images
    for path, group in images.items():
        stream, _, name = path.name.partition("-")[0].partition("_")
        ours = ds.stream(stream).select(name).read(group["key"][1].tolist())[name]
        assert group[name][0] == ("row", "y", "x")
        assert_array_equal(group[name][1], ours, strict=True)


def test_arrow_files_hold_the_colour_images(read):
    ds = hograspnet_io.open(read[0])
    rows = [row for shard in matching(read, "parts/*/*_rgb-*/*.arrow") for row in shard]
    streams = [
        stream
        for stream in ("crop", "full", "photo")
        if f"has_{stream}_rgb" in ds.frames.column_names
    ]
    expected = [
        (key, ds.stream(stream).encoded(key))
        for stream, key in product(streams, source.keys_of(ds))
    ]
    assert sorted((row["key"], row["data"]) for row in rows) == sorted(expected)


def test_parquet_holds_the_frames_subjects_splits_and_meshes(read):
    ds = hograspnet_io.open(read[0])
    frames = {row["key"]: row for row in ds.frames.to_pylist()}
    stored = [row for table in matching(read, "parts/*/frames-*.parquet") for row in table]
    assert len(stored) == len(frames)
    assert all(row.items() <= frames[row["key"]].items() for row in stored)
    assert matching(read, "shared/subjects-*.parquet") == [ds.subjects.to_pylist()]
    (members,) = matching(read, "splits/mine-*.parquet")
    tested = {row["key"] for row in members if row["split"] == "test"}
    assert tested == set(source.keys_of(ds.split("mine", "test")))
    for mesh in matching(read, "shared/objects-*.parquet")[0]:
        assert_array_equal(mesh["vertices"], ds.mesh(mesh["name"]).vertices)
        assert_array_equal(mesh["faces"], ds.mesh(mesh["name"]).faces)
