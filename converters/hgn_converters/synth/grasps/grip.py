"""Adapts a pair's nominal grasp to one person's hand and habits, and to one trial."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.anatomy import (
    AVERAGE_HAND,
    FINGER_OF_ANGLE,
    HIGHEST,
    LOWEST,
    RELAXED,
    Hand,
)
from hgn_converters.synth.grasps.nominal import nominal_grasps
from hgn_converters.synth.grasps.probes import probes
from hgn_converters.synth.grasps.sites import SITES, frame, wished
from hgn_converters.synth.grasps.solver import Goal, Placement, angle_covariance, settle
from hgn_converters.synth.objects.catalogue import object_model
from hgn_converters.synth.objects.shapes import symmetric_turn
from hograspnet_io.geometry import Floats, rotation_from_axis_angle

OPEN_GAP_CM = 0.5
_PASSING_GAP_CM = 0.2
_HOLDING_STEPS, _OPENING_STEPS = 4, 2


class Style(NamedTuple):
    """Departures from a nominal grasp, in radians.

    Attributes:
        angles: (22,).
        tilt: (3,) axis-angle in the hand's frame.
        idle_curl: of each joint of the fingers that a grasp does not use.
    """

    angles: Floats
    tilt: Floats
    idle_curl: float


class Grip(NamedTuple):
    """A trial's grasp in the object's frame, with (3,) directions away from it and upwards."""

    held: Placement
    opened: Placement
    way_out: Floats
    up: Floats

    @property
    def backwards(self) -> Floats:
        """The level direction towards the elbow. A wrist that is held high bends back."""
        along, dorsal, _ = self.held.rotation.T
        return frame(self.up, along + max(along @ self.up, 0) * dorsal)[:, 1]


def draw_style(rng: np.random.Generator) -> Style:
    normal = rng.normal(size=len(RELAXED) + 4).clip(-2, 2)
    angles = 0.85 * np.linalg.cholesky(angle_covariance()) @ normal[4:]
    return Style(angles, 0.09 * normal[:3], 0.28 * float(normal[3]))


def take_hold(
    object_id: int, grasp_id: int, hand: Hand, habit: Style, rng: np.random.Generator
) -> Grip:
    nominal, site = nominal_grasps()[object_id, grasp_id], SITES[object_id][grasp_id]
    surface, goal = object_model(object_id).surface, _nominal_goal(object_id, grasp_id)
    whim = draw_style(rng)
    goal = replace(goal, centre=goal.centre + rng.uniform(-1, 1) * np.array(site.slide))
    # Starting from the nominal shape keeps each finger on its own side of a thin wall.
    start = goal.centred(hand)
    curl = (habit.idle_curl + whim.idle_curl / 2) * _idle_bends(goal)
    goal = replace(
        goal,
        angles=np.clip(goal.angles + habit.angles + whim.angles + curl, LOWEST, HIGHEST),
        rotation=goal.rotation @ rotation_from_axis_angle(habit.tilt + whim.tilt),
    )
    held, _ = settle(hand, surface, goal, start, _HOLDING_STEPS)

    to_trial = held.rotation @ nominal.held.rotation.T
    change = (held.angles - nominal.held.angles) / 2
    opened = Placement(
        np.clip(nominal.opened.angles + change, LOWEST, HIGHEST),
        to_trial @ nominal.opened.rotation,
        held.wrist + to_trial @ (nominal.opened.wrist - nominal.held.wrist),
    )
    opened, _ = settle(
        hand, surface, replace(goal.about(hand, opened), gap=OPEN_GAP_CM), opened, _OPENING_STEPS
    )

    spin = rotation_from_axis_angle(np.array([0, 0, symmetric_turn(object_id, rng)]))
    held, opened = (
        Placement(each.angles, spin @ each.rotation, spin @ each.wrist) for each in (held, opened)
    )
    return Grip(held, opened, spin @ nominal.way_out, spin @ site.up)


def steered_clear(object_id: int, grasp_id: int, hand: Hand, passing: Placement) -> Placement:
    """Nudge a hand that would brush the object on its way to it."""
    goal = _nominal_goal(object_id, grasp_id).about(hand, passing)
    goal = replace(goal, table=None, slack=1.0, gap=_PASSING_GAP_CM)
    return settle(hand, object_model(object_id).surface, goal, passing, _HOLDING_STEPS)[0]


@cache
def _nominal_goal(object_id: int, grasp_id: int) -> Goal:
    held = nominal_grasps()[object_id, grasp_id].held
    return wished(object_id, grasp_id).about(AVERAGE_HAND, held)


def _idle_bends(goal: Goal) -> Floats:
    """Mark, among the 22 angles, the flexions of the fingers that do not touch."""
    probe = probes()
    busy = probe.finger[probe.spots((*goal.jaws[0], *goal.jaws[1], *goal.resting))]
    is_idle = ~np.isin(FINGER_OF_ANGLE, busy) & (FINGER_OF_ANGLE > 0)
    return np.where(is_idle & (np.arange(len(is_idle)) % 4 > 0), 1.0, 0.0)
