"""A stream gives the batches that the store gives."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from datasets.distributed import split_dataset_by_node
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hograspnet_io
from hograspnet_io import HgnError
from hograspnet_io.hub import export, publish
from hograspnet_io.hub.interleave import interleaved
from hograspnet_io.torch import Augment, StreamLoader
from support import toy_dataset as toy
from support.batches import assert_same, keys_in
from support.exports import REPO, URL, sorted_keys, streamed

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture(scope="module")
def ds(store):
    return hograspnet_io.open(store)


def from_the_store(view, keys, crop, **options):
    places = {key: place for place, key in enumerate(view.frames["key"].to_pylist())}
    return view.to_torch(crop, **options).__getitems__([places[key] for key in keys]).tensors


@pytest.mark.parametrize(
    ("config", "crop", "options"),
    [
        ("s1", None, {}),
        ("s1", 48, {"normalize": "imagenet", "points": 64}),
        ("s1", 32, {"around": "hand_object", "padding": 1.2}),
        ("s1_full", 32, {}),
        ("s1_labels", 32, {}),
    ],
)
def test_batches_equal_those_of_to_torch(config, crop, options, exported, ds):
    stream = streamed(exported, config, "test")
    view = ds.stream("full") if config == "s1_full" else ds
    if config != "s1":
        names = [name for name in view.fields if name in stream.features and name != "image_box"]
        view = view.select(*names)
    batches = list(StreamLoader(stream, 5, crop, repository=exported, **options))
    assert sorted(keys_in(batches)) == sorted_keys(ds.split("s1", "test"))
    for batch in batches:
        assert_same(batch, from_the_store(view, batch["key"], crop, **options))


def test_other_widths_sizes_and_fields(tmp_path):
    store = toy.make_store(tmp_path / "store")
    export(store, tmp_path / "export", workers=1)
    stream, fields = (
        streamed(tmp_path / "export", "unsplit", "rows"),
        ["key", "rgb", "joints_3d", "hand_box"],
    )
    view = hograspnet_io.open(store).select(*fields)
    for batch in StreamLoader(stream, 4, 8, fields=fields, repository=tmp_path / "export"):
        assert_same(batch, from_the_store(view, batch["key"], 8))
    with pytest.raises(HgnError, match="Whether a crop moves 'hand_box'"):
        StreamLoader(stream, 4, 8, fields=fields)
    with pytest.raises(HgnError, match="no one size"):
        list(StreamLoader(stream, 4, fields=["rgb"]))


@pytest.mark.parametrize("shuffle", [True, False])
def test_augmentation_moves_labels_repeats_by_seed_and_changes_by_epoch(shuffle, exported):
    stream = streamed(exported, "s0", "train")
    stream = stream if shuffle else stream.shuffle(seed=1, buffer_size=20)
    fields = ["key", "rgb", "intrinsics", "joints_2d", "joints_3d"]

    def loader():
        return StreamLoader(
            stream, 8, 32, fields=fields, shuffle=shuffle, augment=Augment(flip=0.5, background=0.5)
        )

    first, second = (list(each) for each in [loader()] * 2)
    for batch, again in zip(first, loader(), strict=True):
        assert_same(batch, again)
        rays = batch["joints_3d"] @ batch["intrinsics"][:, None].mT
        assert_allclose(rays[..., :2] / rays[..., 2:], batch["joints_2d"], atol=0.01)
    assert keys_in(first) != keys_in(second)
    by_key = [
        dict(zip(keys_in(e), torch.cat([b["rgb"] for b in e]), strict=True))
        for e in (first, second)
    ]
    assert not any(torch.equal(by_key[0][key], by_key[1][key]) for key in by_key[0])


@pytest.mark.parametrize(
    ("world_size", "workers", "shuffle"), [(1, 2, False), (3, 0, True), (2, 2, True), (2, 0, "own")]
)
def test_ranks_and_workers_share_rows_and_bytes(world_size, workers, shuffle, hub, store, ds):
    report = publish(store, REPO, streams="crop", workers=2)
    stream, keys = streamed(REPO, "s1", "trainval"), []
    if shuffle == "own":
        stream, shuffle = stream.shuffle(seed=0, buffer_size=16), False
    hub.log.clear()
    for rank in range(world_size):
        place = {"rank": rank, "world_size": world_size, "num_workers": workers}
        loader = StreamLoader(stream, 4, 16, uneven=True, shuffle=shuffle, **place)
        loader.set_epoch(3)
        keys += keys_in(loader)
    assert sorted(keys) == sorted_keys(ds.split("s1", "trainval"))
    own = [
        n for path, n in report.files.items() if path.startswith("images") and "s1-test" not in path
    ]
    # pyarrow first reads the last 64 KiB of each file.
    assert hub.bytes_served <= sum(own) + 65_536 * len(own)


def test_workers_that_start_in_pythons_default_way(hub, store, ds):
    publish(store, REPO, streams="crop", workers=1)
    done = hub.python(
        "import datasets; from hograspnet_io.torch import StreamLoader; "
        f"stream = datasets.load_dataset({REPO!r}, 's1', split='trainval', streaming=True); "
        "loader = StreamLoader(stream, 4, 16, uneven=True, num_workers=2); "
        "print(*(key for batch in loader for key in batch['key']))"
    )
    assert sorted(done.stdout.split()) == sorted_keys(ds.split("s1", "trainval")), done.stderr


@given(st.lists(st.integers(0, 40), max_size=9), st.integers(1, 4), st.integers(1, 13))
def test_interleaving_gives_each_row_once_in_full_batches(lengths, at_once, batch_size):
    rows = pa.table({"row": np.arange(sum(lengths))})
    files = [rows.slice(sum(lengths[:place]), length) for place, length in enumerate(lengths)]
    blocks = (map(file.slice, range(0, 42, 7), [7] * 6, strict=True) for file in files)
    batches = [table["row"].to_pylist() for table in interleaved(blocks, at_once, batch_size, 0)]
    assert sorted(row for batch in batches for row in batch) == list(range(sum(lengths)))
    assert all(len(batch) == batch_size for batch in batches[:-1])


def test_a_shuffled_batch_mixes_subjects_and_an_unshuffled_epoch_repeats(exported):
    stream = streamed(exported, "unsplit_labels", "rows")
    plain = StreamLoader(stream, 16, fields=["key", "subject"])
    assert keys_in(plain) == keys_in(plain) == list(stream["key"])
    mixed = StreamLoader(stream, 16, fields=["key", "subject"], shuffle=True)
    assert len(set(next(iter(mixed))["subject"])) > 1


def test_leaving_in_the_middle_ends_the_process(hub, store):
    publish(store, REPO, streams="crop", fields="rgb", workers=1)
    code = f"""
import datasets
from hograspnet_io.torch import StreamLoader
rows = datasets.load_dataset("{REPO}", "s1", split="train", streaming=True)
batches = iter(StreamLoader(rows, 2, shuffle=True))
print(len(next(batches)["rgb"]))
"""
    done = hub.python(code, timeout=120)
    assert (done.returncode, done.stdout) == (0, "2\n"), done.stderr


def test_a_fixed_epoch_gives_every_rank_full_batches(exported):
    stream = streamed(exported, "unsplit_labels", "rows")
    for rank in range(2):
        loader = StreamLoader(
            stream, 4, fields=["key"], batches=31, rank=rank, world_size=2, num_workers=2
        )
        assert [len(batch["key"]) for batch in loader] == [4] * len(loader) == [4] * 31
    with pytest.raises(HgnError, match="fewer than 1000 rows"):
        list(StreamLoader(stream, 1000, batches=1))


def test_a_filtered_stream_and_meshes_from_the_hub(hub, store, ds):
    publish(store, REPO, streams="crop", where="subject=74", workers=1)
    fields = ["key", "rgb", "depth", "joints_2d", "grasp_id"]
    view = ds.split("s1", "test").where(camera="mas").select(*fields)
    for stream in (
        streamed(REPO, "s1", "test").decode(False).filter("mas".__eq__, input_columns="camera"),
        streamed(REPO, "s1", "test", filters=[("camera", "==", "mas")]),
    ):
        loader = StreamLoader(stream, 4, 16, fields=fields, around="hand_object", repository=URL)
        assert sorted(keys_in(loader)) == sorted_keys(view)
        for batch in loader:
            assert_same(batch, from_the_store(view, batch["key"], 16, around="hand_object"))


def test_mistakes(exported):
    stream = streamed(exported, "s1", "test")
    for faulty, options, message in [
        ({"test": stream}, {}, "one split"),
        (split_dataset_by_node(stream, 0, 2), {}, "Leave out split_dataset_by_node"),
        (stream, {"rank": 0, "world_size": 2}, "would hang"),
        (stream, {"rank": 0, "world_size": 500, "uneven": True}, "reshard"),
        (stream.filter(bool), {}, r"decode\(False\) first"),
        (stream.filter(bool).decode(False), {}, r"decode\(False\) first"),
        (stream.map(dict, features=stream.features), {}, r"decode\(False\) first"),
        (stream.shuffle(seed=0), {"shuffle": True}, "own shuffle"),
        (stream.shuffle(seed=0).skip(3), {}, "held-out rows"),
        (stream.skip(3), {"shuffle": True}, "held-out rows"),
        (stream.take(3), {"num_workers": 2}, "held-out rows"),
        (stream, {"fields": ["rbg"]}, "no 'rbg'"),
        (stream, {"crop": 8, "cache": True}, "no crop cache"),
        (stream, {"crop": 8, "around": "hand_object"}, "needs its mesh"),
        (stream, {"repository": exported / "labels"}, "no export is there"),
        (stream.remove_columns("joints_2d"), {"crop": 8}, "which the crop needs"),
    ]:
        with pytest.raises(HgnError, match=message):
            StreamLoader(faulty, 4, **options)
