"""Normals, textures and lighting. Vectors lie along the first axis, where NumPy is fastest."""

import cv2
import numpy as np

from hograspnet_io.rendering.raster import expand
from hograspnet_io.rendering.scene import Light
from hograspnet_io.store.labels import Array

# Faces that meet at more than this angle keep a sharp edge.
_CREASE = np.radians(55)
# cv2.remap takes no map with a side of 32,767 or more.
_MAP_WIDTH = 1024


def dot(a: Array, b: Array) -> Array:
    product: Array = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return product


def cross(a: Array, b: Array) -> Array:
    return np.stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.sqrt(np.maximum(dot(vectors, vectors), 1e-36))
    return scaled


def corner_normals(vertices: Array, corners: Array, wanted: Array) -> Array:
    """Give (xyz, corner, face) normals of the wanted ones of (3, F) faces, as they are wound."""
    points = vertices.T.astype(np.float32, order="C").take(corners, axis=1)
    weighted = cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    weighted[:, ~np.isfinite(weighted[0] + weighted[1])] = 0
    flat = unit(weighted)
    sums = [np.bincount(corners.ravel(), np.tile(axis, 3), len(vertices)) for axis in weighted]
    smooth = unit(np.array(sums, dtype=np.float32)).take(corners, axis=1)

    is_on_crease = np.zeros(len(vertices), bool)
    is_on_crease[corners[dot(smooth, flat[:, None]) < np.cos(_CREASE / 2)]] = True
    normals = smooth.take(wanted, axis=2)
    corner, face = np.nonzero(is_on_crease[corners[:, wanted]])
    if len(face):
        # Such a corner takes its normal from only those neighbours that lie like its own face.
        slots = np.flatnonzero(is_on_crease[corners])
        slots = slots[np.argsort(corners.ravel()[slots])]
        owners, vertex = corners.ravel()[slots], corners[corner, wanted[face]]
        first = np.searchsorted(owners, vertex)
        pair, step = expand(np.searchsorted(owners, vertex, side="right") - first)
        neighbour = slots[first[pair] + step] % corners.shape[1]
        likeness = dot(flat.take(neighbour, axis=1), flat.take(wanted[face][pair], axis=1))
        is_alike = likeness > np.cos(_CREASE)
        sums = [np.bincount(pair, axis[neighbour] * is_alike, len(face)) for axis in weighted]
        normals[:, corner, face] = unit(np.array(sums))
    return normals


def sample_texture(texture: Array, uv: Array) -> Array:
    """Give the (3, N) colours at (2, N) coordinates. The texture repeats outside 0 to 1."""
    count = uv.shape[1]
    height, width = texture.shape[:2]
    u, v = uv - np.floor(uv) * (np.abs(uv - 0.5) > 0.5001)
    maps = np.zeros((2, -(-count // _MAP_WIDTH), _MAP_WIDTH), np.float32)
    maps.reshape(2, -1)[:, :count] = u * width - 0.5, (1 - v) * height - 0.5
    colours = cv2.remap(texture, maps[0], maps[1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    return colours.reshape(-1, 3)[:count].T


def shade(colours: Array, normals: Array, points: Array, light: Light) -> Array:
    """Light (3, N) colours by Blinn-Phong's model, and return them as uint8."""
    to_light = unit(np.asarray(light.direction, dtype=np.float32))
    facing = np.maximum(dot(normals, to_light), 0)
    lit = colours * (np.float32(light.ambient) + np.float32(1 - light.ambient) * facing)
    if light.specular:
        # The floor keeps the power clear of denormal numbers, which are slow.
        floor = np.float32(1e-6 ** (1 / light.shininess))
        aligned = np.maximum(dot(normals, unit(to_light[:, None] - unit(points))), floor)
        lit += np.float32(255 * light.specular) * facing * aligned ** np.float32(light.shininess)
    rounded: Array = (lit + 0.5).clip(0, 255).astype(np.uint8)
    return rounded
