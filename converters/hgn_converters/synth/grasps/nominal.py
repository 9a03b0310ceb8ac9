"""The file of one solved grasp for each pair, which `scripts/bake_grasps.py` writes."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.solver import Placement
from hograspnet_io.geometry import Floats, axis_angle_from_rotation, rotation_from_axis_angle

_PATH = Path(__file__).with_name("nominal.csv")
_HEADER = (
    "object, grasp; held, then opened: 22 angles, axis-angle, wrist (cm); way out. "
    "Written by scripts/bake_grasps.py"
)


class Nominal(NamedTuple):
    """The average hand holding an object and letting go, and the (3,) direction it leaves in."""

    held: Placement
    opened: Placement
    way_out: Floats


@cache
def nominal_grasps() -> Mapping[tuple[int, int], Nominal]:
    """Return the grasps by object and grasp id."""
    return {
        (int(row[0]), int(row[1])): _nominal(row[2:]) for row in np.loadtxt(_PATH, delimiter=",")
    }


def save(grasps: Mapping[tuple[int, int], Nominal]) -> None:
    rows = [
        np.concatenate([pair, _numbers(grasp.held), _numbers(grasp.opened), grasp.way_out])
        for pair, grasp in sorted(grasps.items())
    ]
    np.savetxt(_PATH, np.round(rows, 3), "%g", ",", header=_HEADER)


def _nominal(numbers: Floats) -> Nominal:
    held, opened = np.split(numbers[:-3], 2)
    return Nominal(_placement(held), _placement(opened), numbers[-3:])


def _placement(numbers: Floats) -> Placement:
    return Placement(numbers[:-6], rotation_from_axis_angle(numbers[-6:-3]), numbers[-3:])


def _numbers(placement: Placement) -> Floats:
    angles, rotation, wrist = placement
    return np.concatenate([angles, axis_angle_from_rotation(rotation), wrist])
