"""Stores on the loopback Hub, read through `hf://` URLs."""

import hashlib
import itertools
import pickle
import random
import sys
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import hograspnet_io as hgn
from hgn_schemas.manifest import File
from hograspnet_io.remote import faults
from hograspnet_io.remote.file_system import RemoteFileSystem
from hograspnet_io.store.files import StoreFiles
from support.command import hgn as command
from support.hub import LoopbackHub
from support.stores import content

hf = pytest.importorskip("huggingface_hub", reason="huggingface_hub is in the hub extra")
pytestmark = pytest.mark.filterwarnings("ignore:Use .content=:DeprecationWarning")

STORE, FILES = "hf://datasets/org/store", "hf://datasets/org/files"
DATA = random.Random(0).randbytes(9_000_000)
TEXT = DATA[:400_000].hex().encode()
FAR_APART = [(at, 1000) for at in range(7, 8_000_000, 400_000)]


def entry(path, data):
    return File(path, len(data), hashlib.sha256(data).hexdigest())


BIG, LONG_TEXT, NOTE = entry("a b/big#.bin", DATA), entry("text", TEXT), entry("note", b"note")


@pytest.fixture(scope="module")
def shared_hub(store, tmp_path_factory):
    with LoopbackHub(tmp_path_factory.mktemp("hub")) as hub:
        hub.create("org/store")
        with hub.as_default():
            hf.upload_folder(repo_id="org/store", repo_type="dataset", folder_path=store)
        yield hub


@pytest.fixture
def hub(shared_hub, monkeypatch):
    hub = shared_hub
    monkeypatch.setattr(faults, "FIRST_PAUSE", 0.001)
    monkeypatch.setenv("HGN_RETRIES", "4")
    hub.create("org/files", files={BIG.path: DATA, "text": TEXT, "note": b"note"})
    settings = dict(vars(hub))
    hub.log.clear()
    with hub.as_default(hub.read_token):
        yield hub
    assert not hub.cdn_saw_token
    vars(hub).update(settings)


def kinds(hub):
    return Counter(request.kind for request in hub.log)


def fail(hub, fault, kind, times=2):
    count = itertools.count()
    hub.fault = lambda request: fault if request.kind == kind and next(count) < times else None


def assert_read(files, ranges, file=BIG, data=DATA):
    got = files.read_ranges(file, ranges)
    assert [bytes(piece) for piece in got] == [data[at : at + size] for at, size in ranges]


def write(token, data=b"text", path="new"):
    addition = hf.CommitOperationAdd(path, data)
    options = {"repo_type": "dataset", "commit_message": "Add", "token": token}
    faults.with_retries(FILES, lambda: hf.create_commit("org/files", [addition], **options))


def test_a_store_on_the_hub_equals_the_local_one(hub, store):
    assert content(STORE) == content(store)
    assert kinds(hub)["api"] == 1
    redirected = Counter(request.path for request in hub.log if request.status == 302)
    assert set(redirected.values()) == {1}


def test_info_and_verify(hub):
    assert STORE in command("info", STORE).out
    assert "are right" in command("verify", f"{STORE}@main/", "--workers", 1).out
    assert "not a store" in command("info", f"{STORE}/absent").err


def test_converting_from_a_folder_on_the_hub(hub, capture, store, tmp_path):
    archives = (path for path in capture.rglob("*") if path.is_file())
    hub.put("org/files", {f"raw/{p.relative_to(capture)}": p.read_bytes() for p in archives})
    fail(hub, 503, "cdn")
    result = command("convert", f"{FILES}/raw", "-o", tmp_path / "out", "--workers", 1)
    assert result.code == 0, result.err
    assert content(tmp_path / "out") == content(store)


def test_a_listing_changes_only_where_a_file_does(hub):
    def listing():
        fs = RemoteFileSystem(FILES)
        return fs.find(fs.path, detail=True)

    before = listing()
    hub.put("org/files", {"note": b"NOTE"})
    changed = [path for path, facts in listing().items() if facts != before[path]]
    assert changed == ["datasets/org/files/note"]


def test_ranges_overlap_in_time_and_cost_one_resolve_until_it_expires(hub):
    files = StoreFiles(FILES)
    hub.latency = 0.1
    began = time.monotonic()
    assert_read(files, FAR_APART)
    assert time.monotonic() - began < 1.5
    hub.latency = 0
    assert_read(pickle.loads(pickle.dumps(files)), FAR_APART)
    assert kinds(hub) == {"api": 1, "resolve": 1, "cdn": 40}
    assert hub.bytes_served == 40_000
    hub.expire_links()
    assert_read(files, FAR_APART)
    assert kinds(hub)["resolve"] == 2


@pytest.mark.parametrize("redirected", [False, True])
def test_files_that_the_hub_serves_itself(hub, redirected):
    hub.redirects_small_files = redirected
    files = StoreFiles(FILES)
    assert files.read(NOTE).to_pybytes() == b"note"
    assert kinds(hub)["resolve"] == 1 + redirected
    assert_read(files, [(7, 100), (700_001, 100)], LONG_TEXT, TEXT)
    files.check(LONG_TEXT)


def test_an_open_repo_keeps_its_commit(hub):
    hub.repo("org/files").tags["v/1"] = hub.repo("org/files").branches["main"]
    files = StoreFiles(FILES)
    hub.put("org/files", {BIG.path: None, "note": b"later"})
    assert_read(pickle.loads(pickle.dumps(files)), [(7, 100)])
    assert files.read_unchecked("note") == b"note"
    assert StoreFiles(FILES).read_unchecked("note") == b"later"
    assert StoreFiles(f"{FILES}@v%2F1/a b").read_unchecked("big#.bin") == DATA


def test_a_missing_or_short_file_is_damage(hub):
    files = StoreFiles(FILES)
    with pytest.raises(FileNotFoundError):
        files.read_unchecked("absent")
    with pytest.raises(hgn.CorruptStoreError, match="absent: it is missing"):
        files.read(entry("absent", b"x"))
    for offset in (8_999_001, 9_500_001):
        with pytest.raises(hgn.CorruptStoreError, match="fewer than"):
            files.read_ranges(entry(BIG.path, DATA * 2), [(offset, 5000)])


@pytest.mark.parametrize("fault", [429, 502, "drop", "cut"])
@pytest.mark.parametrize("kind", ["api", "resolve", "cdn"])
def test_passing_faults_are_retried(hub, kind, fault):
    fail(hub, fault, kind)
    files = StoreFiles(FILES)
    assert files.read_unchecked("note") == b"note"
    assert_read(files, [(7, 300_000)])
    assert kinds(hub)[kind] >= 3


@pytest.mark.parametrize(("reset", "wait"), [(55, 55), (3600, 300)])
def test_a_rate_limit_is_waited_out(hub, monkeypatch, reset, wait):
    pauses = []
    monkeypatch.setattr(faults, "time", SimpleNamespace(sleep=pauses.append))
    hub.rate_limit_reset = reset
    fail(hub, 429, "resolve", times=1)
    with pytest.warns(UserWarning, match="rate limit"):
        assert_read(StoreFiles(FILES), [(7, 100)])
    assert [int(pause) for pause in pauses] == [wait]


@pytest.mark.parametrize("fault", [503, 403, 404, "drop"])
def test_a_failing_cdn_neither_blames_the_store_nor_shows_a_signature(hub, fault):
    fail(hub, fault, "cdn", times=99)
    with pytest.raises(hgn.RemoteError, match=r"org/files/a b/big#\.bin: ") as raised:
        assert_read(StoreFiles(FILES), [(7, 100)])
    assert "Signature" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "token", "expected"),
    [
        (STORE, None, "or it is private.*hf auth login.*HF_TOKEN"),
        (STORE, LoopbackHub.stranger_token, "or it is private"),
        (STORE, "hf_dummyWrongToken", "access was refused.*hf auth login"),
        (f"{STORE}s", LoopbackHub.token, "no such repo"),
        (f"{STORE}@absent", LoopbackHub.token, "no such branch, tag or commit"),
        ("hf://datasets/org/gated", None, "Ask for access.*HF_TOKEN"),
        ("hf://datasets/org", None, "ORG/NAME"),
    ],
)
def test_a_repo_that_cannot_be_had(hub, url, token, expected):
    hub.create("org/gated", private=False, gated="manual")
    with hub.as_default(token):
        with pytest.raises(hgn.RemoteError, match=expected):
            hgn.open(url)
        assert len(hub.log) <= 2
        code, out, err = command("info", url)
    assert code == 1
    assert "dummy" not in out + err


def test_a_malformed_token_is_not_shown(hub):
    with pytest.raises(hgn.RemoteError) as raised:
        hgn.open(STORE, storage_options={"token": "dummy-secret\n"})
    assert "dummy" not in str(raised.value)


def test_storage_options_name_the_token_and_the_hub(hub, tmp_path):
    with LoopbackHub(tmp_path) as other, other.as_default(None):
        files = StoreFiles(FILES, {"token": hub.read_token, "endpoint": f"{hub.url}/"})
        assert_read(files, [(7, 100)])
        files.check(BIG)
    assert not other.log


def test_a_missing_package_names_the_extra(hub, monkeypatch):
    monkeypatch.delitem(sys.modules, "hograspnet_io.remote.hub_reads", raising=False)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "Install the `hub` extra" in command("info", STORE).err


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers_read_and_leave_the_parent_working(hub, store):
    loading = pytest.importorskip("torch.utils.data")
    remote, local = (hgn.open(at).select("depth").to_torch() for at in (STORE, store))
    remote[0]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    batches = loading.DataLoader(remote, 4, **options), loading.DataLoader(local, 4)
    for got, expected in zip(*batches, strict=True):
        np.testing.assert_array_equal(got["depth"], expected["depth"])
    np.testing.assert_array_equal(remote[len(local) - 1]["depth"], local[len(local) - 1]["depth"])
    assert kinds(hub)["api"] == 1


def test_writes_are_retried(hub):
    for fault in (503, "drop"):
        fail(hub, fault, "commit")
        write(hub.token, str(fault).encode())
        assert hub.repo("org/files").read("new") == str(fault).encode()


def test_a_dropped_request_is_retried_even_while_a_refusal_is_handled(hub):
    def attempt():
        try:
            hf.create_repo("org/files", repo_type="dataset", token=hub.token)
        except OSError:
            return hf.dataset_info("org/files").private

    drops = ["drop"]
    hub.fault = lambda request: drops.pop() if drops and request.method == "GET" else None
    assert faults.with_retries(FILES, attempt)


def test_refused_writes_are_explained(hub):
    with pytest.raises(hgn.RemoteError, match=r"refused \(HTTP 403: Forbidden.*write token"):
        write(hub.read_token)
    with pytest.raises(hgn.RemoteError, match=r'refused the request \(HTTP 400: "license" must'):
        write(hub.token, b"---\nlicense: mine\n---\n", "README.md")
    fail(hub, 403, "upload")
    with pytest.raises(hgn.RemoteError, match=r"refused \(HTTP 403") as raised:
        write(hub.token, DATA[:1000], "new.bin")
    assert "Signature" not in str(raised.value)


def test_a_refused_xet_upload_is_not_retried(hub):
    pytest.importorskip("hf_xet")
    hub.xet = True
    hub.fault = lambda request: 403 if "xet-write-token" in request.path else None
    with hub.as_default(), pytest.raises(hgn.RemoteError, match=r"refused \(HTTP 403") as raised:
        write(hub.token, DATA[:1000], "new.bin")
    assert "dummy" not in str(raised.value)
