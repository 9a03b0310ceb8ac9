"""The renderer against libigl's ray casting, OpenCV's lens model and shapes with known normals."""

import cv2
import igl
import numpy as np
import pytest
import trimesh

from hograspnet_io.geometry import pinhole
from hograspnet_io.loading.points import _UNTIL_EXACT, _undistort
from hograspnet_io.rendering import Body, Lens, Light, render

SIZE = (160, 120)
INTRINSICS = pinhole(150, 140, 83.3, 55.6)
UNLIT = Light(ambient=1, specular=0)
LENSES = {
    "pinhole": None,
    "barrel": np.array([-0.25, 0.08, 0.002, -0.003]),
    "folding": np.array([0.2, -0.15, 0, 0, -0.02]),
    "rational": np.array([0.5, -2.6, 0.001, -0.002, 1.5, 0.4, -2.4, 1.4]),
}
QUAD = np.array([[0, 1, 2], [0, 2, 3]])
# Passes under the camera and far behind it.
FLOOR = np.array([[-5, 0.2, -3], [5, 0.3, -3], [5, 0.25, 4], [-5, 0.15, 4]])


def rays(distortion=None):
    pixels = np.mgrid[: SIZE[1], : SIZE[0]][::-1].reshape(2, -1).T.astype(float)
    flat = _undistort(
        pixels[:, None].copy(), INTRINSICS, distortion, R=None, P=None, criteria=_UNTIL_EXACT
    )
    return np.c_[flat[:, 0], np.ones(len(flat))]


def cast(bodies, distortion=None):
    """Return the depth, body and interpolated vertex colour that libigl finds at each pixel."""
    mesh = trimesh.util.concatenate(
        [trimesh.Trimesh(body.vertices, body.faces, process=False) for body in bodies]
    )
    vertices, faces = np.array(mesh.vertices), np.array(mesh.faces)
    tree = igl.AABB()
    tree.init(vertices, faces)
    directions = rays(distortion)
    face, depth, uv = tree.intersect_ray_first(vertices, faces, 0 * directions, directions)
    owners = np.repeat(range(len(bodies)), [len(body.faces) for body in bodies])
    colours = np.concatenate([np.broadcast_to(b.colours, b.vertices.shape) for b in bodies])
    rgb = np.einsum("nc,nck->nk", np.c_[1 - uv.sum(axis=1), uv], colours[faces[face]])
    shape = SIZE[::-1]
    body = np.where(face < 0, -1, owners[face])
    return depth.reshape(shape), body.reshape(shape), rgb.reshape(*shape, 3)


def ball(centre=(0, 0, 0.5), radius=0.15):
    mesh = trimesh.creation.icosphere(3, radius)
    return Body(mesh.vertices + centre, mesh.faces)


def crowd(seed):
    """Shapes that cross each other and the image's border, sheared, and one of them mirrored."""
    rng = np.random.default_rng(seed)
    shapes = [trimesh.creation.torus(0.12, 0.04), trimesh.creation.box((0.2, 0.1, 0.5))]
    shapes.append(trimesh.creation.cylinder(0.05, 0.9))
    bodies = [Body(FLOOR, QUAD, rng.uniform(0, 255, (4, 3)))]
    for shape, mirror in zip(shapes, (-1, 1, 1), strict=True):
        linear = trimesh.transformations.random_rotation_matrix(rng.random(3))[:3, :3] * mirror
        vertices = shape.vertices @ (linear + rng.normal(0, 0.1, (3, 3)))
        vertices += rng.normal((0, 0, 0.7), 0.08)
        bodies.append(Body(vertices, shape.faces, 128 + 127 * np.sin(9 * vertices)))
    return bodies


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lens", LENSES)
def test_agrees_with_ray_casting(seed, lens):
    bodies = crowd(seed)
    image = render(bodies, INTRINSICS, SIZE, LENSES[lens], UNLIT)
    depth, body, rgb = cast(bodies, LENSES[lens])

    assert set(np.unique(body)) == {-1, 0, 1, 2, 3}
    assert np.array_equal(np.isinf(image.depth), image.body == -1)
    is_exact = lens == "pinhole"
    assert (image.body != body).sum() <= (0 if is_exact else 20)
    both = (image.body == body) & (body >= 0)
    quantile, tolerance = (1, 1e-5) if is_exact else (0.99, 2e-3)
    assert np.quantile(abs(image.depth[both] / depth[both] - 1), quantile) < tolerance
    assert np.quantile(abs(image.rgb - rgb)[both], quantile) < 0.8


@pytest.mark.parametrize("lens", LENSES)
def test_a_surface_round_the_camera_has_no_cracks(lens):
    room = trimesh.creation.box((1, 2, 3)).subdivide()
    assert (
        render([Body(room.vertices, room.faces)], INTRINSICS, SIZE, LENSES[lens]).body == 0
    ).all()


def test_edges_through_pixel_centres_are_drawn_once():
    square = np.array([[2, 1, 1], [6, 1, 1], [6, 5, 1], [2, 5, 1]])
    halves = [render([Body(square, face[None])], np.eye(3), (8, 8)).body == 0 for face in QUAD]
    expected = np.zeros((8, 8), int)
    expected[1:5, 2:6] = 1
    assert np.array_equal(np.sum(halves, axis=0), expected)


@pytest.mark.parametrize("lens", ["barrel", "folding", "rational"])
def test_lens_matches_opencv_and_folds_nothing_back(lens):
    points, still = rays(LENSES[lens])[::37] * 0.7, np.zeros(3)
    expected = cv2.projectPoints(points, still, still, INTRINSICS, LENSES[lens])[0][:, 0]
    ours = Lens(INTRINSICS, SIZE, LENSES[lens])
    assert np.allclose(ours.project(points), expected, atol=1e-8)
    aside = np.c_[np.linspace(1, 4, 200), np.zeros(200), np.ones(200)]
    assert (ours.project(aside)[:, 0] > SIZE[0]).all()


def test_texture_is_upright_and_in_perspective():
    corners = np.array([[-0.2, 0.1, 0.4], [0.3, 0.1, 1.2], [0.3, -0.1, 1.2], [-0.2, -0.1, 0.4]])
    uv = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], float)
    down, across = np.mgrid[:256, :256].astype(np.uint8)
    texture = np.dstack([across, down, np.full_like(down, 77)])
    textured = Body(corners, QUAD, uv=uv, uv_faces=3 - QUAD, texture=texture)
    image = render([textured], INTRINSICS, SIZE, light=UNLIT)
    ramps = [[0, 255, 77], [255, 255, 77], [255, 0, 77], [0, 0, 77]]
    _, body, rgb = cast([Body(corners, QUAD, ramps)])
    assert abs(image.rgb - rgb)[body == 0].max() < 1.5


@pytest.mark.parametrize("winding", [1, -1])
def test_a_ball_is_smooth_and_lit_by_the_cosine(winding):
    body = Body(ball().vertices, ball().faces[:, ::winding], (200, 100, 50))
    image = render([body], INTRINSICS, SIZE, light=Light((2, 0, 0), ambient=0.2, specular=0))
    seen = image.body == 0
    normals = (rays()[seen.ravel()] * image.depth[seen, None] - (0, 0, 0.5)) / 0.15
    assert abs(image.normals[seen] - normals).max() < 0.02
    expected = (0.2 + 0.8 * normals[:, :1].clip(0)) * (200, 100, 50)
    assert abs(image.rgb[seen] - expected).max() < 4
    assert not image.normals[~seen].any()
    assert not image.rgb[~seen].any()


def test_a_highlight_lies_where_the_light_is_mirrored():
    black = Body(ball().vertices, ball().faces, (0, 0, 0))
    image = render([black], INTRINSICS, SIZE, light=Light((0, 0, -1), specular=1))
    rows, columns = np.nonzero(image.rgb[..., 0] > 200)
    assert np.allclose([columns.mean(), rows.mean()], INTRINSICS[:2, 2], atol=0.5)


def test_a_can_has_a_flat_lid_and_a_smooth_side():
    can = trimesh.creation.cylinder(0.1, 0.1, sections=24)
    turn = trimesh.transformations.rotation_matrix(0.9, (1, 0.2, 0))[:3, :3]
    image = render([Body(can.vertices @ turn.T + (0, 0, 0.5), can.faces)], INTRINSICS, SIZE)
    seen = image.body == 0
    points = (rays()[seen.ravel()] * image.depth[seen, None] - (0, 0, 0.5)) @ turn
    on_lid = points[:, 2:] < -0.05 + 1e-6
    assert 0.2 < on_lid.mean() < 0.8
    expected = np.where(on_lid, (0, 0, -1), points * (10, 10, 0))
    assert abs(image.normals[seen] @ turn - expected).max() < 0.06


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lens", ["pinhole", "barrel"])
def test_what_cannot_be_seen_changes_nothing(lens):
    holed = ball().vertices.copy()
    holed[::7], holed[3, 0] = np.nan, np.inf
    whole = ball().faces[np.isfinite(holed[ball().faces]).all(axis=(1, 2))]
    unseen = [
        ball((0, 0, -0.5)),
        ball((9, 0, 0.5)),
        Body(np.full((4, 3), np.nan), QUAD),
        Body(np.ones((4, 3)), QUAD),
        Body(np.zeros((0, 3)), np.zeros((0, 3), int)),
    ]
    image = render([Body(holed, ball().faces), *unseen], INTRINSICS, SIZE, LENSES[lens])
    expected = render([Body(ball().vertices, whole)], INTRINSICS, SIZE, LENSES[lens])
    assert np.array_equal(image.rgb, expected.rgb)
    assert np.array_equal(image.body, expected.body)
    for bodies in [], unseen, unseen[-1:]:
        assert (render(bodies, INTRINSICS, SIZE, LENSES[lens]).body == -1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vertices": FLOOR[None]}, "shape"),
        ({"faces": QUAD + 1}, "4 vertices"),
        ({"colours": np.zeros((2, 3))}, "each vertex"),
        ({"texture": np.zeros((2, 2, 3), np.uint8)}, "needs uv"),
    ],
)
def test_a_malformed_body_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Body(**{"vertices": FLOOR, "faces": QUAD} | change)
