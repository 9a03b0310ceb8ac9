"""A store stays marked incomplete for as long as it is, and can always be made whole."""

import json
import os
import random
import shutil
import zipfile
from itertools import pairwise

import pytest

from support import dexycb_files
from support.archives import (
    CROPS,
    LABELS,
    MASKS,
    files_of,
    write_folder,
    write_tar,
    write_zip,
    zip_of,
)
from support.command import hgn
from support.stores import content, keys_of, opened


def convert(*arguments, into):
    return hgn("convert", *arguments, "-o", into, "--workers", 1, "--quiet")


def is_complete(store):
    stated = json.loads(hgn("info", store, "--json").out)["complete"]
    assert stated == (hgn("verify", store, "--workers", 1).code == 0)
    return stated


def truncated(path, folder):
    (folder / path.name).write_bytes(path.read_bytes()[:-500])
    return folder / path.name


@pytest.fixture
def zips(capture):
    return {kind: zip_of(capture, 1, kind) for kind in (LABELS, MASKS, CROPS)}


@pytest.fixture
def into(tmp_path):
    return tmp_path / "store"


@pytest.mark.parametrize("cure", ["sound zip", "unpacked", "skip"])
def test_other_files_of_the_subject_do_not_hide_a_fault(cure, zips, into, tmp_path):
    convert(zips[LABELS], into=into)
    assert convert(truncated(zips[MASKS], tmp_path), into=into).code == 1
    assert "INCOMPLETE: S01" in convert(zips[LABELS], zips[CROPS], into=into).out
    assert not is_complete(into)
    cures = {
        "sound zip": [zips[MASKS]],
        "unpacked": [write_folder(tmp_path / "masks", files_of(zips[MASKS]))],
        "skip": [zips[LABELS], "--skip-bad"],
    }
    convert(*cures[cure], into=into)
    assert is_complete(into)
    assert (MASKS in hgn("info", into).out) == (cure == "skip")


def test_images_do_not_stand_in_for_labels_that_failed(capture, zips, into, tmp_path):
    convert(zip_of(capture, 74, LABELS), truncated(zips[LABELS], tmp_path), into=into)
    convert(zips[MASKS], into=into)
    assert not is_complete(into)


def test_a_fault_of_no_subject_is_remembered(capture, zips, into, tmp_path):
    models = capture / "HOGraspNet_obj_models.zip"
    assert convert(zips[LABELS], truncated(models, tmp_path), into=into).code == 1
    assert not is_complete(into)
    convert(models, into=into)
    assert is_complete(into)


def test_a_restored_row_gets_its_images(zips, into, tmp_path):
    labels = files_of(zips[LABELS])
    bad = write_zip(tmp_path / zips[LABELS].name, labels | {next(iter(labels)): b"?"})
    convert(bad, zips[MASKS], "--skip-bad", into=into)
    convert(zips[LABELS], into=into)
    assert "lacks this image" in hgn("verify", into, "--source", zips[MASKS], "--workers", 1).err
    for store in (into, tmp_path / "sound"):
        convert(zips[LABELS], zips[MASKS], into=store)
    assert content(into) == content(tmp_path / "sound")


def test_a_sound_copy_with_the_old_time_is_noticed(zips, into, tmp_path):
    files = files_of(zips[LABELS], zips[MASKS])
    name = next(name for name in files if name.endswith("png"))
    folder = write_folder(tmp_path / "data", files | {name: bytes(len(files[name]))})
    convert(folder, "--skip-bad", into=into)
    before = (folder / name).stat()
    (folder / name).write_bytes(files[name])
    os.utime(folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    convert(folder, into=into)
    assert opened(into).skipped == []


def test_a_flipped_bit_in_a_zips_directory_never_changes_the_rows(zips, tmp_path):
    convert(zips[LABELS], into=tmp_path / "sound")
    with zipfile.ZipFile(zips[LABELS]) as archive:
        start = archive.start_dir
    data, moments, failures = zips[LABELS].read_bytes(), random.Random(0), 0
    comment_length = start + 33
    for offset in [comment_length, *(moments.randrange(start, len(data)) for _ in range(120))]:
        damaged = bytearray(data)
        damaged[offset] ^= 1 << moments.randrange(8)
        (tmp_path / zips[LABELS].name).write_bytes(damaged)
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        if convert(tmp_path / zips[LABELS].name, into=tmp_path / "store").code:
            failures += 1
        else:
            assert content(tmp_path / "store") == content(tmp_path / "sound"), offset
    assert failures > 60


def test_an_archive_without_what_its_name_promises(zips, into, tmp_path):
    hands = {name: data for name, data in files_of(zips[MASKS]).items() if "hand_mask" in name}
    result = convert(zips[LABELS], write_zip(tmp_path / zips[MASKS].name, hands), into=into)
    assert "has no obj_mask files" in result.out
    assert "has no obj_mask files" in hgn("info", into).out
    empty = write_zip(tmp_path / zips[CROPS].name, {})
    assert "holds none of S01's files" in convert(empty, into=into).err


def test_an_archive_of_unwanted_fields_is_not_opened(zips, into, tmp_path):
    result = convert(
        zips[LABELS], truncated(zips[MASKS], tmp_path), "--fields", "contact,rgb", into=into
    )
    assert result.code == 0
    assert "No source gave rgb" in result.out


def test_a_late_first_trial_is_reported(zips, into, tmp_path):
    labels = files_of(zips[LABELS])
    takes = sorted({name.rsplit("/", 3)[0] for name in labels})
    first = next(a for a, b in pairwise(takes) if a[:-1] == b[:-1])
    later = {name: data for name, data in labels.items() if not name.startswith(first)}
    result = convert(write_zip(tmp_path / "some.zip", later), zips[MASKS], into=into)
    assert f"such as {first}, have images and no labels" in result.out
    assert "moved to another split of s0" in convert(zips[LABELS], into=into).out


def test_skipping_everything_fails(zips, into, tmp_path):
    bad = write_zip(tmp_path / "bad.zip", dict.fromkeys(files_of(zips[LABELS]), b"{}"))
    assert "No sound row" in convert(bad, "--skip-bad", into=into).err


@pytest.fixture
def clip(samples):
    return dexycb_files.real_clip_files(samples, frames=4)


def test_replaced_calibration_outdates_the_labels(clip, into, tmp_path):
    calibration = {name: data for name, data in clip.items() if name.startswith("calibration")}
    subject = write_tar(
        tmp_path / "s.tar.gz", {n: clip[n] for n in clip.keys() - calibration.keys()}
    )
    convert(subject, write_tar(tmp_path / "c.tar", calibration), into=into)
    betas = {name: f"betas: {[1.5] * 10}".encode() for name in calibration if "mano" in name}
    convert(write_tar(tmp_path / "c.tar", calibration | betas), "--replace", into=into)
    assert not is_complete(into)
    convert(subject, into=into)
    assert is_complete(into)
    assert (opened(into)[0]["mano_betas"] == 1.5).all()


def test_absent_frames_are_noted(clip, into, tmp_path):
    some = {name: data for name, data in clip.items() if "_000002." not in name}
    assert "fewer frames" in convert(write_folder(tmp_path / "data", some), into=into).out


def test_names_of_takes_that_come_later_enable_s0(clip, into, tmp_path):
    convert(write_folder(tmp_path / "data", clip), into=into)
    meta = next(data for name, data in clip.items() if name.endswith("meta.yml"))
    times = [*range(100_000, 100_029), *range(200_000, 200_070)]
    write_folder(
        tmp_path / "data", {f"20200908-subject-05/20200908_{t}/meta.yml": meta for t in times}
    )
    convert(tmp_path / "data", into=into)
    assert opened(into).split("s0", "test").frames["key"].to_pylist() == keys_of(into)
