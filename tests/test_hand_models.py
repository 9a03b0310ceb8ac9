"""The skinning layer against `smplx`, the built-in hand, and inverse kinematics."""

import pickle

import numpy as np
import pytest
import smplx
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from smplx.vertex_ids import vertex_ids

from hograspnet_io import HgnError
from hograspnet_io.hands import inverse_kinematics, load_model
from support import model_files
from support.model_files import TIPS, TO_OPENPOSE, mano_arrays, smplx_layer

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return model_files.write_mano(tmp_path_factory.mktemp("mano"))


@pytest.fixture(scope="module")
def mano(folder):
    return load_model("mano", path=folder / "MANO_RIGHT.pkl")


def drawn(*sizes, batch=7, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(batch, size, generator=generator) for size in sizes]


def assert_same(ours, theirs, atol=1e-6):
    ours = ours.detach().cpu().numpy() if torch.is_tensor(ours) else ours
    assert_allclose(ours, theirs.detach().numpy(), rtol=0, atol=atol)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("components", [0, 6, 44])
@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("device", ["numpy", *DEVICES])
def test_mano_agrees_with_smplx(folder, side, components, flat, device):
    options = {"use_pca": bool(components), "num_pca_comps": components, "flat_hand_mean": flat}
    layer = smplx_layer(smplx.MANO, mano_arrays(side), is_rhand=side == "right", **options)
    pose, betas, root, shift = given = drawn(components or 45, 10, 3, 3)
    theirs = layer(betas, root, pose, shift)

    model = load_model("mano", side, fingertips="smplx", path=folder / f"MANO_{side.upper()}.pkl")
    if components:
        given[0] = model.pose_from_pca(pose.to(DEVICES[-1]), add_mean=not flat).cpu()
    elif not flat:
        given[0] = pose + torch.tensor(model.mean_pose).float()
    given = [each.numpy() if device == "numpy" else each.to(device) for each in given]
    vertices, joints = model(*given, centred=False)

    assert_same(vertices, theirs.vertices)
    tips = theirs.vertices[:, list(vertex_ids["mano"].values())]
    assert_same(joints, torch.cat([theirs.joints[:, :16], tips], 1)[:, TO_OPENPOSE])
    assert_same(model.joints(*given, centred=False), torch.as_tensor(joints).cpu())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stored_betas", [10, 30])
def test_smpl_agrees_with_smplx(tmp_path, device, stored_betas):
    arrays = model_files.smpl_arrays(stored_betas)
    (tmp_path / "body.pkl").write_bytes(model_files.official_pickle(arrays))
    pose, betas, root, shift = given = drawn(69, 10, 3, 3)
    theirs = smplx_layer(smplx.SMPL, arrays)(betas, pose, root, shift)
    model = load_model("smpl", path=tmp_path / "body.pkl")
    vertices, joints = model(*(each.to(device) for each in given), centred=False)
    assert_same(vertices, theirs.vertices, 1e-5)
    assert_same(joints, theirs.joints[:, :24], 1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [0, 1e-5, 1])
def test_gradients_agree_with_smplx_even_at_the_flat_hand(mano, device, size):
    layer = smplx_layer(smplx.MANO, mano_arrays(), use_pca=False, flat_hand_mean=True).double()
    given = [(size * each).double().requires_grad_() for each in drawn(45, 10, 3, 3)]
    pose, betas, root, shift = given
    weights = drawn(778 * 3)[0].reshape(7, 778, 3)
    theirs = torch.autograd.grad((layer(betas, root, pose, shift).vertices * weights).sum(), given)
    vertices = mano(*(each.float().to(device) for each in given), centred=False).vertices
    ours = torch.autograd.grad((vertices.cpu() * weights).sum(), given)
    for one, other in zip(ours, theirs, strict=True):
        assert_same(one, other, 1e-4)


def test_centring_rotations_and_leading_axes(mano):
    pose, betas, root = (each.double().numpy() for each in drawn(45, 10, 3, batch=6))
    plain, centred = mano(pose, betas, root, centred=False), mano(pose, betas, root)
    assert_allclose(centred.vertices, plain.vertices - plain.joints[:, :1], atol=1e-12)
    assert_allclose(centred.joints[:, 4::4], centred.vertices[:, TIPS["right"]], atol=1e-12)
    matrices = Rotation.from_rotvec(np.c_[root, pose].reshape(-1, 3)).as_matrix()
    from_matrices = mano.from_rotations(matrices.reshape(6, 16, 3, 3), betas)
    assert_allclose(from_matrices.vertices, centred.vertices, atol=1e-12)

    grid = mano(pose.reshape(2, 3, 45), betas[0].tolist(), root[:3])
    assert_allclose(grid.vertices[0, 0], centred.vertices[0], atol=1e-12)
    assert mano(pose[:0], betas[:0]).vertices.shape == (0, 778, 3)
    pose[1] = np.nan
    assert np.isnan(mano(pose).vertices).any(axis=(1, 2)).tolist() == [0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_and_inference_mode_do_no_harm(folder, device):
    model = load_model("mano", path=folder / "MANO_RIGHT.pkl")
    pose = drawn(45)[0].to(device).bfloat16()
    with torch.inference_mode():
        exact = model(pose.float()).vertices
    with torch.autocast(device, torch.bfloat16):
        vertices = model(pose.requires_grad_()).vertices
    assert torch.equal(vertices, exact)
    vertices.view(7, -1).square().sum().backward()
    assert pose.grad.abs().min() > 0
    assert b"torch" not in pickle.dumps(model)
    assert torch.equal(pickle.loads(pickle.dumps(model))(pose).vertices, exact)


def test_the_left_file_is_used_as_it_is_unless_asked(folder):
    stock, fixed = (
        load_model("mano", "left", fix_left_shape=fix, path=folder / "MANO_LEFT.pkl")
        for fix in (False, True)
    )
    assert stock.fingertips == tuple(TIPS["left"])
    assert_allclose(stock.shape_dirs, mano_arrays("left")["shapedirs"])
    assert_allclose(fixed.shape_dirs, stock.shape_dirs * [[-1], [1], [1]])
    assert fixed.sha256 != stock.sha256


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda hand: hand(np.zeros(48)), r"pose of shape \(\.\.\., 45\), not \(48,\)"),
        (lambda hand: hand(np.zeros(45), np.zeros(11)), "up to 10"),
        (lambda hand: hand(np.zeros((2, 45)), np.zeros((3, 10))), "leading axes differ"),
        (lambda hand: hand.from_rotations(np.zeros((15, 3, 3))), "16, 3, 3"),
        (lambda hand: hand.pose_from_pca(np.zeros(6)), "no PCA"),
        (lambda hand: inverse_kinematics(hand, np.zeros((16, 3))), "21, 3"),
        (lambda hand: load_model("smplx"), "builtin, mano, smpl"),
        (lambda hand: load_model("mano", fingertips="mine"), "manopth, smplx"),
        (lambda hand: load_model("builtin", "Right"), "right, left"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(HgnError, match=cause):
        call(load_model("builtin"))


def test_the_built_in_hand_is_a_closed_right_hand_of_manos_size():
    right, left = load_model("builtin"), load_model("builtin", "left")
    assert (right.template.shape, right.faces.shape) == ((778, 3), (1538, 3))
    draw = np.random.default_rng(0)
    pose, betas = draw.normal(0, 0.3, (200, 45)), draw.normal(size=(200, 10))
    flat = right.joints(np.zeros(45), betas)
    lengths = np.linalg.norm(flat[:, 12], axis=-1)
    assert 0.16 < lengths.min() < lengths.max() - 0.04 < 0.21
    curled = right.joints(np.tile([0, 0, 0.5], 15))
    palm_side = np.cross(curled[5], curled[17])
    assert ((curled[8::4] - right.joints(np.zeros(45))[8::4]) @ palm_side > 0).all()
    mirrored = left(pose * np.tile([1, -1, -1], 15), betas).vertices
    assert_allclose(mirrored, right(pose, betas).vertices * (-1, 1, 1), atol=1e-12)
    for hand in (right, left):
        mesh = trimesh.Trimesh(hand.template, hand.closed_faces, process=False)
        assert mesh.is_volume
        assert mesh.contains(hand.joint_template[1:]).all()


def test_the_built_in_hand_never_changes():
    """Stores hold its parameters."""
    assert (
        load_model("builtin").sha256
        == "6326c96948305412b10cf803d3287fc7c282cdfd04ba0d1788d95f0d83160afb"
    )


@given(st.integers(0, 1000), st.sampled_from(["right", "left"]))
def test_inverse_kinematics_gives_the_joints_back(seed, side):
    hand, draw = load_model("builtin", side), np.random.default_rng(seed)
    betas = draw.normal(size=(2, 3, 10))
    pose, root, wrist = (draw.normal(0, size, (2, 3, n)) for size, n in ((0.4, 45), (2, 3), (1, 3)))
    joints = hand.joints(pose, betas, root, wrist)
    found = inverse_kinematics(hand, joints, betas)
    again = hand.joints(found.pose, betas, found.root, found.translation)
    misses = np.linalg.norm(again - joints, axis=-1)
    # A tip is a vertex, which more than its own bone may move.
    assert misses.max() < 1e-3
    assert np.delete(misses, np.s_[4::4], axis=-1).max() < 1e-9


def test_inverse_kinematics_of_flat_folded_mirrored_and_unknown_hands():
    hand = load_model("builtin")
    joints = np.tile(hand.joints(np.zeros(45)), (4, 1, 1))
    joints[1, 8] = 2 * joints[1, 7] - joints[1, 8]
    joints[2, :, 1] *= -1
    joints[3, 5, 0] = np.nan
    found = inverse_kinematics(hand, joints)
    assert_allclose(found.pose[0], 0, atol=1e-7)
    assert_allclose(hand.joints(found.pose[1]), joints[1], atol=1e-3)
    assert np.isfinite(found.pose[:3]).all()
    assert np.isnan(found.pose[3]).all()
