"""Reading the pictures and meshes that users give to `hgn predict`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import Image, ImageOps

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_MESHES = (".obj", ".ply", ".stl", ".glb")
_MOST_BYTES = 512 << 20
_EXTENT_M = (0.003, 3)


class Hints(NamedTuple):
    """What a user knows of a file. Boxes are x, y, width, height, and `lens` is fx, fy, cx, cy."""

    left: bool = False
    box: Array | None = None
    held: Mesh | None = None
    object_box: Array | None = None
    lens: Array | None = None


def four_numbers(option: str, typed: str | None, positive: slice) -> Array | None:
    if typed is None:
        return None
    try:
        values = np.array(typed.strip("[]() ").replace(",", " ").split(), float).reshape(4)
    except ValueError:
        values = np.full(4, np.nan)
    if not ((abs(values) < 1e6).all() and (values[positive] > 0).all()):
        raise HgnError(f"{option} takes four numbers of pixels, not {typed!r}. See --help.")
    return values


def read_picture(path: Path) -> Array:
    """Return RGB, turned as a viewer shows it."""
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=["JPEG", "PNG", "WEBP", "BMP"]) as image:
                return np.array(ImageOps.exif_transpose(image).convert("RGB"))
        except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
            raise HgnError(f"{path}: not a whole JPEG, PNG, WebP or BMP picture.") from None


def read_mesh(path: Path) -> Mesh:
    """Keep the file's order of vertices, and open no file that it names."""
    if (suffix := path.suffix.lower()) not in _MESHES or path.stat().st_size > _MOST_BYTES:
        raise HgnError(f"{path}: give a mesh of under 512 MiB, as {', '.join(_MESHES)}.")
    with path.open("rb") as file:
        try:
            mesh = trimesh.load_mesh(
                file,
                suffix[1:],
                resolver={},
                process=False,
                maintain_order=True,
                skip_materials=True,
            )
            vertices, faces = np.array(mesh.vertices), np.array(mesh.faces)
            extent = np.ptp(vertices[faces.ravel()], axis=0).max()
        except Exception:  # trimesh raises whatever its parsers do
            raise HgnError(f"{path}: not a whole {suffix} mesh of triangles.") from None
    if not _EXTENT_M[0] < extent < _EXTENT_M[1]:
        raise HgnError(f"{path}: the mesh is {extent:.3g} across. Give it in metres.")
    return Mesh(path.stem, vertices, faces)
