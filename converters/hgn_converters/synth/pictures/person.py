"""What a participant looks like: skin, and an arm in a sleeve from the wrist to the shoulder."""

from functools import cache
from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.anatomy import AVERAGE_HAND, BONES, rest_frames
from hgn_converters.synth.objects.solids import Indices, ring_faces
from hgn_converters.synth.pictures.patterns import any_colour
from hgn_converters.synth.rig import SHOULDER_TABLE_CM, WORLD_FROM_TABLE
from hograspnet_io.geometry import Floats, rotation_from_axis_angle, transform_points
from hograspnet_io.hands import load_model
from hograspnet_io.rendering import Body

_TONES_RGB = np.array([(246, 212, 190), (226, 178, 140), (172, 118, 82), (92, 60, 44)])
_PALM_RGB, _NAIL_RGB, _FLUSH_RGB = np.array([(238, 184, 164), (240, 200, 196), (6, -16, -12)])
_LARGEST_WRIST_BEND = np.radians(55)
_FOREARM_CM = 26.0
# The forearm's girth, as a multiple of the wrist's, by centimetres from the wrist.
_GIRTH = ((0, 3, 8, 17, 26), (1, 0.97, 1.1, 1.42, 1.45))
_FOREARM_RINGS_CM = np.array([1.2, 3, 5.5, 8, 11, 14, 17, 20, 23])


class Clothes(NamedTuple):
    """Two colours that alternate, and how far from the wrist the sleeve starts."""

    stripes_rgb: Floats
    cuff_cm: float


def dress(rng: np.random.Generator) -> Clothes:
    cloth = any_colour(rng)
    stripe = any_colour(rng) if rng.random() < 0.3 else 0.85 * cloth
    return Clothes(np.array([cloth, stripe]), rng.uniform(2, 9) if rng.random() < 0.5 else 22.5)


@cache
def skin_colours(looks_seed: int) -> Floats:
    """Return (778, 3) colours: a paler palm, nails, flushed knuckles and some mottling."""
    rng = np.random.default_rng(looks_seed)
    model = load_model("builtin")
    vertices, joints = AVERAGE_HAND.posed_cm(np.zeros(45))
    normals = np.zeros_like(vertices)
    a, b, c = vertices[model.faces.T]
    np.add.at(normals, model.faces, np.cross(b - a, c - a)[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    backs = np.tile([0.0, 1.0, 0.0], (16, 1))
    backs[BONES] = rest_frames()[..., 1]
    dorsal = (normals * (model.weights @ backs)).sum(axis=1, keepdims=True)

    def near(points: Floats, reach_cm: float) -> Floats:
        distance = np.linalg.norm(vertices[:, None] - points, axis=2).min(axis=1, keepdims=True)
        nearness: Floats = np.exp(-((distance / reach_cm) ** 4))
        return nearness

    darkness = rng.uniform(0, len(_TONES_RGB) - 1)
    tone = [np.interp(darkness, range(len(_TONES_RGB)), channel) for channel in _TONES_RGB.T]
    colours = np.array(tone) + rng.normal(0, 4, 3)
    colours = colours + 0.5 * (0.1 - dorsal).clip(0, 0.9) * (_PALM_RGB - colours)
    colours += rng.uniform(0.3, 1.3) * near(joints[1:], 0.9) * _FLUSH_RGB
    nail = any_colour(rng) if rng.random() < 0.15 else _NAIL_RGB
    colours += 0.8 * near(joints[4::4], 1.3) * (3 * dorsal - 1).clip(0, 1) * (nail - colours)
    mottled: Floats = colours * rng.normal(1, rng.uniform(0.015, 0.04), (len(colours), 1))
    return mottled.clip(0, 255)


def arm(hand_world_cm: Floats, root_axis_angle: Floats, skin_rgb: Floats, clothes: Clothes) -> Body:
    """Grow an arm, in the world's frame, from the opening of a (778, 3) hand."""
    opening = hand_world_cm[_wrist_loop()]
    wrist, straight = opening.mean(axis=0), rotation_from_axis_angle(root_axis_angle)[:, 0]
    shoulder = transform_points(WORLD_FROM_TABLE, SHOULDER_TABLE_CM[None])[0]
    up = WORLD_FROM_TABLE[:3, 2]
    height = (wrist - WORLD_FROM_TABLE[:3, 3]) @ up
    # The elbow would rather be below the shoulder, and a little above the table.
    wanted = shoulder - wrist + (14 - SHOULDER_TABLE_CM[2] + height / 4) * up
    bend = _turn_between(straight, wanted)
    bend *= min(0.75, _LARGEST_WRIST_BEND / np.linalg.norm(bend))
    along = rotation_from_axis_angle(bend) @ straight

    cuff = np.array([clothes.cuff_cm, clothes.cuff_cm + 0.01])
    reach = np.sort([0, *_FOREARM_RINGS_CM, *cuff, _FOREARM_CM])
    is_sleeve = reach > clothes.cuff_cm
    girth = np.interp(reach, *_GIRTH) + 0.22 * is_sleeve
    outline = opening - wrist
    turns = rotation_from_axis_angle(np.minimum(reach / 3, 1)[:, None] * bend)
    rings = girth[:, None, None] * outline @ turns.swapaxes(1, 2)
    elbow = wrist + _FOREARM_CM * along
    upper = rings[-1] @ rotation_from_axis_angle(_turn_between(along, shoulder - elbow)).T
    rings = np.concatenate(
        [
            rings + (wrist + reach[:, None] * along)[:, None],
            [elbow + 0.15 * (shoulder - elbow) + 1.1 * upper, shoulder + 1.2 * upper],
        ]
    )
    is_sleeve = np.append(is_sleeve, [True, True])
    cloth = clothes.stripes_rgb[np.arange(len(rings)) % 2]
    colours = np.where(is_sleeve[:, None, None], cloth[:, None], skin_rgb[_wrist_loop()])
    ids = np.arange(rings.size // 3).reshape(rings.shape[:2])
    return Body(rings.reshape(-1, 3), ring_faces(ids), colours.reshape(-1, 3))


def _turn_between(start: Floats, end: Floats) -> Floats:
    axis = np.cross(start, end)
    sine = np.linalg.norm(axis) + 1e-9
    turn: Floats = axis / sine * np.arctan2(sine, start @ end)
    return turn


@cache
def _wrist_loop() -> Indices:
    """Return the vertices round the opening, in order, from the fan that closes it."""
    model = load_model("builtin")
    fan = model.closed_faces[len(model.faces) :]
    return np.concatenate([fan[0, :2], fan[:, 2]])
