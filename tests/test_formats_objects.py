"""ARCTIC, ContactPose, H2O, MOW and YCB-Affordance: real files, meshes and their own guards."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io
from hgn_converters import convert
from support.archives import write_folder, write_zip
from support.command import hgn
from support.formats import arctic, contactpose, encoded, h2o, mow, obj, ycb_affordance

GRASP = "full28_use/light_bulb"


def opened(source, folder, **options):
    convert(source, folder / "store", workers=1, **options)
    return hograspnet_io.open(folder / "store")


def refusal(source, folder):
    result = hgn("convert", source, "-o", folder / "store", "--workers", 1)
    assert result.code == 1
    return " ".join(result.err.split())


@pytest.fixture
def annotations(samples):
    path = samples / "contactpose" / "contactpose_data" / GRASP / "annotations.json"
    return json.loads(path.read_bytes())


def test_a_real_contactpose_grasp_lies_in_its_three_turned_images(samples, tmp_path):
    ds = opened(samples / "contactpose", tmp_path)
    assert len(ds) == 3 * 477
    assert sum(ds.frames["pose_optimised"].to_pylist()) == 3 * 258
    row = ds[f"{GRASP}/kinect2_left/0"]
    assert_array_equal(row["hand_valid"], [False, True])
    assert_allclose(row["joints_3d"][1, 0], (0.05286, 0.33752, 0.85135), atol=1e-5)
    assert_allclose(row["joints_2d"][1, 0], (296.86, 683.59), atol=0.01)
    for row in (ds[n] for n in range(0, len(ds), 20)):
        size = (960, 540) if row["camera"] == "kinect2_middle" else (540, 960)
        assert ((row["joints_2d"][1] > 0) & (row["joints_2d"][1] < size)).all()


def test_real_contactpose_hands_are_left_and_then_right(samples, annotations, tmp_path):
    both = json.loads((samples / "contactpose/website/full1_use_camera.json").read_bytes())
    hands = [hand | {"moving": False} for hand in both["hands"]]

    def source(name, hands):
        files = {f"{GRASP}/annotations.json": json.dumps(annotations | {"hands": hands})}
        return write_zip(tmp_path / name, files)

    assert opened(source("sound.zip", hands), tmp_path)[0]["hand_valid"].all()
    assert "is the other hand" in refusal(source("swapped.zip", hands[::-1]), tmp_path / "swapped")


def test_contactpose_splits_have_the_published_counts(samples, annotations, tmp_path):
    index = json.loads((samples / "contactpose/website/datapoints.json").read_bytes())
    annotations["frames"] = annotations["frames"][:1]
    annotations["cameras"] = {"kinect2_left": annotations["cameras"]["kinect2_left"]}
    text = json.dumps(annotations)
    files = {
        f"full{person}_{intent}/{name}/annotations.json": text
        for intent, objects in index.items()
        for name, people in objects.items()
        for person in people
    }
    ds = opened(write_zip(tmp_path / "grasps.zip", files), tmp_path)
    assert (len(files), len(ds)) == (2306, 2258)
    for protocol, counts in ("objects", (277, 1981)), ("participants", (217, 2041)):
        train, val, test = (len(ds.split(protocol, side)) for side in ("train", "val", "test"))
        assert (test, train + val) == counts


def test_contactpose_reads_the_toolkits_folders_and_scales_contact_as_it_does(tmp_path):
    rng = np.random.default_rng(0)
    labels, _ = contactpose.grasp(rng, 1, 3, "use", "cup")
    vertices = rng.normal(0, 0.05, (4, 3))
    files = {f"contactpose_data/full3_use/{path}": text.encode() for path, text in labels.items()}
    still = "contactpose_data/full3_use/cup/images_full/kinect2_right/color/frame000.png"
    files |= {
        "contactpose_data/full3_use/cup/cup.ply": contactpose.ply(vertices, contactpose.HEAT),
        "object_models/cup.ply": contactpose.ply(vertices * 1000),
        still: encoded(np.zeros((960, 540, 3), np.uint8)),
    }
    ds = opened(write_folder(tmp_path / "data", files), tmp_path)
    assert ds["full3_use/cup/kinect2_right/0"]["rgb"].shape == (960, 540, 3)
    assert_allclose(ds.mesh("cup").vertices, vertices, atol=1e-6)
    assert_allclose(ds.mesh("full3_use/cup").contact, [np.nan, 0.05, 0.5, 0.95], atol=1e-6)

    files[still] = encoded(np.zeros((540, 960, 3), np.uint8))
    unturned = write_folder(tmp_path / "unturned" / "data", files)
    assert "is 960 x 540, not 540 x 960" in refusal(unturned, tmp_path / "unturned")


def test_arctics_top_opens_about_minus_z_and_its_crops_are_left_out(tmp_path):
    download = arctic.build()
    crop = {"3/00011.jpg": encoded(np.zeros((1000, 1000, 3), np.uint8), "JPEG")}
    download.archives["cropped_images_zips/s02/box_use_01_retake.zip"] = crop
    mesh = opened(download.packed(tmp_path / "download"), tmp_path).mesh("box")
    assert_array_equal(mesh.parts, np.equal(arctic.PARTS, 0))
    assert_array_equal(mesh.hinge, [(0, 0, 0), (0, 0, -1)])


def test_mow_turns_the_faces_of_its_mirrored_meshes(tmp_path):
    ds = opened(mow.build().packed(tmp_path / "download"), tmp_path)
    assert_array_equal(ds.mesh(ds[0]["object_name"]).faces, mow.FACES)


@pytest.mark.parametrize(
    ("module", "path", "data", "cause"),
    [
        (h2o, "object/milk/milk.obj", obj(np.eye(3) * 200, [(0, 1, 2)]), "the unit is wrong"),
        (h2o, "subject1/h1/0/cam4/action_label/000000.txt", b"37", "there is no class 37"),
        (contactpose, "full28_use/mug/mug.ply", contactpose.ply(np.eye(4, 3)), "vertex colours"),
        (arctic, "3/00010.jpg", encoded(np.zeros((600, 840, 3), np.uint8), "JPEG"), "840 x 600"),
    ],
    ids=["millimetres", "class", "no contact", "crop"],
)
def test_a_file_of_another_kind_is_refused(module, path, data, cause, tmp_path):
    assert cause in refusal(module.build().packed(tmp_path / "download", {path: data}), tmp_path)


def test_ycb_affordance_does_not_guess_the_scene_of_a_grasp(tmp_path):
    download = ycb_affordance.build()
    del download.archives[""]["data/imgnames.npy"]
    assert "also needs imgnames.npy" in refusal(download.packed(tmp_path / "download"), tmp_path)
