"""Closed meshes, skinned over a series of cross-sections."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from hograspnet_io.geometry import Floats

Indices = npt.NDArray[np.int64]
Rows = Sequence[Sequence[float]] | Floats
X, Y, Z = range(3)


class Solid(NamedTuple):
    """(V, 3) vertices and (F, 3) outward-facing triangles."""

    vertices: Floats
    faces: Indices

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> Solid:
        return Solid(self.vertices + np.array([x, y, z]), self.faces)

    def face_normals(self) -> Floats:
        """Return (F, 3) normals, each twice as long as its face's area."""
        a, b, c = self.vertices[self.faces.T]
        return np.cross(b - a, c - a)


def joined(*parts: Solid) -> Solid:
    """Gather parts that abut. Where they overlapped, signed distances would be wrong."""
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    return Solid(
        np.concatenate([part.vertices for part in parts]),
        np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
    )


def loft(axis: int, stations: Rows, corner: float = np.inf, steps: int = 4) -> Solid:
    """Skin sections that lie square to an axis.

    Args:
        axis: X, Y or Z. A section's own two axes are the next two, in cyclic order.
        stations: each a position, two half-widths and, optionally, two offsets.
        corner: the radius of a section's corners. By default it is an ellipse.
        steps: edges in each corner.
    """
    rows = np.array([(*station, 0, 0)[:5] for station in stations])
    across = _sections(rows[:, 1:3], corner, steps) + rows[:, None, 3:]
    along = np.broadcast_to(rows[:, None, :1], (*across.shape[:2], 1))
    return skin(np.roll(np.concatenate([along, across], axis=-1), axis, axis=-1))


def lathe(profile: Rows, axis: int = Z, steps: int = 7) -> Solid:
    """Spin (position, radius) points about an axis. A profile that closes makes a ring."""
    return loft(axis, [(at, radius, radius) for at, radius in profile], steps=steps)


def block(size: Sequence[float], corner: float, bevel: float) -> Solid:
    """Make a box that stands on z = 0, with round upright edges and bevelled level ones."""
    a, b, height = size[0] / 2, size[1] / 2, size[2]
    insets = ((0, bevel), (bevel, 0), (height - bevel, 0), (height, bevel))
    return loft(Z, [(z, a - inset, b - inset) for z, inset in insets], corner, steps=3)


def ball(radius: float) -> Solid:
    """Make a sphere that stands on z = 0."""
    angles = np.linspace(0, np.pi, 15)
    return lathe(radius * np.stack([1 - np.cos(angles), np.sin(angles)], axis=1), steps=6)


def swept(path: Floats, half_widths: Rows, normal: int, corner: float = np.inf) -> Floats:
    """Return (R, S, 3) sections along a flat path; their second half-width is along `normal`."""
    out_of_plane = np.eye(3)[normal]
    tangents = np.gradient(path, axis=0)
    if np.allclose(path[0], path[-1]):
        tangents[[0, -1]] = path[1] - path[-2]
    in_plane = np.cross(out_of_plane, tangents)
    in_plane /= np.linalg.norm(in_plane, axis=1, keepdims=True)
    across = _sections(np.broadcast_to(half_widths, (len(path), 2)), corner, steps=3)
    rings: Floats = path[:, None] + across[..., :1] * in_plane[:, None]
    rings += across[..., 1:] * out_of_plane
    return rings


def skin(rings: Floats) -> Solid:
    """Join (R, S, 3) rings, and cap both ends unless the last ring is the first."""
    if not np.allclose(rings[0], rings[-1]):
        poles = np.broadcast_to(rings[[0, -1]].mean(axis=1)[:, None], rings[:2].shape)
        rings = np.concatenate([poles[:1], rings, poles[1:]])
    # Welding equal points closes poles and seams, and leaves some faces with no area.
    vertices, ids = np.unique(rings.reshape(-1, 3).round(4) + 0.0, axis=0, return_inverse=True)
    faces = ring_faces(ids.reshape(rings.shape[:2]))
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    inside_out = np.linalg.det(vertices[faces]).sum() < 0
    return Solid(vertices, faces[:, ::-1].copy() if inside_out else faces)


def ring_faces(ids: Indices) -> Indices:
    """Return the triangles between (R, S) rings of vertices."""
    ahead = np.roll(ids, -1, axis=1)
    corners = [ids[:-1], ahead[:-1], ahead[1:], ids[:-1], ahead[1:], ids[1:]]
    return np.stack(corners, axis=-1).reshape(-1, 3)


def _sections(half_widths: Floats, corner: float, steps: int) -> Floats:
    """Return (R, S, 2) outlines of rounded rectangles with (R, 2) half-widths."""
    angles = (np.arange(4)[:, None] + np.linspace(0, 1, steps + 1)).ravel() * np.pi / 2
    quadrants = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], steps + 1, axis=0)
    radii = np.minimum(half_widths, corner)[:, None]
    arcs = radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    outlines: Floats = (half_widths[:, None] - radii) * quadrants + arcs
    return outlines
