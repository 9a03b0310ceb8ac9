"""`hgn export`, read by plain `datasets`, pyarrow and DuckDB."""

import io
import json
import re
from pathlib import Path

import datasets
import duckdb
import jsonschema
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.hub import export
from hograspnet_io.splits.membership import read_protocol
from hograspnet_io.store.writer import StoreWriter
from support import toy_dataset as toy
from support.command import hgn
from support.exports import header_of, index_of, sorted_keys, streamed, streamed_keys
from support.stores import snapshot

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture(scope="module")
def ds(store):
    return hograspnet_io.open(store)


@pytest.mark.parametrize(("config", "stream"), [("s1", "crop"), ("s1_full", "full")])
def test_rows_hold_the_stores_values(config, stream, exported, ds):
    view, count = ds.stream(stream), 0
    for row in streamed(exported, config, "test").take(4):
        right, count = view[row["key"]], count + 1
        assert_array_equal(np.asarray(row["depth"]), right["depth"], strict=True)
        assert abs(np.asarray(row["rgb"]).astype(int) - right["rgb"]).max() <= 3
        for name in ("intrinsics", "joints_2d", "joints_3d", "contact", "image_box", "grasp_id"):
            assert_array_equal(row[name], right[name])
        assert ("hand_mask" in row) == (stream == "crop")
        if stream == "crop":
            assert_array_equal(np.asarray(row["hand_mask"]), right["hand_mask"], strict=True)
    assert count == 4
    row = next(iter(streamed(exported, config, "test").decode(False)))
    assert row["rgb"]["bytes"] == view.encoded(row["key"])


def test_features_are_typed_in_the_card_and_in_each_file(exported):
    features = streamed(exported, "s0", "train").features
    assert features["rgb"] == datasets.Image(mode="RGB")
    assert features["depth"] == datasets.Image()
    assert features["grasp_id"].int2str(16) == "Lateral"
    assert features["hand_side"].feature.names == ["none", "left", "right"]
    assert features["joints_3d"] == datasets.Array3D((1, 21, 3), "float64")
    assert features["image_box"] == datasets.List(datasets.Value("float64"), 4)
    for path in exported.glob("images/crop/*/*"):
        assert datasets.Features.from_arrow_schema(pq.read_schema(path)) == features


@pytest.mark.parametrize("protocol", ["s0", "s1", "s2", "s3", "s4"])
def test_each_split_has_its_own_keys(protocol, exported, ds):
    splits = datasets.load_dataset(str(exported), f"{protocol}_labels", streaming=True)
    for split in ("train", "val", "test", "trainval"):
        right = sorted_keys(ds.split(protocol, split))
        assert (split in splits) == bool(right)
        if right:
            assert sorted(splits[split]["key"]) == right
            assert splits[split].info.splits[split].num_examples == len(right)


@pytest.mark.parametrize("form", [None, "arrow", "numpy"])
def test_labels_survive_shuffling_and_filtering(form, exported, ds):
    """Nested lists of fixed size do not, where pyarrow is given one slice of a table."""
    names = ["key", "intrinsics", "joints_3d", "contact", "image_box"]
    stream = streamed(exported, "s1_labels", "test").select_columns(names).with_format(form)
    count = len(ds.split("s1", "test"))
    odd = stream.with_format("arrow").filter(
        lambda table: pa.array(np.arange(len(table)) > 0), batched=True, batch_size=2
    )
    for changed in (stream.shuffle(seed=0, buffer_size=count), odd.with_format(form)):
        rows = [row.to_pylist()[0] if form == "arrow" else row for row in changed]
        assert len(rows) >= count // 2
        for row in rows:
            for name in names[1:]:
                assert_allclose(row[name], ds.select(name)[str(row["key"])][name], rtol=1e-6)


def test_a_download_checks_the_counts(exported, ds, tmp_path):
    splits = datasets.load_dataset(str(exported), "s1", cache_dir=str(tmp_path))
    assert sorted(splits["test"]["key"]) == sorted_keys(ds.split("s1", "test"))


def test_each_image_is_stored_once_and_rows_are_shuffled(exported, ds):
    query = f"select key from '{exported}/images/crop/*/*.parquet'"
    keys = [key for (key,) in duckdb.sql(query).fetchall()]
    assert sorted(keys) == sorted_keys(ds)
    order = {key: place for place, key in enumerate(ds.frames["key"].to_pylist())}
    files = (pq.read_table(path)["key"].to_pylist() for path in exported.glob("labels/*/*"))
    assert any(own != sorted(own, key=order.get) for own in files)


def test_files_suit_the_viewer(store, tmp_path):
    export(store, tmp_path, workers=1, streams="crop", file_bytes=200_000)
    paths = list(tmp_path.glob("images/crop/*/*"))
    assert any("00001" in path.name for path in paths)
    for path in paths:
        group = pq.read_metadata(path).row_group(0)
        columns = {
            group.column(n).path_in_schema: group.column(n) for n in range(group.num_columns)
        }
        assert columns["rgb.bytes"].has_offset_index
        assert columns["rgb.bytes"].compression == "UNCOMPRESSED"
        assert columns["contact.list.element.list.element"].compression == "ZSTD"


def test_the_index_follows_its_schema(exported):
    schema = Path(__file__).parents[1] / "schemas/export.schema.json"
    jsonschema.validate(index_of(exported), json.loads(schema.read_text()))
    files = snapshot(exported)
    assert {each["path"]: each["sha256"] for each in index_of(exported)["files"]} == {
        path: digest for path, digest in files.items() if not re.match(r"\.|README|hgn.json", path)
    }


def test_workers_and_repeats_make_no_difference(store, exported, tmp_path):
    assert hgn("export", store, tmp_path, "--workers", 2).code == 0
    assert snapshot(tmp_path) == snapshot(exported)
    assert "No file is new" in hgn("export", store, tmp_path).out


def test_a_new_subject_or_stream_adds_files_and_changes_none(capture, exported, tmp_path):
    store, folder, seen = tmp_path / "store", tmp_path / "export", set()
    crops = [path for path in capture.glob("*.zip") if "_1_" not in path.name[12:]]
    for sources, subjects in ((crops, [1]), (crops, [74]), (capture, [])):
        convert(sources, store, subjects=subjects, workers=1)
        export(store, folder, workers=1)
        now = {item for item in snapshot(folder).items() if item[0].startswith("images/crop")}
        assert now > seen
        seen = now
    assert snapshot(folder).keys() == snapshot(exported).keys()


def test_parts_of_other_widths_and_fields(tmp_path):
    store = toy.make_store(tmp_path / "store", toy.KEYS[:6])
    export(store, tmp_path / "export", workers=1)
    before = {path for path in snapshot(tmp_path / "export") if "/p2-" in path}
    toy.make_store(tmp_path / "store", images=False)
    export(store, tmp_path / "export", workers=1)
    assert before < snapshot(tmp_path / "export").keys()
    rows = {row["key"]: row for row in streamed(tmp_path / "export", "unsplit", "rows")}
    assert sorted(rows) == sorted(toy.KEYS)
    narrow, wide = rows[toy.KEYS[0]], rows[toy.KEYS[-1]]
    assert_array_equal(np.asarray(narrow["rgb"]), toy.pixels(toy.KEYS[0])["colour"])
    assert wide["rgb"] is None
    assert (len(narrow["joints_3d"]), len(wide["joints_3d"])) == (1, 2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["subject=1-10"], {"subject": [1, 10]}),
        ([" Camera = MAS, sub1 ", "subject=s74"], {"camera": ["mas", "sub1"], "subject": 74}),
        (["hand_side=Right", "has_depth=TRUE", "split_s2=test"], {"camera": "sub3"}),
        (["split=S1/Test"], {"subject": 74}),
    ],
)
def test_where(typed, meant, store, ds, tmp_path):
    options = [word for each in typed for word in ("--where", each)]
    assert hgn("export", store, tmp_path, *options, "--fields", "Joints_3D").code == 0
    assert streamed_keys(tmp_path) == sorted_keys(ds.where(**meant))
    assert "a selection" in (tmp_path / "README.md").read_text()


def test_fields_and_views(ds, tmp_path):
    export(ds.where(camera="mas").stream("full").select("depth", "joints_2d"), tmp_path, workers=1)
    row = next(iter(streamed(tmp_path, "s1", "test")))
    assert row["depth"].size == (1920, 1080)
    assert {"rgb", "contact", "joints_3d"}.isdisjoint(row)
    assert {"hand_valid", "intrinsics", "depth_scale"} <= row.keys()
    assert_array_equal(row["joints_2d"], ds.stream("full")[row["key"]]["joints_2d"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "camera=mass"], "No row has camera 'mass'"),
        (["--where", "camera"], "COLUMN=VALUE"),
        (["--where", "subject="], "COLUMN=VALUE"),
        (["--where", "colour=red"], "No column is named"),
        (["--where", "subject=1", "--where", "split=s1/test"], "no row meets"),
        (["--where", "split=s1"], "PROTOCOL/SPLIT"),
        (["--fields", "rbg"], "no field 'rbg'"),
        (["--fields", ""], "--fields is empty"),
        (["--fields", "hand_mask", "--stream", "full"], "stored for the stream full"),
        (["--stream", "half"], "No stream is named"),
        (["--file-size", "100"], "with its unit"),
        (["--zarr", "--where", "camera=mas"], "more than you chose"),
        (["--zarr", "--fields", "rgb"], "more than you chose"),
        (["--zarr", "--stream", "crop"], "more than you chose"),
    ],
)
def test_mistakes_write_nothing(options, message, store, tmp_path):
    result = hgn("export", store, tmp_path / "export", *options)
    assert (result.code, message in result.err) == (1, True), result.err
    assert not (tmp_path / "export").exists()


def test_other_files_are_safe(own_store, tmp_path):
    before = snapshot(own_store)
    assert "left alone" in hgn("export", own_store, own_store).err
    assert snapshot(own_store) == before
    folder = tmp_path / "export"
    export(own_store, folder, workers=1, fields="joints_3d")
    mine = next(folder.glob("labels/*")) / "notes.txt"
    mine.write_text("mine")
    export(own_store, folder, workers=1, fields="joints_2d")
    assert list(mine.parent.iterdir()) == [mine]


def test_a_store_or_another_dataset_is_never_exported_over(store, tmp_path):
    small, folder = toy.make_store(tmp_path / "small"), tmp_path / "export"
    export(small, folder, zarr=True, workers=1)
    before = snapshot(folder)
    assert "the store itself" in hgn("export", folder, folder, "--where", "frame=8").err
    assert "would replace" in hgn("export", store, folder).err
    assert snapshot(folder) == before
    assert hgn("split", folder, "mine", "--ratios", "2,1,1").code == 0
    assert "has changed" in hgn("export", small, folder).err
    assert hgn("verify", folder, "--workers", 1).code == 0


@pytest.mark.parametrize("zarr", [True, False])
@pytest.mark.parametrize("last", ["hgn.json", "README.md"])
def test_an_export_stopped_as_it_switches_versions_resumes(last, zarr, tmp_path, monkeypatch):
    store, folder = toy.make_store(tmp_path / "store", toy.KEYS[:6]), tmp_path / "export"
    export(store, folder, zarr=True, workers=1)
    toy.make_store(store)
    replace = Path.replace

    def stop_after(source, target):
        replace(source, target)
        if target == folder / last:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stop_after)
        with pytest.raises(KeyboardInterrupt):
            export(store, folder, zarr=zarr, workers=1)
    assert streamed_keys(folder) in (sorted(toy.KEYS[:6]), sorted(toy.KEYS))
    for place in (folder, tmp_path / "fresh"):
        export(store, place, zarr=zarr, workers=1)
    assert snapshot(folder) == snapshot(tmp_path / "fresh")


def test_a_damaged_store_leaves_an_export_that_does_not_load(own_store, tmp_path):
    shard = sorted(own_store.glob("parts/S74/crop_rgb*/*.arrow"))[0]
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIG"))
    assert shard.name in hgn("export", own_store, tmp_path / "export", "--workers", 1).err
    with pytest.raises(FileNotFoundError, match="data files found"):
        datasets.load_dataset(str(tmp_path / "export"), streaming=True)


def test_colour_that_datasets_would_turn_is_refused(tmp_path):
    source = toy.write_source(tmp_path / "source")
    path = next(source.rglob("*.colour.*"))
    exif, turned = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.open(path).save(turned, "JPEG", exif=exif)
    path.write_bytes(turned.getvalue())
    with toy.installed():
        convert(source, tmp_path / "store", workers=1)
    with pytest.raises(HgnError, match="EXIF"):
        export(tmp_path / "store", tmp_path / "export", workers=1)


def test_the_card_states_the_facts_and_its_code_runs(own_store, tmp_path):
    assert hgn("split", own_store, "mine", "--ratios", "2,1,1").code == 0
    folder, ds = tmp_path / "export", hograspnet_io.open(own_store)
    export(own_store, folder, workers=1, streams="crop")
    card = (folder / "README.md").read_text()
    for name in ("s0", "s4", "mine"):
        stored = read_protocol(ds.store, name)
        assert f"| `{name}` | {' | '.join(map(str, stored.counts.values()))} |" in card
        assert stored.sha256[:12] in card
    grasp = ds[0]["grasp_id"]
    assert re.search(rf"\| {grasp} [\w ]+ \| {len(ds.where(grasp_id=grasp))} \|", card)
    assert re.search(r"\| `joints_3d` \| float64, 1 x 21 x 3 \| m \| camera \|", card)
    assert header_of(card)["license"] == "cc0-1.0"
    assert "synthetic" in card
    names = {}
    for code in re.findall(r"```python\n(.*?)```", card, re.DOTALL):
        exec(code.replace("THIS_FOLDER", str(folder)), names)
    assert names["joints"].shape == (1, 21, 3)
    assert 0.1 < np.median(names["depth"][names["depth"] > 0]) < 5
    assert sorted(row["key"] for row in names["rows"]) == sorted_keys(ds.split("mine", "train"))
    assert set(streamed(folder, "objects", "rows")["name"]) == set(ds.store.manifest.objects)


def test_text_from_the_data_stays_text(tmp_path):
    nasty = (
        "a | b\n---\nconfigs: x\n# <script>![i](http://e.invalid/) `c` *d* $e$ <!-- hgn: end -->"
    )
    store = toy.make_store(tmp_path / "store")
    with StoreWriter(store) as writer:

        def spoil(manifest):
            texts = dict.fromkeys(("title", "licence", "citation", "distortion_note"), nasty)
            info = msgspec.structs.replace(
                manifest.dataset, definitions={"rgb": nasty}, objects={1: nasty}, **texts
            )
            return msgspec.structs.replace(manifest, dataset=info)

        writer.commit(spoil)
    for _ in range(2):
        export(store, tmp_path / "export", workers=1)
    card = (tmp_path / "export/README.md").read_text()
    page = MarkdownIt().enable("table").render(card.split("\n---\n", 1)[1])
    assert not re.search("<script|<img|<a |<em|<hr", page)
    assert page.count("&lt;script&gt;![i](http://e.invalid/)") == 5
    assert (page.count("<h1>"), page.count("<!--")) == (1, 2)
    assert streamed_keys(tmp_path / "export") == sorted(toy.KEYS)
