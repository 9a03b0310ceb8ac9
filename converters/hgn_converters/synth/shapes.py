"""Convex solids, centred on their own origin with their axis along z. Lengths are centimetres.

Points and directions put the coordinate first, (3, ...), so that each one is contiguous.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import numpy.typing as npt

from hograspnet_io.geometry import Floats

Mesh = tuple[Floats, npt.NDArray[np.int64]]
# The ray parameters at which lines enter and leave a solid; NaN or reversed where they miss.
_Span = tuple[Floats, Floats]

_SEGMENTS = 32


class Shape(Protocol):
    """One solid, as the renderer, the contact map and the mesh writer each need it."""

    @property
    def half_extents(self) -> tuple[float, float, float]:
        """Half the size of the bounding box."""

    def signed_distance(self, points: Floats) -> Floats:
        """Return (...) distances from (3, ...) points to the surface, negative inside."""

    def first_hit(self, origin: Floats, directions: Floats) -> Floats:
        """Return (...) multiples of (3, ...) directions from a (3,) origin; NaN for a miss."""

    def normals(self, points: Floats) -> Floats:
        """Return (3, N) outward unit normals at (3, N) surface points."""

    def mesh(self) -> Mesh:
        """Return (V, 3) vertices and (F, 3) outward-facing triangles."""


@dataclass(frozen=True)
class Box:
    """A cuboid."""

    half_extents: tuple[float, float, float]

    def signed_distance(self, points: Floats) -> Floats:
        return _distance_from_excess(self._excess(points))

    def first_hit(self, origin: Floats, directions: Floats) -> Floats:
        return _entry(*map(_through_slab, origin, directions, self.half_extents))

    def normals(self, points: Floats) -> Floats:
        excess = self._excess(points)
        normals: Floats = np.sign(points) * (excess.argmax(axis=0) == np.arange(3)[:, None])
        return normals

    def mesh(self) -> Mesh:
        vertices, faces = _lathe([(np.sqrt(2), -1.0), (np.sqrt(2), 1.0)], segments=4)
        return vertices * self.half_extents, faces

    def _excess(self, points: Floats) -> Floats:
        return np.stack([abs(points[axis]) - self.half_extents[axis] for axis in range(3)])


@dataclass(frozen=True)
class Cylinder:
    """A cylinder with flat ends."""

    radius: float
    half_length: float

    @property
    def half_extents(self) -> tuple[float, float, float]:
        return self.radius, self.radius, self.half_length

    def signed_distance(self, points: Floats) -> Floats:
        return _distance_from_excess(self._excess(points))

    def first_hit(self, origin: Floats, directions: Floats) -> Floats:
        return _entry(
            _through_ball(origin[:2], directions[:2], self.radius),
            _through_slab(origin[2], directions[2], self.half_length),
        )

    def normals(self, points: Floats) -> Floats:
        radial, axial = self._excess(points)
        on_side = radial > axial
        return np.vstack([points[:2] / self.radius * on_side, np.sign(points[2]) * ~on_side])

    def mesh(self) -> Mesh:
        return _lathe([(self.radius, -self.half_length), (self.radius, self.half_length)])

    def _excess(self, points: Floats) -> Floats:
        x, y, z = points
        return np.stack([np.hypot(x, y) - self.radius, abs(z) - self.half_length])


@dataclass(frozen=True)
class Capsule:
    """Everything within `radius` of a line segment. With no length it is a ball."""

    radius: float
    half_length: float = 0.0

    @property
    def half_extents(self) -> tuple[float, float, float]:
        return self.radius, self.radius, self.half_length + self.radius

    def signed_distance(self, points: Floats) -> Floats:
        distance: Floats = np.linalg.norm(self._from_axis(points), axis=0) - self.radius
        return distance

    def first_hit(self, origin: Floats, directions: Floats) -> Floats:
        hit = Cylinder(self.radius, self.half_length).first_hit(origin, directions)
        for end in (-self.half_length, self.half_length):
            from_end = origin - np.array([0, 0, end], dtype=origin.dtype)
            hit = np.fmin(hit, _through_ball(from_end, directions, self.radius)[0])
        return hit

    def normals(self, points: Floats) -> Floats:
        return self._from_axis(points) / self.radius

    def mesh(self) -> Mesh:
        latitudes = np.linspace(0, np.pi / 2, _SEGMENTS // 4, endpoint=False)
        upper = [
            (self.radius * np.cos(angle), self.half_length + self.radius * np.sin(angle))
            for angle in latitudes
        ]
        # A ball's two halves share their equator.
        lower = [(radius, -z) for radius, z in reversed(upper) if z > 0]
        return _lathe(lower + upper, pole=self.half_length + self.radius)

    def _from_axis(self, points: Floats) -> Floats:
        x, y, z = points
        return np.stack([x, y, z - np.clip(z, -self.half_length, self.half_length)])


def _distance_from_excess(excess: Floats) -> Floats:
    outside = np.linalg.norm(np.maximum(excess, 0), axis=0)
    distance: Floats = outside + np.minimum(excess.max(axis=0), 0)
    return distance


def _through_slab(origin: Floats, direction: Floats, half_width: float) -> _Span:
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (-half_width - origin) / direction, (half_width - origin) / direction
    return np.minimum(low, high), np.maximum(low, high)


def _through_ball(origin: Floats, directions: Floats, radius: float) -> _Span:
    """Cross a ball or, given only two coordinates, an endless tube."""
    squared_length = np.einsum("i...,i...->...", directions, directions)
    along = np.einsum("i,i...->...", origin, directions)
    with np.errstate(divide="ignore", invalid="ignore"):
        half_chord = np.sqrt(along**2 - squared_length * (origin @ origin - radius**2))
        return (-along - half_chord) / squared_length, (-along + half_chord) / squared_length


def _entry(*spans: _Span) -> Floats:
    """Return where rays enter the intersection of several solids."""
    enter, leave = spans[0]
    for other_enter, other_leave in spans[1:]:
        enter, leave = np.maximum(enter, other_enter), np.minimum(leave, other_leave)
    return np.where(enter <= leave, enter, np.nan)


def _lathe(
    rings: list[tuple[float, float]], pole: float | None = None, segments: int = _SEGMENTS
) -> Mesh:
    """Spin rising (radius, z) rings about z. The ends close at `±pole`, or else flat."""
    angles = (np.arange(segments) + 0.5) * 2 * np.pi / segments
    pole = rings[-1][1] if pole is None else pole
    vertices = [(r * np.cos(angle), r * np.sin(angle), z) for r, z in rings for angle in angles]
    bottom, top = len(vertices), len(vertices) + 1
    last_ring = bottom - segments
    faces = []
    for here in range(segments):
        ahead = (here + 1) % segments
        faces += [(bottom, ahead, here), (top, last_ring + here, last_ring + ahead)]
        for ring in range(0, last_ring, segments):
            above = ring + segments
            faces += [
                (ring + here, ring + ahead, above + ahead),
                (ring + here, above + ahead, above + here),
            ]
    return np.array([*vertices, (0, 0, -pole), (0, 0, pole)]), np.array(faces, dtype=np.int64)
