"""The furniture of a sequence, in the table's frame: walls, table, clutter, body and stand."""

from dataclasses import replace

import numpy as np

from hgn_converters.synth.grasps.anatomy import Hand
from hgn_converters.synth.motion import Motion
from hgn_converters.synth.objects.paint import unwrap
from hgn_converters.synth.objects.solids import Rows, Solid, Z, ball, block, lathe, loft
from hgn_converters.synth.pictures.patterns import any_colour, pattern
from hgn_converters.synth.pictures.person import Clothes
from hgn_converters.synth.rig import SHOULDER_TABLE_CM, camera_places_table_cm
from hograspnet_io.geometry import Floats, affine, rotation_from_axis_angle, transform_points
from hograspnet_io.rendering import Body

_FLOOR_CM, _CEILING_CM = -72.0, 190.0
_NEAR_EDGE_CM = -46.0
_CLUTTER_FROM_PLACE_CM = (31, 55)
_CLUTTER_FROM_CAMERA_CM = 25
_QUAD_FACES = np.array([(0, 1, 2), (0, 2, 3)])
_QUAD_UV = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])


def moved(body: Body, a_from_b: Floats) -> Body:
    return replace(body, vertices=transform_points(a_from_b, body.vertices))


def furnish(
    rng: np.random.Generator, place_cm: Floats, clothes: Clothes, skin_rgb: Floats
) -> list[Body]:
    """Return all that stays still while an object is handled about the (2,) place."""
    far, left, right = rng.uniform(45, 70), rng.uniform(50, 75), -rng.uniform(55, 80)
    table = [(_NEAR_EDGE_CM, right), (far, right), (far, left), (_NEAR_EDGE_CM, left)]
    plan = rng.uniform(130, 240, 2) * (2 * _QUAD_UV - 1)
    bodies = [
        Body(_at_height(table, 0), _QUAD_FACES, uv=_QUAD_UV, texture=pattern(rng, (512, 512), 14)),
        Body(_at_height(plan, _FLOOR_CM), _QUAD_FACES, any_colour(rng)),
    ]
    for ends in zip(plan, np.roll(plan, 1, axis=0), strict=True):
        wall = np.concatenate([_at_height(ends, _FLOOR_CM), _at_height(ends[::-1], _CEILING_CM)])
        bodies.append(Body(wall, _QUAD_FACES, uv=_QUAD_UV, texture=pattern(rng, (384, 256), 60)))

    for _ in range(rng.integers(3, 11)):
        bearing = rng.uniform(-1.9, 1.9)
        distance = rng.uniform(*_CLUTTER_FROM_PLACE_CM)
        spot = place_cm + distance * np.array([np.cos(bearing), np.sin(bearing)])
        to_cameras = np.linalg.norm(camera_places_table_cm()[:, :2] - spot, axis=1)
        is_on_table = (spot == spot.clip(table[0], table[2])).all()
        if is_on_table and to_cameras.min() > _CLUTTER_FROM_CAMERA_CM:
            turn = rotation_from_axis_angle(np.array([0, 0, rng.uniform(0, np.pi)]))
            bodies.append(moved(_odd_thing(rng), affine(turn, np.append(spot, 0))))

    back, side, height = SHOULDER_TABLE_CM
    width = abs(side)
    sections = [(_FLOOR_CM, 10, width), (height, 10, width + 3), (height + 7, 5, 6)]
    torso, head = loft(Z, sections).moved(back), ball(9).moved(back - 5, 0, height + 5)
    return [*bodies, Body(*torso, clothes.stripes_rgb[0]), Body(*head, skin_rgb.mean(axis=0))]


def stand(solid: Solid, hand: Hand, motion: Motion, rng: np.random.Generator) -> list[Body]:
    """Return a post under an object that waits above the table, where the hand leaves room."""
    grip, pose = motion.grip, motion.table_from_resting
    resting = Solid(transform_points(pose, solid.vertices), solid.faces)
    if resting.vertices[:, 2].min() < 0.01:
        return []
    normals = resting.face_normals()
    areas = np.linalg.norm(normals, axis=1)
    centres = resting.vertices[resting.faces].mean(axis=1)
    underside = centres[normals[:, 2] < -0.8 * areas]

    held, opened = (each.points(hand)[::2] for each in (grip.held, grip.opened))
    path = [held, opened, opened + 3 * grip.way_out, opened + 6 * grip.way_out]
    skin = transform_points(pose, np.concatenate(path))
    level = np.linalg.norm(underside[:, None, :2] - skin[:, :2], axis=2)
    room = np.where(skin[:, 2] < underside[:, 2:], level, np.inf).min(axis=1).clip(max=2.5)
    off_balance = np.linalg.norm(underside - np.average(centres, 0, areas), axis=1)
    cost = off_balance + underside[:, 2] - 6 * room.clip(max=1.5)
    # A round object has ties, which the last bit of a sum must not decide.
    best = np.isclose(cost, cost.min()).argmax()
    (x, y, top), radius = underside[best], max(0.6 * room[best], 0.25)
    post = lathe([(0, 3), (0.4, 3), (0.6, radius), (top, radius)], steps=3)
    return [Body(*post.moved(x, y), any_colour(rng))]


def _odd_thing(rng: np.random.Generator) -> Body:
    """Make a box or a jar. None is one of the 30 objects, which some protocols hold out."""
    height = rng.uniform(3, 19)
    if rng.random() < 0.5:
        solid = block((*rng.uniform(3, 11, 2), height), 0.3, 0.1)
    else:
        radii = rng.uniform(2, 4.5) * np.array([1, 1, *rng.uniform(0.3, 1.1, 2)])
        solid = lathe(np.stack([height * np.array([0, 0.55, 0.8, 1]), radii], axis=1), steps=4)
    uv, uv_faces = unwrap(solid)
    return Body(*solid, uv=uv, uv_faces=uv_faces, texture=pattern(rng, (192, 48), 12))


def _at_height(corners: Rows, height: float) -> Floats:
    return np.pad(np.array(corners), ((0, 0), (0, 1)), constant_values=height)
