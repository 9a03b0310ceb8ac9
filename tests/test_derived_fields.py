"""Derived fields through a store's life: resuming, growing, exporting and loading."""

import shutil
from unittest import mock

import datasets
import numpy as np
import pytest
import xarray
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.derive import labels
from hograspnet_io.derive.contact import Contact
from hograspnet_io.hands import HandMeshes
from hograspnet_io.hub import export
from hograspnet_io.store.derived import derivations
from support.command import derive, hgn
from support.stores import content, manifest_of, opened, public_content

DERIVABLE = ("vertices", "contact", "visibility", "phase")


def made(store):
    return {part.name: set(derivations(part)) for part in manifest_of(store).parts}


@pytest.fixture(scope="module")
def derived(store, tmp_path_factory):
    folder = shutil.copytree(store, tmp_path_factory.mktemp("derived") / "store")
    for what in DERIVABLE:
        derive(folder, what)
    return folder


@pytest.fixture
def own_derived(derived, tmp_path):
    return shutil.copytree(derived, tmp_path / "own_derived")


def test_it_verifies_and_stock_xarray_reads_it(derived, capture):
    assert hgn("verify", derived, "--source", capture, "--workers", 1).code == 0
    part, dataset = manifest_of(derived).parts[0], opened(derived)
    assert "Derived" in hgn("info", derived).out
    for group in part.labels[1:]:
        stock = xarray.open_zarr(derived / group.path)
        for name in group.arrays.keys() - {"phase"}:
            ours = dataset.select(name).read(slice(part.rows))[name]
            assert_array_equal(stock[name], ours[tuple(map(slice, stock[name].shape))])


def test_the_sources_contact_is_reproduced(derived, capture, tmp_path):
    kept = "joints_3d mano_pose mano_betas camera_from_hand camera_from_object"
    convert(capture, tmp_path / "store", fields=kept.split(), workers=1)
    assert (
        "contact is the dataset's own"
        in hgn("derive", tmp_path / "store", "contact", "--fields", "contact").err
    )
    rows = opened(derived).select("contact", "contact_distance").read(slice(None))
    squared = (100 * rows["contact_distance"]) ** 2
    largest = squared.max(axis=-1, keepdims=True, where=squared < 9.999, initial=1e-9)
    assert_allclose(rows["contact"], (1 - squared / largest).clip(0), atol=0.02)
    assert rows["contact"].max() > 0.99


def test_an_interrupted_run_resumes_at_its_block(own_store, derived, monkeypatch):
    monkeypatch.setattr(labels, "_BLOCK_ROWS", 4)
    compute, seen = Contact.compute, []

    def counted(self, part, rows):
        seen.append(len(rows))
        if len(seen) == stop:
            seen.pop()
            raise OSError(28, "No space left on device")
        return compute(self, part, rows)

    monkeypatch.setattr(Contact, "compute", counted)
    stop = 2
    assert "finished work is kept" in hgn("derive", own_store, "contact", "--workers", 1).err
    assert not any(made(own_store).values())
    stop = None
    derive(own_store, "contact")
    assert sum(seen) == len(opened(own_store))
    assert content(own_store).items() <= content(derived).items()
    assert not list(own_store.glob("staging/*/*"))


def test_processes_and_a_cluster_give_the_same(own_store, derived, monkeypatch):
    monkeypatch.setattr(labels, "_BLOCK_ROWS", 4)
    for what in ("contact", "visibility"):
        assert hgn("derive", own_store, what, "--workers", 2).code == 0
    with LocalCluster(
        n_workers=1,
        threads_per_worker=9,
        processes=False,
        dashboard_address=None,
        protocol="tcp://",
        host="127.0.0.1",
    ) as cluster:
        for what in ("vertices", "phase"):
            assert (
                hgn("derive", own_store, what, "--scheduler", cluster.scheduler_address).code == 0
            )
    assert content(own_store) == content(derived)


def test_a_change_drops_what_rests_on_it_and_no_more(capture, tmp_path):
    store, models = tmp_path / "store", capture / "HOGraspNet_obj_models.zip"
    convert(
        [models, *capture.glob("*_S1_[234]_*"), *capture.glob("*_S74_[23]_*")], store, workers=1
    )
    for what in DERIVABLE:
        derive(store, what)
    assert (
        not opened(store)
        .where(subject=74)
        .select("joint_visible")
        .read(slice(None))["joint_visible"]
        .any()
    )

    report = str(
        convert([*capture.glob("*_S74_4_*"), *capture.glob("*_S10_2_*")], store, workers=1)
    )
    assert "S10, S74: new or changed, so run `hgn derive STORE visibility` again" in report
    assert made(store) == {
        "S01": set(DERIVABLE),
        "S10": set(),
        "S74": set(DERIVABLE) - {"visibility"},
    }
    for ask in (lambda rows: rows.where(phase="hold"), lambda rows: rows.grasps()):
        with pytest.raises(HgnError, match=r"S10 has no '\w+'. Run `hgn derive STORE phase`"):
            ask(opened(store))
        ask(opened(store).where(subject=[1, 74]))
    assert "of 1 subject." in derive(store, "phase")

    convert(models, store, replace=True, workers=1)
    assert "contact" in made(store)["S01"]
    smaller = shutil.unpack_archive(models, tmp_path / "models") or tmp_path / "models"
    for file in smaller.rglob("*.obj"):
        file.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    convert(smaller, store, replace=True, workers=1)
    assert made(store) == {"S01": {"vertices", "visibility"}, "S10": set(), "S74": {"vertices"}}
    assert "phase" not in opened(store).fields
    assert hgn("verify", store, "--workers", 1).code == 0


def test_deleting_and_choosing_fields(own_derived, store):
    assert "already" in derive(own_derived, "contact", "--fields", "penetration")
    assert hgn("derive", own_derived, "contact", "--delete", "--fields", "penetration").code
    derive(own_derived, "contact", "--delete")
    derive(own_derived, "contact", "--fields", "penetration")
    assert "contact_distance" not in opened(own_derived).fields
    derive(own_derived, "contact", "--fields", "contact_distance")
    assert {"penetration", "contact_distance"} <= opened(own_derived).fields.keys()
    for what in DERIVABLE:
        derive(own_derived, what, "--delete")
    assert manifest_of(own_derived) == manifest_of(store)


def test_a_disk_that_is_too_small_is_named_first(own_store):
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=1000)):
        result = hgn("derive", own_store, "contact")
    assert "1.0 kB is free. Make room, or choose fewer --fields" in result.err


def test_they_stream_from_an_export_and_come_back_as_derived(derived, tmp_path):
    export(derived, tmp_path / "export", workers=1)
    rows = datasets.load_dataset(
        str(tmp_path / "export"), "unsplit_labels", split="rows", streaming=True
    )
    dataset = opened(derived)
    for row in rows.shuffle(seed=0, buffer_size=9).with_format("numpy"):
        ours = dataset.select("object_contact", "hand_vertices", "phase")[str(row["key"])]
        assert_array_equal(row["hand_vertices"], ours["hand_vertices"])
        assert_array_equal(
            row["object_contact"], ours["object_contact"][:, : row["object_contact"].shape[1]]
        )
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    assert public_content(tmp_path / "back") == public_content(derived)
    assert "already" in derive(tmp_path / "back", "contact")
    derive(tmp_path / "back", "phase", "--delete")
    assert not convert(tmp_path / "export", tmp_path / "back", workers=1).converted


def test_vertices_follow_a_flip_and_a_turn(derived):
    from hograspnet_io.torch import Augment

    dataset = opened(derived)
    meshes = HandMeshes(dataset)
    rows = dataset.select("rgb", "hand_vertices", "phase", "joint_visible", *meshes.needs)
    sample = rows.to_torch(crop=64, augment=Augment(flip=1.0))[3]
    batch = {name: sample[name][None].double().numpy() for name in meshes.needs[1:]}
    expected = meshes.vertices(batch | {"hand_side": np.array([["left"]])})
    assert_allclose(sample["hand_vertices"], expected[0], atol=1e-5)
