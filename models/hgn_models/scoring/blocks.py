"""A block of predictions: arrays with a row for each key."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

Block = dict[str, Array]

# The shape for one hand or object. None is any size.
SHAPES: dict[str, tuple[int | None, ...]] = {
    "joints_3d": (21, 3),
    "hand_vertices": (None, 3),
    "native_joints_3d": (None, 3),
    "camera_from_object": (4, 4),
    "grasp_id": (),
    "contact": (None,),
}


class Predictions(NamedTuple):
    """`blocks` can be read once. `name` is for messages, and `notes` go into the result."""

    name: str
    blocks: Iterable[Block]
    root_relative: bool = False
    notes: tuple[str, ...] = ()


def checked(block: Mapping[str, Any]) -> Block:
    """Return the keys, and the fields that can be scored as (rows, slots, ...) floats."""
    if "key" not in block:
        raise HgnError(f"There is no `key` to name each row, only: {', '.join(map(str, block))}.")
    keys = np.asarray(block["key"])
    if keys.ndim != 1:
        raise HgnError(f"`key` has the shape {keys.shape}. Give one key for each row.")
    if keys.dtype.kind == "S":
        keys = np.strings.decode(keys, errors="replace")
    named = [key if type(key) is str else str(key) for key in keys.tolist()]
    fields = {name: _slotted(name, block[name], len(keys)) for name in SHAPES if name in block}
    return {"key": np.array(named, object), **fields}


def joined(predictions: Predictions) -> Block:
    """Return all blocks as one."""
    blocks = list(predictions.blocks)
    if not sum(len(block["key"]) for block in blocks):
        raise HgnError(f"{predictions.name}: it has no rows.")
    shapes = [{name: values.shape[1:] for name, values in block.items()} for block in blocks]
    if any(each != shapes[0] for each in shapes):
        raise HgnError(f"{predictions.name}: give every block the same fields and shapes.")
    whole = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    ((key, count),) = Counter(whole["key"]).most_common(1)
    if count > 1:
        raise HgnError(f"{predictions.name}: the key {key!r} occurs twice. Give each row once.")
    return whole


def with_slots(values: Array, slots: int) -> Array:
    """Cut the second axis, or pad it with NaN."""
    if values.shape[1] >= slots:
        return values[:, :slots]
    spare = np.full((len(values), slots - values.shape[1], *values.shape[2:]), np.nan, values.dtype)
    return np.concatenate([values, spare], axis=1)


def is_whole(values: Array) -> Array:
    """Tell which of (rows, slots, ...) have nothing but finite numbers."""
    return np.asarray(np.isfinite(values).all(axis=tuple(range(2, values.ndim))))


def _slotted(name: str, given: Any, rows: int) -> Array:
    values, shape = np.asarray(given), SHAPES[name]
    if values.dtype.kind not in "fiub":
        raise HgnError(f"`{name}` holds {values.dtype}. Give it as an array of numbers.")
    slotted = values[:, None] if values.ndim == len(shape) + 1 else values
    fits = slotted.ndim == len(shape) + 2 and all(
        wanted in (None, size) for wanted, size in zip(shape, slotted.shape[2:], strict=True)
    )
    if not fits or len(values) != rows or 0 in slotted.shape[1:]:
        wanted = ", ".join(str(size or "points") for size in (str(rows), *shape))
        raise HgnError(
            f"`{name}` has the shape {values.shape}. For {rows:,} keys give ({wanted}), with or "
            "without an axis of hands or objects after the first."
        )
    if slotted.dtype not in (np.float32, np.float64):
        slotted = slotted.astype(np.float32)
    return np.where(slotted == 0, np.nan, slotted) if name == "grasp_id" else slotted
