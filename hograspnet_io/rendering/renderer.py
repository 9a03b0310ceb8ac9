"""Finds the surface at each pixel, and then shades only what is seen."""

from collections.abc import Sequence

import numpy as np

from hograspnet_io.rendering.lens import Lens
from hograspnet_io.rendering.raster import Hits, rasterise
from hograspnet_io.rendering.scene import Body, Light, Rendering
from hograspnet_io.rendering.shading import corner_normals, cross, dot, sample_texture, shade, unit
from hograspnet_io.rendering.triangles import Triangles, drawable
from hograspnet_io.store.labels import Array

_DEFAULT_LIGHT = Light()


def render(
    bodies: Sequence[Body],
    intrinsics: Array,
    size: tuple[int, int],
    distortion: Array | None = None,
    light: Light = _DEFAULT_LIGHT,
) -> Rendering:
    """Draw bodies as a camera sees them, with one sample at the centre of each pixel.

    Args:
        bodies: Meshes in OpenCV's camera axes. Whatever is nearer than 1 mm is cut away.
        intrinsics: (3, 3) pinhole matrix. Whole numbers are the centres of pixels.
        size: Width and height of the image.
        distortion: OpenCV's 4, 5 or 8 coefficients.
        light: How to shade `rgb`.
    """
    width, height = size
    image = Rendering(
        depth=np.full((height, width), np.inf, np.float32),
        body=np.full((height, width), -1, np.int16),
        rgb=np.zeros((height, width, 3), np.uint8),
        normals=np.zeros((height, width, 3), np.float32),
    )
    if not bodies:
        return image
    vertex_starts = np.cumsum([0, *(len(body.vertices) for body in bodies)])
    face_starts = np.cumsum([0, *(len(body.faces) for body in bodies)])
    vertices = np.concatenate([body.vertices for body in bodies], dtype=np.float64)
    vertices[np.isinf(vertices)] = np.nan
    corners = np.empty((3, face_starts[-1]), np.intp)
    for index, body in enumerate(bodies):
        corners[:, face_starts[index] : face_starts[index + 1]] = body.faces.T
        corners[:, face_starts[index] : face_starts[index + 1]] += vertex_starts[index]

    lens = Lens(intrinsics, size, distortion)
    pieces = drawable(vertices, corners, lens)
    pixels = lens.project(pieces.vertices)
    hits = rasterise(pixels, pieces.vertices[:, 2], pieces.corners, size)
    if not len(hits.depth):
        return image

    is_seen = np.zeros(len(pieces.faces), bool)
    is_seen[hits.triangle] = True
    seen = Triangles(pieces.vertices, pieces.corners[:, is_seen], pieces.faces[is_seen])
    hits = hits._replace(triangle=(np.cumsum(is_seen) - 1)[hits.triangle])
    owners = np.searchsorted(face_starts, seen.faces, side="right") - 1
    points = vertices.T.take(corners[:, seen.faces], axis=1)
    paint = np.zeros(points.shape, np.float32)
    for index, body in enumerate(bodies):
        values = _paint(body, seen.faces[owners == index] - face_starts[index])
        paint[: len(values), :, owners == index] = values

    weights = _weights(seen, pixels, points, hits)
    at_corners = corner_normals(vertices, corners, seen.faces)
    faces_away = dot(points[:, 0], cross(points[:, 1], points[:, 2])) > 0
    at_corners *= np.where(faces_away, np.float32(-1), np.float32(1))
    normals = unit(_blend(at_corners, weights, hits))
    colours = _blend(paint, weights, hits)
    owner = owners[hits.triangle]
    for index, body in enumerate(bodies):
        if body.texture is not None and len(own := np.flatnonzero(owner == index)):
            texels = sample_texture(body.texture, colours[:2].take(own, axis=1))
            for channel in range(3):
                colours[channel][own] = texels[channel]
    rgb = shade(colours, normals, _blend(points.astype(np.float32), weights, hits), light)

    place = hits.y * width + hits.x
    image.depth.ravel()[place] = hits.depth
    image.body.ravel()[place] = owner
    for channel in range(3):
        image.rgb.ravel()[channel::3][place] = rgb[channel]
        image.normals.ravel()[channel::3][place] = normals[channel]
    return image


def _paint(body: Body, faces: Array) -> Array:
    """Give (channel, corner, face) colours, or texture coordinates if the body has a texture."""
    if body.texture is not None and body.uv is not None:
        uv_faces = body.faces if body.uv_faces is None else body.uv_faces
        return body.uv.T.take(uv_faces[faces].T, axis=1)
    colours = np.asarray(body.colours)
    if colours.ndim == 1:
        return colours[:, None, None]
    return colours.T.take(body.faces[faces].T, axis=1)


def _weights(seen: Triangles, pixels: Array, face_points: Array, hits: Hits) -> Array:
    """Give each hit's (2, N) barycentric weights for the second and third corners of its face."""
    piece_points = seen.vertices.T.take(seen.corners, axis=1)
    edge_1, edge_2 = (face_points[:, corner] - face_points[:, 0] for corner in (1, 2))
    normal = cross(edge_1, edge_2)
    normal /= np.maximum(dot(normal, normal), 1e-300)
    offsets = piece_points - face_points[:, :1]
    at_corners = np.stack(
        [dot(offsets, cross(edge_2, normal)), dot(offsets, cross(normal, edge_1))]
    )

    # Divided by depth, a weight is linear across the image.
    w0, w1, w2 = (at_corners / piece_points[2]).swapaxes(0, 1)
    (x0, x1, x2), (y0, y1, y2) = pixels.T.take(seen.corners, axis=1)
    area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    per_x = ((w1 - w0) * (y2 - y0) - (w2 - w0) * (y1 - y0)) / area
    per_y = ((w2 - w0) * (x1 - x0) - (w1 - w0) * (x2 - x0)) / area
    at_origin = w0 - per_x * x0 - per_y * y0
    weights: Array = at_origin.take(hits.triangle, axis=1)
    weights += per_x.take(hits.triangle, axis=1) * hits.x
    weights += per_y.take(hits.triangle, axis=1) * hits.y
    return (weights * hits.depth).astype(np.float32)


def _blend(values: Array, weights: Array, hits: Hits) -> Array:
    """Interpolate (channel, corner, triangle) values to (channel, N)."""
    blended: Array = values[:, 0].take(hits.triangle, axis=1)
    for corner, weight in enumerate(weights, 1):
        blended += (values[:, corner] - values[:, 0]).take(hits.triangle, axis=1) * weight
    return blended
