"""Choosing a model: the built-in hand, or the user's MANO or SMPL."""

import dataclasses
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from hograspnet_io.errors import HgnError
from hograspnet_io.hands.files import model_of
from hograspnet_io.hands.model import Array, SkinnedModel
from hograspnet_io.hands.registry import arrays_of
from hograspnet_io.locations import Location

BUILTIN = "builtin"
SIDES = ("right", "left")
# MANO has no fingertips, so each library picks vertices. From thumb to little finger.
FINGERTIPS = {
    "manopth": {"right": (745, 317, 444, 556, 673), "left": (745, 317, 445, 556, 673)},
    "smplx": dict.fromkeys(SIDES, (744, 320, 443, 554, 671)),
    "mhentropy": dict.fromkeys(SIDES, (744, 320, 443, 555, 672)),
    "hflnet": dict.fromkeys(SIDES, (728, 353, 442, 576, 694)),
}
FINGERTIPS |= {"manotorch": FINGERTIPS["manopth"], "hamer": FINGERTIPS["smplx"]}


def load_model(
    name: str,
    side: str = "right",
    *,
    gender: str = "neutral",
    fingertips: str | Sequence[int] | None = None,
    fix_left_shape: bool = False,
    path: Location | None = None,
) -> SkinnedModel:
    """Load `builtin`, `mano` or `smpl`.

    Args:
        side: of a hand.
        gender: of SMPL.
        fingertips: a library whose MANO tips to use, `manopth` by default, or five vertices.
        fix_left_shape: correct the x sign of the left MANO file's shape directions.
        path: a `.pkl` or `.npz` to read in place of the registered one.
    """
    _require("model", name, (BUILTIN, "mano", "smpl"))
    _require("side", side, SIDES)
    _require("gender", gender, ("neutral", "female", "male"))
    if name == "smpl":
        return model_of(f"smpl-{gender}", arrays_of(f"smpl-{gender}", path), ())
    if name == BUILTIN:
        if path or fingertips:
            raise HgnError("The built-in hand has its own file and fingertips. Leave those out.")
        return _builtin(side)
    if fingertips is None or isinstance(fingertips, str):
        _require("set of fingertips", fingertips or "manopth", list(FINGERTIPS))
        fingertips = FINGERTIPS[fingertips or "manopth"][side]
    arrays = arrays_of(f"mano-{side}", path)
    if len(fingertips) != 5 or not set(fingertips) <= set(range(len(arrays["v_template"]))):
        raise HgnError(f"The fingertips must be five of MANO's vertices, not {fingertips}.")
    if fix_left_shape and side == "left":
        arrays["shapedirs"] = _mirrored(arrays["shapedirs"])
    return model_of(f"mano-{side}", arrays, tuple(map(int, fingertips)))


@cache
def _builtin(side: str) -> SkinnedModel:
    if side == "left":
        right = _builtin("right")
        placed = ("template", "shape_dirs", "joint_template", "joint_shape_dirs")
        return dataclasses.replace(
            right,
            name=f"{BUILTIN}-left",
            faces=right.faces[:, ::-1].copy(),
            **{name: _mirrored(getattr(right, name)) for name in placed},  # type: ignore[arg-type]
        )
    with (files(__package__) / "builtin.npz").open("rb") as file, np.load(file) as stored:
        arrays = {n: a.astype(float if a.dtype.kind == "f" else int) for n, a in stored.items()}
    lists: dict[str, Any] = {
        name: tuple(arrays.pop(name).tolist()) for name in ("parents", "fingertips")
    }
    return SkinnedModel(name=f"{BUILTIN}-right", **arrays, **lists)


def _mirrored(points: Array) -> Array:
    return np.concatenate([-points[:, :1], points[:, 1:]], axis=1)


def _require(what: str, value: str, known: Sequence[str]) -> None:
    if value not in known:
        raise HgnError(f"No {what} is named {value!r}. Use one of: {', '.join(known)}.")
