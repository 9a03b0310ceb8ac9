"""Comparing what PyTorch is given."""

import numpy as np
import torch
from numpy.testing import assert_array_equal

from hograspnet_io.torch import Loader


def everything(dataset, seed=0):
    """Read all samples as one batch of NumPy arrays, with colour channels last."""
    (batch,) = Loader(dataset, len(dataset), seed=seed)
    arrays = {name: np.asarray(values) for name, values in batch.items()}
    return {
        name: np.moveaxis(values, -3, -1) if name.startswith("rgb") else values
        for name, values in arrays.items()
    }


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for name, values in ours.items():
        assert type(values) is type(theirs[name]), name
        if isinstance(values, torch.Tensor | np.ndarray):
            assert_array_equal(np.asarray(values), np.asarray(theirs[name]), name, strict=True)
        else:
            assert values == theirs[name], name


def keys_in(batches):
    return [key for batch in batches for key in batch["key"]]
