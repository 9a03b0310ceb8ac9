"""Checks that the contestants give the same answers, without which their times mean nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from hograspnet_io import Dataset
from loading.contestants import our_loader, peer_crops, random_batches, training_set
from loading.peers import Peer, WebDataset
from loading.records import LABEL_NAMES, SAMPLE_NAMES

_ROWS = 8


def require_same_samples(ds: Dataset, peers: Sequence[Peer], images: bool = True) -> None:
    for peer in peers:
        if isinstance(peer, WebDataset):
            rows, fetched = list(range(_ROWS)), peer.first(_ROWS)
        else:
            (rows,) = random_batches(len(ds), 1, _ROWS)
            fetched = peer.fetch(rows)
        ours = ds.select(*(SAMPLE_NAMES if images else LABEL_NAMES)).read(rows)
        for name, values in fetched.labels.items():
            assert_allclose(values, ours[name], atol=1e-9, strict=True, err_msg=peer.name)
        if images:
            rgb, depth = map(np.array, zip(*peer.images(fetched), strict=True))
            assert_array_equal(rgb, ours["rgb"], strict=True, err_msg=peer.name)
            assert_array_equal(depth, ours["depth"], strict=True, err_msg=peer.name)


def require_alike_crops(ds: Dataset, peers: Sequence[Peer], rows: int, cache: bool) -> None:
    """The random draws differ, so compare the form, the geometry and what the crops cover."""
    batches = random_batches(rows, 1, 64)
    (ours,) = our_loader(training_set(ds, cache), batches, 0)
    for peer in peers:
        (theirs,) = peer_crops(peer, batches, 0)
        for name in SAMPLE_NAMES:
            assert theirs[name].shape == ours[name].shape, (peer.name, name)
            assert name == "grasp_id" or theirs[name].dtype == ours[name].dtype, (peer.name, name)
        rays = theirs["joints_3d"] @ theirs["intrinsics"][:, None].mT
        assert_allclose(rays[..., :2] / rays[..., 2:], theirs["joints_2d"], atol=0.05)
        assert_allclose(_hand_size(theirs), _hand_size(ours), rtol=0.1, err_msg=peer.name)
        assert_allclose(theirs["depth"].mean(), ours["depth"].mean(), rtol=0.15, err_msg=peer.name)


def _hand_size(batch: Mapping[str, Any]) -> float:
    return float(np.ptp(batch["joints_2d"].numpy(), axis=2).max(axis=-1).mean())
