"""A store that has changed on disk is never read as if it had not."""

import json
import random
from contextlib import contextmanager

import numpy as np
import pytest

from hgn_converters import convert
from hgn_converters.hograspnet.converter import HOGraspNet
from hograspnet_io import HgnError
from support.archives import CROPS, LABELS, MASKS, files_of, write_zip, zip_of
from support.command import hgn
from support.stores import content, live_files, opened


@pytest.fixture
def small(capture, tmp_path):
    """One subject, with every sort of file that a store can have."""
    files = files_of(*(zip_of(capture, 1, kind) for kind in (LABELS, MASKS, CROPS)))
    files[next(iter(files))] = b"damaged"
    models = files_of(capture / "HOGraspNet_obj_models.zip")
    files |= {name: data for name, data in models.items() if name.startswith("05_")}
    sources = [write_zip(tmp_path / "all.zip", files), *capture.glob("*.csv")]
    convert(sources, tmp_path / "store", workers=1, skip_bad=True)
    assert hgn("split", tmp_path / "store", "mine", "--ratios", "2,1,1").code == 0
    return tmp_path / "store"


@contextmanager
def altered(path, data):
    original = path.read_bytes()
    path.unlink() if data is None else path.write_bytes(data)
    yield
    path.write_bytes(original)


def flipped(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x20
    return data


def read_everything(store):
    dataset = opened(store)
    members = dataset.split("mine", "test").frames["key"].to_pylist()
    return content(store), dataset.skipped, members


def verify(store, *options):
    return hgn("verify", store, "--workers", 1, "--quiet", *options)


def test_a_flipped_byte_in_any_file(small):
    moments, sound = random.Random(0), read_everything(small)
    for path in sorted({*live_files(small), small / "manifest.json"}):
        with altered(path, flipped(path, moments.randrange(path.stat().st_size))):
            result = verify(small)
            assert (result.code, str(path) in result.err) == (1, True), path
            # Only later conversions read the first two. Arrow's own framing is read by others.
            if path.name.startswith(("members", "context")) or path.suffix == ".arrow":
                try:
                    assert read_everything(small) == sound
                except HgnError:
                    continue
            else:
                with pytest.raises(HgnError, match=path.name):
                    read_everything(small)
    assert verify(small).code == 0


def test_a_flipped_byte_in_a_colour_image_spoils_that_row_alone(small):
    dataset = opened(small)
    (path,) = small.glob("parts/S01/crop_rgb-*/*.arrow")
    offset = path.read_bytes().index(dataset.encoded(3))
    with altered(path, flipped(path, offset + 5000)):
        assert opened(small)[2]["rgb"].any()
        with pytest.raises(HgnError, match=f"{path}: the checksum of row 3"):
            opened(small)[3]


@pytest.mark.parametrize("keep", [None, 0, 0.5])
def test_a_missing_or_short_shard_is_not_read_as_zeros(keep, small):
    shards = [path for path in live_files(small) if "c" in path.relative_to(small).parts]
    for path in [*shards, *small.glob("parts/S01/*/*.arrow")]:
        short = None if keep is None else path.read_bytes()[: int(keep * path.stat().st_size)]
        with altered(path, short):
            assert str(path) in verify(small).err
            with pytest.raises(HgnError):
                content(small)


@pytest.mark.parametrize(
    "pattern",
    [
        "crop_depth*/depth/c/0/0/0",
        "*.index.arrow",
        "frames*",
        "members*",
        "labels*/contact/c/0/0/0",
    ],
)
def test_replace_repairs(pattern, capture, own_store):
    before = content(own_store)
    path = next(own_store.glob(f"parts/S01/{pattern}"))
    path.write_bytes(flipped(path, 20))
    convert(capture, own_store, subjects=[1], replace=True, workers=1)
    assert verify(own_store).code == 0
    assert content(own_store) == before


def test_a_newer_format_asks_for_an_upgrade(own_store):
    path = own_store / "manifest.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "Upgrade hograspnet-io" in hgn("info", own_store).err


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("joints_2d", 1.01, "does not project"),
        ("camera_from_hand", [1, 1, 1, 100], "not at the wrist"),
        ("mano_root", -1, "not the rotation"),
        ("contact", np.inf, "contact is not finite"),
        ("mano_pose", np.nan, "not finite"),
    ],
)
def test_verify_finds_a_converter_that_errs(name, factor, message, capture, tmp_path, monkeypatch):
    right = HOGraspNet.read_labels

    def wrong(*arguments):
        labels = right(*arguments)
        with np.errstate(invalid="ignore"):
            labels.arrays[name][4] *= factor
        return labels

    monkeypatch.setattr(HOGraspNet, "read_labels", wrong)
    convert(zip_of(capture, 1, LABELS), tmp_path, workers=1)
    assert message in verify(tmp_path).err
    assert f"first {opened(tmp_path)[4]['key']}" in verify(tmp_path).err


def test_verify_against_the_source(capture, store, tmp_path):
    rows = len(opened(store))
    result = verify(store, "--source", *capture.iterdir())
    assert result.code == 0
    assert (
        f"{rows} of {rows} rows of labels, {7 * rows} of {7 * rows} images, 30 of 30" in result.out
    )

    files = files_of(*capture.glob("*S1_[24]_*"), capture / "HOGraspNet_obj_models.zip")
    label, mesh = (next(name for name in files if name.endswith(end)) for end in ("json", "obj"))
    annotation = json.loads(files[label])
    annotation["hand"]["mano_scale"] += 1e-5
    changes = {label: json.dumps(annotation), mesh: files[mesh] + b"\nv 0 0 0\n"}
    for kind in ("rgb_crop", "depth_crop"):
        first, second = [name for name in files if kind in name][:2]
        changes[first] = files[second]
    result = verify(store, "--source", write_zip(tmp_path / "other.zip", files | changes))
    assert result.code == 1
    assert {line.split(": ")[1] for line in result.err.splitlines()[1:]} == changes.keys()
