"""`to_torch` under PyTorch's own DataLoader."""

import pickle

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate

import hograspnet_io as hgn
from hograspnet_io.torch import Chunks
from support import coded_dataset as coded
from support import toy_dataset as toy
from support.batches import assert_same, everything, keys_in
from support.hograspnet_files import View, write_download
from support.manual import run_examples


@pytest.fixture(scope="module")
def ds():
    return coded.opened()[::9]


def test_a_batch_holds_the_stored_rows(store):
    view = hgn.open(store)[::11]
    (batch,) = DataLoader(view.to_torch(), batch_size=len(view))
    stored = view.read(slice(None))
    assert list(batch) == list(stored)
    depth = stored["depth"] * stored["depth_scale"][:, None, None]
    special = {
        "rgb": stored["rgb"].transpose(0, 3, 1, 2),
        "rgb_augmented": stored["rgb_augmented"].transpose(0, 3, 1, 2),
        "depth_scale": np.ones(len(view), np.float32),
        "hand_mask": stored["hand_mask"] > 0,
        "object_mask": stored["object_mask"] > 0,
        "hand_side": np.full((len(view), 1), 2, np.uint8),
    }
    assert_allclose(batch.pop("depth"), depth.astype(np.float32), rtol=1e-6, strict=True)
    for name, values in batch.items():
        truth = special.get(name, stored[name])
        if truth.dtype == object:
            assert values == truth.tolist()
        else:
            dtype = {"f": np.float32, "i": np.int64}.get(truth.dtype.kind, truth.dtype)
            assert_array_equal(values.numpy(), truth.astype(dtype), name, strict=True)


def test_normalizing_gives_the_usual_numbers(ds):
    unit = ds.read(slice(None))["rgb"] / 255
    imagenet = (unit - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    for how, truth in (("unit", unit), ("imagenet", imagenet)):
        assert_allclose(everything(ds.to_torch(normalize=how))["rgb"], truth, atol=1e-6)


def test_every_way_of_collating_agrees(ds):
    dataset, order = ds.to_torch(32, points=7), [5, 0, 5, 3]
    truth = default_collate([dataset[index] for index in order])
    ways = [
        DataLoader(dataset, 4, sampler=order),
        DataLoader(dataset, 4, sampler=order, collate_fn=lambda s: default_collate(list(s))),
        DataLoader(
            dataset, 4, sampler=order, collate_fn=lambda s: default_collate([*map(dict, s)])
        ),
        DataLoader(Subset(dataset, order), 4),
        DataLoader(
            ConcatDataset([ds[:4].to_torch(32, points=7), Subset(dataset, range(4, 9))]),
            4,
            sampler=order,
        ),
    ]
    for loader in ways:
        assert_same(next(iter(loader)), truth)


def test_a_collate_fn_can_drop_samples(ds):
    def with_two_hands(samples):
        return default_collate([sample for sample in samples if sample["hand_valid"].all()])

    (batch,) = DataLoader(ds.to_torch(16), len(ds), collate_fn=with_two_hands)
    assert batch["key"] == [row["key"] for row in ds if row["hand_valid"].all()]


def test_a_collate_fn_can_change_samples(ds):
    def relative(samples):
        for sample in samples:
            sample["joints_3d"] = sample["joints_3d"] - sample["joints_3d"][:, :1]
        return default_collate(samples)

    (batch,) = DataLoader(ds.where(hand_valid=True).to_torch(16), len(ds), collate_fn=relative)
    assert not batch["joints_3d"][:, 0, 0].any()


def test_text_keeps_its_layout_through_concat_dataset(tmp_path):
    windows = coded.opened().select("key", "frame").windows(2).to_torch()
    nulls = hgn.open(toy.make_store(tmp_path, images=False)).select("lighting").to_torch()
    for dataset in (windows, nulls):
        ours, theirs = (next(iter(DataLoader(d, 12))) for d in (dataset, ConcatDataset([dataset])))
        assert_same(theirs, ours)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_give_what_the_main_process_gives(ds, context):
    dataset = ds.to_torch(32, points=7)
    truth = list(DataLoader(dataset, 5))
    loader = DataLoader(dataset, 5, num_workers=1, multiprocessing_context=context)
    for ours, theirs in zip(list(loader), truth, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_augmentation_is_always_new_and_follows_torchs_seed(ds, workers, persistent):
    dataset = ds.select("joints_2d").to_torch(32, augment=True)

    def two_epochs(seed):
        torch.manual_seed(seed)
        options = {"num_workers": workers, "persistent_workers": persistent}
        loader = DataLoader(dataset, 1, sampler=[0] * 4, **options)
        return torch.cat([batch["image_from_stream"] for _ in range(2) for batch in loader])

    first = two_epochs(1)
    assert torch.equal(two_epochs(1), first)
    assert len(torch.cat([first, two_epochs(2)]).unique(dim=0)) == 16


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_the_chunked_iterable_gives_each_sample_once_in_a_new_order(workers, persistent):
    dataset = coded.opened().to_torch(16, points=3)
    truth = next(iter(DataLoader(dataset, len(dataset))))
    samples = dataset.chunked(chunks=Chunks(megabytes=0.1, shuffled=2))
    loader = DataLoader(samples, 25, num_workers=workers, persistent_workers=persistent)
    first, second = list(loader), list(loader)
    assert keys_in(first) != keys_in(second)
    assert sorted(keys_in(first)) == sorted(keys_in(second)) == sorted(truth["key"])
    for batch in first:
        rows = [truth["key"].index(key) for key in batch["key"]]
        assert_same(batch, default_collate(dataset.__getitems__(rows)))


def test_a_pickle_holds_nothing_that_was_read(store):
    view = hgn.open(store)
    dataset = view.to_torch(64, augment=True, around="hand_object")
    before = len(pickle.dumps(dataset))
    everything(dataset)
    assert len(pickle.dumps(dataset)) == before < len(pickle.dumps(view)) + 2000


def test_positions_work_as_in_a_list(ds):
    dataset = ds.select("key").to_torch()
    assert [sample["key"] for sample in dataset] == ds.frames["key"].to_pylist()
    assert dataset[-1] == dataset[np.int64(len(ds) - 1)]
    assert list(DataLoader(ds[:0].to_torch(16), 2)) == []


@pytest.mark.parametrize(
    "options",
    [
        {"crop": 1},
        {"crop": 64.0},
        {"around": "object"},
        {"padding": 0},
        {"points": True},
        {"points": 1.5},
        {"normalize": True},
        {"augment": "yes"},
        {"cache": True},
    ],
)
def test_a_wrong_option_is_named(ds, options):
    with pytest.raises(hgn.HgnError, match=next(iter(options))):
        ds.to_torch(**options)


def test_an_unknown_option_lists_the_known(ds):
    with pytest.raises(TypeError, match=r"'flip'.*augment"):
        ds.to_torch(flip=0.5)


def test_the_guide_gets_the_official_values_back(tmp_path, monkeypatch):
    view = View("sub2")
    write_download(tmp_path / "downloads", [view, View(trial=1)], kinds=(2, 4))
    monkeypatch.chdir(tmp_path)
    found, written = run_examples("from-hogdataset.md"), view.annotation()
    colour = cv2.imdecode(np.frombuffer(view.file("rgb_crop"), np.uint8), cv2.IMREAD_COLOR)
    assert_allclose(found["rgb_data"].astype(int), colour, atol=3)
    for name, truth in {
        "depth_data": view.crop(view.depth()),
        "intrinsics": written["calibration"]["intrinsic"],
        "extrinsics": written["calibration"]["extrinsic"],
        "pose_3d": written["hand"]["3D_pose_per_cam"],
        "pose_2d": written["hand"]["projected_2D_pose_per_cam"],
        "object_mat": written["Mesh"][0]["object_mat"],
    }.items():
        assert_allclose(found[name], truth, atol=1e-4, err_msg=name)
