"""The allow-list reader, against what NumPy and torch really pickle."""

import pickle
import subprocess
import sys
import tracemalloc
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from hgn_converters.decoding.npz import read_npy
from hgn_converters.decoding.values import json_numbers
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.safe_pickle import unpickle
from support.formats import npy

TYPES = st.sampled_from(["f4", ">f8", "i2", "u1", "?", "S3", "U4"])
CONTENT = {"a": np.arange(6.0).reshape(2, 3), "b": torch.arange(6.0)[1::2], "c": np.float32(2)}


@given(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0)), st.integers(0, 5))
def test_arrays_of_every_protocol(values, protocol):
    assert_array_equal(unpickle(pickle.dumps([values.T], protocol))[0], values.T)
    assert_array_equal(read_npy(npy(values.T)), values.T)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float64, torch.half, torch.int64, torch.bool]
)
def test_tensors_and_their_views(dtype):
    whole = torch.arange(24).reshape(2, 3, 4).to(dtype)
    views = OrderedDict(
        a=whole, b=whole[1, ::2, 1:].T, c=whole[1, 2, 3], d=whole[:1].expand(5, 3, 4)
    )
    found = unpickle(pickle.dumps(views))
    for name, view in views.items():
        assert_array_equal(found[name], view.numpy(), strict=True)
    assert unpickle(pickle.dumps(torch.nn.Parameter(torch.ones(2)))).tolist() == [1, 1]


def test_it_needs_no_torch():
    code = (
        "import sys; from hograspnet_io.safe_pickle import unpickle; "
        "print(unpickle(sys.stdin.buffer.read())['b'], 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(CONTENT), capture_output=True
    )
    assert done.stdout.strip() == b"[1. 3. 5.] False"


def test_a_tensor_cannot_reach_beyond_its_storage():
    class Forged:
        def __reduce__(self):
            rebuild, (storage, _, _, _, *rest) = torch.ones(4).__reduce_ex__(2)
            return rebuild, (storage, 2, (3,), (1,), *rest)

    with pytest.raises(DamagedMemberError):
        unpickle(pickle.dumps(Forged()))


def test_objects_in_an_npy():
    assert read_npy(npy({"x": np.int64(3), "y": None})) == {"x": 3, "y": None}
    ragged = read_npy(npy(np.array([[np.ones(2)], [], [np.zeros(1)] * 2], object)))
    assert [[each.tolist() for each in own] for own in ragged] == [[[1, 1]], [], [[0], [0]]]


def test_repeats_and_cycles_cost_nothing():
    doubled, cycle = [], []
    for _ in range(100):
        doubled = [doubled, doubled]
    assert len(unpickle(pickle.dumps(doubled))) == 2
    cycle.append(cycle)
    with pytest.raises(DamagedMemberError):
        unpickle(pickle.dumps(cycle))


@pytest.mark.parametrize(
    "data", [b"]r\xff\xff\xff\x07", b"\x80\x05\x96" + (1 << 30).to_bytes(8, "little") + b"ab"]
)
def test_a_stated_index_or_length_takes_no_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(DamagedMemberError):
            unpickle(data)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_any_damage_is_reported_as_such():
    rng, data = np.random.default_rng(0), pickle.dumps(CONTENT, 2)
    refused = 0
    for _ in range(1500):
        changed = bytearray(data)
        changed[rng.integers(len(data))] = rng.integers(256)
        try:
            unpickle(bytes(changed))
        except DamagedMemberError:
            refused += 1
    assert refused > 500


def test_large_json_is_read_in_pieces(monkeypatch):
    monkeypatch.setattr("hgn_converters.decoding.values._JSON_PIECE_BYTES", 50)
    values = np.random.default_rng(0).normal(size=(9, 7, 3))
    assert_array_equal(json_numbers(f"\ufeff{values.tolist()}\r\n".encode(), -1, 7, 3), values)
