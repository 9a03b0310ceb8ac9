"""RHD, the depth datasets and the body datasets: real files, and each converter's own checks."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.report import measure_agreement
from hograspnet_io.view import Take
from support.archives import write_folder, write_zip
from support.formats import encoded, h36m, icvl, msra, nyu, pickled, pw3d, rhd, spin

NYU_SCORED = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]
H36M_VIEW = "S9/MyPoseFeatures/{}/WalkDog.60457274.cdf"


def files_of(download):
    return {path: data for files in download.archives.values() for path, data in files.items()}


@pytest.fixture
def converted(tmp_path):
    def run(files, **options):
        convert(write_folder(tmp_path / "in", files), tmp_path / "store", workers=1, **options)
        return hograspnet_io.open(tmp_path / "store")

    return run


@pytest.fixture(scope="module")
def h36m_files():
    return files_of(h36m.build())


def whole(ds, *names):
    return ds.select(*names).read(np.arange(len(ds)))


def pixels_and_millimetres(ds):
    batch = whole(ds, "native_joints_2d", "native_joints_3d")
    return np.dstack([batch["native_joints_2d"][:, 0], batch["native_joints_3d"][:, 0, :, 2] * 1e3])


def published(samples, name, joints):
    path = samples / "published-results" / "groundtruth" / name
    return np.loadtxt(path / f"{name}_test_groundtruth_label.txt").reshape(-1, joints, 3)


def test_real_rhd_hands_lie_on_their_own_masks(samples, tmp_path):
    convert(samples / "rhd", tmp_path, workers=1)
    ds = hograspnet_io.open(tmp_path)
    assert len(ds.split("official", "test")) == 2728
    assert (whole(ds, "joints_3d")["joints_3d"][..., 2] <= 0).any(axis=(1, 2)).sum() == 79
    assert Take(ds, on_note=print).key in ds.where(has_rgb=True)
    # The hands are at different depths and share one mask.
    assert np.nanmax(measure_agreement(ds)["error_mm"].to_numpy()) < 30
    hands, fingers = [], []
    for frame in range(24):
        row = ds[f"evaluation/{frame}"]
        slots, joints = np.nonzero(row["joint_flagged"])
        u, v = row["joints_2d"][slots, joints].astype(int).clip(0, 319).T
        classes = row["segmentation"][v, u].astype(int) - 2
        hands += list(classes // 16 == slots)
        # Each finger's first class is its tip.
        fingers += list((classes % 16 == (joints - 4) // 4 * 3)[(joints % 4 == 0) & (joints > 0)])
    assert np.mean(hands) > 0.9
    assert np.mean(fingers) > 0.4


def test_real_nyu_labels_are_the_benchmarks_and_fit_the_depth(samples, converted):
    tables = [samples / "nyu" / "labels_csv" / "test" / f"joint_1_{axis}.csv" for axis in "uvd"]
    uvd = np.dstack([np.loadtxt(path, delimiter=",") for path in tables])
    image = "dataset/test/depth_1_0000001.png"
    files = {
        "dataset/test/joint_data.mat": nyu.joint_data(np.stack([uvd] * 3)),
        image: (samples / "nyu" / image).read_bytes(),
    }
    ds = converted(files).split("official", "test")
    assert [len(ds.where(subject=name)) for name in "12"] == [2440, 5812]
    found = pixels_and_millimetres(ds)
    assert_allclose(found[:, NYU_SCORED], published(samples, "nyu", 14), atol=0.051)
    depth, (u, v, z) = ds["test/1/1"]["depth"], found[0].T
    assert abs(np.median(depth[v.round().astype(int), u.round().astype(int)] - z)) < 15
    assert 0 == depth.min() < depth.max() <= 2000


def test_real_icvl_lists_give_the_published_counts_and_labels(samples, converted):
    folder = samples / "icvl"
    files = {f"Testing/{path.name}": path.read_bytes() for path in (folder / "Testing").iterdir()}
    image = (folder / "extras" / "unlabelled_depth.png").read_bytes()
    files["Testing/Depth/test_seq_1/image_0000.png"] = image
    numbers = files["Testing/test_seq_1.txt"].splitlines()[0].partition(b" ")[2]
    names = (folder / "extras" / "icvl_train_list.txt").read_bytes().split()
    files["Training/labels.txt"] = b"".join(b"%s %s\n" % (name, numbers) for name in names)
    ds = converted(files)
    # The usual count of 22,067 is without image_-001.png, but has two frames twice.
    assert len(names) - 1 == len(ds.split("official", "trainval")) + 2 == 22_067
    assert len(ds.split("official", "val")) == 1724
    assert [len(ds.where(sequence=f"test_seq_{n}")) for n in (1, 2)] == [702, 894]
    test = ds.split("official", "test")
    assert test.frames["benchmark_index"].to_pylist() == list(range(1596))
    assert_allclose(pixels_and_millimetres(test), published(samples, "icvl", 16), atol=1e-3)
    source = np.asarray(Image.open(io.BytesIO(image)))
    assert_array_equal(test[0]["depth"], np.where(source == 32001, 0, source))


def test_rhd_pixels_must_be_those_of_the_joints(converted):
    download = rhd.build(form="pickle")
    frames = pickle.loads(download.member(download.label_file))
    for labels in frames.values():
        labels["K"][0, 2] += 10
    with pytest.raises(HgnError, match="uv_vis are not the pixels"):
        converted({download.label_file: pickled(frames)})


def test_msra14_is_told_from_msra15(converted):
    download = msra.build()
    with pytest.raises(HgnError, match="MSRA14"):
        converted(files_of(download) | {download.image_file: bytes(320 * 240 * 4)})


def test_msra_labels_that_a_tool_has_mirrored_are_refused(converted):
    hands = [row["joints_3d"][0] * (1, -1, 1) for row in msra.build().rows.values()]
    with pytest.raises(HgnError, match="mirrored"):
        converted({"P0/1/joint.txt": msra.joint_file(hands)})


def test_an_icvl_line_with_no_path_is_not_passed_over(converted):
    labels = icvl.build().member("Training/labels.txt")
    with pytest.raises(HgnError, match="line 11 does not start"):
        converted({"Training/labels.txt": labels + b"2014061910"})


def test_nyu_labels_of_one_camera_are_not_cut_into_three(converted):
    with pytest.raises(HgnError, match=r"joint_data\.mat.*shape"):
        converted({"test/joint_data.mat": nyu.joint_data(np.full((1, 3, 36, 3), 700.0))})


def test_h36m_joints_of_the_universal_skeleton_are_refused(h36m_files, converted):
    rescaled = h36m_files[H36M_VIEW.format("D3_Positions_mono_universal")]
    with pytest.raises(HgnError, match="D3_Positions are not these joints"):
        converted(h36m_files | {H36M_VIEW.format("D3_Positions_mono"): rescaled})


def test_h36m_pixels_of_another_camera_are_refused(h36m_files, converted):
    path = H36M_VIEW.format("D2_Positions")
    with pytest.raises(HgnError, match="D2_Positions are not the pixels"):
        converted(h36m_files | {path: h36m_files[path.replace("60457274", "55011271")]})


def test_h36m_needs_only_the_mono_joints_in_renamed_folders(h36m_files, converted):
    files = {
        path.replace("MyPoseFeatures/", "Poses_"): data
        for path, data in h36m_files.items()
        if "_mono/" in path
    }
    assert len(converted(files).split("protocol2", "test")) == 2


def test_a_corrupt_h36m_video_costs_no_labels(h36m_files, converted):
    ds = converted(h36m_files | {"S9/Videos/WalkDog.55011271.mp4": b"corrupt"}, skip_bad=True)
    assert len(ds.split("all_frames", "test")) == 12


def test_a_3dpw_sequence_may_be_in_one_split_only(converted):
    download = pw3d.build()
    paths = download.label_file, download.label_file.replace("/test/", "/train/")
    with pytest.raises(HgnError, match="both test and train"):
        converted(dict.fromkeys(paths, download.member(download.label_file)))


def spin_list(names, **arrays):
    centres = np.arange(len(names))[:, None] * (300.0, 0)
    return spin.npz(imgname=names, center=centres, scale=np.ones(len(names)), **arrays)


@pytest.mark.parametrize(
    ("order", "cause"), [([3, 2, 1, 0], "orders differ"), ([0, 1, 2], "3 crops for a list of 4")]
)
def test_ambiguous_crops_must_follow_their_list(converted, order, cause):
    crops = spin.npz(amb_center=np.c_[order] * (300.0, 0), amb_scale=np.full(len(order), 0.5))
    with pytest.raises(HgnError, match=rf"3dpw_amb3\.npz.*{cause}"):
        converted({"3dpw_test_all.npz": spin_list(["a.jpg"] * 4), "3dpw_amb3.npz": crops})


def test_17_joints_in_an_unknown_order_are_refused(converted):
    with pytest.raises(HgnError, match=r"coco_train\.npz.*17"):
        converted({"coco_train.npz": spin_list(["a.jpg"], part=np.ones((1, 17, 3)))})


@pytest.mark.parametrize(
    "pattern",
    [
        "images/S{}_Posing.5413896{}_000001.jpg",
        "S{}/Seq1/imageFrames/video_{}/frame_000001.jpg",
        "S{}_Seq1_Cam{}_000001.jpg",
    ],
)
def test_a_lists_val_holds_whole_takes(converted, pattern):
    names = [pattern.format(person, camera) for person in range(40) for camera in range(4)]
    val = converted({"h36m_train.npz": spin_list(names)}).split("official", "val")
    people = np.array(val.frames["benchmark_index"].to_pylist()) // 4
    assert set(np.unique(people, return_counts=True)[1]) == {4}


def test_lsps_two_downloads_keep_their_own_images(tmp_path):
    lists = {
        "lsp_dataset_original_train": "lsp_dataset_original",
        "lsp_dataset_test": "lsp_dataset",
    }
    for size, (name, archive) in enumerate(lists.items(), 8):
        np.savez(tmp_path / name, imgname=["images/im0001.jpg"], center=[[4, 4]], scale=[0.02])
        photo = encoded(np.zeros((size, size, 3), np.uint8), "JPEG")
        write_zip(tmp_path / f"{archive}.zip", {"images/im0001.jpg": photo})
    convert(sorted(tmp_path.iterdir()), tmp_path / "store", workers=1)
    ds = hograspnet_io.open(tmp_path / "store")
    assert [len(ds[f"{name}/im0001.jpg/0"]["rgb"]) for name in lists] == [8, 9]


def test_the_boxes_of_four_rows_are_not_taken_for_a_matrix(converted):
    assert len(converted({"coco_train.npz": spin_list(["a.jpg"] * 4)})) == 4
