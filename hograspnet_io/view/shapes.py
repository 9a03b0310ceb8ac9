"""The bodies that stand for hands and objects, and their colours."""

import dataclasses
import io
from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np
from PIL import Image
lazy import trimesh

from hgn_schemas.skeletons import Skeleton
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import transform_points
from hograspnet_io.rendering import Body
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.view.drawing import Colour, joint_colours

HAND_COLOUR = (168, 196, 240)
OBJECT_COLOUR = (150, 214, 160)
UNTOUCHED_OBJECT_COLOUR = (214, 216, 222)
BONE_RADIUS_M = 0.004

# HOGraspNet's map is above a half far from the surface, so the warm colours come late.
_CONTACT_LEVELS = (0, 0.45, 0.72, 0.88, 1)
_CONTACT_COLOURS = ((205, 222, 226), (255, 226, 90), (250, 130, 40), (205, 20, 45))
_AXIS_COLOURS = ((226, 70, 70), (80, 190, 90), (70, 120, 235))
_AXIS_LENGTH_M = 0.04
_AXIS_RADIUS_M = 0.0015


def contact_colours(contact: Array, untouched: Colour = HAND_COLOUR) -> Array:
    """Turn (V,) contact into (V, 3) colours, through yellow to red at 1."""
    ramps = np.transpose([untouched, *_CONTACT_COLOURS])
    channels = [np.interp(np.nan_to_num(contact), _CONTACT_LEVELS, ramp) for ramp in ramps]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def moved(a_from_b: Array, body: Body) -> Body:
    return dataclasses.replace(body, vertices=transform_points(a_from_b, body.vertices))


def painted(body: Body, colours: Array | Colour) -> Body:
    return Body(body.vertices, body.faces, colours)


def with_texture_within(body: Body, side: int) -> Body:
    """Halve a texture that is far finer than the picture, and would shimmer in it."""
    texture = body.texture
    while texture is not None and max(texture.shape) > side:
        texture = cv2.pyrDown(texture)
    return dataclasses.replace(body, texture=texture)


def object_body(mesh: Mesh) -> Body:
    if mesh.texture is None or mesh.uv is None:
        return Body(mesh.vertices, mesh.faces, OBJECT_COLOUR)
    try:
        texture = np.asarray(Image.open(io.BytesIO(mesh.texture)).convert("RGB"))
    except OSError as error:
        raise HgnError(
            f"The texture of {mesh.name} is not a picture ({error}). "
            "Convert a sound copy of the object models with --replace."
        ) from None
    return Body(mesh.vertices, mesh.faces, OBJECT_COLOUR, mesh.uv, mesh.uv_faces, texture)


def skeleton_body(joints: Array, skeleton: Skeleton) -> Body:
    """Join the known ones of (N, 3) joints by rods, for a hand or body that has no mesh."""
    known = np.asarray(np.isfinite(joints).all(axis=1))
    places = zip(skeleton.parents, joint_colours(skeleton), strict=True)
    bones = [
        (joints[parent if parent >= 0 and known[parent] else joint], joints[joint], colour)
        for joint, (parent, colour) in enumerate(places)
        if known[joint]
    ]
    extent = np.ptp(joints[known], axis=0).max()
    return _rods(bones, max(BONE_RADIUS_M, extent / 80))


@cache
def axes_body() -> Body:
    """Red, green and blue rods along x, y and z, for an object that has no mesh."""
    axes = zip(np.zeros((3, 3)), np.eye(3) * _AXIS_LENGTH_M, _AXIS_COLOURS, strict=True)
    return _rods(axes, _AXIS_RADIUS_M)


def _rods(rods: Iterable[tuple[Array, Array, Colour]], radius: float) -> Body:
    """Stretch a ball along each rod: one half goes to each end."""
    ball, faces = _ball()
    starts, ends, colours = map(np.array, zip(*rods, strict=True))
    towards_end = (ends - starts) @ ball.T > 0
    vertices = np.where(towards_end[..., None], ends[:, None], starts[:, None]) + ball * radius
    offsets = np.arange(len(starts))[:, None, None] * len(ball)
    return Body(
        vertices.reshape(-1, 3), (faces + offsets).reshape(-1, 3), colours.repeat(len(ball), axis=0)
    )


@cache
def _ball() -> tuple[Array, Array]:
    ball = trimesh.creation.icosphere(2)
    return np.array(ball.vertices), np.array(ball.faces)
