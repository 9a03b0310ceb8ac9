"""Views and windows, against a search of the frames table."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io as hgn
from hograspnet_io.torch import Augment
from support import coded_dataset as coded
from support import toy_dataset as toy
from support.batches import assert_same, everything

NARROWINGS = st.sampled_from(
    [
        lambda ds: ds,
        lambda ds: ds.split("tasks", "train"),
        lambda ds: ds.split("tasks", "test").where(camera=["top", "right"]),
        lambda ds: ds.where(frame=[5, 7, 9, 10, 11]),
        lambda ds: ds.where(hand_side="left"),
        lambda ds: ds[3::2],
        lambda ds: ds[:0],
    ]
)


@pytest.fixture(scope="module")
def ds():
    return coded.opened()


def keys_by_identity(view):
    return {(r["sequence"], r["camera"], r["frame"]): r["key"] for r in view.frames.to_pylist()}


def searched_windows(view, length, step, stride):
    keys, windows, last = keys_by_identity(view), [], {}
    for take, camera, frame in sorted(keys):
        members = [keys.get((take, camera, frame + n * step)) for n in range(length)]
        if all(members):
            origin, previous = last.get((take, camera), (None, -np.inf))
            origin = origin if frame - previous <= step else frame
            last[take, camera] = origin, frame
            windows += [members] * ((frame - origin) % stride == 0)
    return windows


@given(NARROWINGS)
def test_views_hold_each_row_once_under_its_camera(ds, narrow):
    view = narrow(ds).select("key")
    keys, views = keys_by_identity(view), view.views()
    assert views.cameras == ("left", "right", "top")
    instants = sorted({(take, frame) for take, _, frame in keys})
    truth = [[keys.get((take, name, frame)) for name in views.cameras] for take, frame in instants]
    found = views.read(slice(None))
    assert found["key"].tolist() == truth
    assert found["view_valid"].tolist() == [list(map(bool, each)) for each in truth]


@given(NARROWINGS, st.integers(1, 9), st.integers(1, 3), st.integers(1, 4))
def test_windows_are_those_that_a_search_finds(ds, narrow, length, step, stride):
    view = narrow(ds).select("key")
    found = view.windows(length, step=step, stride=stride).read(slice(None))["key"]
    assert found.shape[1] == length
    assert sorted(found.tolist()) == sorted(searched_windows(view, length, step, stride))


def test_a_stride_starts_again_after_a_gap(tmp_path):
    keys = [f"p1/lift/top/{frame}" for frame in (0, 1, 2, 3, 4, 7, 8, 9, 10)]
    view = hgn.open(coded.make_store(tmp_path, keys)).select("frame")
    found = view.windows(2, stride=2).read(slice(None))["frame"]
    assert found.tolist() == [[0, 1], [2, 3], [7, 8], [9, 10]]


def test_a_held_out_camera_is_never_a_view_of_training(store):
    train = hgn.open(store).split("s2", "train").select("key", "camera")
    batch = everything(train.views().to_torch())
    assert sorted(batch["key"][batch["view_valid"]]) == sorted(train.frames["key"].to_pylist())
    assert not batch["view_valid"][:, train.views().cameras.index("sub3")].any()


def test_members_are_the_rows_themselves_and_missing_ones_are_blank(ds):
    views = ds.where(subject="p2").views()
    tensors = everything(views.to_torch())
    for number, sample in enumerate(views):
        for place, key in enumerate(sample["key"]):
            if key:
                for name, values in ds[key].items():
                    assert_array_equal(sample[name][place], values, name)
                assert_array_equal(tensors["rgb"][number, place], ds[key]["rgb"])
                continue
            for found in (sample, {name: values[number] for name, values in tensors.items()}):
                assert np.isnan(found["joints_3d"][place]).all()
                for name in ("rgb", "depth", "hand_mask", "hand_valid", "view_valid"):
                    assert not found[name][place].any()


def test_read_takes_positions_and_masks(ds):
    windows = ds.select("key").windows(3)
    mask = np.arange(len(windows)) % 4 == 2
    assert_same(windows.read(mask), windows.read(np.flatnonzero(mask)))
    assert windows.read([])["key"].shape == (0, 3)
    assert_same(pickle.loads(pickle.dumps(windows))[-1], windows[len(windows) - 1])


def test_the_members_of_a_sample_share_one_augmentation(ds):
    augment = Augment(rotation_degrees=180, flip=0.5)
    windows = ds.where(hand_valid=True).select("joints_3d", "camera_from_world").windows(3)
    new, old = everything(windows.to_torch(32, augment=augment)), windows.read(slice(None))
    change = new["camera_from_world"] @ np.linalg.inv(old["camera_from_world"])
    assert_allclose(change, change[:, [0, 0, 0]], atol=1e-5)
    assert len(np.unique(change[:, 0, 0, 0].round(5))) == len(windows)


def test_windows_need_no_camera_column_and_views_do(tmp_path):
    view = hgn.open(toy.make_store(tmp_path)).stream("photo").select("key", "rgb")
    windows = view.windows(3)
    assert sorted(windows.read(slice(None))["key"].ravel()) == sorted(toy.KEYS)
    for key, image in zip(windows[0]["key"], windows[0]["rgb"], strict=True):
        assert_array_equal(image, toy.pixels(key)["colour"])
    with pytest.raises(hgn.HgnError, match="every row's camera"):
        view.views()


def test_rows_that_claim_one_place_are_refused(tmp_path):
    keys = ["p1/lift/top/5", "p2/lift/top/5"]
    view = hgn.open(coded.make_store(tmp_path, keys, lambda row: row | {"sequence": "lift"}))
    for group in (view.views, lambda: view.windows(1)):
        with pytest.raises(hgn.HgnError, match="same sequence, camera and frame"):
            group()


def test_an_empty_window_is_refused(ds):
    with pytest.raises(hgn.HgnError, match="1 or more"):
        ds.windows(0)
