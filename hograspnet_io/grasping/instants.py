"""Rows that show the same moment from several cameras."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hograspnet_io.dataset import Dataset
from hograspnet_io.store.labels import Array, Rows


class Instants(NamedTuple):
    """One take's instants in order, with (instants, 21, 3) joints, and the views of each."""

    frames: Array
    joints: Array
    first_view: Rows
    of_view: Rows


def merge_views(frames: Array, joints: Array) -> Instants:
    """Average the views of each frame, given their joints in a frame that all share."""
    distinct, first, of_view, counts = np.unique(frames, True, True, True)
    total = np.zeros((len(distinct), *joints.shape[1:]))
    np.add.at(total, of_view, joints)
    return Instants(distinct, total / counts[:, None, None], first, of_view)


def grouped(names: Array) -> list[Rows]:
    """List the positions of each name, in order of first appearance. None is in no group."""
    codes = _codes(names)
    order = codes.argsort(kind="stable")[np.count_nonzero(codes < 0) :]
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else []


def instant_numbers(dataset: Dataset, rows: Rows) -> Rows:
    """Give the same number to the rows that have the same take and frame."""
    if not {"sequence", "frame"} <= set(dataset.store.column_names):
        return np.arange(len(rows))
    takes, frames = dataset.select("sequence", "frame").read(rows).values()
    return np.unique(np.stack([_codes(takes), frames], axis=1), axis=0, return_inverse=True)[1]


def _codes(names: Array) -> Rows:
    codes: Rows = pa.array(names, pa.string()).dictionary_encode().indices.fill_null(-1).to_numpy()
    return codes
