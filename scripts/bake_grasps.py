"""Solve the nominal grasp of each object-grasp pair, for `hgn synth` to adapt to each trial.

    python scripts/bake_grasps.py [--objects ID...] [--grasps ID...]

Run it after a change to the built-in hand, a shape, a posture or a site.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import trimesh

from hgn_converters.synth.grasps import nominal
from hgn_converters.synth.grasps.anatomy import AVERAGE_HAND, RELAXED
from hgn_converters.synth.grasps.grip import OPEN_GAP_CM
from hgn_converters.synth.grasps.probes import probes
from hgn_converters.synth.grasps.sites import SITES, wished
from hgn_converters.synth.grasps.solver import Goal, Placement, settle
from hgn_converters.synth.objects.catalogue import Model, object_model
from hgn_converters.synth.objects.solids import Indices, block
from hograspnet_io.geometry import Floats, rotation_from_axis_angle
from hograspnet_io.hands import load_model
from hograspnet_io.surface import Surface

# The object starts at one of these shares of its size, and grows inside the hand.
FIRST_SIZES = (0.3, 0.6, 0.9)
# Or the hand starts this far open, and closes.
FIRST_OPENINGS = (0.6, 1.0)
GOOD_ENOUGH = 15
ONE_SIDED_COST = 40
# Where fingers go through loops, they first close on a block of this size between the loops.
CORES = {(28, 19): (2.5, 2.4, 3.0)}
# How far the fingers straighten to let go, tried in turn.
OPENINGS = (0.35, 0.65, 0.95)
RETREAT_CM = np.array([1, 2, 3, 4.5, 6, 8, 11])


def hold(model: Model, goal: Goal, starts: Iterator[Placement]) -> tuple[Placement, float]:
    """Return the best of several attempts, and its cost."""
    samples = trimesh.sample.sample_surface(trimesh.Trimesh(*model.solid), 20_000, seed=0)[0]
    samples = samples[np.linalg.norm(samples - goal.centre, axis=1) < 9][:4000]
    faces = load_model("builtin").closed_faces
    attempts = []
    for start in starts:
        placement, cost = settle(AVERAGE_HAND, model.surface, goal, start, 20)
        # A thin wall can pass through a finger and have no vertex deep inside it.
        skin = Surface(placement.points(AVERAGE_HAND)[: faces.max() + 1], faces)
        cost += (max(-skin.signed_distance(samples).min(), 0) / 0.2) ** 4
        cost += ONE_SIDED_COST * one_sidedness(model, goal, placement)
        attempts.append((placement, cost))
        if cost < GOOD_ENOUGH:
            break
    return min(attempts, key=lambda attempt: attempt[1])


def one_sidedness(model: Model, goal: Goal, placement: Placement) -> float:
    """Return 0 where the two jaws push against each other, and 1 where they push the same way."""
    points, pushes = placement.points(AVERAGE_HAND), []
    for jaw in goal.jaws:
        spots = points[probes().spots(jaw).ravel()]
        distances, nearest = model.surface.nearest(spots)
        push = ((spots - nearest) / distances[:, None]).sum(axis=0)
        pushes.append(push / np.linalg.norm(push))
    return float((1 + pushes[0] @ pushes[1]) / 2) ** 2


def threaded(
    core_size: tuple[float, ...], goal: Goal, rng: np.random.Generator
) -> Iterator[Placement]:
    core = block(core_size, 0.3, 0.1).moved(*goal.centre).moved(z=-core_size[2] / 2)
    for _ in range(15):
        start, _ = settle(AVERAGE_HAND, Surface(*core), goal, goal.centred(AVERAGE_HAND), 10)
        yield start._replace(wrist=start.wrist + rng.normal(0, (0.6, 0.1, 0.3)))


def enclosing(model: Model, goal: Goal, rng: np.random.Generator) -> Iterator[Placement]:
    """Yield placements that have a fair chance of every finger being on its proper side."""
    vertices, faces = model.solid
    hull = trimesh.Trimesh(vertices, faces).convex_hull
    free = replace(goal, table=None)

    def grown(placement: Placement, size: float, vertices: Floats, faces: Indices) -> Placement:
        for share in np.arange(size, 1.01, 0.1):
            smaller = Surface(goal.centre + share * (vertices - goal.centre), faces)
            placement, _ = settle(AVERAGE_HAND, smaller, free, placement, 2)
        return placement

    for tilt in (0, 0.15, 0.25):
        turn = rotation_from_axis_angle(rng.normal(0, tilt, 3))
        centred = replace(goal, rotation=turn @ goal.rotation).centred(AVERAGE_HAND)
        yield grown(centred, 0.4, hull.vertices, hull.faces)
        for size in FIRST_SIZES:
            yield grown(centred, size, vertices, faces)
        for opening in FIRST_OPENINGS:
            angles = goal.angles + opening * (RELAXED - goal.angles)
            opened = replace(goal, angles=angles, rotation=centred.rotation, gap=OPEN_GAP_CM)
            yield settle(AVERAGE_HAND, model.surface, opened, opened.centred(AVERAGE_HAND), 5)[0]


def let_go(
    model: Model, goal: Goal, held: Placement, up: Floats
) -> tuple[Placement, Floats, float]:
    """Return an open hand, a direction in which it can leave, and how deep it cuts on the way."""
    probe, attempts = probes(), []
    for opening in OPENINGS:
        angles = held.angles + opening * (RELAXED - held.angles)
        wish = replace(goal, angles=angles, rotation=held.rotation, gap=OPEN_GAP_CM, slack=1.0)
        opened, _ = settle(AVERAGE_HAND, model.surface, wish, held, 12)
        points, radii = opened.points(AVERAGE_HAND)[probe.is_solid], probe.radii[probe.is_solid]
        for direction in ways_out(opened.wrist - goal.centre, up):
            path = points[::2] + RETREAT_CM[:, None, None] * direction
            depth = (radii[::2] - model.surface.signed_distance(path)).max()
            attempts.append((opened, direction, float(depth)))
            if depth < -OPEN_GAP_CM / 4:
                return attempts[-1]
    return min(attempts, key=lambda attempt: attempt[2])


def ways_out(to_wrist: Floats, up: Floats) -> Floats:
    """List directions that do not go down, starting with those back along the arm."""
    directions = np.argwhere(np.ones((5, 5, 5))) - 2.0
    directions = directions[(directions @ up >= 0) & (abs(directions).max(axis=1) == 2)]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    liking = directions @ (to_wrist / np.linalg.norm(to_wrist) + 0.5 * up)
    return directions[np.argsort(-liking)[:28]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, nargs="+", default=[])
    parser.add_argument("--grasps", type=int, nargs="+", default=[])
    chosen = parser.parse_args()
    everything = not (chosen.objects or chosen.grasps)
    grasps = {} if everything else dict(nominal.nominal_grasps())
    for object_id, sites in SITES.items():
        for grasp_id, site in sites.items():
            if everything or object_id in chosen.objects or grasp_id in chosen.grasps:
                model, goal = object_model(object_id), wished(object_id, grasp_id)
                rng = np.random.default_rng([object_id, grasp_id])
                core = CORES.get((object_id, grasp_id))
                starts = threaded(core, goal, rng) if core else enclosing(model, goal, rng)
                held, cost = hold(model, goal, starts)
                opened, way_out, depth = let_go(model, goal, held, np.array(site.up))
                grasps[object_id, grasp_id] = nominal.Nominal(held, opened, way_out)
                print(
                    f"{model.item.name} {grasp_id}: cost {cost:.0f}, leaves {-depth:.1f} cm clear"
                )
    nominal.save(grasps)


if __name__ == "__main__":
    main()
