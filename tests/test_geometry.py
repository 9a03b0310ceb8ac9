import cv2
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from hograspnet_io import geometry


def numbers(shape, bound):
    return arrays(np.float64, shape, elements=st.floats(-bound, bound, allow_subnormal=False))


axes = numbers(3, 1).filter(lambda axis: np.linalg.norm(axis) > 0.01)
awkward_angles = st.sampled_from([0, 1e-12, 1e-6, np.pi - 1e-6, np.pi - 1e-12, np.pi, 2 * np.pi])
rotation_vectors = numbers(3, 7) | st.builds(
    lambda axis, angle: axis / np.linalg.norm(axis) * angle, axes, awkward_angles
)


@given(rotation_vectors)
def test_rotation_from_axis_angle(vector):
    expected = Rotation.from_rotvec(vector).as_matrix()
    assert_allclose(geometry.rotation_from_axis_angle(vector), expected, atol=1e-13)


@given(rotation_vectors)
@example(np.array([0, np.pi, 0]))
def test_axis_angle_from_rotation(vector):
    rotation = Rotation.from_rotvec(vector)
    found = geometry.axis_angle_from_rotation(rotation.as_matrix())
    # A half turn has two vectors, so compare the rotations.
    assert (Rotation.from_rotvec(found) * rotation.inv()).magnitude() < 1e-13
    assert np.linalg.norm(found) <= np.pi + 1e-13


@given(rotation_vectors, numbers((3, 3), 0.2), st.floats(0.01, 100))
def test_nearest_rotation_is_the_polar_factor(vector, shear, scale):
    linear = Rotation.from_rotvec(vector).as_matrix() @ (np.eye(3) + shear) * scale
    assert_allclose(geometry.nearest_rotation(linear), polar(linear)[0], atol=1e-12)


def test_nearest_rotation_of_a_mirror_flips_its_weakest_axis():
    assert_allclose(geometry.nearest_rotation(np.diag([3.0, -1, 2])), np.eye(3), atol=1e-15)


@given(rotation_vectors, numbers(3, 10), numbers((5, 3), 10))
def test_transform_points(vector, translation, points):
    rotation = Rotation.from_rotvec(vector)
    matrix = geometry.affine(rotation.as_matrix(), translation)
    assert matrix[3].tolist() == [0, 0, 0, 1]
    for a_from_b in (matrix, matrix[:3]):
        moved = geometry.transform_points(a_from_b, points)
        assert_allclose(moved, rotation.apply(points) + translation, atol=1e-12)


@given(numbers((5, 3), 1), st.floats(100, 2000), st.floats(100, 2000))
def test_project_agrees_with_opencv(points, fx, fy):
    points = points + np.array([0, 0, 1.5])
    camera = np.array([[fx, 0, 320], [0, fy, 240], [0, 0, 1]])
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), camera, None)[0][:, 0]
    found = geometry.project(geometry.pinhole(fx, fy, 320, 240), points)
    assert_allclose(found, expected, atol=1e-9)


def test_batches_keep_their_shape_and_nan_stays_in_its_slot():
    vectors = np.random.default_rng(0).uniform(-1, 1, (4, 2, 3))
    vectors[1, 0] = np.nan
    with np.errstate(all="raise"):
        rotations = geometry.nearest_rotation(2 * geometry.rotation_from_axis_angle(vectors))
        assert_allclose(geometry.axis_angle_from_rotation(rotations), vectors, atol=1e-13)
