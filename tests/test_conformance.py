"""What every converter must do, on downloads that are built from each format's description."""

import os
import shutil
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hograspnet_io
from hgn_converters import convert
from hgn_converters.pipeline.detect import installed_converters
from hograspnet_io import HgnError
from hograspnet_io.hub import export
from hograspnet_io.report.contents import missing_data
from support.command import hgn
from support.formats import builds, npy, pickled

TOLERANCE = {"px": 0.01, "": 1e-5}


@cache
def built(name):
    return builds()[name]()


@pytest.fixture(scope="module", params=sorted(builds()))
def case(request, tmp_path_factory):
    folder, download = tmp_path_factory.mktemp(request.param), built(request.param)
    convert(download.packed(folder / "download"), folder / "store", workers=1)
    return download, folder


def content(store):
    """Name every row, image and mesh by its digest."""
    manifest = hograspnet_io.open(store).store.manifest
    return (
        manifest.dataset,
        {
            part.name: (
                part.frames.sha256,
                {name: each.shard.sha256 for g in part.labels for name, each in g.arrays.items()},
                {each.field: [shard.sha256 for shard in each.shards] for each in part.images},
            )
            for part in manifest.parts
        },
        {name: entry.source_sha256 for name, entry in manifest.objects.items()},
    )


def test_every_converter_has_a_case():
    assert {built(name).format for name in builds()} == installed_converters().keys()


def test_the_truth_comes_back(case):
    download, folder = case
    ds = hograspnet_io.open(folder / "store")
    assert ds.store.manifest.converter == download.format
    assert sorted(ds.frames["key"].to_pylist()) == sorted(download.rows)
    for key, truth in download.rows.items():
        row = ds[key]
        for name, expected in truth.items():
            found, field, where = row[name], ds.fields[name], f"{name} of {key}"
            if name in download.lossy:
                assert abs(found.astype(int) - expected).mean() < 4, where
            elif field.storage == "colour":
                assert abs(found.astype(int) - expected).mean() < 1, where
            elif field.dtype.startswith("float") and expected is not None:
                assert np.shape(found) == np.shape(expected), where
                assert_allclose(found, expected, 0, TOLERANCE.get(field.unit, 1e-5), err_msg=where)
            else:
                assert_array_equal(found, expected, err_msg=where)
    assert ds.store.manifest.objects.keys() == download.meshes.keys()
    for name, vertices in download.meshes.items():
        assert_allclose(ds.mesh(name).vertices, vertices, 0, 1e-5, err_msg=name)


def test_the_splits_are_the_official_ones_and_disjoint(case):
    download, folder = case
    ds = hograspnet_io.open(folder / "store")
    assert download.splits
    for protocol, expected in download.splits.items():
        found = [
            (key, side)
            for side in ("train", "val", "test")
            for key in ds.split(protocol, side).frames["key"].to_pylist()
        ]
        assert len(dict(found)) == len(found)
        if ds.info.protocols[protocol].carved_val and "trainval" in expected.values():
            found = [(key, side if side == "test" else "trainval") for key, side in found]
        assert dict(found) == expected, protocol


def test_folders_give_what_archives_give(case, tmp_path):
    download, folder = case
    source = download.unpacked(tmp_path / "wrapper")
    (source / ".DS_Store").write_bytes(b"\0")
    convert(source, tmp_path / "store", workers=1)
    assert content(tmp_path / "store") == content(folder / "store")
    before = content(tmp_path / "store")
    assert not convert(folder / "download", tmp_path / "store", workers=1).converted
    assert content(tmp_path / "store") == before


def test_images_can_follow_their_labels(case, tmp_path):
    folder = case[1]
    fields = hograspnet_io.open(folder / "store").store.manifest.fields.values()
    labels = [field.name for field in fields if not field.is_image]
    convert(folder / "download", tmp_path / "store", fields=labels, workers=1)
    assert not any(part[2] for part in content(tmp_path / "store")[1].values())
    convert(folder / "download", tmp_path / "store", workers=1)
    assert content(tmp_path / "store") == content(folder / "store")


def test_it_verifies_draws_and_comes_back_from_an_export(case, tmp_path):
    store = case[1] / "store"
    for command in (
        ("verify", store, "--source", case[1] / "download", "--workers", 1),
        ("info", store),
        ("view", store, "-o", tmp_path / "sheet.png", "--size", 128),
    ):
        result = hgn(*command)
        assert result.code == 0, result.out + result.err
    export(store, tmp_path / "export", workers=1)
    convert(tmp_path / "export", tmp_path / "back", workers=1)
    before, after = (content(each)[1] for each in (store, tmp_path / "back"))
    assert [part[1] for part in after.values()] == [part[1] for part in before.values()]


def test_it_is_reported_on(case):
    ds = hograspnet_io.open(case[1] / "store")
    assert {name for gap in missing_data(ds) for name in gap.fields} == {*ds.store.manifest.fields}


@pytest.mark.parametrize("which", ["label_file", "image_file"])
def test_a_damaged_file_is_named_and_a_sound_one_mends_the_store(case, which, tmp_path):
    download, folder = case
    path = getattr(download, which)
    half = download.member(path)[: len(download.member(path)) // 2]
    source = download.packed(tmp_path / "download", {path: half})
    result = hgn("convert", source, "-o", tmp_path / "store", "--workers", 1)
    assert result.code == 1
    assert path.rpartition("/")[2] in result.err
    shutil.rmtree(source)
    convert(download.packed(source), tmp_path / "store", workers=1)
    assert content(tmp_path / "store") == content(folder / "store")


def test_a_hostile_pickle_is_refused(case, tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    download = case[0]
    if not download.pickles:
        pytest.skip("the format has no pickles")
    changed = {
        path: npy(np.array([Hostile()])) if path.endswith(".npy") else pickled({"x": Hostile()})
        for path in download.pickles
    }
    with pytest.raises(HgnError, match=r"would run \w+\.mkdir"):
        convert(download.packed(tmp_path / "download", changed), tmp_path / "store", workers=1)
    assert not (tmp_path / "ran").exists()
