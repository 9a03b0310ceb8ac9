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
_SPOT_WIDTH_CM = 0.3
_BALL_SHARES = ((0.4, 0.7), (0.0, 0.33, 0.66), (0.0, 0.35, 0.68))


@dataclass(frozen=True, eq=False)
class Probes:
    """P points: the model's vertices, then the balls, then the patches' spots.

    Attributes:
        mixes: (P - 778, 799) weights of vertices and joints that give the balls and spots.
        radii: (P,) for the average hand; zero on the skin.
        follows: (P, 22) share of each angle's turn that a point makes.
        finger: (P,) index into `FINGERS`, or `PALM`.
        is_solid: (P,) false for spots, which only seek contact.
        patches: the three spots of each, by names such as "index pad".
        rivals: (N, 2) balls that must not overlap.
    """

    mixes: Floats
    radii: Floats
    follows: Floats
    finger: Indices
    is_solid: npt.NDArray[np.bool_]
    patches: dict[str, Indices]
    rivals: Indices

    def place(self, hand: Hand, angles: Floats) -> tuple[Floats, Floats]:
        """Return (P, 3) points, and the (22, 3) joints that the angles turn about."""
        vertices, joints = hand.posed_cm(mano_pose(angles))
        points = np.concatenate([vertices, self.mixes @ np.concatenate([vertices, joints])])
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

    # A ball is a share of the way from one joint to another, and moves with one bone.
    balls = [
        (1 + 4 * finger + part, 2 + 4 * finger + part, share, BONES[finger, part], finger)
        for finger in range(5)
        for part, shares in enumerate(_BALL_SHARES)
        for share in shares
    ]
    balls += [(0, end, share, 0, PALM) for end in (5, 9, 13, 17) for share in (0.4, 0.6, 0.8, 0.95)]
    starts, ends, shares, bones, ball_finger = map(np.array, zip(*balls, strict=True))
    of_joints = (1 - shares[:, None]) * np.eye(21)[starts] + shares[:, None] * np.eye(21)[ends]
    centres = of_joints @ joints
    radii = -surface.signed_distance(centres)

    names, inside, outwards = _patch_rays(joints)
    steps = inside[:, None] + np.linspace(0, 3, 31)[:, None] * outwards[:, None]
    on_skin = steps[np.arange(len(steps)), (surface.signed_distance(steps) > 0).argmax(axis=1)]
    nearness = np.exp(-((on_skin[:, None] - vertices) ** 2).sum(axis=2) / _SPOT_WIDTH_CM**2 / 2)
    of_vertices = nearness / nearness.sum(axis=1, keepdims=True)

    weights = np.concatenate([model.weights, np.eye(16)[bones], of_vertices @ model.weights])
    beyond = weights[:, BONES[:, ::-1]].cumsum(axis=2)[..., ::-1]
    first_spot = len(vertices) + len(balls)
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2) - radii[:, None] - radii
    return Probes(
        mixes=np.concatenate(
            [np.pad(of_joints, ((0, 0), (len(vertices), 0))), np.pad(of_vertices, ((0, 0), (0, 21)))]
        ),
        radii=np.pad(radii, (len(vertices), len(on_skin))),
        follows=beyond[:, FINGER_OF_ANGLE, JOINT_OF_ANGLE],
        finger=np.concatenate([skin_finger, ball_finger, skin_finger[nearness.argmax(axis=1)]]),
        is_solid=np.arange(len(weights)) < first_spot,
        patches={name: first_spot + 3 * row + np.arange(3) for row, name in enumerate(names)},
        rivals=len(vertices) + np.argwhere((ball_finger[:, None] < ball_finger) & (gaps > 0.3)),
    )


def _patch_rays(joints: Floats) -> tuple[list[str], Floats, Floats]:
    """Name the patches, and give each spot a point inside the hand and a direction to the skin."""
    names, inside, outwards = [], [], []
    for finger, finger_name in enumerate(FINGERS):
        for name, (part, shares, side) in _FINGER_PATCHES.items():
            start, end = joints[1 + 4 * finger + part :][:2]
            names.append(f"{finger_name} {name}")
            inside += [start + share * (end - start) for share in shares]
            outwards += [rest_frames()[finger, part] @ side] * 3
    for name, spots in _PALM_PATCHES.items():
        names.append(name)
        inside += [share * joints[joint] for joint, share in spots]
        outwards += [np.array(_PALMAR)] * 3
    return names, np.array(inside), np.array(outwards)
