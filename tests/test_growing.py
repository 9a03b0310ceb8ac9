"""Adding to a store gives what one conversion would, and redoes nothing."""

import shutil
import subprocess

import numpy as np
import pytest

from hgn_converters import convert
from hgn_converters.synth import synthesise
from hograspnet_io import HgnError
from hograspnet_io.store.writer import StoreWriter
from support.archives import CROPS, FULL, LABELS, MASKS, files_of, write_folder, write_zip, zip_of
from support.command import HGN, hgn
from support.stores import content, keys_of, live_files, manifest_of, opened, snapshot


def add(sources, store, **options):
    return convert(sources, store, workers=1, **options)


def test_a_subject_at_a_time(capture, store, tmp_path):
    add(capture, tmp_path, subjects=[74])
    first = {path: path.stat().st_mtime_ns for path in (tmp_path / "parts").rglob("*")}
    for subjects in (["S1"], ["2-20"]):
        add(capture, tmp_path, subjects=subjects)
    assert content(tmp_path) == content(store)
    assert first == {path: path.stat().st_mtime_ns for path in first}


def test_a_kind_at_a_time(capture, store, tmp_path):
    add(capture.glob(f"*{LABELS}.zip"), tmp_path)
    assert "rgb" not in opened(tmp_path).fields
    labels = [part.labels for part in manifest_of(tmp_path).parts]
    for pattern in (f"*{MASKS}.zip", f"*{CROPS}.zip", "HOGraspNet*", f"*{FULL}.zip"):
        add(capture.glob(pattern), tmp_path)
    assert content(tmp_path) == content(store)
    assert [part.labels for part in manifest_of(tmp_path).parts] == labels


def test_a_sequence_at_a_time(capture, tmp_path):
    zips = [zip_of(capture, 1, kind) for kind in (LABELS, MASKS, CROPS)]
    folder = write_folder(tmp_path / "data", files_of(*zips))
    for sequence in sorted(folder.iterdir(), reverse=True):
        add(sequence, tmp_path / "grown")
    add(zips, tmp_path / "whole")
    assert content(tmp_path / "grown") == content(tmp_path / "whole")
    assert hgn("verify", tmp_path / "grown", "--source", *zips, "--workers", 1).code == 0


def test_more_fields_later(capture, store, tmp_path):
    add(capture, tmp_path, fields=["joints_3d", "hand_mask"])
    assert {"joints_3d", "hand_valid", "hand_mask"} <= opened(tmp_path).fields.keys()
    assert not {"contact", "rgb", "object_mask"} & opened(tmp_path).fields.keys()
    add(capture, tmp_path, fields=["contact"])
    assert {"joints_3d", "contact", "hand_mask"} <= opened(tmp_path).fields.keys()
    add(capture, tmp_path)
    assert content(tmp_path) == content(store)


def test_images_that_came_too_early_are_taken_later(capture, tmp_path):
    masks = zip_of(capture, 74, MASKS)
    assert add([zip_of(capture, 1, LABELS), masks], tmp_path).unlabelled == ["S74"]
    add([zip_of(capture, 74, LABELS), masks], tmp_path)
    assert opened(tmp_path).where(subject=74).frames["has_hand_mask"].to_numpy().all()


def test_default_stream_never_changes(capture, tmp_path):
    add([zip_of(capture, 1, LABELS), zip_of(capture, 1, FULL)], tmp_path)
    before = opened(tmp_path)[0]
    add(zip_of(capture, 1, CROPS), tmp_path)
    for name in ("rgb", "intrinsics", "joints_2d"):
        np.testing.assert_array_equal(opened(tmp_path)[0][name], before[name])


def test_sources_already_present_are_recognised(capture, own_store):
    before = snapshot(own_store)
    report = add(capture, own_store)
    assert (len(report.recognised), report.converted) == (len(list(capture.glob("*.zip"))), {})
    assert snapshot(own_store).items() >= before.items()


def test_the_same_files_in_another_form_change_nothing(capture, own_store, tmp_path):
    folder = write_folder(tmp_path / "data", files_of(*capture.glob("*.zip")))
    before = live_files(own_store)
    assert add(folder, own_store).unchanged == ["S01", "S10", "S74"]
    assert live_files(own_store) == before


def test_changed_content_needs_replace(capture, own_store, tmp_path):
    files = files_of(zip_of(capture, 1, MASKS))
    first, second = [name for name in files if "hand_mask" in name][:2]
    revised = write_zip(tmp_path / "revised.zip", files | {first: files[second]})
    before = content(own_store)
    with pytest.raises(HgnError, match=f"revised.zip: {first}: it differs.*--replace"):
        add(revised, own_store)
    assert content(own_store) == before
    add(revised, own_store, replace=True)
    assert [name for name, value in content(own_store).items() if value != before[name]] == [
        ("S01", ("crop", "hand_mask"))
    ]
    with pytest.raises(HgnError, match="it differs"):
        add(capture, own_store)


def test_an_open_dataset_keeps_its_rows(capture, tmp_path):
    folder = write_folder(
        tmp_path / "data", files_of(zip_of(capture, 1, LABELS), zip_of(capture, 1, MASKS))
    )
    add(sorted(folder.iterdir())[-1], tmp_path / "store")
    shutil.copytree(tmp_path / "store", tmp_path / "copy")
    early = opened(tmp_path / "store")
    add(folder, tmp_path / "store")
    assert len(early) < len(opened(tmp_path / "store"))
    np.testing.assert_equal(early.read(slice(None)), opened(tmp_path / "copy").read(slice(None)))


def test_job_array_fills_one_store(capture, store, tmp_path):
    command = [HGN, "convert", capture, "-o", tmp_path / "store", "--workers", "1", "--subjects"]
    jobs = [subprocess.Popen([*command, subject]) for subject in ("1", "10", "74", "S74")]
    assert [job.wait() for job in jobs] == [0] * 4
    assert content(tmp_path / "store") == content(store)
    assert hgn("verify", tmp_path / "store", "--workers", 1).code == 0


def test_real_and_synthetic_rows_never_mix(capture, tmp_path):
    files = files_of(zip_of(capture, 74, LABELS))
    real = {
        name: data.replace(b"hgn synthetic capture", b"HOGraspNet") for name, data in files.items()
    }
    add(write_zip(tmp_path / "real.zip", real), tmp_path / "store")
    assert not opened(tmp_path / "store").info.synthetic
    with pytest.raises(HgnError, match="cannot share a store"):
        add(zip_of(capture, 1, LABELS), tmp_path / "store")
    assert len(keys_of(tmp_path / "store")) == len(real)


def test_gc_deletes_only_what_is_superseded(capture, tmp_path):
    for kind in (LABELS, MASKS):
        add(zip_of(capture, 1, kind), tmp_path)
    (tmp_path / "my notes.txt").write_text("keep")
    before, files = content(tmp_path), snapshot(tmp_path)
    assert "Would delete 2 files" in hgn("gc", tmp_path, "--dry-run").out
    assert snapshot(tmp_path) == files
    assert "Deleted 2 files" in hgn("gc", tmp_path).out
    left = {path for path in tmp_path.rglob("[!.]*") if path.is_file()}
    assert left == live_files(tmp_path) | {tmp_path / "manifest.json", tmp_path / "my notes.txt"}
    assert content(tmp_path) == before


def test_gc_waits_for_no_writer(own_store):
    with StoreWriter(own_store):
        assert "a job is writing" in hgn("gc", own_store).err


def test_a_full_size_subject_takes_few_files(tmp_path):
    """Eight shards a column hold up to 16,384 rows, so the count is the same from 512 rows up."""
    synthesise(tmp_path / "capture", subjects=1, sequences=6, max_frames=30, images=False)
    labels = files_of(zip_of(tmp_path / "capture", 1, LABELS))
    synthesise(tmp_path / "small", subjects=1, sequences=1, max_frames=1, full_frames=False)
    images = files_of(*(zip_of(tmp_path / "small", 1, kind) for kind in (MASKS, CROPS)))
    one_of_each = {name.split("/")[2]: (name[-3:], data) for name, data in images.items()}
    files = {
        name.replace("annotation", kind).replace("json", suffix): data
        for name in labels
        for kind, (suffix, data) in one_of_each.items()
    }
    add(write_zip(tmp_path / "all.zip", labels | files, 0), tmp_path / "store")
    assert len(labels) > 512
    assert len(snapshot(tmp_path / "store")) < 150
