"""The square pictures that a sheet is made of. Each is None where the row lacks what it needs."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from hograspnet_io.geometry import affine, pinhole
from hograspnet_io.rendering import Body, Light, render
from hograspnet_io.store.labels import Array
from hograspnet_io.view.drawing import Square, colour_depth, draw_skeleton
from hograspnet_io.view.shapes import (
    HAND_COLOUR,
    OBJECT_COLOUR,
    UNTOUCHED_OBJECT_COLOUR,
    contact_colours,
    moved,
    painted,
    with_texture_within,
)
from hograspnet_io.view.shots import Hand, Item, Shot

Panel = Callable[[Shot, Square], Array | None]

BACKDROP = (241, 243, 247)

_LIGHT = Light(direction=(-0.35, -0.55, -1), ambient=0.42, specular=0.16)
_SUPERSAMPLING = 2
_OVERLAY_OPACITY = 0.85
_PORTRAIT_FILL = 0.84
_PORTRAIT_DISTANCE_RADII = 6


def square_of(shot: Shot, size: int) -> Square:
    return Square.around(shot.subject_pixels, shot.image_size or (size, size), size)


def colour_panel(shot: Shot, square: Square) -> Array | None:
    if shot.rgb is None:
        return None
    image = square.cut(shot.rgb)
    draw_skeleton(image, square.move(shot.joints_2d), skeleton=shot.skeleton)
    return image


def depth_panel(shot: Shot, square: Square) -> Array | None:
    if shot.depth_m is None:
        return None
    image = colour_depth(square.cut(shot.depth_m), *shot.depth_range)
    if shot.rgb is None:
        draw_skeleton(image, square.move(shot.joints_2d), skeleton=shot.skeleton)
    return image


def overlay_panel(shot: Shot, square: Square) -> Array | None:
    """The meshes over the image, in plain colours: a texture would hide a misfit."""
    image = square.cut(shot.rgb) if shot.rgb is not None else depth_panel(shot, square)
    if image is None or shot.lens is None or not shot.bodies:
        return None
    bodies = [painted(hand.mesh, HAND_COLOUR) if hand.mesh else hand.body for hand in shot.hands]
    bodies += [painted(item.body, OBJECT_COLOUR) if item.mesh else item.body for item in shot.items]
    return _through_camera(bodies, shot, square, image, _OVERLAY_OPACITY)


def mesh_panel(shot: Shot, square: Square) -> Array | None:
    if not len(points := shot.subject_points):
        return None
    if shot.lens and (shot.rgb is not None or shot.depth_m is not None):
        return _through_camera(shot.bodies, shot, square, _backdrop(square.size), 1)
    return portrait(shot.bodies, points, points.mean(axis=0), np.array([0, -1, 0]), square.size)


def hand_panel(hand: Hand, turn: float, size: int) -> Array:
    """The hand with its fingers up, turned by an angle in radians from facing its palm."""
    wrist, index, middle, little = hand.joints[[0, 5, 9, 17]]
    up = middle - wrist
    into_palm = np.cross(little - wrist, index - wrist) * (-1 if hand.side == "left" else 1)
    sideways = np.cross(up / np.linalg.norm(up), into_palm)
    forward = np.cos(turn) * into_palm + np.sin(turn) * sideways
    return portrait([hand.body], hand.body.vertices, forward, up, size)


def object_panel(item: Item, contact: Array, size: int) -> Array:
    """The object from the side that is touched most."""
    body = painted(item.body, contact_colours(contact, UNTOUCHED_OBJECT_COLOUR))
    centre = body.vertices.mean(axis=0)
    # The small second term decides when nothing is touched.
    forward = np.nan_to_num(contact) @ (centre - body.vertices) + 1e-6 * centre
    return portrait([body], body.vertices, forward, np.array([0, -1, 0]), size)


def portrait(bodies: Sequence[Body], points: Array, forward: Array, up: Array, size: int) -> Array:
    """Look along `forward` at (N, 3) points, from where they fill the picture."""
    # QR makes the two directions into axes, even if they are parallel or zero.
    axes, lengths = np.linalg.qr(np.transpose([forward, -up]))
    ahead, down = (axes * np.copysign(1, lengths.diagonal())).T
    turn = np.array([np.cross(down, ahead), down, ahead])
    turned = points @ turn.T
    centre = (turned.min(axis=0) + turned.max(axis=0)) / 2
    radius = max(np.linalg.norm(turned - centre, axis=1).max(), 0.01)
    shift = (0, 0, _PORTRAIT_DISTANCE_RADII * radius) - centre
    seen = turned + shift
    spread = max(np.abs(seen[:, :2] / seen[:, 2:]).max(), 0.01)
    focal, middle = _PORTRAIT_FILL * size / 2 / spread, (size - 1) / 2
    placed = [moved(affine(turn, shift), body) for body in bodies]
    return _paint_over(_backdrop(size), placed, pinhole(focal, focal, middle, middle), None, 1)


def _backdrop(size: int) -> Array:
    return np.full((size, size, 3), BACKDROP, np.uint8)


def _through_camera(
    bodies: Sequence[Body], shot: Shot, square: Square, image: Array, opacity: float
) -> Array:
    intrinsics = square.cut_from_image @ shot.sample["intrinsics"]
    return _paint_over(image, bodies, intrinsics, shot.known("distortion"), opacity)


def _paint_over(
    image: Array,
    bodies: Sequence[Body],
    intrinsics: Array,
    distortion: Array | None,
    opacity: float,
) -> Array:
    size = len(image)
    fine = Square((size - 1) / 2, (size - 1) / 2, size, size * _SUPERSAMPLING)
    bodies = [with_texture_within(body, 2 * fine.size) for body in bodies]
    drawn = render(bodies, fine.cut_from_image @ intrinsics, (fine.size,) * 2, distortion, _LIGHT)
    rgb, cover = (
        cv2.resize(plane, (size, size), interpolation=cv2.INTER_AREA)
        for plane in (drawn.rgb, (drawn.body >= 0).astype(np.float32))
    )
    blended = image * (1 - opacity * cover[..., None]) + np.float32(opacity) * rgb
    return np.asarray(blended.round().clip(0, 255), np.uint8)
