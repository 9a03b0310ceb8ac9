"""Files with MANO's and SMPL's layout and made-up numbers, and `smplx` to say what they mean."""

import io
import pickle
import struct
import sys
import types
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar
from unittest import mock

import numpy as np
import scipy.sparse
import smplx
import torch

from hograspnet_io.hands import load_model

SMPL_PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]
MANO_PARENTS = [-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 0, 10, 11, 0, 13, 14]
TO_OPENPOSE = [0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20]
TIPS = {"right": [745, 317, 444, 556, 673], "left": [745, 317, 445, 556, 673]}


def _common(draw, template, faces, weights, parents, regressor, betas=10):
    return {
        "v_template": template,
        "f": faces.astype(np.uint32),
        "shapedirs": draw.normal(0, 3e-4, (len(template), 3, betas)) + template[..., None] / 200,
        "posedirs": draw.normal(0, 1e-4, (len(template), 3, 9 * len(parents) - 9)),
        "J_regressor": regressor / regressor.sum(axis=1, keepdims=True),
        "weights": weights / weights.sum(axis=1, keepdims=True),
        "kintree_table": np.array([parents, range(len(parents))]).astype(np.uint32).astype(int),
    }


@cache
def mano_arrays(side="right", seed=0):
    """The built-in hand's surface, off the origin, with the tips where manopth looks for them."""
    draw, hand = np.random.default_rng([seed, side == "left"]), load_model("builtin", side)
    order = [n for n in range(778) if n not in hand.fingertips]
    for place, vertex in sorted(zip(TIPS[side], hand.fingertips, strict=True)):
        order.insert(place, vertex)
    template = hand.template[order]
    gaps = np.linalg.norm(hand.joint_template[:, None] - template, axis=-1)
    regressor = 1.0 * (gaps.argsort().argsort() < 20)
    faces, weights = np.argsort(order)[hand.faces], hand.weights[order]
    template = template * (1 + seed / 10) + (0.096, 0.006, 0.006)
    return _common(draw, template, faces, weights, MANO_PARENTS, regressor) | {
        "hands_components": draw.normal(0, 0.03, (45, 45)),
        "hands_mean": draw.normal(0, 0.2, 45),
    }


@cache
def smpl_arrays(betas=10):
    draw = np.random.default_rng(2)
    weights = draw.random((6890, 24)) * (draw.random((6890, 24)).argsort() < 4)
    regressor = 1.0 * (draw.random((24, 6890)).argsort() < 3)
    template, faces = draw.uniform(-0.8, 0.8, (6890, 3)), draw.integers(0, 6890, (13776, 3))
    return _common(draw, template, faces, weights, SMPL_PARENTS, regressor, betas)


class _Python2Pickler(pickle._Pickler):
    """Writes bytes as `str`, and names modules as they were then."""

    dispatch: ClassVar = dict(pickle._Pickler.dispatch)

    def save_bytes(self, data):
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch[bytes] = save_bytes

    def save_global(self, thing, name=None):
        module = thing.__module__.replace("._", ".").replace("builtins", "__builtin__")
        self.write(f"c{module}\n{thing.__name__}\n".encode())

    dispatch[type] = save_global


def official_pickle(arrays, protocol=2):
    """With chumpy and sparse objects. `shapedirs` is a selection from a wider array."""
    ch = type("Ch", (), {"__module__": "chumpy.ch"})
    select = type("Select", (), {"__module__": "chumpy.reordering"})

    def made(kind, **state):
        thing = kind()
        vars(thing).update(state, _dirty_vars={"x"}, _itr=None, _depends_on_deps={})
        return thing

    dirs = arrays["shapedirs"]
    wide = np.asfortranarray(np.concatenate([dirs, -dirs], axis=-1))
    chosen = np.arange(wide.size).reshape(wide.shape)[..., : dirs.shape[-1]].ravel()
    content = arrays | {
        "shapedirs": made(select, a=made(ch, x=wide), idxs=chosen, preferred_shape=dirs.shape),
        "v_template": made(ch, x=arrays["v_template"]),
        "J_regressor": scipy.sparse.csc_matrix(arrays["J_regressor"]),
        "J_regressor_prior": scipy.sparse.coo_matrix(arrays["J_regressor"]),
        "bs_style": "lbs",
    }
    file = io.BytesIO()
    if protocol <= 2:
        _Python2Pickler(file, protocol).dump(content)
        return file.getvalue()
    modules = {"chumpy": {}, "chumpy.ch": {"Ch": ch}, "chumpy.reordering": {"Select": select}}
    with mock.patch.dict(sys.modules, {n: types.SimpleNamespace(**m) for n, m in modules.items()}):
        return pickle.dumps(content, protocol)


def write_mano(folder, sides=("right", "left"), seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for side in sides:
        (folder / f"MANO_{side.upper()}.pkl").write_bytes(official_pickle(mano_arrays(side, seed)))
    return folder


def smplx_layer(kind, arrays, **options):
    with TemporaryDirectory() as folder, mock.patch("builtins.print"):
        path = Path(folder, "model.pkl")
        path.write_bytes(pickle.dumps(arrays))
        return kind(str(path), **options)


@cache
def _flat_mano(side):
    return smplx_layer(smplx.MANO, mano_arrays(side), use_pca=False, flat_hand_mean=True)


def smplx_hand(side, pose, betas, root=(0, 0, 0)):
    """Return one hand's uncentred vertices and 21 joints, with manopth's tips."""
    pose, betas, root = (torch.tensor(np.float32([each])) for each in (pose, betas, root))
    with torch.no_grad():
        posed = _flat_mano(side)(betas, root, pose)
    vertices, joints = posed.vertices[0].double().numpy(), posed.joints[0, :16].double().numpy()
    return vertices, np.concatenate([joints, vertices[TIPS[side]]])[TO_OPENPOSE]
