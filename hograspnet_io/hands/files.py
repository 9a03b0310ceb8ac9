"""MANO's and SMPL's own files: Python 2 pickles, or `.npz` with the same keys."""

import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.hands.model import Array, SkinnedModel
from hograspnet_io.safe_pickle import array_of, read_pickle

MOST_BYTES = 1 << 30
# Vertices and bones.
SIZES = {"mano": (778, 16), "smpl": (6890, 24)}

_BODY_KEYS = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "weights", "kintree_table")
_HAND_KEYS = ("hands_components", "hands_mean")


def read_arrays(data: bytes) -> tuple[str, dict[str, Array]]:
    """Return the kind of model and its checked arrays, under the official keys."""
    if data.startswith(b"PK"):
        try:
            with np.load(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.zip.infolist()) > MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {MOST_BYTES:,} bytes")
                arrays = _wanted(archive.files, archive.__getitem__)
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedMemberError(f"it is not an .npz of plain arrays ({error})") from None
    else:
        found = read_pickle(data)
        arrays = _wanted(found if isinstance(found, dict) else (), lambda key: array_of(found[key]))
    kind = "mano" if _HAND_KEYS[0] in arrays else "smpl"
    _check(kind, arrays)
    return kind, arrays


def model_of(name: str, arrays: Mapping[str, Array], fingertips: tuple[int, ...]) -> SkinnedModel:
    floats = {key: values.astype(np.float64) for key, values in arrays.items()}
    regressor = floats["J_regressor"]
    return SkinnedModel(
        name=name,
        template=floats["v_template"],
        faces=arrays["f"].astype(np.int64),
        shape_dirs=floats["shapedirs"],
        pose_dirs=floats["posedirs"],
        joint_template=regressor @ floats["v_template"],
        joint_shape_dirs=np.tensordot(regressor, floats["shapedirs"], 1),
        weights=floats["weights"],
        parents=(-1, *map(int, arrays["kintree_table"][0, 1:])),
        fingertips=fingertips,
        pose_components=floats.get("hands_components"),
        mean_pose=floats.get("hands_mean"),
    )


def _wanted(present: Collection[Any], get: Callable[[str], Array]) -> dict[str, Array]:
    arrays = {}
    for key in (*_BODY_KEYS, *_HAND_KEYS * (_HAND_KEYS[0] in present)):
        if key not in present:
            raise DamagedMemberError(f"it has no {key!r}, so it is not a MANO or SMPL model")
        try:
            arrays[key] = get(key)
        except DamagedMemberError as error:
            raise DamagedMemberError(f"{key!r}: {error}") from None
    return arrays


def _check(kind: str, arrays: Mapping[str, Array]) -> None:
    vertices, bones = SIZES[kind]
    shapes = {
        "v_template": (vertices, 3),
        "f": (*arrays["f"].shape[:1], 3),
        "shapedirs": (vertices, 3, *(arrays["shapedirs"].shape[2:3] or (10,))),
        "posedirs": (vertices, 3, 9 * bones - 9),
        "J_regressor": (bones, vertices),
        "weights": (vertices, bones),
        "kintree_table": (2, bones),
        "hands_components": (45, 45),
        "hands_mean": (45,),
    }
    for key, values in arrays.items():
        if values.shape != shapes[key]:
            raise DamagedMemberError(
                f"{key!r} has the shape {values.shape}, where {kind.upper()} has {shapes[key]}"
            )
        if values.dtype.kind not in "iuf" or not values.size or not np.isfinite(values).all():
            raise DamagedMemberError(f"{key!r} holds something other than finite numbers")
    parents = arrays["kintree_table"][0, 1:]
    if ((parents < 0) | (parents > np.arange(bones - 1))).any():
        raise DamagedMemberError("'kintree_table' does not list parents before their children")
    if arrays["f"].min() < 0 or arrays["f"].max() >= vertices:
        raise DamagedMemberError("'f' names a vertex that it does not have")
    if abs(arrays["weights"].sum(axis=1) - 1).max() > 1e-3:
        raise DamagedMemberError("its skinning weights do not add up to 1")
