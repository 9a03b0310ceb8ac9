"""Stores on a real S3 server, behind a proxy that counts requests and injects faults."""

import hashlib
import multiprocessing
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest

import hograspnet_io as hgn
from hgn_schemas.manifest import File
from hograspnet_io.remote import faults, signed_reads
from hograspnet_io.store.files import StoreFiles
from support import s3
from support.command import hgn as command
from support.stores import content

pytest.importorskip("s3fs", reason="s3fs is not installed; it is in the s3 extra")
pytestmark = pytest.mark.skipif(not s3.server_program(), reason=s3.MISSING)

DATA = random.Random(0).randbytes(9_000_000)
PASSING_FAULTS = [500, 503, 429, "reset", "short", "short-unsized"]


def entry(path, data):
    return File(path, len(data), hashlib.sha256(data).hexdigest())


BIG, SMALL = entry("big", DATA), entry("small", DATA[:5000])


@pytest.fixture(scope="module")
def folder(store, capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    shutil.copytree(store, folder / "store")
    shutil.copytree(capture, folder / "capture")
    (folder / "big").write_bytes(DATA)
    (folder / "small").write_bytes(DATA[:5000])
    (folder / "cut").write_bytes(DATA[:1_000_000])
    return folder


@pytest.fixture(scope="module")
def proxies(folder):
    with (
        s3.s3_server(folder) as private,
        s3.s3_server(folder, public=True) as public,
        s3.proxy(private) as before_private,
        s3.proxy(public) as before_public,
    ):
        yield before_private, before_public


@pytest.fixture(autouse=True)
def fresh(proxies, monkeypatch):
    monkeypatch.setattr(faults, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(signed_reads, "_REST_SECONDS", 0)
    monkeypatch.setenv("HGN_RETRIES", "4")
    for name, value in proxies[0].environment.items():
        monkeypatch.setenv(name, value)
    for proxy in proxies:
        proxy.reset()
        proxy.set_latency(0)


@pytest.fixture
def bucket(proxies):
    return proxies[0]


@pytest.fixture(params=["s3", "s3fs-only", "http"])
def route(request, proxies):
    """A proxy, and the URL and options that reach the folder through it."""
    private, public = proxies
    if request.param == "http":
        return public, f"{public.address}/{s3.BUCKET}", None
    pays = {"requester_pays": True} if request.param == "s3fs-only" else {}
    return private, private.url, {**private.storage_options, **pays}


def files_of(bucket, **options):
    return StoreFiles(bucket.url, {**bucket.storage_options, **options})


def open_store(bucket, **options):
    return hgn.open(f"{bucket.url}/store", storage_options=bucket.storage_options, **options)


def assert_read(files, ranges, file=BIG):
    got = files.read_ranges(file, ranges)
    assert [bytes(piece) for piece in got] == [DATA[at : at + size] for at, size in ranges]


def test_a_remote_store_equals_the_local_one(bucket, store):
    assert content(f"{bucket.url}/store") == content(store)
    assert {request.method for request in bucket.requests()} == {"GET"}


def test_info_and_verify(bucket):
    assert "s3://bucket/store" in command("info", f"{bucket.url}/store").out
    assert "are right" in command("verify", f"{bucket.url}/store", "--workers", 1).out


def test_converting_from_s3_through_faults(bucket, store, tmp_path):
    bucket.fail(503, times=3, matching=".zip")
    result = command("convert", f"{bucket.url}/capture", "-o", tmp_path / "out", "--workers", 1)
    assert result.code == 0, result.err
    assert content(tmp_path / "out") == content(store)


def test_near_ranges_share_a_request_and_far_ones_overlap_in_time(bucket):
    files = files_of(bucket)
    assert_read(files, [(5001, 100), (7, 100), (50, 200)])
    assert [request.span for request in bucket.requests()] == [[7, 5101]]
    bucket.set_latency(0.2)
    began = time.monotonic()
    assert_read(files, [(at, 1000) for at in range(7, 8_000_000, 400_000)])
    assert 0.2 < time.monotonic() - began < 2


def test_threads_fetch_a_small_file_or_label_chunk_once(bucket):
    files = files_of(bucket)
    bucket.set_latency(0.05)

    def read(thread):
        assert files.read(SMALL).to_pybytes() == DATA[:5000]
        assert_read(files, [(thread, 9)], SMALL)
        assert_read(files, [(3 * 65540, 65540)])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(read, range(16)))
    assert [request.path for request in bucket.requests()] == ["/bucket/small", "/bucket/big"]


@pytest.mark.parametrize("fault", PASSING_FAULTS)
def test_passing_faults_are_retried(route, fault, store):
    proxy, url, options = route
    files = StoreFiles(url, options)
    manifest = (store / "manifest.json").read_bytes()
    for read in (
        lambda: files.read_unchecked("store/manifest.json") == manifest,
        lambda: files.read(SMALL).to_pybytes() == DATA[:5000],
        lambda: files.read_ranges(BIG, [(7, 300_000)])[0] == DATA[7:300_007],
        lambda: files.check(SMALL) is None,
    ):
        proxy.reset()
        proxy.fail(fault, times=2, matching="GET")
        assert read()
        assert len(proxy.requests()) >= 3


def test_a_server_that_refuses_signed_urls_is_soon_not_sent_any(bucket, monkeypatch):
    monkeypatch.setattr(signed_reads, "_REST_SECONDS", 60)
    files = files_of(bucket, skip_instance_cache=True)
    bucket.fail(403, times=-1, matching="X-Amz-Signature")
    for _ in range(20):
        assert_read(files, [(7, 100)])
    assert len(bucket.requests()) == 20 + 8


def test_a_server_that_ignores_ranges_is_named_as_the_cause(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(hgn.RemoteError, match="ignores range requests"):
            StoreFiles(f"http://127.0.0.1:{server.server_port}").read_ranges(BIG, [(7, 100)])


def test_a_stalled_request_is_retried(bucket):
    files = files_of(bucket, config_kwargs={"read_timeout": 0.3})
    bucket.fail("stall", times=2)
    assert_read(files, [(7, 100)])
    assert len(bucket.requests()) >= 3


@pytest.mark.parametrize("fault", [503, "reset", "short-unsized"])
def test_giving_up_does_not_blame_the_store(route, fault, monkeypatch):
    proxy, url, options = route
    monkeypatch.setenv("HGN_RETRIES", "1")
    proxy.fail(fault, times=-1, matching="GET")
    with pytest.raises(hgn.RemoteError, match=r"/big: no good reply in 2 tries .*HGN_RETRIES"):
        StoreFiles(url, options).read_ranges(BIG, [(7, 100)])


def test_missing_and_forbidden_files_are_not_retried(route):
    proxy, url, options = route
    files = StoreFiles(url, options)
    with pytest.raises(hgn.CorruptStoreError, match="absent: it is missing"):
        files.read(entry("absent", b"x"))
    assert len(proxy.requests()) <= 2
    proxy.reset()
    proxy.fail(403, times=-1)
    with pytest.raises(hgn.RemoteError, match=r"small: access was refused \(HTTP 403"):
        files.read(SMALL)
    assert len(proxy.requests()) <= 2


def test_a_file_that_is_truly_short_or_wrong_is_damage(route):
    files = StoreFiles(*route[1:])
    for offset in (999_001, 2_000_001):
        with pytest.raises(hgn.CorruptStoreError, match="fewer than 9000000 bytes"):
            files.read_ranges(entry("cut", DATA), [(offset, 5000)])
    with pytest.raises(hgn.CorruptStoreError, match="it has 1000000 bytes"):
        files.check(entry("cut", DATA))
    with pytest.raises(hgn.CorruptStoreError, match="checksum"):
        files.read(entry("small", bytes(5000)))
    files.check(BIG)


def test_a_web_address_keeps_its_token_and_errors_hide_it(proxies):
    web = proxies[1]
    url = f"http://me:hidden@127.0.0.1:{web.port}/{s3.BUCKET}/store?token=hidden"
    assert len(hgn.open(url))
    for fault in (503, 403, "reset"):
        web.fail(fault, times=-1, matching="manifest.json?token=hidden")
        code, _, message = command("info", url)
        assert code == 1
        assert f"{web.address}/bucket/store/manifest.json: " in message
        assert "hidden" not in message


def test_a_wrong_secret_or_folder(bucket):
    with pytest.raises(hgn.RemoteError, match="access was refused") as raised:
        files_of(bucket, secret="not-the-secret").read(SMALL)
    assert "not-the-secret" not in str(raised.value)
    assert "not a store" in command("info", f"{bucket.url}/capture").err


@pytest.mark.parametrize(
    ("name", "prelude", "expected"),
    [
        ("info", "del os.environ['AWS_ACCESS_KEY_ID']", "Check your credentials"),
        ("verify", "sys.modules['s3fs'] = None", "Install the `s3` extra"),
    ],
)
def test_commands_say_what_is_missing(bucket, name, prelude, expected):
    script = f"import os, sys; {prelude}; from hograspnet_io.cli import main; main()"
    arguments = [sys.executable, "-c", script, name, f"{bucket.url}/store"]
    result = subprocess.run(arguments, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert expected in result.stderr


def read_in_child(dataset, files, expected):
    np.testing.assert_array_equal(dataset[-1]["depth"], expected)
    assert_read(files, [(7, 100), (5_000_001, 100)])
    assert files.fs.size(f"{files.root}/big") == len(DATA)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_read_and_leave_the_parent_working(bucket, store, method):
    dataset, files = open_store(bucket).select("depth"), files_of(bucket)
    expected = hgn.open(store)[-1]["depth"]
    dataset[0]
    assert_read(files, [(7, 100), (5_000_001, 100)])
    files.fs.size(f"{files.root}/big")
    arguments = dataset, files, expected
    child = multiprocessing.get_context(method).Process(target=read_in_child, args=arguments)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    read_in_child(*arguments)
    read_in_child(*pickle.loads(pickle.dumps(arguments)))


def test_a_second_epoch_asks_only_for_the_manifest(bucket, store, tmp_path):
    local = hgn.open(store)
    rows = list(range(0, len(local), 3))
    open_store(bucket, cache=tmp_path).read(rows)
    bucket.reset()
    again = open_store(bucket, cache=tmp_path)
    for row in reversed(rows):
        np.testing.assert_equal(again[row], local[row])
    assert [os.path.basename(request.path) for request in bucket.requests()] == ["manifest.json"]
