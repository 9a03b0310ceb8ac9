"""The points of the hand that a grasp is solved for: skin, balls inside it, and named patches.

The balls stop a thin object from slipping between vertices, and fingers from crossing.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import numpy.typing as npt

from hgn_converters.synth.grasps.anatomy import (
    AVERAGE_HAND,
    BONES,
    FINGER_OF_ANGLE,
    FINGERS,
    JOINT_OF_ANGLE,
    Hand,
    mano_pose,
    rest_frames,
)
from hgn_converters.synth.objects.solids import Indices
from hograspnet_io.geometry import Floats
from hograspnet_io.hands import load_model
from hograspnet_io.surface import Surface

PALM = len(FINGERS)

_PALMAR, _RADIAL, _ULNAR = (0, -1, 0), (0, -0.25, 1), (0, -0.25, -1)
# A patch is three spots: the bone, the shares of the way along it, and the side in its frame.
_FINGER_PATCHES = {
    "tip": (2, (0.7, 0.78, 0.85), (-1, -0.6, 0)),
    "pad": (2, (0.45, 0.62, 0.78), (-0.2, -1, 0)),
    "mid": (1, (0.3, 0.6, 0.9), _PALMAR),
    "base": (0, (0.5, 0.7, 0.85), _PALMAR),
    "side": (1, (0.45, 0.65, 0.85), _RADIAL),
    "edge": (2, (0.05, 0.25, 0.45), _RADIAL),
    "inner": (1, (0.45, 0.65, 0.85), _ULNAR),
    "knuckle": (0, (-0.4, 0.0, 0.35), (0, 0.2, 1)),
}
# The joint that each spot lies towards from the wrist, and the share of the way there.
_PALM_PATCHES = {
    "palm": ((5, 0.88), (9, 0.85), (13, 0.85)),
    "heel": ((17, 0.45), (17, 0.65), (17, 0.85)),
    "thenar": ((1, 0.9), (2, 0.75), (2, 0.9)),
}
_MIX_WIDTH_CM = 0.45
_BONE_STARTS = [1 + 4 * finger + part for finger in range(5) for part in range(3)]
_PALM_SHARES = (0.4, 0.6, 0.8, 0.95)
_BALL_SHIFTS_CM = np.array([(0, y, z) for y in np.arange(-7, 2) for z in range(-3, 4)]) / 9
_BALL_SHARES = ((0.4, 0.7), (0.0, 0.33, 0.66), (0.0, 0.35, 0.68))


@dataclass(frozen=True, eq=False)
class Probes:
    """P points: the model's vertices, then the balls, then the patches' spots.

    Attributes:
        mixes: (P - 778, 778) weights of the vertices that give the balls and spots.
        radii: (P,) for the average hand; zero on the skin.
        follows: (P, 22) share of each angle's turn that a point makes.
        finger: (P,) index into `FINGERS`, or `PALM`.
        is_solid: (P,) false for spots, which only seek contact.
        is_outer: (P,) true beyond a finger's middle joint.
        patches: the three spots of each, by names such as "index pad".
        rivals: (N, 2) balls that must not overlap.
    """

    mixes: Floats
    radii: Floats
    follows: Floats
    finger: Indices
    is_solid: npt.NDArray[np.bool_]
    is_outer: npt.NDArray[np.bool_]
    patches: dict[str, Indices]
    rivals: Indices

    def place(self, hand: Hand, angles: Floats) -> tuple[Floats, Floats]:
        """Return (P, 3) points, and the (22, 3) joints that the angles turn about."""
        vertices, joints = hand.posed_cm(mano_pose(angles))
        points = np.concatenate([vertices, self.mixes @ vertices])
        return points, joints[1 + 4 * FINGER_OF_ANGLE + JOINT_OF_ANGLE]

    def spots(self, names: tuple[str, ...]) -> Indices:
        """Return the (N, 3) spots of patches."""
        return np.array([self.patches[name] for name in names], np.int64).reshape(-1, 3)


@cache
def probes() -> Probes:
    model = load_model("builtin")
    vertices, joints = AVERAGE_HAND.posed_cm(np.zeros(45))
    surface = Surface(vertices, model.closed_faces)
    skin_finger = np.full(16, PALM)
    skin_finger[BONES] = np.arange(5)[:, None]
    skin_finger = skin_finger[model.weights.argmax(axis=1)]

    # A ball is a share of the way from one joint to another.
    balls = [
        (1 + 4 * finger + part, 2 + 4 * finger + part, share, finger, rest_frames()[finger, part])
        for finger in range(5)
        for part, shares in enumerate(_BALL_SHARES)
        for share in shares
    ]
    balls += [(0, end, share, PALM, np.eye(3)) for end in (5, 9, 13, 17) for share in _PALM_SHARES]
    starts, ends, shares, ball_finger, frames = map(np.array, zip(*balls, strict=True))
    on_bone = joints[starts] + shares[:, None] * (joints[ends] - joints[starts])
    # Bones run just under the back of a finger, so each ball moves to where it can be largest.
    tried = on_bone[:, None] + _BALL_SHIFTS_CM @ frames.swapaxes(1, 2)
    depths = -surface.signed_distance(tried)
    centres, radii = tried[np.arange(len(tried)), depths.argmax(axis=1)], depths.max(axis=1)

    to_core = [(centres - on_bone)[starts == joint].mean(axis=0) for joint in _BONE_STARTS]
    names, inside, outwards = _patch_rays(joints, np.reshape(to_core, (5, 3, 3)))
    steps = inside[:, None] + np.linspace(0, 3, 21)[:, None] * outwards[:, None]
    spots = steps[np.arange(len(steps)), (surface.signed_distance(steps) > 0).argmax(axis=1)]
    spots = surface.nearest(spots).point
    mixes = _mixes(vertices, np.concatenate([centres, spots]), np.pad(radii, (0, len(spots))))

    weights = np.concatenate([model.weights, mixes @ model.weights])
    beyond = weights[:, BONES[:, ::-1]].cumsum(axis=2)[..., ::-1]
    first_spot = len(vertices) + len(balls)
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) - radii[:, None] - radii
    spot_finger = skin_finger[mixes[len(balls) :].argmax(axis=1)]
    return Probes(
        mixes=mixes,
        radii=np.pad(radii, (len(vertices), len(spots))),
        follows=beyond[:, FINGER_OF_ANGLE, JOINT_OF_ANGLE],
        finger=np.concatenate([skin_finger, ball_finger, spot_finger]),
        is_solid=np.arange(len(weights)) < first_spot,
        is_outer=beyond[:, :, 1].sum(axis=1) > 0.3,
        patches={name: first_spot + 3 * row + np.arange(3) for row, name in enumerate(names)},
        rivals=len(vertices) + np.argwhere((ball_finger[:, None] < ball_finger) & (gaps > 0.4)),
    )


def _mixes(vertices: Floats, points: Floats, depths: Floats) -> Floats:
    """Return (N, V) weights of the vertices about each point, whose mean is that point."""
    offsets = vertices - points[:, None]
    beyond_skin = np.linalg.norm(offsets, axis=2) - depths[:, None]
    weights = np.exp(-((beyond_skin / _MIX_WIDTH_CM) ** 2))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = weights[:, None] @ offsets
    spread = offsets - mean
    covariance = spread.swapaxes(1, 2) @ (weights[..., None] * spread) + 0.01 * np.eye(3)
    lean = spread @ np.linalg.solve(covariance, mean.swapaxes(1, 2))
    mixes: Floats = weights * (1 - lean[..., 0])
    return mixes


def _patch_rays(joints: Floats, to_core: Floats) -> tuple[list[str], Floats, Floats]:
    """Name the patches, and give each spot a point inside the hand and a direction to the skin."""
    names, inside, outwards = [], [], []
    for finger, finger_name in enumerate(FINGERS):
        for name, (part, shares, side) in _FINGER_PATCHES.items():
            start, end = joints[1 + 4 * finger + part :][:2] + to_core[finger, part]
            names.append(f"{finger_name} {name}")
            inside += [start + share * (end - start) for share in shares]
            outwards += [rest_frames()[finger, part] @ side] * 3
    for name, spots in _PALM_PATCHES.items():
        names.append(name)
        inside += [share * joints[joint] for joint, share in spots]
        outwards += [np.array(_PALMAR)] * 3
    return names, np.array(inside), np.array(outwards)
