"""How a mesh's triangles join."""

import numpy as np

from hograspnet_io.surface import Array


def close_holes(faces: Array) -> Array:
    """Add a fan of triangles across each opening, with no new vertex."""
    edges = directed_edges(faces)
    following = {end: start for start, end in sorted(edges) if (end, start) not in edges}
    fans = []
    while following:
        hub, corner = following.popitem()
        while (after := following.pop(corner, hub)) != hub:
            fans.append((hub, corner, after))
            corner = after
    return np.concatenate([faces, np.array(fans, faces.dtype).reshape(-1, 3)])


def directed_edges(faces: Array) -> set[tuple[int, int]]:
    return {edge for a, b, c in faces.tolist() for edge in ((a, b), (b, c), (c, a))}


def vertex_normals(vertices: Array, faces: Array) -> Array:
    """Average the normals of each vertex's triangles by area. A vertex with none gets zeros."""
    a, b, c = vertices[faces.T]
    normals = np.zeros(vertices.shape)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    unit: Array = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    return unit
