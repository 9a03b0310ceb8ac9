"""The crop cache: used only on request, true to the originals, and never stale."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import CorruptStoreError, HgnError
from hograspnet_io.torch import Augment, Chunks, Loader
from support import coded_dataset as coded
from support.batches import assert_same, everything
from support.command import hgn
from support.stores import content, snapshot

KEYS = [key for key in coded.KEYS if key.startswith(("p1/lift", "p2/lift/left"))]
NO_TURN = Augment(rotation_degrees=0, flip=0.5, colour=0)


def derive(store, *options, workers=1):
    result = hgn("derive", store, "crops", "--workers", workers, "--quiet", *options)
    assert result.code == 0, result.err
    return result.out


def cache_files(store):
    return [path for path in store.glob("parts/*/cache-*/**/*") if path.is_file()]


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return coded.make_store(tmp_path_factory.mktemp("pristine"), KEYS)


@pytest.fixture
def plain(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "plain")


@pytest.fixture
def cached(pristine, tmp_path):
    derive(store := shutil.copytree(pristine, tmp_path / "cached"), "--size", 64)
    return store


def from_both(view, crop, **options):
    return (everything(view.to_torch(crop, cache=cache, **options)) for cache in (False, True))


@pytest.mark.parametrize("size", [24, 64])
@pytest.mark.parametrize("augment", [False, NO_TURN, Augment(rotation_degrees=180, colour=0)])
def test_cached_pixels_come_from_where_the_labels_say(plain, size, augment):
    derive(plain, "--size", size)
    view = hograspnet_io.open(plain).where(hand_valid=True)
    original, new = from_both(view, size, augment=augment, points=30)
    for name in original.keys() - {"rgb", "depth", "hand_mask", "object_mask", "points"}:
        assert_array_equal(new[name], original[name], name)
    errors = []
    for row, back in enumerate(np.linalg.inv(new["image_from_stream"])):
        y, x = np.nonzero(new["depth"][row])
        exact = (np.stack([x, y, x * 0 + 1], axis=1) @ back.T)[:, :2]
        came_from = coded.source_pixels(new["depth"][row, y, x])
        # The nearest pixel is taken twice: for the cache, and then from it.
        reach = 0.51 + 0.6 * np.sqrt(abs(np.linalg.det(back))) * (size == 24)
        assert_allclose(came_from, exact, 0, reach)
        mask = view[row]["hand_mask"][came_from[:, 1], came_from[:, 0]]
        assert_array_equal(new["hand_mask"][row, y, x], mask > 0)
        errors.append((new["rgb"][row, y, x, :2] - 20.0) / 2 - exact)
        pixels = coded.project(new["points"][row], new["intrinsics"][row], new["distortion"][row])
        pixels = pixels @ back[:2, :2].T + back[:2, 2]
        assert_allclose(pixels, coded.source_pixels(new["points"][row, :, 2]), 0, 0.51)
    assert abs(np.median(np.concatenate(errors), axis=0)).max() < 0.2


@pytest.mark.parametrize(("stream", "around"), [("crop", "hand"), ("full", "hand_object")])
def test_rendered_crops_are_close_to_the_originals(own_store, stream, around):
    fields = ("rgb", "depth", "hand_mask")
    derive(
        own_store,
        "--size",
        96,
        "--stream",
        stream,
        "--around",
        around,
        "--fields",
        ",".join(fields),
    )
    view = hograspnet_io.open(own_store).stream(stream).select(*fields)[::7]
    original, new = from_both(view, 96, around=around, augment=NO_TURN)
    assert abs(new["rgb"].astype(int) - original["rgb"]).mean(axis=(1, 2, 3)).max() < 6
    assert (new["hand_mask"] == original["hand_mask"]).mean(axis=(1, 2)).min() > 0.95
    assert (abs(new["depth"] - original["depth"]) < 0.02).mean(axis=(1, 2)).min() > 0.85


def test_the_room_holds_every_shift_and_scale(cached):
    view = hograspnet_io.open(cached).select("depth", "object_mask")
    for seed in range(10):
        original, new = (
            everything(view.to_torch(64, augment=NO_TURN, cache=c), seed) for c in (False, True)
        )
        has_hand = view.select("hand_valid").read(slice(None))["hand_valid"][:, 0]
        assert (new["depth"] == original["depth"])[has_hand].mean(axis=(1, 2)).min() > 0.97


def test_the_cache_is_read_only_on_request(cached, pristine):
    for path in cache_files(cached):
        path.unlink()
    ours, truth = (hograspnet_io.open(s).to_torch(64, augment=True) for s in (cached, pristine))
    assert_same(everything(ours), everything(truth))
    assert content(cached) == content(pristine)
    with pytest.raises(CorruptStoreError, match="cache-"):
        hograspnet_io.open(cached).to_torch(64, cache=True)[0]


def test_workers_and_chunks_read_the_same_cache(cached):
    dataset = hograspnet_io.open(cached).to_torch(48, cache=True, augment=True)
    chunked = Loader(dataset, 5, chunked=Chunks(megabytes=0.02), num_workers=1)
    for ours, theirs in zip(list(chunked), Loader(dataset, 5), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": 65}, "up to 64 pixels"),
        ({"padding": 2}, "padded by 1.5"),
        ({"around": "hand_object"}, "around hand,"),
        ({"augment": Augment(scale=0.3)}, "too little"),
    ],
)
def test_a_cache_that_cannot_serve_names_the_command_that_can(cached, options, message):
    options = {"crop": 64, "cache": True} | options
    with pytest.raises(HgnError, match=message) as refusal:
        hograspnet_io.open(cached).to_torch(**options)
    derive(cached, *str(refusal.value).split("`")[1].split()[4:])
    assert hograspnet_io.open(cached).to_torch(**options)[0]["rgb"].shape[-1] == options["crop"]


def test_an_absent_cache_or_field_is_refused(plain):
    with pytest.raises(HgnError, match=r"never made.*hgn derive STORE crops"):
        hograspnet_io.open(plain).to_torch(64, cache=True)
    derive(plain, "--fields", "rgb")
    with pytest.raises(HgnError, match="has no depth"):
        hograspnet_io.open(plain).select("rgb", "depth").to_torch(64, cache=True)


def test_a_subject_that_changes_loses_its_cache(cached):
    coded.make_store(cached, [*KEYS, "p2/lift/left/1"])
    ds = hograspnet_io.open(cached)
    with pytest.raises(HgnError, match=r"p2 was never made, or the subject has changed"):
        ds.to_torch(64, cache=True)
    assert ds.where(subject="p1").to_torch(64, cache=True)[0]["key"].startswith("p1")
    assert "Cropped 1 subject." in derive(cached, "--size", 64)
    original, new = from_both(hograspnet_io.open(cached).where(hand_valid=True), 64)
    assert (new["depth"] == original["depth"]).mean(axis=(1, 2)).min() > 0.97


def test_a_second_run_does_nothing(cached):
    before = snapshot(cached)
    assert "Cropped 0 subjects." in derive(cached, "--size", 64)
    assert snapshot(cached) == before


def test_any_number_of_workers_writes_the_same_bytes(cached, plain):
    derive(plain, "--size", 64, workers=2)
    assert snapshot(plain / "parts") == snapshot(cached / "parts")


def test_verify_checks_the_cache(cached):
    assert hgn("verify", cached).code == 0
    path = max(cache_files(cached), key=lambda each: each.stat().st_size)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    result = hgn("verify", cached)
    assert result.code == 1
    assert "cache-" in result.out + result.err


def test_gc_keeps_the_live_cache_and_frees_the_rest(cached, pristine):
    old = set(cache_files(cached))
    derive(cached, "--size", 32)
    new = set(cache_files(cached)) - old
    assert hgn("gc", cached).code == hgn("verify", cached).code == 0
    assert set(cache_files(cached)) == new != set()
    derive(cached, "--delete")
    assert hgn("gc", cached).code == 0
    assert snapshot(cached / "parts") == snapshot(pristine / "parts")


def test_images_that_come_later_are_never_served_from_an_older_cache(capture, tmp_path):
    convert(list(capture.glob("*_S1_[12]_*")), tmp_path, workers=1)
    derive(tmp_path, "--size", 16, "--fields", "rgb")
    convert(list(capture.glob("*_S1_4_*")), tmp_path, workers=1)
    with pytest.raises(HgnError, match="the subject has changed"):
        hograspnet_io.open(tmp_path).select("rgb").to_torch(16, cache=True)


def test_a_room_of_1_8_holds_every_turn(plain):
    derive(plain, "--size", 64, "--room", 1.8)
    view = hograspnet_io.open(plain).where(hand_valid=True).select("rgb")
    original, new = from_both(view, 64, augment=Augment(rotation_degrees=180, colour=0))
    assert (new["rgb"][..., 2] > 90)[original["rgb"][..., 2] == 128].all()
