"""The hand's side of each of the 28 grasp types: its shape, and which surfaces touch.

Directions are in the hand's frame: fingers along -x, the back towards +y, the thumb towards +z.
"""

from typing import NamedTuple

from hgn_converters.synth.grasps.anatomy import FINGERS, from_degrees
from hograspnet_io.geometry import Floats

Vector = tuple[float, float, float]


class Posture(NamedTuple):
    """A grasp type before it meets an object.

    Attributes:
        angles: (22,) as in `anatomy`.
        jaws, resting, slack: as in `solver.Goal`.
        lead: for a handle, the way to its working end; otherwise from the object to the thumb.
        home: from the object to the hand.
    """

    angles: Floats
    jaws: tuple[tuple[str, ...], tuple[str, ...]]
    resting: tuple[str, ...]
    lead: Vector
    home: Vector
    slack: float = 0.25


def _of(initials: str, *parts: str) -> tuple[str, ...]:
    """Name patches of the fingers that have these initials."""
    return tuple(f"{name} {part}" for name in FINGERS if name[0] in initials for part in parts)


# fmt: off
_THUMB = ("thumb pad",)
_PALM = ("palm",)
_FIST = (_PALM, _of("imrl", "mid"))
_WRAPPED = _of("imrl", "base", "pad")
_CURLED = ((-2, 60, 85, 45), (-4, 65, 85, 45), (-8, 68, 80, 45))

POSTURES = {
    1: Posture(
        from_degrees((22, 68, 10, 22), (8, 22, 40, 22), (0, 24, 42, 24), (-5, 22, 40, 22),
                     (-12, 18, 30, 20)),
        (_THUMB + _PALM, _of("imr", "pad")), ("little pad", "thumb mid", *_of("imrl", "mid")),
        (-.15, 0, 1), (.35, 1, 0), 1.5),
    2: Posture(
        from_degrees((16, 58, 35, 45), (3, 55, 80, 45), (0, 60, 82, 45), (-2, 62, 82, 45),
                     (-5, 62, 75, 45)),
        _FIST, ("thumb mid", *_WRAPPED), (-.22, 0, 1), (0, 1, 0), .8),
    3: Posture(
        from_degrees((18, 65, 25, 40), (5, 42, 62, 38), (0, 47, 65, 38), (-3, 48, 65, 38),
                     (-8, 48, 55, 35)),
        _FIST, ("thumb mid", "thumb pad", *_WRAPPED), (-.2, 0, 1), (0, 1, 0), .8),
    4: Posture(
        from_degrees((38, 22, 5, -5), (3, 40, 70, 40), (0, 52, 75, 42), (-2, 60, 78, 42),
                     (-4, 66, 72, 42)),
        (_THUMB + _PALM, _of("imrl", "mid")), _WRAPPED, (-.55, 0, .83), (0, 1, 0), .8),
    5: Posture(
        from_degrees((30, 30, 18, 22), (2, 58, 90, 50), (0, 66, 92, 52), (-1, 72, 92, 52),
                     (-3, 75, 88, 50)),
        (_THUMB + _PALM, _of("imr", "mid")), ("little mid", *_of("imrl", "pad")),
        (-.35, 0, .94), (0, 1, 0), .8),
    7: Posture(
        from_degrees((8, 55, 15, 10), (0, 45, 38, 15), (0, 46, 42, 16), (2, 46, 38, 15),
                     (-12, 20, 25, 15)),
        (_THUMB, _of("imr", "pad")), (), (-.1, 0, 1), (.5, .85, 0)),
    9: Posture(
        from_degrees((16, 50, 12, 5), (2, 48, 34, 12), (-2, 30, 32, 15), (-6, 24, 30, 15),
                     (-13, 18, 26, 14)),
        (_THUMB, ("index pad",)), (), (.75, -.55, .3), (.6, .8, 0), .15),
    10: Posture(
        from_degrees((42, 35, 15, 40), (15, 5, 50, 42), (0, 5, 55, 42), (-12, 5, 52, 42),
                     (-24, 5, 40, 38)),
        (_THUMB, _of("imrl", "pad")), _PALM + _of("imr", "base"), (.6, 0, .8), (0, 1, 0), .8),
    11: Posture(
        from_degrees((28, 58, 18, 28), (14, 28, 45, 28), (0, 28, 48, 28), (-10, 30, 45, 28),
                     (-22, 32, 35, 25)),
        (_THUMB + _PALM, _of("imrl", "pad")), _of("timrl", "mid"), (.7, -.2, .7), (.1, 1, 0), 1.2),
    12: Posture(
        from_degrees((28, 62, 8, 18), (16, 25, 32, 20), (1, 24, 35, 20), (-11, 26, 33, 20),
                     (-24, 32, 22, 16)),
        (_THUMB, _of("imr", "pad")), ("little pad",), (.82, -.3, .48), (.3, .95, 0), .5),
    13: Posture(
        from_degrees((20, 66, 10, 15), (14, 32, 28, 18), (0, 28, 32, 18), (-9, 34, 30, 18),
                     (-20, 42, 22, 15)),
        (_THUMB, _of("imrl", "pad")), (), (.8, -.45, .4), (.5, .87, 0), .5),
    14: Posture(
        from_degrees((12, 56, 14, 12), (5, 44, 36, 16), (-2, 46, 38, 16), (-5, 50, 70, 35),
                     (-9, 48, 72, 38)),
        (_THUMB, _of("im", "pad")), (), (.8, -.48, .35), (.55, .83, 0), .2),
    16: Posture(
        from_degrees((24, 32, 14, 18), (6, 45, 70, 35), (2, 55, 78, 40), (-1, 62, 82, 42),
                     (-3, 66, 80, 42)),
        (_THUMB, ("index side",)), (), (0, 0, 1), (.85, .5, 0), .15),
    17: Posture(
        from_degrees((22, 36, 10, 12), (12, 18, 8, 2), (0, 42, 75, 42), (-2, 56, 80, 42),
                     (-4, 70, 80, 42)),
        (("index pad", "heel"), _of("mrl", "mid")), _THUMB + _of("mrl", "pad"),
        (-.78, -.12, .6), (0, 1, 0), .8),
    18: Posture(
        from_degrees((20, 52, 18, 22), (10, 32, 30, 8), (0, 35, 30, 8), (-7, 36, 30, 8),
                     (-16, 36, 25, 8)),
        (_THUMB, _of("imr", "pad")), ("little pad", *_of("im", "mid")),
        (.72, -.62, .3), (.62, .75, .1), .5),
    19: Posture(
        from_degrees((18, 66, 8, 25), (4, 32, 42, 24), (0, 33, 45, 25), (-2, 33, 43, 24),
                     (-7, 30, 34, 20)),
        (_THUMB, _of("imr", "pad")), ("little pad", *_of("timr", "mid")),
        (.88, -.42, .15), (.43, .9, 0), .4),
    20: Posture(
        from_degrees((18, 46, 18, 25), (2, 42, 48, 15), (0, 52, 55, 25), (-2, 62, 72, 35),
                     (-5, 68, 75, 38)),
        (_THUMB, ("index pad", "middle edge")), ("index knuckle",),
        (-.35, -.88, -.3), (.25, -.4, .88), .25),
    22: Posture(
        from_degrees((10, 42, 5, -5), (-2, 62, 6, 2), (0, 62, 6, 2), (2, 62, 6, 2), (3, 60, 6, 2)),
        (_THUMB, _of("imr", "pad")), ("little pad", *_of("imr", "mid")),
        (.92, -.39, 0), (.39, .92, 0), .6),
    23: Posture(
        from_degrees((30, 35, 18, 20), (-5, 25, 18, 8), (4, 25, 18, 8), (-5, 42, 55, 28),
                     (-10, 45, 60, 30)),
        (("index inner",), ("middle side",)), (), (0, 0, 1), (.45, .9, 0), .2),
    24: Posture(
        from_degrees((18, 52, 22, 45), (2, 42, 62, 42), (-2, 25, 35, 20), (-6, 20, 32, 18),
                     (-12, 14, 28, 15)),
        (("thumb tip",), ("index tip",)), (), (.85, -.4, .35), (.4, .9, 0), .15),
    25: Posture(
        from_degrees((20, 38, 15, 15), (6, 32, 52, 28), (0, 55, 62, 30), (-2, 65, 78, 40),
                     (-4, 70, 78, 42)),
        (_THUMB, ("index pad", "middle edge")), (), (.55, -.1, .83), (.45, .85, -.2), .3),
    26: Posture(
        from_degrees((22, 60, 16, 25), (12, 30, 45, 26), (0, 30, 48, 26), (-12, 34, 45, 26),
                     (-10, 60, 85, 45)),
        (_THUMB, _of("imr", "pad")), _PALM + _of("timr", "mid"), (.7, -.25, .65), (.2, 1, 0), .6),
    27: Posture(
        from_degrees((10, 58, 14, 12), (7, 44, 34, 16), (0, 42, 38, 16), (-3, 48, 36, 16),
                     (-10, 45, 65, 35)),
        (_THUMB, _of("imr", "pad")), (), (.8, -.48, .35), (.52, .85, 0), .25),
    28: Posture(
        from_degrees((24, 60, 16, 25), (12, 30, 45, 26), (-6, 32, 46, 26), (-8, 62, 90, 48),
                     (-10, 66, 88, 48)),
        (_THUMB, _of("im", "pad")), _of("tim", "mid"), (.8, -.3, .5), (.3, .95, -.2), .6),
    29: Posture(
        from_degrees((26, 28, 8, 2), (2, 40, 72, 35), (0, 58, 85, 45), (-1, 70, 90, 48),
                     (-3, 78, 88, 48)),
        (("thumb pad", "heel"), ("index side", "ring mid")), _of("mrl", "pad"),
        (-.72, -.18, .67), (.3, .6, .6), .6),
    30: Posture(
        from_degrees((24, 40, 28, 12), (4, 58, 36, 14), (0, 58, 36, 14), (-2, 58, 36, 14),
                     (-5, 56, 34, 14)),
        (_THUMB, _of("imr", "mid")), ("palm", *_of("imrl", "pad")),
        (.97, -.05, .2), (.05, 1, 0), .6),
    31: Posture(
        from_degrees((24, 68, 12, 28), (6, 28, 45, 28), (-4, 2, 15, 8), (-9, -2, 12, 8),
                     (-18, -6, 10, 6)),
        (_THUMB, ("index pad",)), ("thumb mid", "index mid", "index base"),
        (-.1, 0, 1), (.4, .9, 0), 1.0),
    33: Posture(
        from_degrees((20, 60, 8, 8), (4, 36, 28, 14), *_CURLED),
        (_THUMB, ("index pad",)), (), (.75, -.6, .25), (.6, .75, -.3), .25),
}
# fmt: on
