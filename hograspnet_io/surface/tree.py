"""Compiled queries on a binary tree of triangles. Node n has the children 2 n and 2 n + 1.

Each node is bounded by a flat cylinder that lies along its patch. From a few centimetres away
that prunes better than the boxes of mesh libraries, whose queries take three times as long.
"""

import math
from typing import Any

import numpy as np

from hograspnet_io.compiled_vectors import Vector, compiled, cross, dot, step

Array = np.typing.NDArray[Any]

# The columns of a node: three vectors, and the cylinder about the first two.
_CENTRE, _AXIS, _AREA, _RADIUS, _LOW, _HIGH, _COLUMNS = 0, 3, 6, 9, 10, 11, 12
_DEEPEST = 64
# Beyond this many times its size, a patch winds like a flat one.
_FAR = 2.0


@compiled
def _at(values: Array, row: int, column: int = 0) -> Vector:
    return values[row, column], values[row, column + 1], values[row, column + 2]


@compiled
def _corners(triangles: Array, face: int, origin: Vector) -> tuple[Vector, Vector, Vector]:
    return (
        step(_at(triangles, face, 0), -1.0, origin),
        step(_at(triangles, face, 3), -1.0, origin),
        step(_at(triangles, face, 6), -1.0, origin),
    )


@compiled
def bound_nodes(triangles: Array, leaves: int) -> Array:
    """Bound (F, 9) triangles, of which each leaf has the same number."""
    nodes, zero = np.zeros((2 * leaves, _COLUMNS)), (0.0, 0.0, 0.0)
    first, size = 1, len(triangles)
    for node in range(1, 2 * leaves):
        if node == 2 * first:
            first, size = node, size // 2
        start = (node - first) * size
        centre = area = zero
        total = 0.0
        for face in range(start, start + size):
            a, b, c = _corners(triangles, face, zero)
            normal = cross(step(b, -1.0, a), step(c, -1.0, a))
            weight = math.sqrt(dot(normal, normal)) + 1e-30
            centre = step(centre, weight / 3, step(step(a, 1.0, b), 1.0, c))
            area, total = step(area, 0.5, normal), total + weight
        centre, length = step(zero, 1 / total, centre), math.sqrt(dot(area, area))
        axis = step(zero, 1 / length, area) if length > 1e-30 else (0.0, 0.0, 1.0)
        widest = low = high = 0.0
        for face in range(start, start + size):
            for corner in _corners(triangles, face, centre):
                height = dot(corner, axis)
                widest = max(widest, dot(corner, corner) - height * height)
                low, high = min(low, height), max(high, height)
        for column, value in enumerate(centre + axis + area + (math.sqrt(widest), low, high)):
            nodes[node, column] = value
    return nodes


@compiled
def _squared_gap(nodes: Array, node: int, point: Vector) -> float:
    offset = step(point, -1.0, _at(nodes, node, _CENTRE))
    height = dot(offset, _at(nodes, node, _AXIS))
    across = math.sqrt(max(dot(offset, offset) - height * height, 0.0)) - nodes[node, _RADIUS]
    along = max(nodes[node, _LOW] - height, height - nodes[node, _HIGH], 0.0)
    return float(max(across, 0.0) ** 2 + along**2)


@compiled
def _nearest_on_edge(a: Vector, b: Vector) -> Vector:
    edge = step(b, -1.0, a)
    return step(a, min(max(-dot(a, edge) / (dot(edge, edge) + 1e-300), 0.0), 1.0), edge)


@compiled
def _nearest_on_triangle(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return the point nearest to the origin."""
    normal = cross(step(b, -1.0, a), step(c, -1.0, a))
    squared = dot(normal, normal)
    best, least = step((0.0, 0.0, 0.0), dot(a, normal) / squared, normal), np.inf
    for start, end in ((a, b), (b, c), (c, a)):
        # Only an edge that the origin lies beyond can be nearest. With no area, any can.
        if dot(cross(start, end), normal) <= 0 or squared < 1e-30:
            found = _nearest_on_edge(start, end)
            if dot(found, found) < least:
                best, least = found, dot(found, found)
    return best


@compiled
def offsets_to_surface(nodes: Array, triangles: Array, points: Array, reach: float) -> Array:
    """Return the step from each point to the nearest on the mesh. It is infinite beyond `reach`."""
    leaves = len(nodes) // 2
    size = len(triangles) // leaves
    offsets = np.full(points.shape, np.inf)
    pending, gaps = np.empty(_DEEPEST, np.int64), np.empty(_DEEPEST)
    for row in range(len(points)):
        point, least = _at(points, row), reach * reach
        pending[0], gaps[0], count = 1, _squared_gap(nodes, 1, point), 1
        while count:
            count -= 1
            node = pending[count]
            if not gaps[count] < least:
                continue
            if node < leaves:
                left = _squared_gap(nodes, 2 * node, point)
                right = _squared_gap(nodes, 2 * node + 1, point)
                # The nearer child goes on top.
                pending[count], gaps[count] = 2 * node + (left < right), max(left, right)
                pending[count + 1], gaps[count + 1] = pending[count] ^ 1, min(left, right)
                count += 2
                continue
            for face in range((node - leaves) * size, (node - leaves + 1) * size):
                found = _nearest_on_triangle(*_corners(triangles, face, point))
                if dot(found, found) < least:
                    least = dot(found, found)
                    offsets[row, 0], offsets[row, 1], offsets[row, 2] = found
    return offsets


@compiled
def winding_numbers(nodes: Array, triangles: Array, points: Array) -> Array:
    """Sum solid angles as in Barill et al., "Fast Winding Numbers for Soups and Clouds" (2018)."""
    leaves = len(nodes) // 2
    size = len(triangles) // leaves
    turns, pending = np.zeros(len(points)), np.empty(_DEEPEST, np.int64)
    for row in range(len(points)):
        point, angle = _at(points, row), 0.0
        pending[0], count = 1, 1
        while count:
            count -= 1
            node = pending[count]
            offset = step(_at(nodes, node, _CENTRE), -1.0, point)
            squared = dot(offset, offset)
            height = max(nodes[node, _HIGH], -nodes[node, _LOW])
            if not squared <= _FAR**2 * (nodes[node, _RADIUS] ** 2 + height**2):
                angle += dot(offset, _at(nodes, node, _AREA)) / (squared * math.sqrt(squared))
            elif node < leaves:
                pending[count], pending[count + 1] = 2 * node, 2 * node + 1
                count += 2
            else:
                for face in range((node - leaves) * size, (node - leaves + 1) * size):
                    a, b, c = _corners(triangles, face, point)
                    x, y, z = math.sqrt(dot(a, a)), math.sqrt(dot(b, b)), math.sqrt(dot(c, c))
                    spread = x * y * z + dot(a, b) * z + dot(b, c) * x + dot(c, a) * y
                    angle += 2 * math.atan2(dot(a, cross(b, c)), spread)
        turns[row] = angle / (4 * math.pi)
    return turns
