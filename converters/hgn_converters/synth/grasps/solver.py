"""Settles a hand on an object by damped least squares, in the object's frame.

The unknowns are the 22 angles, a turn and a shift. Each term is a length or an angle divided by
what is tolerated of it.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.anatomy import (
    FINGER_OF_ANGLE,
    HIGHEST,
    JOINT_OF_ANGLE,
    LOWEST,
    Hand,
    bone_frames,
)
from hgn_converters.synth.grasps.probes import PALM, probes
from hgn_converters.synth.objects.solids import Indices
from hograspnet_io.geometry import Floats, axis_angle_from_rotation, rotation_from_axis_angle
from hograspnet_io.surface import Surface

_ANGLES = len(LOWEST)
_UNKNOWNS = _ANGLES + 6
_SKIN_GIVE_CM = 0.07
_IDLE_FINGER_GAP_CM = 0.35
_WATCHED_WITHIN_CM = 0.8
_TOLERATED_DEPTH_CM = 0.05
_TOLERATED_GAP_CM = 0.08
_TOLERATED_LIGHT_GAP_CM = 0.4
_TOLERATED_TURN = 0.13
_TOLERATED_EXCESS = 0.01
_DAMPING = np.diag(np.repeat([1 / 0.15, 1 / 0.08, 1 / 0.4], [_ANGLES, 3, 3]) ** 2)
_LARGEST_STEP = np.repeat([0.3, 0.2, 1.0], [_ANGLES, 3, 3])


class Placement(NamedTuple):
    """(22,) angles, and the hand's (3, 3) rotation and (3,) wrist in the object's frame."""

    angles: Floats
    rotation: Floats
    wrist: Floats

    def points(self, hand: Hand) -> Floats:
        """Return the (P, 3) probes."""
        placed: Floats = probes().place(hand, self.angles)[0] @ self.rotation.T + self.wrist
        return placed


@dataclass(frozen=True)
class Goal:
    """What a placement should do.

    Attributes:
        angles, rotation: what it should stay near.
        jaws: two groups of patches that press on the object from opposite sides.
        centre, slack: where the middle of the jaws should be, and how loosely.
        resting: patches that touch lightly, where they can.
        table: the upward direction and the height of a plane to stay above, if there is one.
        gap: how far the whole hand stays from the object.
    """

    angles: Floats
    rotation: Floats
    jaws: tuple[tuple[str, ...], tuple[str, ...]]
    centre: Floats
    slack: float
    resting: tuple[str, ...] = ()
    table: tuple[Floats, float] | None = None
    gap: float = 0.0

    def middle(self, values: Floats) -> Floats:
        """Average (P, ...) values within each jaw, and then between the two."""
        one, other = (values[probes().spots(jaw).ravel()].mean(axis=0) for jaw in self.jaws)
        middle: Floats = (one + other) / 2
        return middle

    def about(self, hand: Hand, placement: Placement) -> Goal:
        """Return the wish to stay as near as can be to a placement."""
        centre = self.middle(placement.points(hand))
        return replace(self, angles=placement.angles, rotation=placement.rotation, centre=centre)

    def centred(self, hand: Hand) -> Placement:
        """Return the wished-for angles and rotation, with the jaws about the centre."""
        at_origin = Placement(self.angles, self.rotation, np.zeros(3))
        return at_origin._replace(wrist=self.centre - self.middle(at_origin.points(hand)))


class _Terms(NamedTuple):
    """(N,) residuals and their (N, 28) slopes."""

    values: Floats
    slopes: Floats


class _Gauge:
    """Measures moving points against a surface, skipping those that cannot have come near."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self._points: Floats | float = 0.0
        self._distances: Floats | float = -np.inf

    def measure(self, points: Floats, within: Floats) -> tuple[Floats, Floats]:
        """Return distances and normals. Beyond `within`, a distance is only a lower bound."""
        vertices = self._surface.vertices
        to_box = np.linalg.norm(points - points.clip(vertices.min(0), vertices.max(0)), axis=1)
        distances = self._distances - np.linalg.norm(points - self._points, axis=1)
        distances = np.where(to_box > 0, np.maximum(distances, to_box), distances)
        asked, normals = distances < within, np.zeros_like(points)
        distances[asked], nearest = self._surface.nearest(points[asked])
        normals[asked] = (points[asked] - nearest) / (distances[asked, None] + 1e-12)
        self._points, self._distances = points, distances
        return distances, normals


def settle(
    hand: Hand, surface: Surface, goal: Goal, start: Placement, steps: int
) -> tuple[Placement, float]:
    """Return the improved placement, and its cost as the last step foresaw it."""
    placement, cost, gauge = start, np.inf, _Gauge(surface)
    for _ in range(steps):
        step, cost = _best_step(*_linearise(hand, gauge, goal, placement))
        turn = rotation_from_axis_angle(step[-6:-3])
        placement = Placement(
            np.clip(placement.angles + step[:_ANGLES], LOWEST, HIGHEST),
            turn @ placement.rotation,
            turn @ (placement.wrist - goal.centre) + goal.centre + step[-3:],
        )
        if (abs(step) < 0.08 * _LARGEST_STEP).all():
            break
    return placement, cost


@cache
def angle_covariance() -> Floats:
    """Return how the (22, 22) angles vary: a finger curls as one, and takes its neighbours."""
    is_spread = np.isin(np.arange(_ANGLES), (0, 4, 8, 12, 16, 20, 21))
    is_thumb = FINGER_OF_ANGLE == 0
    kind = np.where(is_spread, -1, JOINT_OF_ANGLE)
    same_finger = np.equal.outer(FINGER_OF_ANGLE, FINGER_OF_ANGLE)
    apart = abs(np.subtract.outer(FINGER_OF_ANGLE, FINGER_OF_ANGLE))
    fingers = np.where(np.logical_or.outer(is_thumb, is_thumb), same_finger, 0.6**apart)
    joints = np.where(np.equal.outer(kind, kind), 1, 0.7 * np.outer(kind > 0, kind > 0))
    correlation = np.where(np.outer(is_spread, is_spread), np.eye(_ANGLES), fingers * joints)
    spread = np.radians(np.where(is_spread, np.where(is_thumb, 10, 5), 12))
    covariance: Floats = correlation * np.outer(spread, spread)
    return covariance


@cache
def _whitener() -> Floats:
    return np.linalg.inv(np.linalg.cholesky(angle_covariance()))


def _linearise(hand: Hand, gauge: _Gauge, goal: Goal, at: Placement) -> tuple[_Terms, _Terms]:
    """Return the terms that should be zero, and those that should not be negative."""
    probe = probes()
    points, pivots = (each @ at.rotation.T + at.wrist for each in probe.place(hand, at.angles))
    axes = np.concatenate([bone_frames(at.angles)[1] @ at.rotation.T, np.eye(3)])
    moments = np.cross(np.concatenate([pivots, [goal.centre] * 3]), axes)

    def slopes(rows: Indices, directions: Floats) -> Floats:
        directions = np.broadcast_to(directions, (len(rows), 3))
        turning = np.cross(points[rows], directions) @ axes.T + directions @ moments.T
        turning[:, :_ANGLES] *= probe.follows[rows]
        return np.concatenate([turning, directions], axis=1)

    pressing = (*goal.jaws[0], *goal.jaws[1])
    spots = probe.spots((*pressing, *goal.resting))
    solid = np.flatnonzero(probe.is_solid)
    is_idle = ~np.isin(probe.finger, [PALM, *probe.finger[spots[:, 1]]]) & probe.is_outer
    kept_off = probe.radii - _SKIN_GIVE_CM + goal.gap + _IDLE_FINGER_GAP_CM * is_idle
    within = np.where(probe.is_solid, kept_off + _WATCHED_WITHIN_CM, -np.inf)
    within[spots] = np.inf
    distances, normals = gauge.measure(points, within)

    touching = spots[np.arange(len(spots)), distances[spots].argmin(axis=1)]
    is_firm = (np.arange(len(spots)) < len(pressing)) & (goal.gap == 0)
    gaps = distances[touching] - 2 * goal.gap
    tolerated = np.where(is_firm, _TOLERATED_GAP_CM, _TOLERATED_LIGHT_GAP_CM)
    # A patch that cannot reach must not drag the hand out of shape.
    tolerated = tolerated * np.sqrt(1 + abs(gaps) / 0.3)
    jaw_rows = spots[: len(pressing)].ravel()
    jaw_shares = np.concatenate([np.full(3 * len(jaw), 1 / len(jaw) / 6) for jaw in goal.jaws])
    off_centre = np.array([jaw_shares @ slopes(jaw_rows, axis) for axis in np.eye(3)])
    own = np.eye(_UNKNOWNS)
    equal = [
        _divided(gaps, slopes(touching, normals[touching]), tolerated),
        _divided(goal.middle(points) - goal.centre, off_centre, goal.slack),
        _Terms(_whitener() @ (at.angles - goal.angles), _whitener() @ own[:_ANGLES]),
        _divided(
            axis_angle_from_rotation(at.rotation @ goal.rotation.T), own[-6:-3], _TOLERATED_TURN
        ),
    ]

    room = distances - kept_off
    near = solid[room[solid] < _WATCHED_WITHIN_CM]
    between = np.subtract(*points[probe.rivals.T])
    lengths = np.linalg.norm(between, axis=1)
    apart = lengths - probe.radii[probe.rivals].sum(axis=1)
    close = apart < _WATCHED_WITHIN_CM / 2
    first, second = probe.rivals[close].T
    away = between[close] / lengths[close, None]
    at_least = [
        _divided(room[near], slopes(near, normals[near]), _TOLERATED_DEPTH_CM),
        _divided(apart[close], slopes(first, away) - slopes(second, away), _TOLERATED_GAP_CM),
        _divided(at.angles - LOWEST, own[:_ANGLES], _TOLERATED_EXCESS),
        _divided(HIGHEST - at.angles, -own[:_ANGLES], _TOLERATED_EXCESS),
    ]
    if goal.table:
        up, height = goal.table
        above = points[solid] @ up - height
        low = above < _WATCHED_WITHIN_CM
        at_least.append(_divided(above[low], slopes(solid[low], up), _TOLERATED_DEPTH_CM))
    return _stacked(equal), _stacked(at_least)


def _best_step(equal: _Terms, at_least: _Terms) -> tuple[Floats, float]:
    curvature = equal.slopes.T @ equal.slopes + _DAMPING
    pull = equal.slopes.T @ equal.values
    step: Floats = np.zeros(_UNKNOWNS)
    # Which bounds bind depends on the step, so the two are found in turns.
    for share in (1, 1, 1, 0.7, 0.5, 0.5):
        binds = at_least.values + at_least.slopes @ step < 0
        values, slopes = at_least.values[binds], at_least.slopes[binds]
        best = np.linalg.solve(curvature + slopes.T @ slopes, -pull - slopes.T @ values)
        step = step + share * (best - step)
    step = step / max(1, (abs(step) / _LARGEST_STEP).max())
    broken = np.minimum(at_least.values + at_least.slopes @ step, 0)
    return step, float(((equal.values + equal.slopes @ step) ** 2).sum() + broken @ broken)


def _divided(values: Floats, slopes: Floats, tolerated: Floats | float) -> _Terms:
    return _Terms(values / tolerated, slopes / np.reshape(tolerated, (-1, 1)))


def _stacked(terms: list[_Terms]) -> _Terms:
    return _Terms(*map(np.concatenate, zip(*terms, strict=True)))
