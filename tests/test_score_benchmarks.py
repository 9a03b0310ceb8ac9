import csv
import json
import zipfile

import numpy as np
import pytest

import hograspnet_io
from hgn_converters import convert
from hgn_models.scoring import score, write_submission
from hgn_models.scoring.formats import dexycb
from support.command import hgn
from support.dexycb_files import SERIALS, SUBJECTS, Take, calibration_files
from support.formats import Download, builds, pixels_of
from support.formats.dexycb import truth as dexycb_truth

# In the order of the toolkit's loops, where frame 10 comes after frame 9.
TAKES = [
    Take(
        SUBJECTS[7], "20201002_110000", frames=11, serials=(SERIALS[0], SERIALS[2]), unlabelled=(0,)
    ),
    Take(SUBJECTS[8], "20201015_140000", "left", (9, 2, 17), 1, 2, (SERIALS[0], SERIALS[2])),
]
SAMPLES = [
    (take, serial, n) for take in TAKES for serial in take.serials for n in range(take.frames)
]


def converted(download, folder):
    """Images would take most of the time."""
    for files in download.archives.values():
        for name in [name for name in files if name.endswith((".png", ".jpg"))]:
            if not name.endswith("rgb/0000.jpg"):  # tells HO3D's version
                del files[name]
    convert(download.packed(folder / "download"), folder / "store", workers=1)
    return folder / "store"


def published(samples, benchmark, method):
    folder = samples / "published-results"
    return (
        folder / f"results/{benchmark}/CVPR18_{benchmark.upper()}_{method}.txt",
        folder / f"groundtruth/{benchmark}/{benchmark}_test_groundtruth_label.txt",
    )


@pytest.mark.parametrize(
    ("benchmark", "method", "expected"),
    [
        ("icvl", "V2V_PoseNet", 6.2836),
        ("icvl", "HandPointNet", 6.9349),
        ("nyu", "V2V_PoseNet", 8.4193),
    ],
)
def test_published_predictions_give_the_published_errors(samples, benchmark, method, expected):
    own, true = published(samples, benchmark, method)
    result = hgn("score", own, "--truth", true, "--benchmark", benchmark, "--json")
    assert round(json.loads(result.out)["mpjpe_mm"], 4) == expected


def test_icvls_own_labels_as_a_store_give_the_same(samples, tmp_path):
    convert(samples / "icvl" / "Testing", tmp_path, workers=1)
    result = score(published(samples, "icvl", "V2V_PoseNet")[0], tmp_path, benchmark="icvl")
    assert result.figures["mpjpe_mm"] == pytest.approx(6.2836, abs=5e-5)


def test_nyus_14_joints_are_picked_from_a_store(tmp_path):
    store = converted(builds()["nyu"](), tmp_path)
    rows = hograspnet_io.open(store).split("official", "test").read(slice(None))
    joints = rows["native_joints_3d"][:, 0, [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]]
    joints[:, 13, 0] += 0.014
    uvd = np.dstack([pixels_of(rows["intrinsics"][0], joints), 1000 * joints[..., 2]])
    np.savetxt(path := tmp_path / "own.txt", uvd.reshape(len(uvd), 42))
    figures = score(path, store, benchmark="nyu").figures
    assert (figures["mpjpe_mm"], figures["mpjpe_root_mm"]) == pytest.approx((1, 13))
    assert score(rows, store, protocol="official").figures["mpjpe_mm"] == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda uvd: uvd[:-1], "has 4 frames, and should have 5"),
        (lambda uvd: uvd[[0, *range(5)]], "has 6 frames"),
        (lambda uvd: uvd[:, :14], "should have 48 numbers, and has 42"),
        (lambda uvd: uvd / (1, 1, 1000), "millimetres"),
        (lambda uvd: uvd - (160, 120, 0), "in pixels"),
        (lambda uvd: np.where(np.arange(5)[:, None, None] == 2, np.nan, uvd), "frame 3"),
    ],
)
def test_mistakes_in_uvd_files(tmp_path, change, words):
    uvd = np.random.default_rng(0).normal((160, 120, 400), 20, (5, 16, 3))
    own, true = tmp_path / "own.txt", tmp_path / "true.txt"
    np.savetxt(true, uvd.reshape(5, -1))
    np.savetxt(own, [frame.ravel() for frame in change(uvd)])
    assert words in hgn("score", own, "--truth", true, "--benchmark", "icvl").err


@pytest.mark.parametrize(("name", "benchmark"), [("ho3d_v3", "ho3d"), ("freihand", "freihand")])
def test_true_poses_export_as_the_benchmarks_own_answers(tmp_path, name, benchmark):
    download = builds()[name]()
    answers = [json.loads(download.member(f"evaluation_{kind}.json")) for kind in ("xyz", "verts")]
    store = converted(download, tmp_path)
    view = hograspnet_io.open(store).split("official", "test")
    rows = view.select("key", "joints_3d", "hand_vertices").read(np.arange(len(view))[::-1])
    wrists = rows["joints_3d"][:, :, :1].copy()
    relative = rows | {field: rows[field] - wrists for field in ("joints_3d", "hand_vertices")}
    np.savez(
        own := tmp_path / "own.npz", **relative | {"key": list(rows["key"])}, root_relative=True
    )

    # HO3D gives the wrist even where the answers are withheld. FreiHAND gives none.
    for files in download.archives.values():
        for kind in ("xyz", "verts", "mano"):
            files.pop(f"evaluation_{kind}.json", None)
    withheld = converted(download, tmp_path / "withheld")
    assert (
        "nothing can be scored"
        in hgn("score", own, "--truth", withheld, "--benchmark", benchmark).err
    )
    path = tmp_path / "pred.zip"
    assert "wrists" in hgn("score", own, "--truth", withheld, "--export", benchmark, "-o", path).out
    if benchmark == "freihand":
        write_submission(path, benchmark, hograspnet_io.open(withheld), rows)
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["pred.json"]
        for written, expected in zip(json.loads(archive.read("pred.json")), answers, strict=True):
            np.testing.assert_allclose(written, expected, atol=1e-6)

    moved = [np.add(each, (0, 0.003, 0.004)).tolist() for each in answers]
    (text := tmp_path / "pred.json").write_text(json.dumps(moved))
    result = score(text, store, benchmark=benchmark)
    assert [result.figures[n] for n in ("mpjpe_mm", "vertex_mm")] == pytest.approx([5, 5], abs=1e-3)
    assert result.reflections
    assert score(path, store, benchmark=benchmark).figures["f_5mm"] == 1
    text.write_text(json.dumps([each[1:] for each in moved]))
    assert (
        "matched by position" in hgn("score", text, "--truth", store, "--benchmark", benchmark).err
    )
    with pytest.raises(hograspnet_io.HgnError, match=rows["key"][0]):
        write_submission(path, benchmark, view, {field: v[1:] for field, v in rows.items()})


def test_dexycb_files_follow_the_toolkits_loops(tmp_path, monkeypatch):
    archives = {f"{take.subject}.tar.gz": take.files(images=False) for take in TAKES}
    archives["calibration.tar.gz"] = calibration_files()
    store = converted(Download("dexycb", archives, {}, {}, "", ""), tmp_path)
    labels = [dexycb_truth(*sample) for sample in SAMPLES]
    block = {"key": [take.key(serial, n) for take, serial, n in SAMPLES]}
    block |= {n: [row[n][0] for row in labels] for n in ("joints_3d", "camera_from_object")}
    np.savez(own := tmp_path / "own.npz", **{name: each[::-1] for name, each in block.items()})
    path, options = tmp_path / "out.txt", ("--truth", store, "--protocol", "s1")
    assert (
        "26 of its 116,288 rows"
        in hgn("score", own, *options, "--export", "dexycb", "-o", path).err
    )
    assert not path.exists()

    monkeypatch.setitem(dexycb.SPLIT_ROWS, "s1", {"test": len(SAMPLES)})
    assert hgn("score", own, *options, "--export", "dexycb", "-o", path).code == 0
    lines = np.loadtxt(path, delimiter=",")
    indices = [n for n in range(len(SAMPLES)) if n not in (0, 11)]
    assert lines[:, 0].tolist() == indices
    np.testing.assert_allclose(
        lines[:, 1:], 1000 * np.reshape(block["joints_3d"], (-1, 63))[indices], atol=1e-4
    )
    assert score(path, store, benchmark="dexycb", protocol="s1").figures["mpjpe_mm"] < 1e-3
    lines[:, 1:] /= 1000
    np.savetxt(path, lines, delimiter=",")
    assert "take millimetres" in hgn("score", path, *options, "--benchmark", "dexycb").err

    assert "misses" in hgn("score", own, *options, "--export", "dexycb-bop", "-o", path).out
    written = list(csv.DictReader(path.read_text().splitlines()))
    for line, (take, serial, frame), row in zip(written, SAMPLES, labels, strict=True):
        scene = 2 * TAKES.index(take) + take.serials.index(serial)
        ids = [int(line[name]) for name in ("scene_id", "im_id", "obj_id")]
        assert ids == [scene, frame, take.ycb_ids[take.grasped]]
        pose = row["camera_from_object"][0]
        np.testing.assert_allclose(np.float64(line["R"].split()), pose[:3, :3].ravel(), atol=1e-6)
        np.testing.assert_allclose(np.float64(line["t"].split()), 1000 * pose[:3, 3], atol=1e-3)
