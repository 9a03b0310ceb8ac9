"""The caches, retries' timing and URLs, none of which needs a server."""

import errno
import hashlib
import multiprocessing
import os
import random
import shutil
from types import SimpleNamespace

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hograspnet_io as hgn
from hgn_schemas.manifest import File
from hograspnet_io.locations import public_name
from hograspnet_io.remote import faults
from hograspnet_io.remote.disk_cache import BLOCK, DiskCache
from hograspnet_io.remote.memory_cache import MemoryCache
from hograspnet_io.store.files import StoreFiles

DATA = random.Random(1).randbytes(10 * BLOCK + 123)
FILE = File("file", len(DATA), hashlib.sha256(DATA).hexdigest())
WHOLE = [(0, len(DATA))]


@pytest.fixture(autouse=True)
def roomy_disk(monkeypatch):
    monkeypatch.setattr("hograspnet_io.remote.disk_cache.MAX_RESERVE", 0)


def cut(ranges, data=DATA):
    return [data[offset : offset + length] for offset, length in ranges]


def fetched_by(cache, ranges, file=FILE, data=DATA):
    """Read through a cache, check the answer, and return what it had to fetch."""
    asked = []

    def fetch(wanted):
        asked.extend(wanted)
        return cut(wanted, data)

    assert list(map(bytes, cache.read(file, ranges, fetch))) == cut(ranges, data)
    return asked


spans = st.tuples(st.integers(0, len(DATA)), st.integers(0, 3 * BLOCK)).map(
    lambda span: (span[0], min(span[1], len(DATA) - span[0]))
)


@given(reads=st.lists(st.lists(spans, max_size=4), max_size=5))
def test_any_reads_are_right_and_no_block_is_fetched_twice(tmp_path_factory, reads):
    cache = DiskCache(str(tmp_path_factory.mktemp("cache")))
    asked = [span for ranges in reads for span in fetched_by(cache, ranges)]
    blocks = [at for offset, length in asked for at in range(offset, offset + length, BLOCK)]
    assert len(blocks) == len(set(blocks))
    assert not any(fetched_by(cache, ranges) for ranges in reads)


def test_only_damaged_blocks_are_fetched_again(tmp_path):
    cache = DiskCache(str(tmp_path))
    fetched_by(cache, WHOLE)
    (path,) = tmp_path.glob("*/*")
    stored = bytearray(path.read_bytes())
    stored[stored.index(DATA[3 * BLOCK :][:64]) + 9] ^= 1
    path.write_bytes(stored[:-5])
    assert fetched_by(cache, WHOLE) == [(3 * BLOCK, BLOCK), (10 * BLOCK, 123)]
    assert fetched_by(cache, WHOLE) == []


def test_other_content_under_the_same_name_is_not_served(tmp_path):
    fetched_by(DiskCache(str(tmp_path)), WHOLE)
    other = File(FILE.path, FILE.size, hashlib.sha256(DATA[::-1]).hexdigest())
    assert fetched_by(DiskCache(str(tmp_path)), WHOLE, other, DATA[::-1]) == WHOLE


@pytest.mark.parametrize("trouble", ["nearly full", "No space", "Not a directory"])
def test_a_cache_that_cannot_be_written_warns_once_and_reads_on(tmp_path, monkeypatch, trouble):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if trouble == "nearly full":
        monkeypatch.undo()
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=1e9, free=1e8))
    elif trouble == "No space":
        monkeypatch.setattr(os, "pwrite", no_space)
    else:
        (tmp_path / "cache").touch()
    cache = DiskCache(str(tmp_path / "cache"))
    with pytest.warns(UserWarning, match=trouble) as warned:
        assert [fetched_by(cache, WHOLE), fetched_by(cache, WHOLE)] == [WHOLE, WHOLE]
    assert len(warned) == 1
    assert not any(path.stat().st_size for path in tmp_path.rglob("*.blocks"))


def read_and_forget(folder, seed):
    cache, draws = DiskCache(folder), random.Random(seed)
    for _ in range(300):
        fetched_by(cache, [(draws.randrange(7 * BLOCK), draws.randrange(3 * BLOCK))])
        if draws.random() < 0.1:
            cache.forget(FILE)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_share_a_cache(tmp_path):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.starmap(read_and_forget, [(str(tmp_path), seed) for seed in range(3)])


def test_a_repaired_store_is_not_hidden_by_the_caches(tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    files = StoreFiles(url, cache=tmp_path)
    memory.pipe(f"{url}/file", DATA[::-1])
    with pytest.raises(hgn.CorruptStoreError):
        files.read(FILE)
    memory.pipe(f"{url}/file", DATA)
    assert files.read(FILE).to_pybytes() == DATA
    memory.rm(url, recursive=True)
    with pytest.raises(hgn.CorruptStoreError, match="missing"):
        files.check(FILE)


@pytest.mark.parametrize("cache", [True, "memory://cache"])
def test_the_cache_is_a_local_folder(cache):
    with pytest.raises(hgn.HgnError, match="local folder"):
        hgn.open("memory://store", cache=cache)


def test_memory_drops_what_was_used_longest_ago():
    cache = MemoryCache(max_bytes=25_000)
    first, second, third = ([(offset, 10_000)] for offset in range(3))
    reads = first, second, first, third, first, second
    assert [fetched_by(cache, ranges) for ranges in reads] == [first, second, [], third, [], second]


def test_pauses_grow_and_leave_seeded_random_numbers_alone(monkeypatch):
    def refuse():
        raise ConnectionResetError

    pauses, state = [], random.getstate()
    monkeypatch.delenv("HGN_RETRIES", raising=False)
    monkeypatch.setattr(faults, "time", SimpleNamespace(sleep=pauses.append))
    with pytest.raises(hgn.RemoteError, match=r"9 tries \(ConnectionResetError\)"):
        faults.with_retries("memory://file", refuse)
    assert pauses == sorted(pauses)
    assert 12 < sum(pauses) < 26
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host/a?token=1", "https://host/a"),
        ("https://token@host:80/a@b", "https://host:80/a@b"),
        ("abfs://container@account/a", "abfs://container@account/a"),
    ],
)
def test_shown_urls_hold_no_secrets(url, shown):
    assert public_name(url) == shown
