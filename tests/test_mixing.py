"""Mixing stores, and balancing by a column."""

from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader

import hograspnet_io as hgn
from hograspnet_io.torch import Augment, Loader, mix
from support import coded_dataset as coded
from support.batches import assert_same, everything, keys_in


@pytest.fixture(scope="module")
def ds():
    return coded.opened()


def keys_of(view):
    return view.frames["key"].to_pylist()


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0.2, 5)), min_size=1, max_size=3))
def test_weights_are_shares_and_no_sample_is_left_out(ds, sources):
    views = [ds[40 * n : 40 * n + size].select("key") for n, (size, _) in enumerate(sources)]
    weights = np.array([weight for _, weight in sources])
    batch = everything(mix([view.to_torch() for view in views], weights))
    counts = np.bincount(batch["source"])
    assert abs(counts - weights / weights.sum() * counts.sum()).max() < 1.5
    assert any(counts == [size for size, _ in sources])
    for number, view in enumerate(views):
        seen = Counter(batch["key"][batch["source"] == number])
        assert seen.keys() == set(keys_of(view))
        assert max(seen.values()) - min(seen.values()) <= 1


def test_with_no_weights_each_sample_comes_once(ds):
    one, two, three = (view.select("key") for view in (ds[:3], ds[50:55], ds[-2:]))
    batch = everything(mix([mix([one.to_torch(), two.to_torch()]), three.to_torch()]))
    assert batch["key"].tolist() == keys_of(one) + keys_of(two) + keys_of(three)
    assert batch["source"].tolist() == [0] * 3 + [1] * 5 + [2] * 2


def test_narrower_stores_are_padded_as_unknown(ds, store):
    names = ("key", "rgb", "depth", "joints_3d", "hand_valid", "hand_side")
    parts = [view.select(*names).to_torch(24, points=4) for view in (hgn.open(store)[:3], ds[:4])]
    narrow, wide = map(everything, parts)
    batch = everything(mix(parts))
    for name in wide:
        assert_array_equal(batch[name][3:], wide[name], name)
        assert_array_equal(batch[name][tuple(map(slice, narrow[name].shape))], narrow[name], name)
    assert np.isnan(batch["joints_3d"][:3, 1]).all()
    assert not batch["hand_valid"][:3, 1].any()
    assert not batch["hand_side"][:3, 1].any()
    assert mix(parts)[0]["joints_3d"].shape == (2, 21, 3)


def test_a_flipped_row_says_so_beside_a_plain_dataset(ds):
    view = ds[:2].select("joints_3d")
    batch = everything(mix([view.to_torch(16), view.to_torch(16, augment=Augment(flip=1))]))
    assert batch["mirrored"].tolist() == [False, False, True, True]


def test_a_partly_known_mask_says_so_beside_a_whole_one(store):
    view = hgn.open(store)[:1].select("hand_mask")
    parts = [view.stream(name).to_torch(32, padding=9) for name in ("full", "crop")]
    known = everything(mix(parts))["mask_known"]
    assert_array_equal(known[0], parts[0][0]["mask_known"])
    assert not known[0].all()
    assert known[1, 16, 16]


def test_mixed_views_keep_their_missing_cameras(ds):
    parts = [
        ds.where(subject=name).select("key", "rgb").views().to_torch(8) for name in ("p1", "p2")
    ]
    batch, each = everything(mix(parts)), [everything(part) for part in parts]
    for name in each[0]:
        assert_array_equal(batch[name], np.concatenate([own[name] for own in each]), name)


def test_what_does_not_match_is_refused(ds, store):
    other, keys = hgn.open(store), ds.select("key")
    for datasets, weights, message in [
        ([ds.to_torch(32), other.to_torch(32)], None, "different hand models"),
        ([ds.to_torch(32), ds.to_torch(64)], None, "same crop="),
        ([ds.select("distortion").to_torch(), other.to_torch()], None, "distortion is selected"),
        ([keys.to_torch(), keys.views().to_torch()], None, "cannot mix"),
        ([keys.to_torch(), keys[:0].to_torch()], None, "none of them empty"),
        ([keys.to_torch()] * 2, [1, 0], "weight above 0"),
        ([keys.to_torch()] * 2, [1], "weight above 0"),
    ]:
        with pytest.raises(hgn.HgnError, match=message):
            mix(datasets, weights)


def test_classes_that_are_numbered_differently_are_refused(tmp_path, monkeypatch):
    kinds = coded.Coded.image_kinds | {
        "held": coded.ImageKind("photo", coded.standard_fields("segmentation"))
    }
    monkeypatch.setattr(coded.Coded, "image_kinds", kinds)
    info, datasets = coded.Coded().describe(), []
    for meaning in ("255 is the hand.", "255 is the object."):
        own = msgspec.structs.replace(info, definitions={"segmentation": meaning})
        monkeypatch.setattr(coded.Coded, "describe", lambda *_, own=own, **__: own)
        datasets.append(hgn.open(coded.make_store(tmp_path / meaning, coded.KEYS[:1])).to_torch())
    assert len(mix([datasets[0]] * 2)) == 2
    with pytest.raises(hgn.HgnError, match="segmentation is numbered differently"):
        mix(datasets)


@pytest.mark.parametrize("column", ["grasp_id", "camera"])
def test_balancing_evens_out_a_column_inside_the_split(ds, column):
    train = ds.split("tasks", "train").select("key", column)
    sizes = Counter(train.frames[column].to_pylist())
    assert len(set(sizes.values())) > 1
    dataset = train.to_torch().balanced(column)
    batch = everything(dataset)
    assert Counter(batch[column].tolist()) == dict.fromkeys(sizes, max(sizes.values()))
    assert (
        set(batch["key"])
        == set(keys_in(DataLoader(dataset, 5, shuffle=True)))
        == set(keys_of(train))
    )


def test_the_extra_repeats_move_and_get_their_own_augmentation(ds):
    dataset = ds.select("key").to_torch(16, augment=True).balanced("grasp_id")
    loader = Loader(dataset, len(dataset))
    (first,), (second,) = loader, loader
    assert Counter(first["key"]) != Counter(second["key"])
    assert len(first["image_from_stream"].unique(dim=0)) == len(dataset)
    loader.set_epoch(0)
    assert_same(next(iter(loader)), first)


def test_views_are_balanced_by_the_rows_that_they_have(ds):
    batch = everything(ds.select("grasp_id").views().to_torch().balanced("grasp_id"))
    counts = Counter(batch["grasp_id"].max(axis=1).tolist())
    assert counts.keys() == {2, 7, 16}
    assert len(set(counts.values())) == 1


def test_balancing_needs_a_column_and_comes_before_mixing(ds):
    with pytest.raises(hgn.HgnError, match="colour"):
        ds.to_torch().balanced("colour")
    with pytest.raises(hgn.HgnError, match="before mixing"):
        mix([ds.to_torch()] * 2).balanced("camera")
