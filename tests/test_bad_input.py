"""Damage is named, fails the run after the rest is kept, and never looks complete."""

import json
import resource
import shutil
import subprocess
import tarfile
import tracemalloc
import zipfile

import pytest

import hograspnet_io
from support.archives import CROPS, LABELS, MASKS, files_of, key_of, write_tar, write_zip, zip_of
from support.command import HGN, hgn
from support.stores import content, keys_of, live_files, opened, snapshot


@pytest.fixture
def download(capture, tmp_path):
    folder = tmp_path / "download"
    folder.mkdir()
    for subject in (1, 74):
        for kind in (LABELS, MASKS, CROPS):
            shutil.copy(zip_of(capture, subject, kind), folder)
    return folder


def convert(source, store, *options):
    return hgn("convert", source, "-o", store, "--workers", 1, "--quiet", *options)


def edited(change):
    def damage(archive, member):
        files = files_of(archive)
        write_zip(archive, files | {member: change(files[member])})

    return damage


def remove(archive, member):
    write_zip(archive, {name: data for name, data in files_of(archive).items() if name != member})


def repeat(archive, member):
    files = files_of(archive)
    with pytest.warns(UserWarning, match="Duplicate"):
        write_zip(archive, [*files.items(), (member, files[member])])


def flip_in_archive(archive, member):
    with zipfile.ZipFile(archive) as opened_zip:
        info = opened_zip.getinfo(member)
    data = bytearray(archive.read_bytes())
    data[info.header_offset + 30 + len(member) + info.compress_size // 2] ^= 0x10
    archive.write_bytes(data)


def with_nan(data):
    annotation = json.loads(data)
    annotation["hand"]["3D_pose_per_cam"][3][1] = float("nan")
    return json.dumps(annotation)


DAMAGE = {
    "cut JSON": (LABELS, "annotation", edited(lambda data: data[:-200]), "not valid JSON"),
    "empty JSON": (LABELS, "annotation", edited(lambda data: b""), "not valid JSON"),
    "NaN": (LABELS, "annotation", edited(with_nan), "NaN"),
    "cut JPEG": (CROPS, "rgb_crop", edited(lambda data: data[:-900]), "JPEG"),
    "cut PNG": (CROPS, "depth_crop", edited(lambda data: data[:-900]), "PNG"),
    "absent image": (MASKS, "obj_mask", remove, "missing"),
    "duplicate": (LABELS, "annotation", repeat, "duplicate"),
    "flipped bit": (CROPS, "rgb_aug", flip_in_archive, ": it"),
    "oversized": (LABELS, "annotation", edited(lambda data: data + b" " * (5 << 20)), "limit"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_damaged_row(case, download, capture, tmp_path):
    kind, folder, damage, cause = DAMAGE[case]
    archive, store = zip_of(download, 74, kind), tmp_path / "store"
    convert(download, tmp_path / "sound")
    member = [name for name in files_of(archive) if f"/{folder}/" in name][2]
    damage(archive, member)

    failed = convert(download, store)
    assert failed.code == 1
    assert f"{archive.name}: {member}: " in failed.err
    assert cause in failed.err.partition(member)[2].splitlines()[0]
    with pytest.warns(UserWarning, match="S74 .* failed"):
        assert set(hograspnet_io.open(store).frames["subject"].to_pylist()) == {"S01"}
    assert "INCOMPLETE" in hgn("info", store).out
    assert hgn("verify", store, "--workers", 1).code == 1
    assert convert(download, store).code == 1

    assert member in convert(download, store, "--skip-bad").out
    assert [(each.key, each.member) for each in opened(store).skipped] == [(key_of(member), member)]
    assert keys_of(store) == [key for key in keys_of(tmp_path / "sound") if key != key_of(member)]
    assert hgn("verify", store, "--source", download, "--workers", 1).code == 0
    files = live_files(store)
    assert convert(download, store).code == 0
    assert live_files(store) == files

    shutil.copy(zip_of(capture, 74, kind), archive)
    assert convert(download, store).code == 0
    assert content(store) == content(tmp_path / "sound")
    assert opened(store).skipped == []


def test_sound_shards_of_a_failed_subject_are_not_written_again(download, capture, tmp_path):
    archive = zip_of(download, 74, MASKS)
    edited(lambda data: data[:50])(archive, next(iter(files_of(archive))))
    convert(download, tmp_path / "store")
    shards = {path: path.stat().st_ino for path in tmp_path.glob("store/parts/S74/*rgb*/*.arrow")}
    shutil.copy(zip_of(capture, 74, MASKS), archive)
    assert convert(download, tmp_path / "store").code == 0
    assert len(shards) == 2
    assert shards.keys() <= live_files(tmp_path / "store")
    assert shards == {path: path.stat().st_ino for path in shards}


def test_damaged_masks_that_come_later_leave_the_rows_alone(download, tmp_path):
    store, archive = tmp_path / "store", zip_of(download, 1, MASKS)
    convert(zip_of(download, 1, LABELS), store)
    before = content(store)
    remove(archive, next(iter(files_of(archive))))
    assert convert(archive, store).code == 1
    assert content(store) == before
    assert convert(archive, store, "--skip-bad").code == 0
    assert len(keys_of(store)) == len(before["frames"])
    assert len(opened(store).where(has_hand_mask=False)) == len(opened(store).skipped) == 1
    assert hgn("verify", store, "--source", archive, "--workers", 1).code == 0


def test_subject_with_no_sound_row(download, tmp_path):
    archive = zip_of(download, 74, LABELS)
    write_zip(archive, dict.fromkeys(files_of(archive), b"{}"))
    assert convert(download, tmp_path / "store", "--skip-bad").code == 0
    assert len(opened(tmp_path / "store").skipped) == len(files_of(archive))
    assert hgn("verify", tmp_path / "store", "--workers", 1).code == 0
    assert convert(download, tmp_path / "store").code == 0


@pytest.mark.parametrize("size", [0, 100, 0.5])
def test_truncated_zip(size, download, capture, tmp_path):
    archive, store = zip_of(download, 74, CROPS), tmp_path / "store"
    data = archive.read_bytes()
    archive.write_bytes(data[: int(size * len(data)) if size < 1 else size])
    failed = convert(download, store)
    assert failed.code == 1
    assert f"{archive.name}: not a whole zip" in failed.err
    assert set(opened(store).frames["subject"].to_pylist()) == {"S01"}
    assert "INCOMPLETE" in hgn("info", store).out

    assert convert(download, store, "--skip-bad").code == 0
    assert archive.name in hgn("info", store).out
    assert not opened(store).where(subject=74).frames["has_rgb"].to_numpy().any()

    archive.write_bytes(data)
    assert convert(download, store).code == 0
    assert opened(store).frames["has_rgb"].to_numpy().all()
    assert "Skipped" not in hgn("info", store).out


def cut_at_a_member(path):
    with tarfile.open(path) as archive:
        return path.read_bytes()[: archive.getmembers()[5].offset]


def garbled_header(path):
    cut = len(cut_at_a_member(path))
    return path.read_bytes()[:cut] + b"garbage" + path.read_bytes()[cut + 7 :]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("a.tar.gz", lambda path: path.read_bytes()[: path.stat().st_size // 2]),
        ("a.tar.gz", lambda path: path.read_bytes()[:-4]),
        ("a.tar.gz", lambda path: path.read_bytes()[:-8] + bytes(8)),
        ("a.tar", lambda path: path.read_bytes()[: path.stat().st_size // 2]),
        ("a.tar", cut_at_a_member),
        ("a.tar", garbled_header),
        ("a.tar", lambda path: path.read_bytes() * 2),
    ],
)
def test_damaged_tar(name, damage, capture, tmp_path):
    path = write_tar(tmp_path / name, files_of(zip_of(capture, 1, LABELS)))
    path.write_bytes(damage(path))
    failed = convert(path, tmp_path / "store")
    assert failed.code == 1
    assert f"{name}: at or after 23" in failed.err
    with pytest.raises(hograspnet_io.HgnError, match="no rows"):
        hograspnet_io.open(tmp_path / "store")


@pytest.mark.parametrize("honest", [True, False])
def test_a_bomb_is_not_inflated(honest, download, tmp_path):
    archive = zip_of(download, 1, LABELS)
    member = next(iter(files_of(archive)))
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr(member, bytes(100 << 20))
        if not honest:
            bomb.getinfo(member).file_size = 200_000
    convert(archive, tmp_path / "imports")
    tracemalloc.start()
    failed = convert(tmp_path / "bomb.zip", tmp_path / "store")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"bomb.zip: {member}: " in failed.err
    assert peak < 20 << 20


def test_member_paths_never_decide_where_we_write(capture, tmp_path):
    files = files_of(zip_of(capture, 1, LABELS))
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    strays = {f"../../{name}": data for name, data in files.items()} | {f"{tmp_path}/x": b""}
    assert convert(write_tar(inner / "a.tar.gz", strays), inner / "store").code == 0
    assert all(name.startswith(("a/b/store/", "a/b/a.tar.gz")) for name in snapshot(tmp_path))
    assert len(keys_of(inner / "store")) == len(files)


def test_full_disk(download, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    command = [HGN, "convert", download, "-o", tmp_path / "store", "--workers", "2"]
    failed = subprocess.run(command, preexec_fn=small_disk, capture_output=True, text=True)
    assert failed.returncode == 1
    assert failed.stderr.startswith(f"Error: {tmp_path}/store/parts/")
    assert "Make room" in failed.stderr
    assert len(failed.stderr.splitlines()) == 1
    assert "INCOMPLETE" in hgn("info", tmp_path / "store").out
    for store in ("store", "sound"):
        assert convert(download, tmp_path / store).code == 0
    assert content(tmp_path / "store") == content(tmp_path / "sound")


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_that_is_not_a_store_is_left_alone(name, download, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text("{}")
    before = snapshot(tmp_path / "mine")
    assert "not a store" in convert(download, tmp_path / "mine").err
    assert "not a store" in hgn("gc", tmp_path / "mine").err
    assert snapshot(tmp_path / "mine") == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--format", "ho3"], "Use one of: 3dpw, arctic"),
        (["--format", "dexycb"], "no file here is DexYCB's"),
        (["--subjects", "1,5"], "nothing of subject 5"),
        (["--subjects", ""], "--subjects is empty"),
        (["--fields", "colour"], "no field 'colour'"),
        (["--scheduler", "nonsense://"], "no Dask scheduler"),
        (["absent.zip"], "absent.zip: no such file"),
    ],
)
def test_bad_request_does_not_spoil_the_next(options, message, download, tmp_path):
    failed = convert(download, tmp_path / "store", *options)
    assert failed.code == 1
    assert message in failed.err
    assert convert(zip_of(download, 1, LABELS), tmp_path / "store").code == 0


def test_images_alone_ask_for_labels(download, tmp_path):
    assert "no labels" in convert(zip_of(download, 1, MASKS), tmp_path / "store").err


def test_unknown_and_mixed_sources(download, tmp_path):
    other = write_zip(tmp_path / "other.zip", {"photo.jpg": b""})
    assert "no file here belongs to a known format" in convert(other, tmp_path / "store").err
    write_zip(download / "z.zip", {"20200709-subject-01/20200709_141754/meta.yml": b""})
    assert "a store holds one dataset" in convert(download, tmp_path / "store").err
    assert convert(download, tmp_path / "store", "--format", "HOGraspNet").code == 0
