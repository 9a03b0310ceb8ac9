"""Ways in which people really use a loader, right and wrong."""

import resource

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, default_collate

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.torch import Augment, Chunks, Loader
from support import toy_dataset as toy
from support.archives import CROPS, LABELS, zip_of
from support.command import hgn


@pytest.fixture
def ds(store):
    return hograspnet_io.open(store).select("key", "joints_2d")


def keys_in(loader):
    return [key for batch in loader for key in batch["key"]]


def resumed(ds):
    first = Loader(ds.to_torch(), 8, shuffle=True)
    batches = iter(first)
    next(batches)
    second = Loader(ds.to_torch(), 8, shuffle=True)
    second.load_state_dict(first.state_dict())
    return second, keys_in(batches)


def test_an_unused_iterator_keeps_the_resumed_place(ds):
    loader, rest = resumed(ds)
    iter(loader)
    loader.sampler.set_epoch(0)
    assert keys_in(loader) == rest


def test_dropping_a_resumed_epoch_is_not_silent(ds):
    loader, _ = resumed(ds)
    next(iter(loader))
    with pytest.warns(UserWarning, match="resumed epoch 0 was broken off"):
        assert len(keys_in(loader)) == len(ds)


def test_a_state_fits_only_its_own_rows_and_recipe(ds):
    state = Loader(ds[:20].to_torch(), 4).state_dict()
    for other in (ds[20:40].to_torch(), ds[:20].to_torch(augment=True)):
        with pytest.raises(HgnError, match="loader's dataset"):
            Loader(other, 4).load_state_dict(state)
    with pytest.raises(HgnError, match="not a Loader's state"):
        Loader(ds.to_torch(), 4).load_state_dict({"model": {}, "loader": state})


def test_a_run_keeps_its_size_when_few_subjects_have_images(capture, tmp_path):
    own = [zip_of(capture, 74, kind) for kind in (LABELS, CROPS)]
    runs = []
    for name, sources in (("alone", own), ("among", [*capture.glob(f"*{LABELS}.zip"), *own])):
        convert(sources, tmp_path / name, workers=1)
        view = hograspnet_io.open(tmp_path / name).where(has_rgb=True).select("rgb", "depth")
        runs.append(Chunks().samples(view.to_torch(64).batches))
    assert runs[0] == runs[1]


def few_files(_):
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))


def test_single_samples_hold_no_files_in_a_worker(store):
    dataset = hograspnet_io.open(store).select("hand_mask", "object_mask", "frame").to_torch(8)
    both = ConcatDataset([dataset, dataset])
    (batch,) = DataLoader(both, len(both), num_workers=1, worker_init_fn=few_files)
    assert batch["hand_mask"].shape == (len(both), 8, 8)


def test_an_index_that_repeats_in_a_batch_is_augmented_anew(ds):
    (batch,) = DataLoader(ds.to_torch(64, augment=True), 2, sampler=[5, 5])
    assert not torch.allclose(*batch["joints_2d"])


def test_a_collate_fn_may_sort(ds):
    def by_key(samples):
        samples.sort(key=lambda sample: sample["key"], reverse=True)
        return default_collate(samples)

    batch = next(iter(DataLoader(ds.to_torch(), 6, collate_fn=by_key)))
    assert batch["key"] == sorted(ds.frames["key"].to_pylist()[:6], reverse=True)
    assert torch.equal(
        batch["joints_2d"][0], torch.from_numpy(ds[batch["key"][0]]["joints_2d"]).float()
    )


def test_the_plain_iterable_refuses_a_launchers_ranks(ds, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(HgnError, match="Every rank"):
        ds.to_torch().chunked()


def test_balancing_by_hand_side(tmp_path):
    view = hograspnet_io.open(toy.make_store(tmp_path, images=False)).select("hand_side")
    (batch,) = DataLoader(view.to_torch().balanced("hand_side"), 100)
    assert batch["hand_side"][:, 0].bincount().tolist() == [6, 6, 6]


def test_the_command_that_the_cache_asks_for_works(own_store):
    def cached():
        view = hograspnet_io.open(own_store).select("rgb")
        return view.to_torch(32, padding=4 / 3, augment=Augment(scale=1 / 3), cache=True)

    with pytest.raises(HgnError) as error:
        cached()
    _, _, _, *options = str(error.value).split("`")[1].split()
    assert hgn("derive", own_store, *options, "--fields", "rgb", "--workers", 1).code == 0
    assert cached()[0]["rgb"].shape == (3, 32, 32)


def test_a_missing_mesh_is_found_before_the_epoch(capture, tmp_path):
    convert(zip_of(capture, 1, LABELS), tmp_path, workers=1)
    with pytest.raises(HgnError, match="no mesh"):
        hograspnet_io.open(tmp_path).to_torch(64, around="hand_object")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ds: Augment(scale=(0.8, 1.2)), "one number"),
        (lambda ds: Augment(background=1, backgrounds=["absent.jpg"]), "no such picture"),
        (lambda ds: Loader(ds.to_torch(), 4, chunked=8), "chunked is"),
    ],
)
def test_a_slip_is_named(mistake, message, ds):
    with pytest.raises(HgnError, match=message):
        mistake(ds)
