"""The object's side of each of the 90 pairs: where it is held, and from which direction."""

from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.postures import POSTURES, Vector
from hgn_converters.synth.grasps.solver import Goal
from hgn_converters.synth.objects.catalogue import object_model
from hograspnet_io.geometry import Floats

_X, _Y, _Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
_BACK, _RIGHT = (-1, 0, 0), (0, -1, 0)


class Site(NamedTuple):
    """A place on an object, in its frame.

    Attributes:
        centre: the middle of what the hand encloses.
        lead, home: where the posture's two directions point.
        slide: how far along the object the place moves between trials, either way.
        on_table: false where fingers go underneath, so that the object waits on a stand.
        up: what points up while it waits.
    """

    centre: Vector
    lead: Vector
    home: Vector
    slide: Vector = (0, 0, 0)
    on_table: bool = True
    up: Vector = _Z


def _above(centre: Vector, thumb: Vector = _Y, slide: float = 0) -> Site:
    return Site(centre, thumb, _Z, (slide, 0, 0))


def _upright(height: float, slide: float, home: Vector = _BACK) -> Site:
    return Site((0, 0, height), _Z, home, (0, 0, slide))


def _handle(x: float, z: float, slide: float = 1.0, home: Vector = _Z) -> Site:
    return Site((x, 0, z), _X, home, (slide, 0, 0), on_table=False)


def _edge(x: float, z: float, slide: float = 0) -> Site:
    """Thumb on top and fingers below, at the end towards -x."""
    return Site((x, 0, z), _Z, _BACK, (0, slide, 0), on_table=False)


def _on_end(y: float, z: float, slide: float) -> Site:
    """A flat thing that stands on its short edge, held by its long one."""
    return Site((0.5, -y, z), _Z, _RIGHT, (slide, 0, 0), up=_X)


# fmt: off
SITES: dict[int, dict[int, Site]] = {
    1: {13: _above((4.5, 0, 19.3), slide=1.5), 19: _above((0, 0, 18), slide=2.5),
        22: Site((-4.2, 0, 12), _Y, _BACK, (0, 0, 3))},
    2: {1: _upright(4.4, .3), 12: _above((0, 0, 7.2), slide=.6), 19: _above((0, 0, 5.6), slide=1)},
    3: {3: Site((0, -.3, 1.75), _BACK, (0, .5, .85), (1, 0, 0), on_table=False),
        4: Site((1, -.3, 1.75), _BACK, (0, .5, .85), (1, 0, 0), on_table=False),
        14: _above((0, 0, 1.8), _RIGHT, 1.5)},
    4: {11: _above((0, 0, 4.4)), 13: _above((0, 0, 4.3)), 14: _above((0, 0, 4.3))},
    5: {7: _upright(4.3, .3), 10: _above((0, 0, 15)),
        24: Site((0, 0, 4.6), _Y, (-.95, 0, .2), (0, 0, 1))},
    6: {12: Site((0, 0, 4.6), _Y, _Z),
        16: Site((-6.2, 0, 3.7), (.9, 0, .4), (-.4, 0, .9)),
        30: Site((-5.9, 0, 3), (.9, 0, .45), (-.45, 0, .9), on_table=False)},
    7: {5: Site((7.2, 0, 4.9), _Z, (.6, .8, 0)), 12: _above((0, 0, 8.2), _BACK),
        31: _upright(6.2, .8)},
    8: {16: _edge(-10, 2), 18: _edge(-8.3, 1.4), 30: _edge(-8, 1.2)},
    9: {5: _handle(-4.5, 1.5), 20: _handle(0, 1.4), 29: _handle(-4.5, 1.5)},
    10: {5: _handle(-5.2, .7, .6, _Y)._replace(up=_Y), 17: _handle(-4, .7, .6, _Y)._replace(up=_Y),
         20: _handle(-1.4, .7, .5)},
    11: {5: _handle(-2, .55, .6), 7: Site((0, 0, .55), _X, _Z, (1.5, 0, 0)),
         9: _above((0, 0, .55), slide=2.5)},
    12: {4: _handle(-9.5, 1.4), 17: _handle(-8.5, 1.4), 20: _handle(-4.5, 1.4)},
    13: {2: _handle(-5.3, 1.55, .5), 4: _handle(-5.3, 1.55, .5),
         14: _above((-5, 0, 1.6), slide=1.5)},
    14: {2: _handle(-8, 1.35, 3, _RIGHT)._replace(up=_RIGHT),
         4: _handle(-8, 1.35, 3, _RIGHT)._replace(up=_RIGHT),
         17: _handle(-7, 1.35, 3, _RIGHT)._replace(up=_RIGHT)},
    15: {11: _above((0, 0, 4)), 28: _above((0, 0, 3.7)), 33: _above((0, 0, 3.8))},
    16: {14: _above((0, 0, 2.2)), 27: _above((0, 0, 2.2)), 33: _above((0, 0, 2.2))},
    17: {16: _edge(-3.2, .05, .8), 23: _edge(-2.8, .05, .6), 24: _edge(-3.5, .05, 1.2)},
    18: {9: _above((0, 0, 1)), 14: _above((0, 0, 1)), 16: _edge(0, .9)},
    19: {10: _above((0, 0, .8))._replace(on_table=False), 18: _edge(-1.6, 1.45),
         28: _above((0, 0, .8))._replace(on_table=False)},
    20: {12: _above((0, 0, .6), slide=1.5), 16: _edge(-6.1, .43, 1), 22: _on_end(.6, .43, 1.2)},
    21: {12: _above((-.5, 0, 1.8), slide=.6), 19: _above((-.3, 0, 1.4), slide=.8),
         26: _above((-.3, 0, 1.5), (-.5, .85, 0), .6)},
    22: {5: Site((-4.1, 0, 1), _Y, (-.6, 0, .8), on_table=False, up=_Y), 12: _above((0, 0, 1.1)),
         25: Site((-4.25, 0, 1.1), _X, _Z)},
    23: {1: _upright(7, 1.5), 12: _above((0, 0, 12.8)), 31: _upright(10, 1.5)},
    24: {1: _upright(11, 3), 19: Site((-1.2, 0, 12), _Y, _BACK, (0, 0, 3)),
         31: _upright(18.5, 1)},
    25: {5: _handle(-2, .95, .4), 9: _above((0, 0, .95), slide=2.5), 20: _handle(3.2, .95, .5)},
    26: {4: _handle(0, 2, .7), 17: _handle(-2, 2, .5), 33: _above((0, 0, 2.5), slide=2)},
    27: {16: _edge(-7.9, .55, 3), 18: _edge(-6, .55, 2), 22: _on_end(3.2, .55, 2)},
    28: {12: _above((-6.2, 0, .55)), 16: Site((-9.3, 2.45, .45), _Z, _BACK, on_table=False),
         19: _above((-6.6, 0, .1), (.15, 1, 0))._replace(on_table=False)},
    29: {12: _above((0, 0, .9), slide=.4), 16: _edge(-2.8, .8, 1), 18: _edge(-1.4, .8, .6)},
    30: {18: _edge(-2, 2.3, .5), 19: _above((0, 0, 2.2), slide=.8),
         28: _above((0, 0, 2.4), slide=1)},
}
# fmt: on


def wished(object_id: int, grasp_id: int) -> Goal:
    """Return what a pair's posture and site ask for."""
    posture, site = POSTURES[grasp_id], SITES[object_id][grasp_id]
    up = np.array(site.up, float)
    underside = float((object_model(object_id).solid.vertices @ up).min())
    return Goal(
        angles=posture.angles,
        rotation=frame(site.lead, site.home) @ frame(posture.lead, posture.home).T,
        jaws=posture.jaws,
        centre=np.array(site.centre, float),
        slack=posture.slack,
        resting=posture.resting,
        table=(up, underside) if site.on_table else None,
    )


def frame(first: Vector | Floats, second: Vector | Floats) -> Floats:
    """Return the rotation whose x is along `first`, with its y as near as can be to `second`."""
    third = np.cross(first, second)
    axes = np.stack([first, np.cross(third, first), third], axis=1)
    rotation: Floats = axes / np.linalg.norm(axes, axis=0)
    return rotation
