"""Wavefront OBJ meshes, with vertices in the file's own order.

Mesh libraries split or merge vertices at texture seams, which breaks labels that index them.
"""

import codecs
from collections.abc import Mapping

import numpy as np

from hgn_converters.decoding.images import checked_colour
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh


def read_textured_obj(name: str, files: Mapping[str, bytes], metres_per_unit: float) -> Mesh:
    """Build a mesh from the roles `obj` and, if present, `texture` and `normal_map`."""
    if "obj" not in files:
        raise DamagedMemberError("the object's OBJ file is missing")
    try:
        vertices, faces, uv, uv_faces = _parse(files["obj"])
    except (ValueError, IndexError, OverflowError) as error:
        raise DamagedMemberError(f"not a sound OBJ file ({error})") from None
    texture, normal_map = (_checked_map(files, role) for role in ("texture", "normal_map"))
    return Mesh(name, vertices * metres_per_unit, faces, uv, uv_faces, texture, normal_map)


def _checked_map(files: Mapping[str, bytes], role: str) -> bytes | None:
    if role not in files:
        return None
    try:
        checked_colour(files[role], None)
    except DamagedMemberError as error:
        raise DamagedMemberError(f"its {role} is {error}") from None
    return files[role]


def _parse(data: bytes) -> tuple[Array, Array, Array | None, Array | None]:
    points: list[tuple[float, ...]] = []
    texture_points: list[tuple[float, ...]] = []
    corners: list[tuple[int, int]] = []
    for line in data.removeprefix(codecs.BOM_UTF8).splitlines():
        tag, *items = line.partition(b"#")[0].split() or [b""]
        if tag == b"v":
            points.append((float(items[0]), float(items[1]), float(items[2])))
        elif tag == b"vt":
            texture_points.append((float(items[0]), float(items[1])))
        elif tag == b"f":
            ring = [_corner(item, len(points), len(texture_points)) for item in items]
            if len(ring) < 3:
                raise ValueError("a face has fewer than three corners")
            for second in range(1, len(ring) - 1):
                corners += ring[0], ring[second], ring[second + 1]
    if not corners:
        raise ValueError("it has no faces")
    vertices, uv = np.array(points), np.array(texture_points)
    faces, uv_faces = np.array(corners, np.int32).reshape(-1, 3, 2).transpose(2, 0, 1)
    if faces.min() < 0 or faces.max() >= len(vertices) or uv_faces.max() >= len(uv):
        raise ValueError("a face names a vertex that is not there")
    if not (np.isfinite(vertices).all() and np.isfinite(uv).all()):
        raise ValueError("a coordinate is not finite")
    return (vertices, faces, uv, uv_faces) if uv_faces.min() >= 0 else (vertices, faces, None, None)


def _corner(item: bytes, points: int, texture_points: int) -> tuple[int, int]:
    """Indices count from 1, or back from the latest vertex. No texture vertex gives -1."""
    point, texture_point = (int(index or 0) for index in (*item.split(b"/"), b"")[:2])
    if texture_point < -texture_points:
        raise ValueError("a face names a vertex that is not there")
    return (
        point - 1 if point >= 0 else points + point,
        texture_point - 1 if texture_point >= 0 else texture_points + texture_point,
    )
