"""Each object's shape. It stands on z = 0, and a tool's working end points along +x."""

from collections.abc import Callable

import numpy as np

from hgn_converters.synth.objects.solids import (
    Solid,
    X,
    Y,
    Z,
    ball,
    block,
    joined,
    lathe,
    loft,
    skin,
    swept,
)

_SEAM = 0.02

# fmt: off


def _banana() -> Solid:
    angles = np.linspace(-0.72, 0.8, 14)
    path = np.stack([13 * np.sin(angles), 13 * (np.cos(angles) - 1), np.full(14, 1.75)], axis=1)
    girth = np.array([.25, .62, .86, .96, 1, 1, 1, 1, .97, .9, .72, .4, .26, .28])
    return skin(swept(path, girth[:, None] * (1.85, 1.75), Z))


def _apple() -> Solid:
    return lathe([
        (.6, 0), (.15, .7), (0, 1.3), (.35, 2.1), (1.2, 2.85), (2.4, 3.45), (3.7, 3.75),
        (4.9, 3.7), (5.9, 3.3), (6.7, 2.55), (7, 1.7), (6.8, .9), (6.2, .14), (7.8, .16),
    ], steps=6)


def _wine_glass() -> Solid:
    return lathe([
        (0, 3.3), (.25, 3.3), (.6, 1), (1.3, .42), (7.4, .42), (8.2, 1.1), (9, 2.5), (10.3, 3.45),
        (12, 3.75), (14.5, 3.5), (17, 3), (17, 2.8), (14.5, 3.3), (12, 3.55), (10.4, 3.25),
        (9.2, 2.3), (8.6, 0),
    ], steps=6)


def _bowl() -> Solid:
    return lathe([
        (0, 3.4), (.5, 3.6), (1.3, 5), (2.8, 6.2), (4.6, 6.85), (5.4, 7), (5.5, 6.8), (5.4, 6.6),
        (4.6, 6.45), (3, 5.85), (1.6, 4.7), (.8, 3.2), (.6, 0),
    ], steps=8)


def _mug() -> Solid:
    radius = 4.0
    body = lathe([
        (0, 3.6), (.4, radius), (9.4, radius), (9.6, 3.8), (9.4, 3.6), (.9, 3.6), (.6, 3.3),
    ], steps=8)
    angles = np.linspace(-np.pi / 2, np.pi / 2, 11)
    reach = radius + 3.4 * np.cos(angles).clip(0) ** 0.6
    rings = swept(np.stack([reach, 0 * angles, 4.9 + 3.6 * np.sin(angles)], axis=1), [(.4, .6)], Y)
    rings[[0, -1], :, 0] = radius + _SEAM
    return joined(body, skin(rings))


def _plate() -> Solid:
    return lathe([
        (0, 6.5), (.4, 7.4), (1.5, 9), (2, 11.4), (2.25, 11.5), (2.45, 11.3), (1.95, 8.8),
        (.85, 7.2), (.5, 6.3),
    ], steps=10)


def _spoon() -> Solid:
    handle = loft(X, [
        (-10, .4, .15, 0, 1.5), (-9.4, .85, .28, 0, 1.5), (-4, .7, .3, 0, 1.5),
        (1.5, .42, .26, 0, 1.4), (3.7, .38, .15, 0, 1.1), (4 - _SEAM, .36, .08, 0, 1.05),
    ])
    scoop = loft(Z, [
        (0, .9, .6), (.35, 2.1, 1.4), (1, 3, 2.05), (1.12, 3, 2.05), (1.12, 2.8, 1.85),
        (.55, 2, 1.3), (.2, .8, .5),
    ], steps=5)
    return joined(handle, scoop.moved(x=7))


def _knife() -> Solid:
    return loft(X, [
        (-11, .7, .45), (-10.5, 1.1, .7), (-6, 1.05, .7), (-1, .9, .62), (0, 1.1, .65),
        (.1, 1.1, .11), (.6, 1.35, .11, -.3), (6, 1.25, .1, -.2), (9, .8, .08, .2),
        (11, .1, .05, .85),
    ], corner=.6).moved(z=.7)


def _spatula() -> Solid:
    return loft(X, [
        (-15.5, .6, .4, 0, 1.4), (-15, 1.2, .75, 0, 1.4), (-9, 1.2, .8, 0, 1.4),
        (-3, .95, .65, 0, 1.4), (-2.5, .6, .25, 0, 1.4), (4, .6, .2, 0, 1.2),
        (6, 1.2, .16, 0, .45), (7.2, 3.4, .14, 0, .14), (14.8, 3.9, .1, 0, .1),
        (15.5, 3.3, .06, 0, .06),
    ], corner=.75)


def _screwdriver() -> Solid:
    return loft(X, [
        (-10.5, .7, .7), (-10, 1.35, 1.35), (-8, 1.55, 1.55), (-3.5, 1.5, 1.5), (-2, 1.05, 1.05),
        (-.8, 1.3, 1.3), (0, 1, 1), (.1, .33, .33), (8.5, .33, .33), (9.5, .5, .18),
        (10.5, .38, .04),
    ]).moved(z=1.55)


def _hammer() -> Solid:
    handle = loft(X, [
        (-16, 1.2, .85), (-15.5, 1.6, 1.2), (-9, 1.5, 1.15), (-2, 1.4, 1.1), (6, 1.05, .8),
        (12.7 - _SEAM, 1.15, .85),
    ])
    head = loft(Y, [
        (-7, 1.1, .08, 0, -2.1), (-5.4, 1.15, .4, 0, -.85), (-3.4, 1.2, .85, 0, -.15),
        (-1.6, 1.3, 1.3), (1.6, 1.3, 1.3), (2.8, .9, .9), (3.6, 1.35, 1.35), (5.2, 1.35, 1.35),
        (5.4, 1.15, 1.15),
    ], corner=.7)
    return joined(handle, head.moved(x=14)).moved(z=1.35)


def _marker(length: float, radius: float) -> Solid:
    profile = [(-.5, .6), (-.48, .9), (.2, .9), (.205, 1), (.34, 1), (.44, .55), (.5, .2)]
    return lathe(np.multiply(profile, (length, radius)), X, steps=4).moved(z=radius)


def _mouse() -> Solid:
    sections = [
        (-5.5, 1, .5), (-5, 2, 1.05), (-3.8, 2.8, 1.55), (-1.8, 3.1, 1.85), (.5, 2.95, 1.8),
        (3, 2.9, 1.45), (4.8, 2.5, 1), (5.5, 1.6, .6),
    ]
    return loft(X, [(x, width, height, 0, height) for x, width, height in sections], corner=1.6)


def _cleanser() -> Solid:
    return loft(Z, [
        (0, 4.2, 2.6), (.6, 4.7, 3.1), (6, 4.7, 3.1), (12, 4, 2.7), (17, 3.9, 2.6),
        (20, 2.7, 2.1), (21.5, 1.5, 1.5), (21.6, 1.75, 1.75), (24.6, 1.6, 1.6), (25, 1.2, 1.2),
    ], corner=2.6, steps=5)


def _stapler() -> Solid:
    base = loft(X, [(-6.5, 1.3, .35), (-6, 1.55, .4), (6, 1.55, .4), (6.6, 1.1, .3)], corner=.3)
    arm = loft(X, [
        (-6.3, 1.1, .7, 0, 1.52), (-5.7, 1.35, 1.05, 0, 1.87), (-3.6, 1.35, 1.15, 0, 1.97),
        (-3.2, 1.35, .9, 0, 2.3), (5.4, 1.35, .95, 0, 3), (6.2, 1, .7, 0, 2.9),
    ], corner=.6)
    return joined(base.moved(z=.4), arm)


def _scissors() -> Solid:
    turn = np.linspace(0, 2 * np.pi, 17)
    loop = np.stack([2.9 * np.cos(turn) - 6.9, 2 * np.sin(turn), 0 * turn], axis=1)
    parts = []
    for side in (-1, 1):
        blade = loft(X, [
            (-3.6 + _SEAM, .45, .2, 2.45 * side), (-1.2, .55, .17, .7 * side),
            (.5, .85, .12, 0, .14 * side), (5, .65, .1, -.3 * side, .12 * side),
            (10, .08, .05, -.55 * side, .07 * side),
        ], corner=.15, steps=2)
        parts += [blade, skin(swept(loop, [(.4, .45)], Z)).moved(y=2.45 * side)]
    return joined(*parts).moved(z=.45)


def _tin() -> Solid:
    return lathe([
        (0, 5.1), (.35, 5.1), (.4, 4.95), (13.5, 4.95), (13.55, 5.1), (13.9, 5.1), (13.9, 4.8),
        (13.6, 4.7),
    ], steps=8)


def _lid() -> Solid:
    return lathe([(1.3, 4.1), (0, 4.15), (0, 4.4), (1.3, 4.4), (1.6, 4.1)], steps=8)


def _tape() -> Solid:
    return lathe([
        (0, 3.8), (0, 4.7), (.1, 4.8), (1.9, 4.8), (2, 4.7), (2, 3.8), (1.9, 3.7), (.1, 3.7),
        (0, 3.8),
    ], steps=8)


# fmt: on

SHAPES: dict[str, Callable[[], Solid]] = {
    "cracker_box": lambda: block((15.8, 6.0, 21.0), 0.2, 0.1),
    "potted_meat_can": lambda: block((9.7, 5.2, 8.2), 1.6, 0.2),
    "banana": _banana,
    "apple": _apple,
    "wine_glass": _wine_glass,
    "bowl": _bowl,
    "mug": _mug,
    "plate": _plate,
    "spoon": _spoon,
    "knife": _knife,
    "small_marker": lambda: _marker(13.5, 0.55),
    "spatula": _spatula,
    "flat_screwdriver": _screwdriver,
    "hammer": _hammer,
    "baseball": lambda: ball(3.65),
    "golf_ball": lambda: ball(2.135),
    "credit_card": lambda: block((8.56, 5.4, 0.1), 0.35, 0.02),
    "dice": lambda: block((1.8, 1.8, 1.8), 0.2, 0.12),
    "disk_lid": _lid,
    "smartphone": lambda: block((14.7, 7.1, 0.85), 0.9, 0.2),
    "mouse": _mouse,
    "tape": _tape,
    "master_chef_can": _tin,
    "Scrub_cleanser_bottle": _cleanser,
    "large_marker": lambda: _marker(12.1, 0.95),
    "stapler": _stapler,
    "note": lambda: block((18.2, 12.8, 1.1), 0.3, 0.08),
    "scissors": _scissors,
    "foldable_phone": lambda: block((8.5, 7.2, 1.6), 0.8, 0.3),
    "cardboard_box": lambda: block((9.5, 6.8, 4.6), 0.15, 0.08),
}
_ROUND = {4, 5, 6, 8, 15, 16, 19, 22, 23}
_SAME_AFTER_HALF_A_TURN = {1, 2, 17, 18, 20, 24, 27, 29, 30}


def symmetric_turn(object_id: int, rng: np.random.Generator) -> float:
    """Draw a turn about z that changes how an object looks, and not its shape."""
    if object_id in _ROUND:
        return rng.uniform(0, 2 * np.pi)
    return np.pi * int(rng.integers(2)) if object_id in _SAME_AFTER_HALF_A_TURN else 0.0
