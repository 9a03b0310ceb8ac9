"""A CSV with `key`, and `grasp_id` or 63 numbers for the joints or both."""

import re
from pathlib import Path

import numpy as np

from hgn_models.scoring.blocks import Predictions
from hgn_models.scoring.formats.lines import numbers, text_rows
from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.errors import HgnError

_JOINTS = len(OPENPOSE_HAND.joints)
_LONGEST_TITLE = 20


def read_csv(path: Path) -> Predictions:
    rows = text_rows(path)
    headers = [
        [re.findall(r"[a-z]+|\d+", cell.lower()) for cell in cells]
        for _, cells in rows[:_LONGEST_TITLE]
    ]
    top = next((place for place, header in enumerate(headers) if ["key"] in header), None)
    if top is None:
        raise HgnError(
            f"{path}: no header has a column named `key`. Add one, or name the file's format with "
            "--benchmark."
        )
    header, typed = headers[top], rows[top][1]
    body = [(line, cells) for line, cells in rows[top + 1 :] if cells != typed]
    if not body:
        raise HgnError(f"{path}: it has no rows below its header.")
    width = max(place for place, words in enumerate(header) if words) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[len(header) :]):
            raise HgnError(
                f"{path}: line {line:,} has {len(cells)} cells, and the header has {width}."
            )

    def columns(places: list[int]) -> np.ndarray:
        return numbers(path, [(line, [cells[n] for n in places]) for line, cells in body])

    named = {
        name: [n for n, words in enumerate(header) if "".join(words) == name]
        for name in ("key", "graspid")
    }
    if any(len(places) > 1 for places in named.values()):
        raise HgnError(f"{path}: the header has `key` or `grasp_id` twice. Keep one.")
    block = {"key": np.array([cells[named["key"][0]] for _, cells in body], object)}
    if named["graspid"]:
        block["grasp_id"] = columns(named["graspid"])
    rest = {n: words for n, words in enumerate(header) if words and [n] not in named.values()}
    if places := _joint_columns(path, rest):
        block["joints_3d"] = columns(places).reshape(-1, _JOINTS, 3)
    if len(block) == 1:
        raise HgnError(
            f"{path}: beside `key` it needs `grasp_id`, or 63 columns such as x0, y0, z0, x1. "
            f"Its header has {len(rest)} others."
        )
    return Predictions(str(path), [block])


def _joint_columns(path: Path, header: dict[int, list[str]]) -> list[int]:
    """Order the columns by joint and then axis, as far as their names tell."""
    axes = [[n for n, words in header.items() if axis in words] for axis in "xyz"]
    if sum(map(len, axes)) < _JOINTS:
        return list(header) if len(header) == 3 * _JOINTS else []
    if {len(places) for places in axes} != {_JOINTS}:
        counts = ", ".join(f"{len(each)} {axis}" for axis, each in zip("xyz", axes, strict=True))
        raise HgnError(f"{path}: the header has {counts} columns. Give 21 of each.")
    for axis, places in zip("xyz", axes, strict=True):
        names = {n: "_".join(word for word in header[n] if word != axis) for n in places}
        digits = {n: [int(word) for word in header[n] if word.isdecimal()] for n in places}
        if set(names.values()) == set(OPENPOSE_HAND.joints):
            places.sort(key=lambda n: OPENPOSE_HAND.joints.index(names[n]))
        elif len({str(each) for each in digits.values()}) == _JOINTS:
            places.sort(key=digits.__getitem__)
    return [place for joint in zip(*axes, strict=True) for place in joint]
