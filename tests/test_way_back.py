"""Store, Hub, store: and a colleague who has only `datasets`."""

import hashlib
import json
import shutil

import pytest
from numpy.testing import assert_array_equal

import hograspnet_io
from hgn_converters import convert
from hograspnet_io.hub import export, publish
from hograspnet_io.splits.membership import read_protocol
from support import toy_dataset as toy
from support.command import hgn
from support.dexycb_files import write_real_clip
from support.exports import REPO, URL, index_of, sorted_keys
from support.manual import run_examples
from support.stores import content, public_content, snapshot

COLLEAGUE = """
import hashlib, json, sys
import numpy as np
from datasets import load_dataset

found = {"keys": {}, "rows": {}}
for protocol in sys.argv[2:]:
    for split, rows in load_dataset(sys.argv[1], protocol, streaming=True).items():
        found["keys"][f"{protocol}/{split}"] = sorted(rows["key"])
for row in load_dataset(sys.argv[1], "unsplit", split="rows", streaming=True):
    depth = np.asarray(row["depth"])
    digest = hashlib.sha256(depth).hexdigest()
    found["rows"][row["key"]] = [digest, str(depth.dtype), row["rgb"].mode]
try:
    import hograspnet_io
except ImportError:
    print(json.dumps(found))
"""


@pytest.fixture(scope="module", params=["synthetic", "real clip"])
def original(request, tmp_path_factory):
    if request.param == "synthetic":
        return request.getfixturevalue("store")
    folder = tmp_path_factory.mktemp("clip")
    source = write_real_clip(request.getfixturevalue("samples"), folder / "in")
    convert(source, folder / "store", workers=1)
    return folder / "store"


@pytest.fixture(scope="module")
def exported(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    shutil.copytree(store, folder / "store")
    assert hgn("split", folder / "store", "mine", "--ratios", "2,1,1").code == 0
    export(folder / "store", folder / "export", workers=1)
    return folder / "export"


def test_round_trip_and_streaming_without_us(original, hub, tmp_path):
    assert hgn("publish", original, REPO, "--workers", 2).code == 0
    assert hgn("convert", URL, "-o", tmp_path, "--workers", 2).code == 0
    assert public_content(tmp_path) == public_content(original)
    assert hgn("verify", tmp_path, "--workers", 1).code == 0
    ds, back = hograspnet_io.open(original), hograspnet_io.open(tmp_path)
    assert (back.fields, back.frames.schema) == (ds.fields, ds.frames.schema)

    counts = {name: read_protocol(ds.store, name).counts for name in ds.info.protocols}
    protocols = [name for name in counts if any(counts[name].values())]
    done = hub.python(COLLEAGUE, REPO, *protocols, token=hub.read_token, without_us=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    members = {
        f"{name}/{split}": sorted_keys(ds.split(name, split))
        for name in protocols
        for split in ("train", "val", "test", "trainval")
    }
    assert found["keys"] == {name: keys for name, keys in members.items() if keys} != {}
    assert found["rows"] == {
        row["key"]: [hashlib.sha256(row["depth"]).hexdigest(), "uint16", "RGB"]
        for row in ds.select("key", "depth")
    }


def test_custom_protocols_and_people_come_back_if_sent(exported, tmp_path):
    store = exported.with_name("store")
    export(store, tmp_path / "export", personal=True, workers=1)
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    assert content(tmp_path / "back") == content(store)
    assert export(tmp_path / "back", tmp_path / "export", personal=True, workers=1).sent == []


@pytest.mark.parametrize("images", [True, False])
def test_free_sizes_and_other_widths(images, tmp_path):
    store = toy.make_store(
        tmp_path / "store", [*toy.KEYS, *(f"p2/lift/cam/{n}" for n in range(11, 150))], images
    )
    export(store, tmp_path / "export", workers=1, file_bytes=10_000)
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    assert public_content(tmp_path / "back") == public_content(store)


def test_one_split_fetches_only_its_files_and_others_join_it(exported, hub, tmp_path):
    store = exported.with_name("store")
    ds, report = hograspnet_io.open(store), publish(store, REPO, workers=2)
    hub.log.clear()
    assert (
        "may lack some"
        in hgn("convert", URL, "-o", tmp_path, "--split", "S2/Test", "--workers", 1).out
    )
    assert hub.bytes_served < 1.1 * sum(
        n for p, n in report.files.items() if "s2-test" in p or "rows." not in p
    )
    assert sorted_keys(hograspnet_io.open(tmp_path)) == sorted_keys(ds.split("s2", "test"))
    assert hgn("verify", tmp_path, "--workers", 1).code == 0
    convert(URL, tmp_path, split="mine/val", workers=1)
    both = {*sorted_keys(ds.split("s2", "test")), *sorted_keys(ds.split("mine", "val"))}
    assert sorted_keys(hograspnet_io.open(tmp_path)) == sorted(both)
    assert sorted_keys(hograspnet_io.open(tmp_path).split("mine", "val")) == sorted_keys(
        ds.split("mine", "val")
    )
    convert(URL, tmp_path, split="s2/trainval", workers=1)
    assert public_content(tmp_path) == public_content(store)
    assert not convert(URL, tmp_path, split="s2/test", workers=1).converted


def test_a_selection_of_labels_keeps_its_pixels_and_stays_a_selection(store, tmp_path):
    export(store, tmp_path / "export", fields="joints_2d", where="camera=mas", workers=1)
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    ds, row = hograspnet_io.open(store), hograspnet_io.open(tmp_path / "back")[0]
    for name in ("joints_2d", "intrinsics"):
        assert_array_equal(row[name], ds[row["key"]][name])
    assert hgn("verify", tmp_path / "back", "--workers", 1).code == 0
    assert f"from a store of {len(ds)} rows" in hgn("info", tmp_path / "back").out
    export(tmp_path / "back", tmp_path / "again", workers=1)
    assert f"a selection from {len(ds)}" in (tmp_path / "again/README.md").read_text()


def test_subjects_and_fields(exported, store, tmp_path):
    convert(exported, tmp_path, subjects=[74], fields=["depth", "joints_3d"], workers=1)
    back = hograspnet_io.open(tmp_path)
    assert sorted_keys(back) == sorted_keys(hograspnet_io.open(store).where(subject=74))
    assert {"depth", "joints_3d"} <= back[0].keys()
    assert {"rgb", "contact"}.isdisjoint(back[0])
    assert hgn("verify", tmp_path, "--workers", 1).code == 0


def test_the_archives_complete_a_store_that_came_from_an_export(exported, capture, store, tmp_path):
    convert(exported, tmp_path, split="s2/test", fields=["depth"], workers=1)
    convert(capture, tmp_path, workers=1)
    found, right = content(tmp_path), content(store)
    del found["splits"]["mine"]
    assert found == right


def test_a_store_with_other_data_is_not_replaced_unasked(exported, own_store, tmp_path):
    before = content(own_store)
    assert "--replace" in hgn("convert", exported, "-o", own_store, "--split", "s1/test").err
    assert content(own_store) == before
    other = toy.make_store(tmp_path / "toy")
    assert "holds toy" in hgn("convert", exported, "-o", other).err
    convert(exported, own_store, replace=True, workers=1)
    assert content(own_store)["subjects"] == before["subjects"]


def test_a_failed_run_commits_nothing_and_the_next_resumes(exported, hub, tmp_path, monkeypatch):
    report = publish(exported.with_name("store"), REPO, streams="crop", workers=2)
    last = max(path for path in report.files if path.startswith("images"))
    monkeypatch.setenv("HGN_RETRIES", "0")
    hub.log.clear()
    hub.fault = lambda request: 503 if request.path.endswith(last) else None
    assert "503" in hgn("convert", URL, "-o", tmp_path, "--workers", 1).err
    assert hgn("verify", tmp_path).code == 1
    hub.fault = None
    convert(URL, tmp_path, workers=1)
    fetched = [each.path for each in hub.log if "/images/" in each.path and each.status < 400]
    assert len(fetched) == len(set(fetched)) > 10
    assert hgn("verify", tmp_path, "--workers", 1).code == 0


@pytest.mark.parametrize(
    "pattern", ["images/crop/*/*", "labels/*/*", "shared/objects*", "splits/mine*.parquet"]
)
def test_a_damaged_file_is_named(pattern, exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "export")
    path = min(folder.glob(pattern))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    error = hgn("convert", folder, "-o", tmp_path / "back", "--workers", 1).err
    assert f"{path}: its checksum is wrong. The export is damaged" in error
    assert hgn("verify", tmp_path / "back").code == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda index: index["parts"][0].update(name="../x"),
        lambda index: index["parts"][0]["sets"][0].update(labels=["../hgn.json"]),
        lambda index: index["parts"][0]["sets"][0].update(labels=["LICENSE"]),
        lambda index: index["parts"][0]["sets"][0].update(streams={}),
        lambda index: index["parts"][0]["sets"].append(index["parts"][0]["sets"][0]),
        lambda index: index["parts"][0]["sets"].pop(),
        lambda index: index["parts"][0]["shapes"].update(contact=[10**6, 10**6]),
        lambda index: index["parts"][0]["splits"]["s0"].update(sha256="0"),
        lambda index: index["parts"][0].update(splits={}),
        lambda index: index.update(files=[]),
    ],
)
def test_an_index_that_lies_is_one_clear_error(change, exported, tmp_path):
    folder, index = shutil.copytree(exported, tmp_path / "export"), index_of(exported)
    change(index)
    (folder / "hgn.json").write_text(json.dumps(index))
    before = snapshot(folder)
    result = hgn(
        "convert", folder, "-o", tmp_path / "back", "--workers", 1, "--fields", "contact,hand_mask"
    )
    assert (result.code, str(folder) in result.err) == (1, True), result
    assert snapshot(folder) == before
    assert {path.name for path in tmp_path.iterdir()} <= {"export", "back"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "train"], "PROTOCOL/SPLIT"),
        (["--split", "s9/train"], "No protocol is named"),
        (["--split", "s1/dev"], "No split is named"),
        (["--split", "s1/test", "--subjects", "1"], "none of these subjects"),
        (["--subjects", "2"], "has no subject 2"),
    ],
)
def test_mistakes(options, message, exported, tmp_path):
    assert message in hgn("convert", exported, "-o", tmp_path / "back", *options).err
    assert not (tmp_path / "back").exists()


def test_split_is_refused_for_archives_and_a_hidden_repository_says_how_to_log_in(
    capture, hub, tmp_path
):
    assert "--split is for" in hgn("convert", capture, "-o", tmp_path, "--split", "s1/test").err
    assert "hf auth login" in hgn("convert", URL, "-o", tmp_path).err


def test_the_manual_runs(hub, own_store, monkeypatch):
    monkeypatch.chdir(own_store.rename(own_store.with_name("store")).parent)
    names = run_examples("hub.md", edit=lambda text: text.replace("my-lab/hands", REPO))
    assert names["metres"].shape == (480, 640)
    assert len(hograspnet_io.open("test-only")) < len(hograspnet_io.open("back"))
