import pickle

import pyarrow as pa
import pytest

import hograspnet_io as hgn
from hgn_converters import convert
from hograspnet_io.store.part import PartReader
from support import source_zips as source
from support import toy_dataset as toy


@pytest.fixture
def ds(store):
    return hgn.open(store)


def assert_is_the_frames_table(view):
    lazy = view.to_dask_frame()
    frame = lazy.compute()
    assert frame.dtypes.to_dict() == lazy.dtypes.to_dict()
    assert frame.index.tolist() == view.store_rows.tolist()
    assert list(frame.columns) == view.frames.column_names
    table = pa.Table.from_pandas(frame, preserve_index=False)
    assert table.to_pylist() == view.frames.to_pylist()


def test_it_equals_the_frames_table_of_any_view(ds):
    train = ds.split("s0", "train").where(camera="mas").select("rgb")
    for view in (ds, train, ds.stream("full")[5::7], ds.where(subject=74), ds[-1:], ds[:0]):
        assert_is_the_frames_table(view)


def test_nulls_and_columns_that_a_part_lacks(capture, tmp_path):
    archives = [*source.archives(capture, 1, 2), *source.archives(capture, 74, 2, 4)]
    convert(archives, tmp_path / "partly", workers=1)
    partly = hgn.open(tmp_path / "partly")
    assert set(partly.frames["has_rgb"].to_pylist()) == {False, True}
    assert_is_the_frames_table(partly)
    assert_is_the_frames_table(hgn.open(toy.make_store(tmp_path / "toy")))


def test_a_partition_is_a_part_and_rows_are_found_by_position(ds):
    frame = ds[1:].to_dask_frame()
    assert frame.divisions == (1, *ds.store.starts[1:-1], len(ds) - 1)
    assert frame.loc[50].key.compute().tolist() == [ds[50]["key"]]
    assert len(frame) == len(ds) - 1


def test_only_the_columns_and_parts_in_use_are_decoded(ds, monkeypatch):
    decoded, column = set(), PartReader.column

    def counting(part, name):
        decoded.add((part.entry.name, name))
        return column(part, name)

    monkeypatch.setattr(PartReader, "column", counting)
    frame = ds.where(subject=74).to_dask_frame()
    decoded.clear()
    counts = frame[frame.camera == "mas"].groupby("grasp_id").frame.count().compute()
    assert decoded == {("S74", "camera"), ("S74", "grasp_id"), ("S74", "frame")}
    assert counts.sum() == len(ds.where(subject=74, camera="mas"))


def test_names_repeat_and_follow_the_view(ds, store):
    assert ds.to_dask_frame()._name == hgn.open(store).to_dask_frame()._name
    views = (ds, ds[:4], ds[1:5], ds.stream("full"))
    assert len({view.to_dask_frame()._name for view in views}) == len(views)


def test_it_pickles_with_one_copy_of_the_view(ds):
    frame = ds.to_dask_frame()
    frame.compute()
    assert len(pickle.dumps(frame)) < len(pickle.dumps(ds)) + 15_000
    assert pickle.loads(pickle.dumps(frame)).compute().equals(frame.compute())
