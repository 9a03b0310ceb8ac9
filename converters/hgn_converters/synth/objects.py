"""A plain solid standing in for each of the 30 objects, and its mesh files."""

import colorsys

import numpy as np

from hgn_converters.hograspnet.facts import Item
from hgn_converters.synth.encoding import encode_jpeg
from hgn_converters.synth.shapes import Box, Capsule, Cylinder, Shape
from hograspnet_io.geometry import Floats

SHAPES_CM: dict[int, Shape] = {
    1: Box((8.0, 3.0, 10.5)),
    2: Box((4.1, 2.6, 4.9)),
    3: Capsule(1.8, 7.5),
    4: Capsule(3.8),
    5: Cylinder(3.2, 8.5),
    6: Cylinder(7.5, 2.7),
    7: Cylinder(4.0, 4.1),
    8: Cylinder(11.0, 1.1),
    9: Box((1.2, 0.4, 9.5)),
    10: Box((1.0, 0.5, 10.5)),
    11: Cylinder(0.5, 6.5),
    12: Box((2.0, 0.6, 14.0)),
    13: Capsule(1.4, 9.0),
    14: Capsule(1.7, 13.0),
    15: Capsule(3.7),
    16: Capsule(2.1),
    17: Box((2.7, 0.1, 4.3)),
    18: Box((0.9, 0.9, 0.9)),
    19: Cylinder(4.5, 0.7),
    20: Box((3.6, 0.4, 7.4)),
    21: Capsule(2.8, 2.6),
    22: Cylinder(4.6, 1.2),
    23: Cylinder(5.1, 7.0),
    24: Box((4.6, 2.8, 12.5)),
    25: Cylinder(0.9, 6.0),
    26: Box((1.3, 2.0, 6.2)),
    27: Box((6.5, 0.6, 9.2)),
    28: Box((3.5, 0.6, 10.0)),
    29: Box((3.6, 0.8, 4.3)),
    30: Box((6.0, 3.5, 8.0)),
}

_TEXTURE_SIZE = 32
_FLAT_NORMAL_RGB = (128, 128, 255)


def end_colours(object_id: int) -> Floats:
    """Return (2, 3) RGB at an object's lowest and highest z. Between them it blends."""
    # Hues stay clear of skin, and the two ends differ so that a picture shows which is which.
    hue = 0.2 + 0.7 * (object_id * 0.618 % 1)
    return np.array([colorsys.hsv_to_rgb(hue, 0.9, 150), colorsys.hsv_to_rgb(hue, 0.4, 255)])


def model_files(item: Item) -> dict[str, bytes]:
    """Return an object's mesh, material and textures by their names in the models zip."""
    stem = item.folder
    low_rgb, high_rgb = end_colours(item.id)
    # Texture coordinates rise towards an image's first row.
    column = np.linspace(high_rgb, low_rgb, _TEXTURE_SIZE)[:, None]
    diffuse = column.repeat(_TEXTURE_SIZE, axis=1).astype(np.uint8)
    material = (
        f"newmtl {stem}\nKd 1 1 1\nmap_Kd {stem}-TPO-T-DIFF.jpg\nnorm {stem}-TPO-T-NORM.jpg\n"
    )
    return {
        f"{stem}/{stem}.obj": _wavefront(item).encode(),
        f"{stem}/{stem}.mtl": material.encode(),
        f"{stem}/{stem}-TPO-T-DIFF.jpg": encode_jpeg(diffuse),
        f"{stem}/{stem}-TPO-T-NORM.jpg": encode_jpeg(np.full_like(diffuse, _FLAT_NORMAL_RGB)),
    }


def _wavefront(item: Item) -> str:
    shape = SHAPES_CM[item.id]
    vertices_cm, faces = shape.mesh()
    # Staying just inside the texture keeps a repeating sampler from wrapping at the ends.
    texture_uv = 0.5 + 0.49 * (vertices_cm / shape.half_extents)[:, ::2]
    lines = [
        f"mtllib {item.folder}.mtl",
        *(f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in (vertices_cm / item.mesh_scale).tolist()),
        *(f"vt {u:.4f} {v:.4f}" for u, v in texture_uv.tolist()),
        f"usemtl {item.folder}",
        *(f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in (faces + 1).tolist()),
    ]
    return "\n".join(lines) + "\n"
