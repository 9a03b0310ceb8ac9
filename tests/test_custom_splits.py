import hashlib
import json
import shutil
from collections import Counter

import pytest

import hograspnet_io
from hgn_converters import convert
from support import source_zips as source
from support.command import hgn
from support.source_zips import facts, keys_of

SPLITS = ("train", "val", "test")


@pytest.fixture(scope="module")
def labels_store(capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    convert(sorted(capture.glob("*Labeling*")), folder, workers=1)
    return folder


@pytest.fixture
def mine(labels_store, tmp_path):
    return shutil.copytree(labels_store, tmp_path / "mine")


@pytest.fixture
def keys(capture):
    return source.source_keys(capture)


def split(store, *arguments):
    result = hgn("split", store, *arguments)
    assert result.code == 0, result.err
    return result.out


def members(store, protocol):
    """Map each assigned key to its split, which must be only one."""
    ds = hograspnet_io.open(store)
    pairs = [(key, name) for name in SPLITS for key in keys_of(ds.split(protocol, name))]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def is_whole(assigned, column):
    groups = {(facts(key)[column], name) for key, name in assigned.items()}
    return len(groups) == len(dict(groups))


def draw(text):
    return int(hashlib.sha256(text.encode()).hexdigest()[:12], 16) / 16**12


def carved(key):
    return "val" if draw(f"val/{facts(key)['sequence']}") < 0.1 else "train"


def table_rows(text, protocol):
    return [line.split()[1:] for line in text.splitlines() if line.startswith(f"{protocol} ")]


def test_json_gives_the_counts_of_what_is_read(store, keys):
    counts = json.loads(split(store, "--json"))
    assert list(counts) == ["s0", "s1", "s2", "s3", "s4"]
    for protocol, given in counts.items():
        found = Counter(members(store, protocol).values())
        assert found.total() == len(keys)
        assert given == {**{s: found[s] for s in SPLITS}, "trainval": len(keys) - found["test"]}
    assert list(json.loads(split(store, "S3", "s1", "--json"))) == ["s3", "s1"]


def test_the_table_gives_counts_and_what_test_shares(store, keys):
    tested = [facts(key) for key in keys if "/sub3/" in key]
    seen = [facts(key) for key in keys if "/sub3/" not in key]
    counts, overlaps = table_rows(split(store), "s2")
    assert counts[2:4] == [str(len(tested)), str(len(seen))]
    expected = []
    for names in ("subject", "sequence", "camera", "object_id", "grasp_id", "sequence frame"):
        test, train = ({tuple(map(row.get, names.split())) for row in s} for s in (tested, seen))
        expected += [str(len(test & train)), "of", str(len(test))]
    assert overlaps == expected


def test_showing_writes_nothing(mine):
    before = {path: path.stat().st_mtime_ns for path in mine.rglob("*")}
    split(mine)
    assert {path: path.stat().st_mtime_ns for path in mine.rglob("*")} == before


@pytest.mark.parametrize(
    ("column", "values", "mark"),
    [
        ("subject", "74", "_S74_"),
        ("subject", "s01", "_S01_"),
        ("camera", "sub1", "/sub1/"),
        ("grasp_id", "16", "_grasp_16/"),
        ("object_id", "02", "_obj_02_"),
        ("object_name", "Note", "_obj_27_"),
        ("date", "2023-09-07", "230907_"),
    ],
)
def test_hold_out_by_any_column(mine, keys, column, values, mark):
    split(mine, "held", "--hold-out", column, "--test", values)
    assert members(mine, "held") == {key: "test" if mark in key else carved(key) for key in keys}


def test_hold_out_with_a_chosen_val(mine, keys):
    out = split(mine, "held", "--hold-out", "camera", "--test", "sub1, sub2", "--val", "mas")
    by_camera = {"mas": "val", "sub1": "test", "sub2": "test", "sub3": "train"}
    assert members(mine, "held") == {key: by_camera[facts(key)["camera"]] for key in keys}
    assert "held: Test is camera sub1, sub2. Val is camera mas." in out


@pytest.mark.parametrize(("column", "folds"), [("sequence", 4), ("subject", 3), ("object_id", 2)])
def test_k_fold_tests_every_group_once(mine, keys, column, folds):
    counts = json.loads(split(mine, "cv", "--folds", folds, "--by", column, "--json"))
    assert list(counts) == [f"cv_{fold}" for fold in range(folds)]
    tested = []
    for protocol in counts:
        assigned = members(mine, protocol)
        assert sorted(assigned) == sorted(keys)
        assert is_whole({key: name == "test" for key, name in assigned.items()}, column)
        tested += [key for key, name in assigned.items() if name == "test"]
    assert sorted(tested) == sorted(keys)
    sizes = [each["test"] for each in counts.values()]
    assert max(sizes) - min(sizes) <= max(Counter(facts(key)[column] for key in keys).values())


def test_ratios_keep_takes_whole_and_come_near(mine, keys):
    split(mine, "dealt", "--ratios", "60:20:20")
    assigned = members(mine, "dealt")
    assert is_whole(assigned, "sequence")
    longest = max(Counter(facts(key)["sequence"] for key in keys).values())
    counts = Counter(assigned.values())
    assert counts.total() == len(keys)
    for name, share in zip(SPLITS, (0.6, 0.2, 0.2), strict=True):
        assert abs(counts[name] - share * len(keys)) <= longest


def test_ratios_by_key_follow_the_documented_order(mine, keys):
    split(mine, "rows", "--ratios", "0.5,0,0.5", "--by", "key", "--seed", 7)
    order = sorted(keys, key=lambda key: draw(f"7/{key}"))
    half = len(keys) // 2
    expected = dict.fromkeys(order[:half], "train") | dict.fromkeys(order[half:], "test")
    assert members(mine, "rows") == expected


def test_a_small_share_still_gets_a_group(mine):
    split(mine, "people", "--ratios", "98,1,1", "--by", "subject")
    assigned = members(mine, "people")
    assert is_whole(assigned, "subject")
    assert set(assigned.values()) == set(SPLITS)


@pytest.mark.parametrize(("way", "suffix"), [(("--ratios", "2,1,1"), ""), (("--folds", 2), "_0")])
def test_the_seed_decides_the_members_and_they_decide_the_hash(mine, way, suffix):
    found = []
    for name, seed in (("a", ()), ("b", ("--seed", 0)), ("c", ("--seed", 1))):
        shown = table_rows(split(mine, name, *way, *seed), name + suffix)
        found.append((members(mine, name + suffix), shown[0][-1]))
    assert found[0] == found[1]
    assert found[0][0] != found[2][0]
    assert found[0][1] != found[2][1]


def test_appending_updates_built_in_protocols_and_not_custom_ones(capture, labels_store, tmp_path):
    convert(source.archives(capture, 1, 2) + source.archives(capture, 74, 2), tmp_path, workers=1)
    shown = table_rows(split(tmp_path, "dealt", "--ratios", "2,1,1"), "dealt")
    frozen, built_in = members(tmp_path, "dealt"), members(tmp_path, "s0")
    convert(source.archives(capture, 10, 2), tmp_path, workers=1)

    added = len(hograspnet_io.open(tmp_path)) - len(frozen)
    assert members(tmp_path, "dealt") == frozen
    assert table_rows(split(tmp_path), "dealt") == shown
    assert f"dealt: {added} rows are in no split" in split(tmp_path)
    assert built_in.items() < members(tmp_path, "s0").items()
    assert split(tmp_path, "s0", "s1", "s4") == split(labels_store, "s0", "s1", "s4")


def test_members_stay_frozen_when_their_part_grows(capture, keys, tmp_path):
    unpacked, store = tmp_path / "unpacked", tmp_path / "store"
    shutil.unpack_archive(*source.archives(capture, 1, 2), unpacked)
    first, *later = sorted(unpacked.iterdir())
    convert(later, store, workers=1)
    split(store, "dealt", "--ratios", "2,1,1")
    frozen = members(store, "dealt")
    convert(first, store, workers=1)
    assert hograspnet_io.open(store)[0]["key"] == keys[0]
    assert keys[0] not in frozen
    assert members(store, "dealt") == frozen


def test_a_name_keeps_its_members_unless_replaced(mine):
    split(mine, "dealt", "--ratios", "2,1,1")
    first = members(mine, "dealt")
    split(mine, "dealt", "--ratios", "2,1,1")
    refused = hgn("split", mine, "DEALT", "--ratios", "2,1,1", "--seed", 1)
    assert (refused.code, "--replace" in refused.err) == (1, True)
    assert members(mine, "dealt") == first
    split(mine, "DEALT", "--ratios", "2,1,1", "--seed", 1, "--replace")
    assert list(json.loads(split(mine, "--json")))[5:] == ["DEALT"]
    assert hgn("gc", mine).code == hgn("verify", mine, "--workers", 1).code == 0
    assert members(mine, "dealt") != first


def test_replacing_a_k_fold_leaves_none_of_the_old_folds(mine):
    split(mine, "cv", "--folds", 4)
    split(mine, "cv_9", "--ratios", "2,1,1")
    split(mine, "cv", "--folds", 2, "--replace")
    assert sorted(json.loads(split(mine, "--json")))[:-5] == ["cv_0", "cv_1", "cv_9"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "No protocol is named 'absent'"),
        ("S1 --ratios 2,1,1 --replace", "built-in"),
        ("a/b --ratios 2,1,1", "cannot name a protocol"),
        ("--ratios 2,1,1", "one new name"),
        ("x --ratios 2,1,1 --folds 2", "one of --hold-out"),
        ("x --hold-out camera", "go together"),
        ("x --test mas", "go together"),
        ("x --seed 1", "go with --folds or --ratios"),
        ("x --hold-out colour --test red", "No column is named 'colour'"),
        ("x --hold-out subject --test 2", "No row has subject '2'. Some values that occur: S01"),
        ("x --hold-out subject --test 1 --val S01", "both --test and --val"),
        ("x --hold-out subject --test 1,10,74", "no training rows"),
        ("x --hold-out subject --test 1 --val 10,74", "no training rows"),
        ("x --folds 1", "from 2 to"),
        ("x --folds 4 --by subject", "the 3 values of subject"),
        ("x --ratios 80,20", "three shares"),
        ("x --ratios 0,1,1", "three shares"),
        ("x --ratios 1,-1,1", "three shares"),
        ("x --ratios nan,1,1", "three shares"),
        ("x --ratios a,b,c", "takes numbers"),
        ("x --ratios 2,1,1 --by depth_scale", "too few for 3 splits"),
    ],
)
def test_bad_requests_are_explained_and_change_nothing(mine, arguments, message):
    before = (mine / "manifest.json").read_bytes()
    result = hgn("split", mine, *arguments.split())
    assert result.code == 1
    assert message in result.err
    assert (mine / "manifest.json").read_bytes() == before
