"""Telling holds from reaching and releasing, by a hand's joints in the object's frame."""

import numpy as np

from hgn_schemas.fields import FIELDS
from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.store.labels import Array
from hograspnet_io.surface import Surface

# A bone lies up to a centimetre under the skin, and labels have errors.
_TOUCH_M = 0.015
_OPPOSED_DEGREES = 75
_STEADY_S = 0.2
_JITTER_M, _DRIFT_M_PER_S, _MOST_DRIFT_M = 0.005, 0.01, 0.015
_GLITCH_S = 0.35
_STILL_STEPS, _STILL_M = 2.5, 0.002

DEFINITION = (
    f"A hand grips where bones of two digits are within {1000 * _TOUCH_M:g} mm of the handled "
    f"object, from directions at least {_OPPOSED_DEGREES} degrees apart. It holds while it grips "
    f"and is steady in the object's frame: over {_STEADY_S} s, its joints move less than "
    f"{1000 * _JITTER_M:g} mm plus {1000 * _DRIFT_M_PER_S:g} mm/s on average. A lapse of up to "
    f"{_GLITCH_S} s that ends in the same pose is part of the hold, and so short a pause "
    "is no hold in a take that has one three times as long. A hold's ends are left out "
    f"while they move over {_STILL_STEPS} times its usual step. Reach leads to a hold, and "
    "release follows one. A take with no hold is unknown."
)

_BONE_STARTS = np.array(OPENPOSE_HAND.parents[1:])
_DIGITS = np.tile(np.arange(20) // 4, 2)
_REACH, _HOLD, _RELEASE = map(FIELDS["phase"].categories.index, ("reach", "hold", "release"))


def grips(surface: Surface, joints: Array) -> bool:
    """Tell whether two digits press on the object from different sides."""
    points = np.concatenate([joints[1:], (joints[1:] + joints[_BONE_STARTS]) / 2])
    distance, nearest = surface.nearest(points)
    near = (distance < _TOUCH_M) & (distance != 0)
    outward, digits = (points - nearest)[near] / distance[near, None], _DIGITS[near]
    opposed = outward @ outward.T < np.cos(np.radians(_OPPOSED_DEGREES))
    return bool((opposed & (digits[:, None] != digits)).any())


def number_holds(times: Array, joints: Array, gripping: Array) -> Array:
    """Number each of (T,) instants by its hold, from 0, or give it -1."""

    def is_steady(first: int, last: int) -> bool:
        drift = min(_DRIFT_M_PER_S * (times[last] - times[first]), _MOST_DRIFT_M)
        return bool(separation(joints[first], joints[last]) < _JITTER_M + drift)

    spans: list[list[int]] = []
    bounds = np.concatenate([[-np.inf], times, [np.inf]])
    changes = np.flatnonzero(np.diff(gripping, prepend=False, append=False))
    for start, stop in changes.reshape(-1, 2):
        for first in range(start, stop - 1):
            last = int(times.searchsorted(times[first] + _STEADY_S - 1e-6))
            if last >= stop:
                # A grip that is cut short by missing frames may have lasted, but no other did.
                if first > start or bounds[stop + 1] - bounds[start] < 2 * _STEADY_S:
                    break
                last = stop - 1
            if not is_steady(first, last):
                continue
            if spans and (
                first <= (end := spans[-1][1])
                or (times[first] - times[end] <= _GLITCH_S and is_steady(end, first))
            ):
                spans[-1][1] = last
            else:
                spans.append([first, last])
    # A hand that is opening may pause beside the object.
    lengths = [times[last] - times[first] for first, last in spans]
    shortest = min(_GLITCH_S, max(lengths, default=0) / 3)
    spans = [span for span, length in zip(spans, lengths, strict=True) if length >= shortest]
    holds = np.full(len(times), -1)
    steps = separation(joints[:-1], joints[1:])
    for number, (first, last) in enumerate(spans):
        # The limits above allow for noisy labels. A hold's own steps tell how noisy these are.
        # Among the few of a sparse take, the ends may be most.
        usual = np.quantile(steps[first:last], 0.5 if last - first > 5 else 0, method="lower")
        limit = max(_STILL_STEPS * usual, _STILL_M)
        # No window of steadiness starts in a grip's last instants.
        tail = int(times.searchsorted(times[last] + _STEADY_S - 1e-6))
        while last + 1 < tail and gripping[last + 1] and steps[last] <= limit:
            last += 1
        still = first + np.flatnonzero(steps[first:last] <= limit)
        holds[still[0] : still[-1] + 2] = number
    return holds


def name_phases(times: Array, holds: Array) -> Array:
    """Return each instant's code of `phase`. Between two holds, the nearer one decides."""
    held = times[holds >= 0]
    if not len(held):
        return np.zeros(len(times), np.uint8)
    bounds, place = np.concatenate([[-np.inf], held, [np.inf]]), held.searchsorted(times)
    is_leaving = times - bounds[place] < bounds[place + 1] - times
    return np.where(holds >= 0, _HOLD, np.where(is_leaving, _RELEASE, _REACH)).astype(np.uint8)


def separation(joints: Array, others: Array) -> Array:
    """Return the mean distance between matching joints of (..., 21, 3) hands."""
    mean: Array = np.linalg.norm(joints - others, axis=-1).mean(axis=-1)
    return mean
