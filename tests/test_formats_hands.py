"""HO3D, OakInk, FreiHAND, ObMan, SHOWMe and FPHA: partial downloads, and labels that disagree."""

import io
import json
import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hograspnet_io
from support.command import hgn
from support.formats import fpha, freihand, ho3d, oakink, obman, pickled, showme

BUILDS = ho3d.BUILDS | {
    module.__name__.rpartition(".")[2]: module.build
    for module in (fpha, freihand, oakink, obman, showme)
}
RIG = "calibration/SB1/calibration"
REGISTRATION = "SHOWMe/20220705173214/registration.json"


@cache
def files_of(name):
    return {path: data for own in BUILDS[name]().archives.values() for path, data in own.items()}


@pytest.fixture
def run(tmp_path_factory):
    """Convert a download into the test's store, with some files changed, and some left out."""
    store = tmp_path_factory.mktemp("hands") / "store"

    def convert(name, changed=None, without=(), code=0, options=()):
        source = tmp_path_factory.mktemp("download")
        for path, data in (files_of(name) | (changed or {})).items():
            # Images are slow and beside the point, but HO3D's first tell its version.
            is_spare = path.endswith((".png", ".jpg", ".jpeg", ".npz")) and "rgb/0000." not in path
            if not is_spare and not any(part in path for part in without):
                (source / path).parent.mkdir(parents=True, exist_ok=True)
                (source / path).write_bytes(data)
        result = hgn("convert", source, "-o", store, "--workers", 1, *options)
        assert result.code == code, result.out + result.err
        return result.err if code else (hograspnet_io.open(store), result.out)

    return convert


def repickled(name, part, change):
    """Apply a change to the values of every pickle whose path has this part."""
    own = {path: pickle.loads(data) for path, data in files_of(name).items() if part in path}
    return {path: pickled(meta | change(meta)) for path, meta in own.items() if any_set(meta)}


def any_set(meta):
    return any(value is not None for value in meta.values())


def rewritten(name, path, change):
    return {path: json.dumps(change(json.loads(files_of(name)[path]))).encode()}


def text(values):
    np.savetxt(out := io.BytesIO(), values)
    return out.getvalue()


def test_ho3d_gives_only_the_wrist_until_the_evaluation_labels_come(run):
    row = run("ho3d_v3", without=[".json"])[0]["evaluation/SM1/2"]
    assert not row["hand_valid"].any()
    assert_allclose(run("ho3d_v3")[0]["evaluation/SM1/2"]["joints_3d"][:, 0], row["wrist_3d"])


def test_ho3d_refuses_the_other_versions_evaluation_labels(run):
    changed = {"evaluation_xyz.json": files_of("ho3d_v2")["evaluation_xyz.json"]}
    assert "another version" in run("ho3d_v3", changed, code=1)


def test_ho3d_keeps_its_versions_apart(run):
    run("ho3d_v2", without=["evaluation"])
    assert "v2" in run("ho3d_v3", without=["train", "models"], code=1)


def test_ho3d_v2_has_no_world_in_any_take(run):
    assert "camera_from_world" not in run("ho3d_v2")[0]["train/MC1/0"]


def test_ho3d_takes_its_lists_and_calibration_later(run):
    run("ho3d_v3", without=["train.txt", RIG])
    ds, _ = run("ho3d_v3")
    assert ds["train/MC1/2"]["benchmark_index"] == 1
    assert np.isfinite(ds["train/SB12/0"]["camera_from_world"]).all()


@pytest.mark.parametrize(
    ("order", "note"), [(np.argsort(ho3d.CAMERA_ORDER), "disagrees"), ([2, 3], "lacks a camera")]
)
def test_ho3d_leaves_out_a_calibration_that_does_not_fit(run, order, note):
    ds, said = run("ho3d_v3", {f"{RIG}/cam_orders.txt": text(order)})
    assert note in said
    assert np.isnan(ds["train/SB12/0"].get("camera_from_world", np.nan)).all()


def test_ho3d_reads_the_calibration_of_a_rig_with_fewer_cameras(run):
    changed = {path.replace("SB10", "SB14"): data for path, data in files_of("ho3d_v3").items()}
    changed[f"{RIG}/trans_2.txt"] = changed[f"{RIG}/trans_1.txt"]
    changed[f"{RIG}/cam_orders.txt"] = text([2, 0, 4])
    ds, _ = run("ho3d_v3", changed, without=["evaluation"])
    assert_allclose(*(ds[f"train/SB1{n}/0"]["camera_from_world"] for n in (0, 4)))


def test_ho3d_leaves_out_one_cameras_distances_in_another_unit(run):
    changed = repickled("ho3d_v3", "SB12/meta", lambda m: {"handVertDist": m["handVertDist"] * 1e3})
    ds, said = run("ho3d_v3", changed)
    assert "distances disagree" in said
    assert np.isnan(ds["train/SB12/0"].get("surface_distance", np.nan)).all()
    assert ds["train/SB12/0"]["contact"].any()


def test_h2o3d_is_not_taken_for_ho3d(run):
    changed = repickled("ho3d_v3", "MC1/meta", lambda m: {"rightHandJoints3D": m["handJoints3D"]})
    assert "H2O-3D" in run("ho3d_v3", changed, code=1)


def test_oakink_needs_no_tensors_for_joints_and_takes_its_lists_later(run):
    ds, _ = run("oakink", without=["general_info", "split"])
    assert ds[0]["hand_valid"][0]
    assert not ds[0]["mano_valid"].any()
    test = run("oakink")[0].split("sp0", "test")
    entries = json.loads(files_of("oakink")["anno/split/split0/seq_test.json"])
    assert sum(test[n]["hand_listed"].sum() for n in range(len(test))) == len(entries)


def test_oakink_keeps_a_handover_with_one_hand_unlabelled(run):
    ds, _ = run("oakink", without=["15-02-33__0__9__"])
    row = ds["A01001_0004_0001_0007/2021-10-09-15-02-33/south_east/9"]
    assert row["hand_valid"].tolist() == row["mano_valid"].tolist() == [False, True]


def test_freihand_converts_without_the_evaluation_labels(run):
    ds, _ = run("freihand", without=["evaluation_xyz", "evaluation_mano", "evaluation_verts"])
    assert not ds["evaluation/1"]["hand_valid"].any()
    assert ds["training/32561"]["hand_valid"].all()


def test_freihand_keeps_a_photographs_backgrounds_on_one_side(run):
    lists = {}
    for name in "K", "xyz":
        lists |= rewritten("freihand", f"training_{name}.json", lambda values: values * 20)
    ds, _ = run("freihand", lists, without=["mano", "verts", "scale"])
    val = [int(key.split("/")[1]) for key in ds.split("official", "val").frames["key"].to_pylist()]
    assert len(val) == 4 * len({number % 32560 for number in val}) > 0


def test_freihand_refuses_fits_of_other_samples(run):
    changed = rewritten("freihand", "training_mano.json", lambda fits: fits[1:] + fits[:1])
    assert "place the hand apart" in run("freihand", changed, code=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda meta: {"coords_2d": meta["coords_2d"] + 5}, "coords_2d are not"),
        (lambda meta: {"obj_scale": 1.0}, "scale of 0.2"),
    ],
)
def test_obman_refuses_labels_that_disagree(run, change, cause):
    assert cause in run("obman", repickled("obman", "val/meta", change), code=1)


def test_obman_keeps_only_the_meshes_it_uses_and_takes_them_later(run):
    run("obman", without=["ShapeNet"])
    spare = {"02880940/ab12/models/model_normalized.obj": b"v 0 0 0\nv 0 1 0\nv 1 0 0\nf 1 2 3\n"}
    ds, _ = run("obman", spare)
    assert set(ds.store.manifest.objects) == set(ds.frames["object_name"].to_pylist())


def test_showme_does_without_joints(run):
    changed = rewritten("showme", REGISTRATION, lambda all_: {"object_pose": all_["object_pose"]})
    ds, said = run("showme", changed)
    assert "no mano_joints" in said
    assert not ds["20220705173214/0"]["hand_valid"].any()


def test_showme_refuses_joints_that_are_not_in_the_hand(run):
    def shifted(values):
        return values | {"mano_joints": np.add(values["mano_joints"], 200).tolist()}

    changed = rewritten("showme", REGISTRATION, shifted)
    assert "not within mano.obj" in run("showme", changed, code=1)


@pytest.mark.parametrize("options", [(), ("--replace",)])
def test_some_of_a_takes_files_never_replace_all_of_them(run, options):
    ds, _ = run("ho3d_v3", without=() if options else ["verts.json"])
    said = run("ho3d_v3", without=["xyz.json"], code=1, options=options)
    assert "also rest on other label files" in said
    assert hograspnet_io.open(ds.store.files.name).store.manifest == ds.store.manifest


def test_ycbs_meshes_alone_do_not_choose_a_format(run):
    others = [path for path in files_of("ho3d_v3") if "textured_simple" not in path]
    assert "dexycb or ho3d" in run("ho3d_v3", without=others, code=1)


def test_freihands_fits_need_its_joints(run):
    assert "needs _xyz.json" in run("freihand", without=["training_xyz"], code=1)


def test_fpha_joins_poses_by_frame_number(run):
    path = "Object_6D_pose_annotation_v1_1/Subject_1/put_salt/1/object_pose.txt"
    ds, _ = run("fpha", {path: files_of("fpha")[path].partition(b"\n")[2]})
    valid = [ds[f"Subject_1/put_salt/1/depth/{n}"]["object_valid"][0] for n in range(3)]
    assert valid == [False, True, True]


def test_fpha_leaves_withdrawn_takes_out_of_its_splits(run):
    path = "Hand_pose_annotation_v1/{}/skeleton.txt".format
    changed = {path("Subject_2/put_tea_bag/2"): files_of("fpha")[path("Subject_1/put_salt/1")]}
    ds, _ = run("fpha", changed)
    assert "put_tea_bag" in ds.frames["action"].to_pylist()
    assert "put_tea_bag" not in ds.split("subjects", "test").frames["action"].to_pylist()
