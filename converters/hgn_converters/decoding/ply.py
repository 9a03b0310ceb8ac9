"""PLY meshes, with vertices in the file's own order."""

import io

import numpy as np
lazy from trimesh.exchange.ply import load_ply
lazy from trimesh.geometry import triangulate_quads

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array


def read_ply(data: bytes) -> tuple[Array, Array, Array | None]:
    """Return vertices, triangles and, if there are any, the vertices' 8-bit colours."""
    try:
        parsed = load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)
        vertices = np.asarray(parsed["vertices"], np.float64)
        faces = np.asarray(triangulate_quads(parsed["faces"]), np.int32)
        if faces.min() < 0 or faces.max() >= len(vertices) or not np.isfinite(vertices).all():
            raise ValueError("a face or a vertex is out of range")
    except Exception as error:  # trimesh has no error of its own
        raise DamagedMemberError(f"not a sound PLY mesh ({error})") from None
    return vertices, faces, parsed.get("vertex_colors")
