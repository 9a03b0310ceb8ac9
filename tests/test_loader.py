"""`Loader`: every row once, ranks in step, and resuming anywhere."""

import io
from itertools import islice, zip_longest

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import hograspnet_io as hgn
from hograspnet_io.loading.order import Order
from hograspnet_io.torch import Augment, Chunks, Loader, mix
from support import coded_dataset as coded
from support.batches import assert_same, everything, keys_in

SMALL = Chunks(megabytes=0.03, shuffled=2, threads=2)
WAYS = pytest.mark.parametrize("chunked", [False, SMALL], ids=["by index", "chunked"])


@pytest.fixture(scope="module")
def ds():
    return coded.opened().select("key", "rgb", "joints_3d")


@pytest.fixture(scope="module")
def augmented(ds):
    return ds[::6].to_torch(16, augment=Augment(flip=0.5, background=0.5), points=4)


def assert_same_batches(ours, theirs):
    for one, other in zip(list(ours), list(theirs), strict=True):
        assert_same(one, other)


def as_a_dataloader_takes_them(order, start, chunking):
    if chunking is None:
        return [draws.indices.tolist() for draws in order.batches(3, start)]
    *sizes, workers = chunking
    own = (
        [draws for window in order.windows(3, start, *sizes, worker, workers) for draws in window]
        for worker in range(workers)
    )
    return [draws.indices.tolist() for turn in zip_longest(*own) for draws in turn if draws]


@settings(max_examples=400)
@given(
    length=st.integers(0, 90),
    size=st.integers(1, 9),
    world=st.integers(1, 5),
    shuffle=st.booleans(),
    drop_last=st.booleans(),
    chunking=st.none() | st.tuples(st.integers(1, 20), st.integers(1, 4), st.integers(1, 4)),
    start=st.integers(0, 30),
)
def test_ranks_keep_step_and_share_out_every_sample(
    length, size, world, shuffle, drop_last, chunking, start
):
    seen, steps = [], length // (size * world) if drop_last else -(-length // (size * world))
    start %= steps + 1
    for rank in range(world):
        order = Order(length, size, shuffle, drop_last, 5, rank, world)
        batches = as_a_dataloader_takes_them(order, 0, chunking)
        assert len(batches) == len(order) == steps
        least = size if drop_last else size > 1 and length >= world
        assert all(least <= len(batch) <= size for batch in batches)
        assert as_a_dataloader_takes_them(order, start, chunking) == batches[start:]
        seen += [index for batch in batches for index in batch]
    assert len(set(seen)) == len(seen) == (steps * size * world if drop_last else length)
    assert set(seen) <= set(range(length))


@WAYS
@pytest.mark.parametrize(("size", "world"), [(4, 3), (1, 4), (50, 40)])
def test_a_sample_is_the_same_on_any_rank_and_in_any_batch(augmented, chunked, size, world):
    truth, seen = everything(augmented, seed=7), []
    for rank in range(world):
        options = {"rank": rank, "world_size": world, "chunked": chunked}
        loader = Loader(augmented, size, shuffle=True, seed=7, **options)
        batches = list(loader)
        assert len(batches) == len(loader) == -(-len(augmented) // (size * world))
        for batch in batches:
            rows = [truth["key"].tolist().index(key) for key in batch["key"]]
            assert list(batch) == list(truth)
            np.testing.assert_array_equal(batch["rgb"].movedim(1, -1), truth["rgb"][rows])
            np.testing.assert_array_equal(batch["points"], truth["points"][rows])
            seen += rows
    assert sorted(seen) == list(range(len(augmented)))


@WAYS
@pytest.mark.parametrize("workers", [0, 2])
def test_resuming_gives_the_same_batches_then_and_in_the_next_epoch(augmented, chunked, workers):
    def new():
        options = {"num_workers": workers, "persistent_workers": workers > 0, "chunked": chunked}
        return Loader(augmented, 4, shuffle=True, seed=np.int64(3), rank=1, world_size=2, **options)

    loader, resumed, truth, states = new(), new(), [], []
    for _ in range(3):
        for batch in loader:
            truth.append(batch)
            torch.save(loader.state_dict(), saved := io.BytesIO())
            states.append(saved.getvalue())
    for done, state in enumerate(states[: len(loader) + 1], 1):
        resumed.load_state_dict(torch.load(io.BytesIO(state)))
        assert resumed.epoch == done // len(loader)
        batches = []
        for epoch in range(resumed.epoch, 3):
            resumed.set_epoch(epoch)
            batches += resumed
        assert_same_batches(batches, truth[done:])


def test_a_state_saved_just_after_resuming_is_the_same(augmented):
    loader, resumed = (Loader(augmented, 4) for _ in range(2))
    list(islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    assert resumed.state_dict() == loader.state_dict()
    assert resumed.state_dict()["batches"] == 3


def test_an_abandoned_pass_does_not_move_the_saved_place(augmented):
    loader = Loader(augmented, 4)
    old = iter(loader)
    next(old)
    next(iter(loader))
    next(old)
    assert (loader.state_dict()["epoch"], loader.state_dict()["batches"]) == (1, 1)


@WAYS
def test_epochs_and_seeds_differ_and_workers_change_no_sample(augmented, chunked):
    loader = Loader(augmented, 4, shuffle=True, chunked=chunked)
    first, second = list(loader), list(loader)
    other = list(Loader(augmented, 4, shuffle=True, chunked=chunked, seed=1))
    assert len({tuple(keys_in(each)) for each in (first, second, other)}) == 3
    moves = torch.cat([batch["image_from_stream"] for batch in first + second + other])
    assert len(moves.unique(dim=0)) == 3 * len(augmented)
    loader.set_epoch(0)
    assert_same_batches(loader, first)
    forked = list(Loader(augmented, 4, shuffle=True, chunked=chunked, num_workers=2))
    assert torch.equal(
        *(torch.cat([b["rgb"] for b in each]).unique(dim=0) for each in (forked, first))
    )


@WAYS
def test_a_pass_after_a_broken_one_is_whole(augmented, chunked):
    loader = Loader(augmented, 4, chunked=chunked, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert len(set(keys_in(loader))) == len(loader.dataset) == len(augmented)


def test_the_models_random_numbers_are_left_alone(augmented):
    before = torch.get_rng_state()
    list(Loader(augmented, 9, shuffle=True))
    assert torch.equal(torch.get_rng_state(), before)


def test_chunked_groups_and_mixtures_equal_those_read_by_index(ds):
    both = [ds[:30].to_torch(8, augment=True), ds[-9:].to_torch(8, augment=True).balanced("camera")]
    for dataset in (ds.views().to_torch(8), ds.windows(3).to_torch(8), mix(both, [1, 2])):
        assert_same_batches(Loader(dataset, 7, chunked=SMALL), Loader(dataset, 7))


def test_a_dask_cluster_can_do_the_fetching(augmented):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster:
        chunks = Chunks(**vars(SMALL) | {"scheduler": cluster.scheduler_address})
        truth = Loader(augmented, 4, shuffle=True, chunked=SMALL)
        assert_same_batches(Loader(augmented, 4, shuffle=True, chunked=chunks), truth)
        assert cluster.scheduler.n_tasks > 0


@pytest.mark.parametrize(
    "change",
    [{"batch_size": 5}, {"seed": 1}, {"world_size": 3}, {"shuffle": True}, {"chunked": True}],
)
def test_a_state_from_other_settings_is_refused(augmented, change):
    options = {"batch_size": 4, "rank": 0, "world_size": 2}
    state = Loader(augmented, **options).state_dict()
    with pytest.raises(hgn.HgnError, match=next(iter(change))[:5]):
        Loader(augmented, **options | change).load_state_dict(state)


@pytest.mark.parametrize(
    "options", [{"rank": 0}, {"rank": 2, "world_size": 2}, {"sampler": [0]}, {"batch_size": 0}]
)
def test_senseless_settings_are_refused(augmented, options):
    with pytest.raises(hgn.HgnError, match=next(iter(options))):
        Loader(augmented, **{"batch_size": 2} | options)
