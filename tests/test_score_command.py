import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import hograspnet_io
from hgn_models.scoring import score, write_predictions
from hgn_models.scoring.formats import npz
from support.command import hgn
from support.manual import run_examples


@pytest.fixture(scope="module")
def rows(store):
    view = hograspnet_io.open(store).split("s0", "test")
    true = view.select("key", "joints_3d", "grasp_id", "camera_from_object").read(slice(None))
    moved = true["joints_3d"][:, 0] + (0.003, 0.004, 0)
    return true | {"key": np.array(list(true["key"])), "joints_3d": moved}


@pytest.fixture
def run(store, tmp_path):
    def run(block, *options):
        path = block
        if isinstance(block, dict):
            np.savez(path := tmp_path / "p.npz", **block)
        return hgn("score", path, "--truth", store, "--protocol", "s0", *options)

    return run


def values(result):
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_missing_rows_are_refused_by_name_unless_allowed(run, rows):
    fewer = {name: each[1:] for name, each in rows.items()}
    refused = run(fewer)
    assert refused.code == 1
    assert rows["key"][0] in refused.err
    assert "--allow-missing" in refused.err
    found = values(run(fewer, "--allow-missing", "--json"))
    assert found["mpjpe_mm"] == pytest.approx(5)
    assert not found["complete"]
    assert found["coverage"]["joints_3d"]["missing_keys"] == [rows["key"][0]]


def test_where_narrows_and_by_breaks_down(run, rows):
    found = values(run(rows, "--where", "camera=mas,sub1", "--by", "camera", "--json"))
    assert list(found["breakdowns"]["camera"]) == ["mas", "sub1"]
    assert found["rows"] == sum(key.split("/")[2] in ("mas", "sub1") for key in rows["key"])
    assert (found["split_rows"], found["extra_rows"]) == (len(rows["key"]), 0)
    assert "No column is named 'colour'" in run(rows, "--by", "colour").err


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("joints_3d", lambda joints: joints * 1000, "like millimetres"),
        ("joints_3d", lambda joints: joints * 100, "like centimetres"),
        ("joints_3d", lambda joints: joints * (1, -1, -1), "behind the camera"),
        ("joints_3d", lambda joints: joints - joints[:, :1], "--root-relative"),
        ("joints_3d", lambda joints: joints[:, :16], "has the shape"),
        ("joints_3d", lambda joints: joints[1:], "one row for each key"),
        ("joints_3d", lambda joints: joints.astype(str), "array of numbers"),
        ("camera_from_object", lambda poses: poses.mT, "transposed"),
        ("camera_from_object", lambda poses: poses * [[1000], [1000], [1000], [1]], "Give metres"),
        ("grasp_id", lambda ids: ids + 0.5, "Feix"),
        ("key", lambda keys: keys.astype(object), "pickled"),
        ("key", lambda keys: np.roll(keys, 1)[np.arange(len(keys)) // 2], "twice"),
        ("key", lambda keys: np.strings.add("/", keys), "right keys"),
    ],
)
def test_usual_mistakes_get_one_message(run, rows, name, change, words):
    result = run({"key": rows["key"], "joints_3d": rows["joints_3d"], name: change(rows[name])})
    assert result.code == 1
    assert words in result.err
    assert "p.npz" in result.err


def test_damaged_files_get_one_message(run, rows, tmp_path):
    np.savez(path := tmp_path / "bad.npz", **rows)
    whole = path.read_bytes()
    for data in (b"", whole[:5000], whole[:9000] + b"\xff\xfe" + whole[9002:], pickle.dumps(rows)):
        path.write_bytes(data)
        assert "bad.npz: not a whole .npz" in run(path).err
    assert "No such file" in run(tmp_path / "absent.csv").err


def test_written_predictions_are_read_by_numpy_and_in_blocks(run, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "_ROWS_AT_ONCE", 4)
    rows = rows | {"joints_3d": rows["joints_3d"] - rows["joints_3d"][:, :1]}
    blocks = [
        {name: each[part] for name, each in rows.items()} for part in (slice(5), slice(5, None))
    ]
    blocks[0]["key"] = blocks[0]["key"].astype(object)
    write_predictions(path := tmp_path / "own.npz", iter(blocks), root_relative=True)
    with np.load(path) as saved:
        np.testing.assert_equal(dict(saved), rows | {"root_relative": True})
    found = values(run(path, "--json"))
    assert found["mpjpe_root_mm"] == pytest.approx(0, abs=1e-9)
    assert "mpjpe_mm" not in found
    before = path.read_bytes()
    with pytest.raises(hograspnet_io.HgnError, match="same fields"):
        write_predictions(path, [blocks[0], {"key": ["other"]}])
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_an_array_saved_by_column_and_a_file_as_the_truth(rows, tmp_path):
    np.savez(tmp_path / "true.npz", key=rows["key"][::-1], joints_3d=rows["joints_3d"][::-1])
    joints = np.asfortranarray(rows["joints_3d"] + (0, 0, 0.002))
    np.savez_compressed(tmp_path / "own.npz", **rows | {"joints_3d": joints})
    result = score(tmp_path / "own.npz", tmp_path / "true.npz")
    assert result.figures["mpjpe_mm"] == pytest.approx(2)
    assert set(result.left_out) == {"grasp_id", "camera_from_object"}
    assert "no sequences" in result.conventions["intervals"]


@pytest.mark.parametrize(("separator", "by_name"), [(",", False), (";", True), ("\t", True)])
def test_a_csv_is_read_by_its_column_names(run, rows, tmp_path, separator, by_name):
    table = {"Key": rows["key"], "Grasp ID": rows["grasp_id"]}
    table |= {f"{a}{j}": rows["joints_3d"][:, j, n] for j in range(21) for n, a in enumerate("xyz")}
    names = sorted(table) if by_name else list(table)
    lines = [names, *zip(*(table[name] for name in names), strict=True)]
    text = "\r\n".join(separator.join(map(str, line)) for line in lines)
    (path := tmp_path / "p.csv").write_text(f"My run\n\n{text}", "utf-8-sig")
    found = values(run(path, "--json"))
    assert (found["mpjpe_mm"], found["accuracy"]) == pytest.approx((5, 1))
    path.write_text(text.replace(str(rows["joints_3d"][1, 0, 0]), "0.1m"))
    assert "line 3: '0.1m' is not a number" in run(path).err


def test_the_command_starts_light_and_scoring_needs_no_torch():
    code = (
        "import sys, hgn_models.scoring.command;"
        "assert not {'numba', 'matplotlib', 'numpy'} & set(sys.modules);"
        "from hgn_models.scoring import score, write_submission;"
        "assert not {'torch', 'sklearn', 'hgn_converters'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manuals_examples_run(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store").symlink_to(store)
    run_examples(
        "scoring.md", skip=lambda arguments: "store" not in arguments or "convert" in arguments
    )
    assert json.loads((tmp_path / "results/result.json").read_text())["mpjpe_mm"] == pytest.approx(
        5
    )
