import csv
import json

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree, procrustes
from scipy.spatial.distance import pdist
from sklearn import metrics as sk

import hograspnet_io as hgn
from hgn_converters import convert
from hgn_converters.hograspnet.facts import OBJECTS
from hgn_models.scoring import Scorer, Trained, published
from hgn_models.scoring.result import Result, Summary
from hograspnet_io.hands import HandMeshes
from support.formats import builds, moved

POSES = "joints_3d camera_from_object"
PAPER = Trained("HOGraspNet", "hograspnet", False, "s0", "trainval", 10, "paper")


@pytest.fixture(scope="module")
def view(store):
    return hgn.open(store).split("s0", "test")


@pytest.fixture(scope="module")
def true(view):
    meshes = HandMeshes(view)
    names = "key object_name sequence grasp_id contact camera_from_object".split()
    rows = view.select(*names, *meshes.needs).read(slice(None))
    return rows | {"hand_vertices": meshes.vertices(rows)}


@pytest.fixture(scope="module")
def own(true):
    rng = np.random.default_rng(0)
    spreads = {"joints_3d": 0.005, "hand_vertices": 0.005, "contact": 0.05}
    rows = {name: rng.normal(true[name], spread) for name, spread in spreads.items()}
    poses, grasps = true["camera_from_object"].copy(), true["grasp_id"].copy()
    poses[..., :3, 3] += rng.normal(0, 0.01, (len(poses), 1, 3))
    grasps[::4] = 3
    return rows | {"key": true["key"], "camera_from_object": poses, "grasp_id": grasps}


@pytest.fixture(scope="module")
def result(view, own):
    return scored(view, own, protocol="s0", split="test")


def scored(view, *blocks, **options):
    scorer = Scorer(view, **options)
    for block in blocks:
        scorer.add(block)
    return scorer.result()


def piece(block, rows, *names):
    return {name: block[name][rows] for name in ("key", *(names or block))}


def converted(name, folder, fields):
    source = builds()[name]().packed(folder / "download")
    convert(source, folder / "store", fields=fields.split(), workers=1)
    return hgn.open(folder / "store")


def test_hand_figures_match_a_loop(result, own, true):
    p, g = own["joints_3d"][:, 0], true["joints_3d"][:, 0]
    mesh, true_mesh = own["hand_vertices"][:, 0], true["hand_vertices"][:, 0]
    fitted = [
        np.linalg.norm(np.subtract(*procrustes(b, a)[:2]), axis=1) * np.linalg.norm(b - b.mean(0))
        for a, b in zip(p, g, strict=True)
    ]
    for name, errors in {
        "mpjpe_mm": np.linalg.norm(p - g, axis=-1),
        "mpjpe_root_mm": np.linalg.norm(p - p[:, :1] - g + g[:, :1], axis=-1),
        "pa_mpjpe_mm": fitted,
        "vertex_mm": np.linalg.norm(mesh - true_mesh, axis=-1),
        "vertex_root_mm": np.linalg.norm(mesh - p[:, :1] - true_mesh + g[:, :1], axis=-1),
    }.items():
        assert result.figures[name] == pytest.approx(1000 * np.mean(errors), rel=1e-5)
    curve = [(np.array(fitted) <= t / 1000).mean() for t in result.pck["thresholds_mm"]]
    assert result.pck["procrustes"] == pytest.approx(curve)
    assert result.figures["pa_auc"] == pytest.approx(np.trapezoid(curve) / 99)


def test_object_figures_and_table_3_match_a_loop(result, view, own, true):
    passes, near = {}, []
    for p, g, name in zip(
        own["camera_from_object"], true["camera_from_object"], true["object_name"], strict=True
    ):
        mesh = view.mesh(name).vertices
        a, b = moved(p[0], mesh), moved(g[0], mesh)
        diameters = np.array([np.linalg.norm(np.ptp(mesh, axis=0)), pdist(mesh).max()])
        passes.setdefault(name, []).append(np.linalg.norm(a - b, axis=1).mean() <= diameters / 10)
        near.append(KDTree(b).query(a)[0].mean())
    rates = {name: 100 * np.mean(each, axis=0) for name, each in passes.items()}
    for name, each in result.breakdowns["object_name"].items():
        assert [each.figures["add_01d"], each.figures["add_01d_vertex"]] == pytest.approx(
            rates[name]
        )
    box, vertex = np.mean(list(rates.values()), axis=0)
    assert 0 < vertex < box < 100
    assert result.figures["add_01d_class_mean"] == pytest.approx(box)
    assert result.figures["add_01d_vertex_class_mean"] == pytest.approx(vertex)
    assert result.figures["add_s_mm"] == pytest.approx(1000 * np.mean(near), rel=1e-3)


def test_class_figures_match_scikit_learn(result, own, true):
    grasps = true["grasp_id"], own["grasp_id"]
    assert result.figures["accuracy"] == pytest.approx(sk.accuracy_score(*grasps))
    counts = sk.confusion_matrix(*grasps, labels=result.confusion.grasp_ids)
    assert result.confusion.counts == counts.tolist()
    g, p = (np.floor(10 * each["contact"]).clip(0, 9).ravel() for each in (true, own))
    for kind in ("micro", "macro"):
        assert result.figures[f"contact_f1_{kind}"] == pytest.approx(
            sk.f1_score(g, p, average=kind)
        )
    assert result.figures["contact_f1_binary"] == pytest.approx(sk.f1_score(g >= 4, p >= 4))


def test_a_result_says_what_it_is(result, store, true):
    values = json.loads(json.dumps(result.as_json(), allow_nan=False))
    manifest = json.loads((store / "manifest.json").read_text())
    split = json.loads((store / manifest["splits"]["s0"]["path"]).read_text())
    assert values["split_sha256"] == split["sha256"]
    assert values["synthetic"] is values["complete"] is True
    assert f"the {len(set(true['sequence']))} sequences" in values["conventions"]["intervals"]
    assert "reflections not allowed" in values["conventions"]["alignment"]
    for name in result.figures:
        low, high = values["intervals"][name]
        assert low <= values[name] <= high


def test_order_and_size_of_blocks_do_not_matter(view, own, result):
    order = np.random.default_rng(0).permutation(len(view))
    again = scored(view, *(piece(own, rows) for rows in np.array_split(order, 3)), protocol="s0")
    assert again.figures == pytest.approx(result.figures)
    assert again.intervals["mpjpe_mm"] == result.intervals["mpjpe_mm"]


def test_quick_gives_the_same_cheap_figures(view, own, result):
    quick = scored(view, own, quick=True)
    assert quick.figures == pytest.approx({name: result.figures[name] for name in quick.figures})
    assert not {"add_s_mm", "f_5mm"} & quick.figures.keys()
    assert not quick.intervals | quick.breakdowns


def test_root_relative_leaves_out_absolute_figures(view, own, result):
    wrists = own["joints_3d"][:, :, :1]
    relative = own | {name: own[name] - wrists for name in ("joints_3d", "hand_vertices")}
    found = scored(view, relative, root_relative=True, quick=True)
    assert not {"mpjpe_mm", "auc", "vertex_mm"} & found.figures.keys()
    assert "relative to the wrist" in found.left_out["absolute figures"]
    for name in ("mpjpe_root_mm", "vertex_root_mm", "pa_vertex_mm", "add_mm"):
        assert found.figures[name] == pytest.approx(result.figures[name])


def test_missing_extra_and_repeated_keys(view, own, capsys):
    block = piece(own, np.arange(1, len(view)), "joints_3d", "grasp_id")
    block["joints_3d"][0, 0, 5, 1], block["grasp_id"][1] = np.inf, 0
    stranger = piece(own, [0], "grasp_id") | {"key": ["elsewhere"]}
    found = scored(view, block, stranger, estimator="grasp")
    assert found.coverage["joints_3d"].missing_keys == list(own["key"][[0, 1]])
    assert found.coverage["grasp_id"].missing_keys == list(own["key"][[0, 2]])
    assert found.extra_keys == ["elsewhere"]
    assert f"Only {len(view) - 2} of {len(view)}" in str(found.published[0].not_comparable)
    found.show()
    assert "INCOMPLETE" in capsys.readouterr().out
    for blocks in ([block, piece(own, [3])], [piece(own, [3, 3])], [stranger, stranger]):
        with pytest.raises(hgn.HgnError, match="twice"):
            scored(view, *blocks, quick=True)


def test_every_difference_from_the_paper_is_named(store, true, monkeypatch):
    whole = hgn.open(store)

    def reasons(view, protocol, split, *trained):
        block = view.select("key", "grasp_id").read(slice(None))
        options = {"protocol": protocol, "split": split, "trained_on": trained}
        (found,) = scored(view, block, estimator="grasp", **options).published
        assert found.figures == {"accuracy": 0.88}
        return found.not_comparable

    tiny = Trained("HOGraspNet", "hograspnet", True, "s1", "train", 10, "tiny")
    other = PAPER._replace(title="OakInk", converter="oakink")
    text = " ".join(reasons(whole.split("s1", "val")[:3], "s1", "val", tiny, other))
    for words in (
        "are synthetic|1,489,112|narrowed to 3|split is val|protocol is s1|our own list|"
        "on train, not on trainval|preset is tiny|OakInk|on synthetic rows|does not state"
    ).split("|"):
        assert words in text
    monkeypatch.setitem(published._FULL_ROWS, "hograspnet", len(whole))
    test, rows = whole.split("s0", "test"), len(whole.split("s0", "trainval"))
    assert "trained on 10 rows" in str(reasons(test, "s0", "test", PAPER))
    assert len(reasons(test, "s0", "test", PAPER._replace(rows=rows))) == 2


def test_table_3_has_every_object_and_the_papers_mean(result):
    by_object = result.published[0].by_object
    assert set(by_object) == {item.name for item in OBJECTS.values()}
    assert np.mean(list(by_object.values())) == pytest.approx(63.61, abs=0.005)


def test_dexycb_has_unlabelled_rows_both_sides_and_table_4(tmp_path):
    view = converted("dexycb", tmp_path, f"{POSES} mano_pca mano_betas camera_from_hand")
    block = view.select("key", "joints_3d", "camera_from_object", "hand_side").read(slice(None))
    block["joints_3d"][block["hand_side"] == "left"] += (0, 0, 0.01)
    block["camera_from_object"] = block["camera_from_object"][:, 0]
    block["hand_vertices"] = np.zeros((len(view), 778, 3))
    found = scored(view, block, estimator="hflnet", trained_on=[PAPER])
    assert found.complete
    assert found.coverage["joints_3d"].unlabelled_rows == 2
    assert found.figures["add_mm"] == 0
    assert "hgn models" in found.left_out["hand_vertices"]
    sides = {side: each.figures["mpjpe_mm"] for side, each in found.breakdowns["hand_side"].items()}
    assert sides == pytest.approx({"left": 10, "right": 0})
    (paper,) = found.published
    assert paper.figures == {"mpjpe_root_mm": 42.65, "pa_mpjpe_mm": 9.36}
    assert "have another set" in str(paper.not_comparable)
    assert not scored(view, block, trained_on=[PAPER._replace(converter="dexycb")]).published


def test_a_second_hand_is_missing_and_a_hinge_is_turned(tmp_path):
    view = converted("arctic", tmp_path, "camera_from_object object_hinge")
    rows = (
        view.where(object_valid=True)
        .select("key", "camera_from_object", "object_hinge", "object_name")
        .read(slice(None))
    )
    poses, errors = rows["camera_from_object"][:, 0], []
    guess = poses @ np.diag([-1, -1, 1, 1])
    for p, g, angle, name in zip(
        guess, poses, rows["object_hinge"], rows["object_name"], strict=True
    ):
        mesh = view.mesh(name).posed(angle[0])
        errors.append(np.linalg.norm(moved(p, mesh) - moved(g, mesh), axis=1).mean())
    found = scored(view, {"key": rows["key"], "camera_from_object": guess})
    assert found.figures["add_mm"] == pytest.approx(1000 * np.mean(errors))
    assert "hinge" in found.conventions["add"]
    view = converted("h2o", tmp_path / "h2o", POSES)
    rows = view.select("key", "joints_3d", "hand_valid").read(slice(None))
    coverage = scored(view, rows | {"joints_3d": rows["joints_3d"][:, :1]}).coverage["joints_3d"]
    assert (
        coverage.scored
        == rows["hand_valid"][:, 0].sum()
        < rows["hand_valid"].sum()
        == coverage.labelled
    )


def test_files_keep_text_as_text_and_replace_an_earlier_result(tmp_path, result):
    names = ["=SUM(A1)", r"$\frac{$", "a,b\n\x1b"]
    groups = {name: Summary({}, {"accuracy": 0.5}) for name in names}
    earlier = Result(
        dataset="$^$", rows=3, figures={"accuracy": 0.5}, breakdowns={"action": groups}
    )
    earlier.confusion, earlier.pck = result.confusion, result.pck
    paths = earlier.write(tmp_path)
    with (tmp_path / "by_action.csv").open() as file:
        assert [row["action"] for row in csv.DictReader(file)] == [
            "'=SUM(A1)",
            names[1],
            "a,b\n\\x1b",
        ]
    for name in ("pck", "confusion", "accuracy_by_action"):
        assert tmp_path / f"{name}.png" in paths
        assert Image.open(tmp_path / f"{name}.png").convert("L").getextrema()[0] < 100
    (tmp_path / "by_me.csv").touch()
    Result(dataset="", rows=0).write(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"result.json", "figures.csv", "by_me.csv"}
