"""DexYCB's four protocols, on whole and partial downloads."""

import json

import numpy as np
import pytest
import yaml

import hograspnet_io
from hgn_converters import convert
from hgn_converters.dexycb.converter import DexYCB
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from support.command import hgn
from support.dexycb_files import MASTER, SERIALS, SUBJECTS, Take, write_tar

FRAMES_PER_CAMERA = [7270, 7242, 7252, 7236, 7252, 7352, 7324, 7264, 7272, 7282]


def takes_of(subject):
    return [
        Take(subject, f"{subject[:8]}_14{place:04}", frames=1, serials=(MASTER,))
        for place in range(100)
    ]


def official(subject, place, camera):
    held_out = VAL if subject < 2 else TEST
    return {
        "s0": held_out if place % 5 == 4 else TRAIN,
        "s1": {6: VAL, 7: TEST, 8: TEST}.get(subject, TRAIN),
        "s2": {6: VAL, 7: TEST}.get(camera, TRAIN),
        "s3": {3: VAL, 19: VAL, 7: TEST, 11: TEST, 15: TEST}.get(place // 5, TRAIN),
    }


@pytest.mark.parametrize("subject", range(10))
def test_every_clip_is_in_its_official_split(subject):
    takes = takes_of(SUBJECTS[subject])
    keys = [take.key(serial) for take in takes for serial in SERIALS]
    codes = DexYCB().splits(keys, [take.folder for take in reversed(takes)])
    expected = [official(subject, place, camera) for place in range(100) for camera in range(8)]
    for protocol in ("s0", "s1", "s2", "s3"):
        assert codes[protocol].tolist() == [each[protocol] for each in expected]


def test_s1_and_s2_have_the_official_sizes():
    totals = {"s1": np.zeros(3, int), "s2": np.zeros(3, int)}
    for subject, frames in zip(SUBJECTS, FRAMES_PER_CAMERA, strict=True):
        takes = [take.folder for take in takes_of(subject)]
        keys = [
            f"{takes[n % 100]}/{serial}/{n // 100}" for n in range(frames) for serial in SERIALS
        ]
        codes = DexYCB().splits(keys, takes)
        for protocol, total in totals.items():
            total += np.bincount(codes[protocol], minlength=3)
    assert totals["s1"][[TRAIN, VAL, TEST]].tolist() == [407_088, 58_592, 116_288]
    assert totals["s2"][[TRAIN, VAL, TEST]].tolist() == [436_476, 72_746, 72_746]


def add(folder, takes, files=None, **options):
    files = {name: data for take in takes for name, data in take.files(False).items()} | (
        files or {}
    )
    archive = write_tar(folder / f"{takes[0].subject}-{len(takes)}.tar.gz", files)
    convert(archive, folder / "store", workers=1, fields=["joints_3d"], **options)
    return hograspnet_io.open(folder / "store")


def keys_in(ds, protocol, split):
    return ds.split(protocol, split).frames["key"].to_pylist()


def test_a_partial_subject_has_no_s0_or_s3_until_the_rest_comes(tmp_path):
    takes = takes_of(SUBJECTS[7])
    ds = add(tmp_path, takes[1:6])
    for protocol in ("s0", "s3"):
        with pytest.raises(HgnError, match=f"{SUBJECTS[7]} came with 5"):
            ds.split(protocol, "test")
    assert len(ds.split("s1", "test")) == len(ds.split("s2", "train")) == 5
    assert "came with 5" in hgn("split", tmp_path / "store").out
    assert "s0" not in json.loads(hgn("split", tmp_path / "store", "--json").out)

    ds = add(tmp_path, takes[:1] + takes[6:])
    assert keys_in(ds, "s0", "test") == [take.key() for take in takes[4::5]]
    assert keys_in(ds, "s3", "val") == [take.key() for take in takes[15:20] + takes[95:]]


def test_a_skipped_take_keeps_its_place_and_a_partial_subject_is_named(tmp_path):
    takes = takes_of(SUBJECTS[0])
    ds = add(tmp_path, takes, {takes[0].member(): b"damaged"}, skip_bad=True)
    assert len(ds) == 99
    assert keys_in(ds, "s0", "val") == [take.key() for take in takes[4::5]]

    ds = add(tmp_path, takes_of(SUBJECTS[4])[:5])
    with pytest.warns(UserWarning, match=f"{SUBJECTS[4]} came with 5"):
        sizes = [len(ds.split("s0", split)) for split in ("train", "val", "test")]
    assert sizes == [79, 20, 0]
    assert len(ds.split("s1", "train")) == 104


def test_the_meta_files_alone_fix_a_takes_place(tmp_path):
    takes = takes_of(SUBJECTS[4])
    metas = {f"{take.folder}/meta.yml": yaml.dump(take.meta()).encode() for take in takes}
    assert keys_in(add(tmp_path, takes[28:30], metas), "s0", "test") == [takes[29].key()]
