"""HFL-Net's parts, against the published counts and plain computations."""

import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image
from scipy.ndimage import map_coordinates
from transformers import ResNetConfig, ResNetForImageClassification

from hgn_models.estimator import Contents
from hgn_models.hflnet import HFLConfig, HFLNet
from hgn_models.hflnet.pnp import control_points, filling, pose_from_votes
from hgn_models.hflnet.regions import doubled, roi_align
from hgn_models.training.means import total_loss
from hograspnet_io import HgnError
from support import formats
from support.command import hgn
from support.stores import opened
from support.training import built, one_batch

PUBLISHED = {
    "backbone": 34_974_272,
    "heatmaps": 3_075_114,
    "encoder": 1_787_648,
    "regressor": 1_628_778,
    "voter": 1_002_687,
    "hand_attention": 2_888_704,
    "object_attention": 723_456,
}
LENS = np.array([[600, 0, 320], [0, 610, 240], [0, 0, 1.0]])


def test_the_papers_network_has_its_parameters_and_each_takes_a_step(store):
    model = HFLNet(HFLNet.suited(HFLNet.presets["paper"][0], [opened(store).info]))
    counts = {n: sum(p.numel() for p in part.parameters()) for n, part in model.named_children()}
    assert counts == PUBLISHED
    assert sum(each.numel() for each in model.parameters()) == 46_080_659
    before = model.backbone.stem[0].embedder.convolution.weight.clone()
    adam = torch.optim.Adam(model.parameters(), 1e-4)
    total_loss(model(one_batch(model, opened(store)[:2], augment=True))).backward()
    adam.step()
    assert all(each.grad.isfinite().all() for each in model.parameters())
    assert not before.equal(model.backbone.stem[0].embedder.convolution.weight)


@given(st.integers(0, 1000), st.sampled_from([2, 4, 16]))
def test_roi_align_is_the_mean_of_bilinear_samples(seed, cells):
    rng = np.random.default_rng(seed)
    features, (low, high) = rng.normal(size=(12, 12)), np.sort(rng.uniform(0, 11, (2, 2)), axis=0)
    steps = (high + 1 - low) / cells
    counts = [math.ceil(step) for step in steps]
    x, y = (low[i] + (np.arange(cells * n) + 0.5) * steps[i] / n for i, n in enumerate(counts))
    samples = map_coordinates(features, np.meshgrid(y, x, indexing="ij"), order=1, mode="nearest")
    expected = samples.reshape(cells, counts[1], cells, counts[0]).mean(axis=(1, 3))
    box = torch.tensor([[*low, *(high + 1)]], dtype=torch.float32)
    found = roi_align(torch.tensor(features[None, None], dtype=torch.float32), box, cells)
    assert_allclose(found[0, 0], expected, atol=1e-4)


def test_doubling_is_torchs_bilinear():
    features = torch.randn(2, 3, 5, 5)
    expected = torch.nn.functional.interpolate(features, scale_factor=2, mode="bilinear")
    assert_allclose(doubled(features), expected, atol=1e-6)


@given(st.integers(0, 1000))
def test_pnp_recovers_a_pose_from_exact_votes_among_wild_ones(seed):
    rng = np.random.default_rng(seed)
    points, pose = control_points(rng.normal(0, 0.03, (50, 3))), formats.any_pose(rng)
    assert len(np.unique(points, axis=0)) == 21
    votes = np.tile(formats.pixels_of(LENS, formats.moved(pose, points)), (30, 1, 1))
    confidences = rng.uniform(0.6, 1, (30, 21))
    votes[:15], confidences[:13] = rng.uniform(1000, 2000, (15, 21, 2)), 0.4
    found, is_solved = pose_from_votes(points, votes, confidences, LENS, 8)
    assert is_solved
    assert_allclose(found, pose, atol=1e-4)
    box = np.array([votes[-1].min(axis=0), votes[-1].max(axis=0)])
    assert_allclose(filling(box, pose * [1, 1, 1, 0], points, LENS), pose, atol=1e-9)
    found, is_solved = pose_from_votes(points, votes, confidences / 2, LENS, 8)
    assert (is_solved, found[2, 3], np.trace(found)) == (False, 1, 4)


@pytest.mark.parametrize("block", ["basic", "bottleneck"])
def test_both_streams_start_as_the_pretrained_resnet(block, tmp_path):
    sizes = {"depths": [1, 2, 1, 1], "hidden_sizes": [8, 16, 24, 32], "layer_type": block}
    theirs = ResNetForImageClassification(
        ResNetConfig(embedding_size=8, hidden_act="leaky_relu", **sizes)
    ).eval()
    theirs.save_pretrained(tmp_path)
    own = {"hand": "builtin", "backbone": str(tmp_path), "stem": 8, "width": 8, "block": block}
    model = HFLNet(HFLConfig(depths=(1, 2, 1, 1), widths=(8, 16, 24, 32), **own)).eval()
    model.initialise([])
    images, ours = torch.rand(1, 3, 64, 64), model.backbone
    with torch.no_grad():
        for stream in ours.hand, ours.object:
            found = torch.nn.Sequential(ours.stem, *stream, *ours.last)(images)
            assert_allclose(found, theirs.resnet(images).last_hidden_state, atol=1e-4)
    with pytest.raises(HgnError, match="not a transformers ResNet of the model's"):
        HFLNet(HFLConfig(depths=(1, 1, 1), widths=(8, 16, 24), **own)).initialise([])


def test_neither_stream_is_trained_by_the_others_loss(store):
    model = built("hflnet", store)
    for loss, own, other in ("joints", "hand", "object"), ("votes", "object", "hand"):
        model.zero_grad()
        model(one_batch(model, opened(store)[:4]))[loss].values.sum().backward()
        assert all(each.grad is not None for each in getattr(model.backbone, own).parameters())
        assert all(each.grad is None for each in getattr(model.backbone, other).parameters())


def test_a_photo_gives_what_its_row_gives(store, tmp_path):
    model, ds = built("hflnet", store, "model.crop=64").eval(), opened(store)
    for each in model.parameters():
        each.data.normal_(0, 0.3)
    model.save_pretrained(tmp_path / "run")
    row, mesh = ds[0], ds.mesh(ds[0]["object_name"])
    Image.fromarray(row["rgb"]).save(photo := tmp_path / "a.png")
    (tmp_path / "held.obj").write_bytes(formats.obj(mesh.vertices, mesh.faces))
    box = [*row["joints_2d"][0].min(axis=0), *np.ptp(row["joints_2d"][0], axis=0)]
    box, lens = (",".join(map(str, v)) for v in (box, row["intrinsics"].flat[[0, 4, 2, 5]]))
    command = "predict", tmp_path / "run", photo, "-o", tmp_path / "out", "--box", box
    assert hgn(*command).code == 0
    found = json.loads((tmp_path / "out/a.png.json").read_text())
    bare = ds[:1].select("rgb", "joints_2d", "hand_side", "key")
    reading = model.reading(Contents(ds.info, bare.fields, None), augment=False)
    expected = model.predict(bare.to_torch(64, **reading.options).__getitems__([0]).tensors)
    assert_allclose(found["joints_3d"], expected["joints_3d"][0, 0], atol=1e-3)
    assert_allclose(found["joints_2d"], expected["joints_2d"][0, 0], atol=0.5)
    assert found["wrist_3d"] is None
    assert Image.open(tmp_path / "out/a.png.png").size == (960, 480)

    held = "--object", tmp_path / "held.obj", "--object-box", box
    assert "--intrinsics together" in hgn(*command, *held).err
    assert hgn(*command, *held, "--intrinsics", lens, "--left").code == 0
    assert "camera_from_object" in json.loads((tmp_path / "out/a.png.json").read_text())
    assert "must meet the picture" in hgn(*command[:-1], "900,0,50,50").err
    assert "four numbers" in hgn(*command[:-1], "1,2,3").err
    assert "not a whole JPEG" in hgn("predict", tmp_path / "run", tmp_path / "held.obj").err
