"""What several datasets' stores do together, and what a hand model adds to them."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import smplx
import torch
from numpy.testing import assert_allclose
from torch.utils.data import DataLoader

from hgn_converters import convert
from hgn_converters.decoding.npz import read_npy
from hograspnet_io import HgnError
from hograspnet_io.hands import HandMeshes
from hograspnet_io.hands.registry import register
from hograspnet_io.torch import mix
from support.command import derive, hgn
from support.formats import builds, moved, pixels_of
from support.manual import run_examples
from support.model_files import TO_OPENPOSE, mano_arrays, smplx_layer, write_mano
from support.stores import opened

MIXED = {"hograspnet": "hograspnet", "dexycb": "dexycb", "ho3d": "ho3d_v3", "freihand": "freihand"}


def converted(name, store):
    download = builds()[name]()
    convert(download.packed(store.with_name(f"{store.name}-download")), store, workers=1)
    return download


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return folder, [converted(name, folder / path) for path, name in MIXED.items()]


def test_one_loader_gives_every_datasets_truth(stores):
    folder, downloads = stores
    each = [opened(folder / path).where(has_rgb=True, hand_valid=True) for path in MIXED]
    names = "key", "rgb", "intrinsics", "joints_3d", "joints_2d", "hand_side"
    both = mix([ds.select(*names).to_torch(crop=64) for ds in each])
    (batch,) = DataLoader(both, len(both), shuffle=True)
    assert batch["rgb"].shape == (sum(map(len, each)), 3, 64, 64)
    assert set(batch["source"].tolist()) == {0, 1, 2, 3}
    for row, (key, source) in enumerate(zip(batch["key"], batch["source"], strict=True)):
        joints, pixels = batch["joints_3d"][row].numpy(), batch["joints_2d"][row].numpy()
        assert_allclose(joints, downloads[source].rows[key]["joints_3d"], atol=1e-5)
        assert_allclose(pixels_of(batch["intrinsics"][row].numpy(), joints), pixels, atol=0.01)


def test_the_manuals_examples_run(stores, monkeypatch):
    monkeypatch.chdir(stores[0])
    names = run_examples("datasets.md", edit=lambda text: text.replace('"s0"', '"s1"'))
    assert names["common"] == {"003_cracker_box"}
    for view in names["train"], names["test"]:
        assert set(view.frames["object_name"].to_pylist()) == names["common"]


def test_ycbs_names_find_each_datasets_own(stores, tmp_path):
    ours = opened(stores[0] / "hograspnet")
    assert "010_potted_meat_can" in ours.ycb_names
    found = ours.where(ycb_name="010_potted_meat_can").frames["object_name"].to_pylist()
    assert found == ["potted_meat_can"]
    assert not len(opened(stores[0] / "freihand").where(ycb_name="025_mug"))
    converted("contactpose", tmp_path / "store")
    assert opened(tmp_path / "store").ycb_names == set()
    with pytest.raises(HgnError, match="such as '025_mug'"):
        ours.where(ycb_name="mug")


def test_a_crop_is_round_the_sources_box_where_there_is_one(stores):
    test = opened(stores[0] / "ho3d").split("official", "test").where(has_rgb=True)
    box = test.select("rgb", "crop_box").to_torch(crop=150, padding=1)[0]["crop_box"]
    assert_allclose(box, [9.5, -0.5, 130, 150], atol=1e-3)


def test_arctic_gains_the_joints_and_meshes_that_smplx_gives(models, tmp_path):
    download, store = converted("arctic", tmp_path / "store"), tmp_path / "store"
    assert "mano.is.tue.mpg.de" in hgn("derive", store, "joints").err
    register(write_mano(tmp_path / "mano"))
    assert "hgn derive STORE joints" in hgn("derive", store, "vertices").err
    derive(store, "joints")
    derive(store, "vertices")
    ds, source = opened(store), read_npy(download.member("raw_seqs/s05/box_grab_01.mano.npy"))
    for slot, side in enumerate(["left", "right"]):
        layer = smplx_layer(smplx.MANO, mano_arrays(side), use_pca=False, flat_hand_mean=False)
        own = {n: torch.tensor(source[side][n][4:5]) for n in ("rot", "pose", "trans")}
        betas = torch.tensor(source[side]["shape"][None])
        posed = layer(betas, own["rot"], own["pose"], own["trans"])
        vertices, chain = (each[0].detach().numpy() for each in (posed.vertices, posed.joints))
        joints = np.concatenate([chain[:16], vertices[[744, 320, 443, 554, 671]]])[TO_OPENPOSE]
        for camera in 0, 5:
            row = ds[f"s05/box_grab_01/{camera}/5"]
            world = row["camera_from_world"]
            assert_allclose(row["hand_vertices"][slot], moved(world, vertices), atol=1e-5)
            assert_allclose(row["joints_3d"][slot], moved(world, joints), atol=1e-5)
    assert hgn("verify", store, "--workers", 1).code == 0
    derive(store, "joints", "--delete")
    assert opened(store).fields.keys().isdisjoint({"joints_3d", "hand_vertices"})


@pytest.mark.parametrize("name", ["mow", "ycb_affordance"])
def test_placed_parameters_gain_joints(name, models, tmp_path):
    register(write_mano(tmp_path / "mano"))
    converted(name, store := tmp_path / "store")
    derive(store, "joints")
    ds = opened(store).where(hand_valid=True)
    meshes = HandMeshes(ds)
    batch = ds.select(*meshes.needs).read(slice(None))
    assert len(ds) == len(opened(store).where(mano_valid=True)) > 0
    assert_allclose(batch["joints_3d"][:, :, 0], batch["camera_from_hand"][..., :3, 3])
    assert np.isfinite(meshes.vertices(batch)).all()
    assert hgn("verify", store, "--workers", 1).code == 0


def test_a_datasets_own_joints_are_never_replaced(stores):
    assert "has its own joints" in hgn("derive", stores[0] / "dexycb", "joints").err


def test_formats_are_listed_and_their_page_is_current():
    listed = json.loads(hgn("formats", "--json").out)
    assert all(own["url"] and own["files"] and own["protocols"] for own in listed.values())
    assert all(name in hgn("formats").out for name in listed)
    assert "evaluation_xyz.json" in hgn("formats", "HO3D").out
    assert "Use one of" in hgn("formats", "grab").err
    script = runpy.run_path(Path(__file__).parents[1] / "scripts" / "formats_page.py")
    assert script["PAGE"].read_text() == script["page"]()
