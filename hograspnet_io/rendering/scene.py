"""What goes into a rendering, and what comes out."""

import dataclasses

import numpy as np
import numpy.typing as npt

from hograspnet_io.store.labels import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Body:
    """A mesh in the camera's frame. It may be open, and wound either way.

    Attributes:
        vertices: (V, 3), in metres. Triangles with a NaN corner are left out.
        faces: (F, 3) indices into `vertices`.
        colours: One RGB colour or (V, 3) of them, from 0 to 255. A texture replaces them.
        uv: (U, 2) texture coordinates; v = 0 is the bottom of the texture.
        uv_faces: (F, 3) indices into `uv`, if they are not `faces`.
        texture: (height, width, 3) uint8 RGB. It is sampled bilinearly, so shrink a large one.
    """

    vertices: Array
    faces: Array
    colours: npt.ArrayLike = (200, 200, 200)
    uv: Array | None = None
    uv_faces: Array | None = None
    texture: Array | None = None

    def __post_init__(self) -> None:
        for name, array in ("vertices", self.vertices), ("faces", self.faces):
            if array.shape[1:] != (3,):
                raise ValueError(f"{name} must have shape (N, 3), not {array.shape}.")
        if self.faces.size and not 0 <= self.faces.min() <= self.faces.max() < len(self.vertices):
            raise ValueError(f"faces must index the {len(self.vertices)} vertices.")
        if np.shape(self.colours) not in ((3,), self.vertices.shape):
            raise ValueError("colours must be one RGB colour, or one for each vertex.")
        if self.texture is not None and (self.uv is None or self.texture.shape[2:] != (3,)):
            raise ValueError("A texture must have shape (height, width, 3), and needs uv.")


@dataclasses.dataclass(frozen=True, eq=False)
class Light:
    """A distant light, which casts no shadows.

    Attributes:
        direction: From the scene towards the light, in the camera's frame, of any length.
        ambient: The share of its colour that a surface keeps when it faces away from the light.
        specular: Brightness of highlights, from 0 to 1.
        shininess: Blinn-Phong's exponent: the higher, the smaller the highlights.
    """

    direction: npt.ArrayLike = (-0.3, -0.5, -1.0)
    ambient: float = 0.35
    specular: float = 0.12
    shininess: float = 24.0


@dataclasses.dataclass(frozen=True, eq=False)
class Rendering:
    """What the ray through each pixel's centre meets first.

    Attributes:
        depth: (height, width) float32 distance along z; inf where empty.
        body: (height, width) int16 index of the body; -1 where empty.
        rgb: (height, width, 3) uint8; black where empty.
        normals: (height, width, 3) float32 unit normals of the visible side, in the camera's
            frame; zero where empty.
    """

    depth: Array
    body: Array
    rgb: Array
    normals: Array
