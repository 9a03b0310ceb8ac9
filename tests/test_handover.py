"""A worker reuses shared memory, and must never write over a batch that is still in use."""

import multiprocessing
import os
import random
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import hograspnet_io
from hograspnet_io.torch import Loader


@pytest.fixture(scope="module")
def dataset(store):
    view = hograspnet_io.open(store).select("key", "rgb", "depth", "hand_mask", "joints_3d")
    return view.to_torch(16, normalize="unit")


@pytest.fixture(scope="module")
def expected(dataset):
    return list(DataLoader(dataset, 2))


def shared_files():
    """The shared memory that this process maps, by inode."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "/torch_" in line and "/dev/shm" in line}


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
@pytest.mark.parametrize("kind", [DataLoader, Loader])
def test_what_is_kept_never_changes(kind, share, dataset, expected):
    moments, kept = random.Random(0), []
    loader = kind(dataset, 2, num_workers=2, persistent_workers=True)
    for _ in range(2):
        for batch, right in zip(loader, expected, strict=True):
            assert batch["key"] == right["key"]
            if moments.random() < share:
                name = moments.choice(["rgb", "depth", "hand_mask", "joints_3d"])
                view = moments.choice([lambda t: t, lambda t: t[1:], lambda t: t.detach().numpy()])
                kept.append((view(batch[name]), view(right[name])))
    del loader, batch
    assert kept
    assert all((mine == right).all() for mine, right in kept)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_memory_is_reused_and_kept_labels_hold_none(dataset):
    before, seen, labels = shared_files(), set(), []
    for batch in DataLoader(dataset, 2, num_workers=1):
        seen |= shared_files()
        labels.append(batch["joints_3d"])
    del batch
    assert 0 < len(seen - before) <= 6 < len(labels)
    assert shared_files() <= before


def taken_apart(samples):
    batch = default_collate(samples)
    return batch["rgb"], samples[0]["depth"]


def changed(samples):
    batch = default_collate(samples)
    batch["depth"].unsqueeze_(1).mul_(2)
    batch["first"], batch["rgb"] = batch["rgb"][0], batch["rgb"].half()
    return batch


@pytest.mark.parametrize("collate", [taken_apart, changed])
def test_a_collate_fn_may_do_anything_with_a_batch(collate, dataset):
    through_workers = list(DataLoader(dataset, 2, num_workers=2, collate_fn=collate))
    for mine, right in zip(
        through_workers, DataLoader(dataset, 2, collate_fn=collate), strict=True
    ):
        if isinstance(mine, dict):
            assert mine.pop("key") == right.pop("key")
        torch.testing.assert_close(mine, dict(right) if isinstance(mine, dict) else right)


def test_batches_of_changing_size(dataset, expected):
    sizes = [1, 4, 2, 9, 1, 30, 3, 30, 2]
    batches = [list(range(size)) for size in sizes]
    whole = torch.cat([batch["rgb"] for batch in expected])
    kept = list(DataLoader(dataset, batch_sampler=batches, num_workers=1))
    assert all(
        torch.equal(batch["rgb"], whole[:size]) for batch, size in zip(kept, sizes, strict=True)
    )


def test_a_forked_process_cannot_release_our_batch(dataset, expected):
    batches = iter(DataLoader(dataset, 2, num_workers=1))
    next(batches)
    held = [next(batches)]
    child = multiprocessing.get_context("fork").Process(target=lambda: (held.clear(), os._exit(0)))
    child.start()
    child.join()
    for _ in batches:
        pass
    assert torch.equal(held[0]["rgb"], expected[1]["rgb"])
