"""Distances to meshes against trimesh and libigl, and the two definitions of contact."""

import igl
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hograspnet_io.contact import closeness, contactopt
from hograspnet_io.hands import load_model
from hograspnet_io.surface import Surface
from hograspnet_io.surface.topology import vertex_normals
from support.mano_downloads import exact_distance

HAND = load_model("builtin")
MESHES = {
    "ring of 16,000 faces": lambda: trimesh.creation.torus(0.04, 0.015, 100, 80),
    "card": lambda: trimesh.creation.box((0.085, 0.054, 0.0008)),
    "tube of long triangles": lambda: trimesh.creation.annulus(0.038, 0.04, 0.1),
    "hand": lambda: trimesh.Trimesh(HAND.template, HAND.closed_faces, process=False),
}


@pytest.mark.parametrize("name", MESHES)
def test_distances_agree_with_trimesh(name):
    mesh, draw = MESHES[name](), np.random.default_rng(0)
    spreads = np.geomspace(1e-4, 0.05, 150)[:, None]
    points = trimesh.sample.sample_surface(mesh, 150, seed=0)[0] + draw.normal(0, spreads, (150, 3))
    distance, nearest = Surface(mesh.vertices, mesh.faces).nearest(points)
    assert_allclose(distance, exact_distance(mesh.vertices, mesh.faces, points), atol=1e-7)
    assert 10 < (distance < 0).sum() < 100
    assert_allclose(np.linalg.norm(nearest - points, axis=1), abs(distance), atol=1e-12)
    assert trimesh.proximity.closest_point(mesh, nearest)[1].max() < 1e-4


@given(st.integers(0, 10_000), st.integers(1, 70))
def test_any_heap_of_triangles_agrees_with_libigl(seed, count):
    """On a coarse grid, many are flat, repeated or touched by the points."""
    draw = np.random.default_rng(seed)
    vertices, faces = draw.integers(0, 4, (30, 3)) * 0.01, draw.integers(0, 30, (count, 3))
    points = np.concatenate([draw.integers(-2, 6, (40, 3)), draw.normal(2, 3, (40, 3))]) * 0.01
    # Thickened a little, for libigl divides by a triangle's area.
    corners = vertices[faces].reshape(-1, 3) + draw.normal(0, 1e-7, (3 * count, 3))
    squared = igl.point_mesh_squared_distance(points, corners, np.arange(3 * count).reshape(-1, 3))
    surface = Surface(vertices, faces)
    assert_allclose(surface.distance(points), squared[0] ** 0.5, atol=1e-5)
    within = surface.distance(points, reach=0.0155)
    assert_allclose(within, np.where(surface.distance(points) < 0.0155, within, np.inf))
    assert np.isfinite(within).sum() == (surface.distance(points) < 0.0155).sum()


def test_inside_survives_holes_seams_and_reversed_faces():
    ball = trimesh.creation.icosphere(3, 0.04)
    points = np.random.default_rng(0).uniform(-0.05, 0.05, (2000, 3))
    points = points[abs(np.linalg.norm(points, axis=1) - 0.04) > 0.004]
    loose = ball.triangles[np.arange(len(ball.faces)) % 25 > 0].reshape(-1, 3)
    faces = np.arange(len(loose)).reshape(-1, 3)
    for each in (faces, faces[:, ::-1]):
        assert (Surface(loose, each).contains(points) == ball.contains(points)).all()


def test_a_surface_in_another_pose_and_unknown_points():
    curled = HAND(np.tile([0, 0, 0.7], 15)).vertices
    points = np.random.default_rng(0).normal(-0.05, 0.05, (2, 50, 3))
    points[1, 3, 0] = np.nan
    moved = Surface(curled, HAND.faces, like=Surface(HAND.template, HAND.faces))
    found = moved.signed_distance(points)
    assert_allclose(abs(found), Surface(curled, HAND.faces).distance(points), atol=1e-12)
    assert np.argwhere(np.isnan(found)).tolist() == [[1, 3]]


def test_normals_agree_with_libigl():
    expected = igl.per_vertex_normals(
        HAND.template, HAND.faces, igl.PER_VERTEX_NORMALS_WEIGHTING_TYPE_AREA
    )
    assert_allclose(vertex_normals(HAND.template, HAND.faces), expected, atol=1e-9)


def test_closeness_follows_hograspnets_formula():
    centimetres = np.array([[0, -1, 1, 2, 3.17, np.inf], [4, 5, 6, 7, 8, 9]])
    assert_allclose(closeness(centimetres / 100), [[1, 0.75, 0.75, 0, 0, 0], [0] * 6])


def test_contactopt_follows_its_capsule():
    millimetres = np.array([[0, 0, 1.4], [0, 0, -2.4], [0, 0, 2.5], [0, 0, -11.5], [3, 4, -1]])
    found = contactopt(millimetres / 1000, np.array([0, 0, 1.0]))
    assert_allclose(found, [1, 1, 1 / 2.0001, 1 / 10.0001, 1 / 5.0001])
