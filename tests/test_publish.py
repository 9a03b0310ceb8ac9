"""`hgn publish`, against a loopback Hub and the unmodified clients."""

import io
import json
import random
import signal
import subprocess
import threading
import time
from collections import Counter

import msgspec
import pyarrow.parquet as pq
import pytest

import hograspnet_io
from hgn_converters import convert
from hograspnet_io import HgnError
from hograspnet_io.hub import publish
from hograspnet_io.store.writer import StoreWriter
from support import toy_dataset as toy
from support.command import HGN, hgn
from support.exports import REPO, URL, header_of, sorted_keys, streamed_keys
from support.hub import LoopbackHub
from support.hub_clients import neutral_environment
from support.stores import public_content

MAIN = "from hograspnet_io.cli import main; main()"
FEW = ("--fields", "depth", "--stream", "crop", "--workers", 1)


@pytest.fixture
def small(tmp_path):
    return toy.make_store(tmp_path / "small")


@pytest.fixture
def restricted(small):
    with StoreWriter(small) as writer:

        def restrict(manifest):
            terms = {"licence": "Research only.", "redistributable": False}
            return msgspec.structs.replace(
                manifest, dataset=msgspec.structs.replace(manifest.dataset, **terms)
            )

        writer.commit(restrict)
    return small


def uploads(hub):
    return [entry.path for entry in hub.log if entry.kind == "upload" and entry.status == 200]


def listed_by_index(repo):
    files = json.loads(repo.read("hgn.json"))["files"]
    return {each["path"] for each in files} | {".gitattributes", "README.md", "hgn.json"}


def test_a_new_repository_is_private_tagged_and_loads(hub, store):
    result = hgn("publish", store, REPO, *FEW)
    assert "Visibility: private. Tag: v1." in result.out, result
    repo = hub.repo(REPO)
    assert repo.private
    assert repo.tags == {"v1": repo.commits[-1].sha}
    assert repo.files().keys() == listed_by_index(repo)
    ds = hograspnet_io.open(store)
    assert streamed_keys(REPO, "s1", "test", token=hub.read_token) == sorted_keys(
        ds.split("s1", "test")
    )
    code = f"import datasets; datasets.load_dataset('{REPO}', streaming=True)"
    assert "DatasetNotFoundError" in hub.python(code, token=hub.stranger_token).stderr


@pytest.mark.parametrize("xet", [True, "v1"])
def test_through_xet(xet, small, tmp_path):
    with LoopbackHub(tmp_path / "hub", xet=xet) as hub:
        for expected in ("Sent", "No file is new"):
            done = hub.python(MAIN, "publish", small, REPO, "--zarr", "--workers", 2)
            assert expected in done.stdout, done.stderr
        assert not uploads(hub)
        with hub.as_default():
            convert(URL, tmp_path / "back", workers=1)
    assert public_content(tmp_path / "back") == public_content(small)


def test_an_unchanged_store_sends_nothing(hub, small):
    publish(small, REPO, workers=1, zarr=True)
    commits = len(hub.repo(REPO).commits)
    hub.log.clear()
    report = publish(small, f"https://huggingface.co/datasets/{REPO}/", workers=1, zarr=True)
    assert (report.sent, report.tag, hub.bytes_received) == ([], "v1", 0)
    assert len(hub.repo(REPO).commits) == commits


def test_a_new_subject_sends_only_its_own_files(hub, tmp_path):
    store = toy.make_store(tmp_path / "store", toy.KEYS[:6])
    publish(store, REPO, workers=1)
    toy.make_store(tmp_path / "store")
    report = publish(store, REPO, workers=1)
    assert report.tag == "v2"
    assert not [path for path in report.sent if "/p2-" in path]
    assert streamed_keys(REPO) == sorted(toy.KEYS)
    assert streamed_keys(REPO, revision="v1") == sorted(toy.KEYS[:6])


def test_every_commit_holds_one_whole_version(hub, small, monkeypatch):
    for module in ("transfer", "update"):
        monkeypatch.setattr(f"hograspnet_io.hub.{module}.COMMIT_FILES", 6)
    publish(small, REPO, workers=1, where="subject=p2")
    publish(small, REPO, workers=1, where="frame=9-10")
    states = []
    for commit in hub.repo(REPO).commits[1:]:
        try:
            states.append(streamed_keys(REPO, "tasks", "train", revision=commit.sha))
        except FileNotFoundError:
            states.append(None)
    first = sorted(key for key in toy.KEYS[:6] if "lift" in key)
    second = sorted(key for key in toy.KEYS if "lift" in key and not key.endswith("8"))
    counts = [states.count(each) for each in (None, first, second)]
    assert min(counts) > 1
    assert states == [None] * counts[0] + [first] * counts[1] + [second] * counts[2]
    assert hub.repo(REPO).files().keys() == listed_by_index(hub.repo(REPO))


def test_kills_at_random_moments(hub, store, tmp_path):
    """Each run is killed during a request, which the Hub may or may not have acted on."""
    ds, moments = hograspnet_io.open(store), random.Random(0)
    assert hgn("publish", store, REPO, "--where", "subject=1", "--fields", "joints_3d").code == 0
    scratch = tmp_path / "scratch"
    command = [HGN, "publish", store, REPO, "--stream", "crop", "--workers", "2", "--quiet"]
    command += ["--file-size", "300kB", "--scratch", scratch, "--scratch-size", "8MB"]
    environment = neutral_environment() | hub.environment()
    hub.log.clear()
    versions, kills = [sorted_keys(ds.where(subject=1)), sorted_keys(ds)], 0
    while True:
        job = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        left = [moments.randint(1, 25)]

        def kill(request, job=job, left=left):
            is_step = request.kind in ("upload", "commit") or "/tag/" in request.path
            left[0] -= is_step * (1 if request.kind == "upload" else 12)
            if is_step and left[0] <= 0:
                job.kill()
                return moments.choice([None, "drop"])
            return None

        hub.fault = kill
        code, hub.fault = job.wait(), None
        assert code in (0, -signal.SIGKILL)
        keys = streamed_keys(REPO)
        assert keys in versions
        versions = versions[versions.index(keys) :]
        if code == 0:
            break
        kills += 1
    repo = hub.repo(REPO)
    assert kills >= 5
    assert streamed_keys(REPO, "unsplit") == sorted_keys(ds)
    assert (sorted(repo.tags), repo.files().keys()) == (["v1", "v2"], listed_by_index(repo))
    assert max(Counter(uploads(hub)).values()) == 1
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_faults_on_the_way(seed, hub, small, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time", _NoSleep())
    monkeypatch.setattr("hograspnet_io.remote.faults.time", _NoSleep())
    draws, seen = random.Random(seed), Counter()

    def fault(request):
        kind = draws.choice([429, 500, 502, 503, "drop", "lose_reply", "cut"])
        if draws.random() < (0.5 if request.kind == "commit" else 0.15):
            seen[kind] += 1
            return kind
        return None

    monkeypatch.setenv("HGN_RETRIES", "30")
    hub.fault = fault
    publish(small, REPO, workers=1, where="frame=8", zarr=False)
    assert publish(small, REPO, workers=1).tag == "v2"
    convert(URL, tmp_path / "back", workers=1)
    assert len(seen) >= 6
    assert public_content(tmp_path / "back") == public_content(small)
    assert hub.repo(REPO).files().keys() == listed_by_index(hub.repo(REPO))


class _NoSleep:
    def __getattr__(self, name):
        return (lambda seconds: None) if name == "sleep" else getattr(time, name)


def test_scratch_stays_within_its_budget(hub, store, tmp_path):
    sizes, done = [0], threading.Event()

    def watch():
        while not done.wait(0.002):
            try:
                sizes.append(sum(p.stat().st_size for p in tmp_path.rglob("*") if p.is_file()))
            except FileNotFoundError:
                continue

    hub.latency = 0.005
    (watcher := threading.Thread(target=watch)).start()
    try:
        options = {"file_bytes": 300_000, "scratch_bytes": 3_000_000, "streams": "crop"}
        report = publish(store, REPO, scratch=tmp_path, workers=2, **options)
    finally:
        done.set()
        watcher.join()
    assert 300_000 < max(sizes) <= 3_000_000 < sum(report.files.values()) / 2
    assert "--scratch-size" in hgn("publish", store, REPO, "--scratch-size", "100kB").err


def test_a_dry_run_tells_and_changes_nothing(hub, store):
    result = hgn("publish", store, REPO, "--dry-run")
    assert {entry.method for entry in hub.log} == {"GET"}
    assert "of a free account's 100 GB" in result.out
    assert "Visibility: private." in result.out
    estimate, real = (publish(store, REPO, dry_run=dry, workers=2) for dry in (True, False))
    assert all(path in result.out for path in real.sent)
    assert sum(estimate.files.values()) == pytest.approx(sum(real.files.values()), rel=0.3)
    assert "Would send 0 files" in hgn("publish", store, REPO, "--dry-run").out
    full = [path for path in real.files if path.startswith("images/full")]
    fewer = publish(store, REPO, dry_run=True, streams="crop")
    assert set(full) <= fewer.deleted.keys() < real.files.keys()
    assert f"Would delete {len(fewer.deleted)} files" in str(fewer)


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    ("existing", "options"),
    [(None, ["--public"]), ({"private": False}, []), ({"private": False, "gated": "manual"}, [])],
)
def test_a_restricted_dataset_stays_out_of_public(existing, options, dry_run, hub, restricted):
    if existing:
        hub.create(REPO, **existing)
    result = hgn("publish", restricted, REPO, *options, *dry_run)
    assert (result.code, "--have-permission" in result.err) == (1, True)
    assert {entry.method for entry in hub.log} == {"GET"}
    assert (
        "Visibility: public" in hgn("publish", restricted, REPO, *options, "--have-permission").out
    )
    assert not hub.repo(REPO).private


def test_visibility_is_never_changed(hub, restricted):
    publish(restricted, REPO, workers=1)
    header = header_of(hub.repo(REPO).read("README.md").decode())
    assert (header["license"], header["license_link"]) == ("other", "LICENSE")
    assert b"Research only." in hub.repo(REPO).read("LICENSE")
    with pytest.raises(HgnError, match="earlier versions"):
        publish(restricted, REPO, public=True, have_permission=True)
    assert hub.repo(REPO).private


def test_a_public_repository_made_meanwhile_is_noticed(hub, restricted):
    def race(request):
        if request.path.endswith("/repos/create"):
            hub.create(REPO, private=False)

    hub.fault = race
    with pytest.raises(HgnError, match="is public"):
        publish(restricted, REPO, workers=1)
    assert list(hub.repo(REPO).files()) == [".gitattributes"]


def test_people_and_paths_stay_out(hub, capture, own_store, tmp_path):
    (tmp_path / "keys.txt").write_text(hograspnet_io.open(own_store)[0]["key"])
    assert hgn("split", own_store, "mine", "--keys", f"test={tmp_path}/keys.txt").code == 0
    publish(own_store, REPO, zarr=True, where="subject=74", workers=2)
    repo = hub.repo(REPO)
    assert not [path for path in repo.files() if "context" in path or "S01" in path]
    for path in repo.files():
        data = repo.read(path)
        if path.endswith(".parquet") and not path.startswith("images"):
            data = str(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
            assert b"_S01_" not in data, path
        assert str(tmp_path.parent).encode() not in data, path
        assert b"keys.txt" not in data, path
    (person,) = hograspnet_io.open(URL).subjects.to_pylist()
    assert set(person.values()) == {"S74", None}
    publish(own_store, REPO, zarr=True, where="subject=74", personal=True, workers=1)
    assert (
        hograspnet_io.open(URL).subjects.to_pylist()
        == hograspnet_io.open(own_store).subjects.to_pylist()[-1:]
    )


def test_the_store_itself_opens_on_the_hub(hub, small, tmp_path):
    assert hgn("split", small, "mine", "--ratios", "2,1,1").code == 0
    publish(small, REPO, zarr=True, workers=1)
    assert public_content(URL) == public_content(small)
    assert hgn("verify", URL, "--workers", 1).code == 0
    publish(small, REPO, workers=1)
    assert not [path for path in hub.repo(REPO).files() if path.startswith(("parts/", "manifest"))]
    assert public_content(f"{URL}@v1") == public_content(small)


def test_what_others_wrote_is_kept(hub, small):
    card = "\ufeff---\r\nlicense: mit\r\nextra_gated_prompt: Ask us\r\n---\r\nOur lab's copy.\r\n"
    theirs = {
        "notes.txt": b"n",
        "LICENSE": b"l",
        "labels/mine.parquet": b"p",
        "hgn-pending/x": b"x",
    }
    hub.create(REPO, files={"README.md": card.encode(), **theirs})
    publish(small, REPO, workers=1, where="frame=8")
    repo = hub.repo(REPO)
    hub.put(REPO, {"README.md": repo.read("README.md") + b"\nThanks to all.\n"})
    publish(small, REPO, workers=1)
    card = repo.read("README.md").decode()
    assert [card.count(text) for text in ("Our lab's copy.", "Thanks to all.", "## Fields")] == [
        1,
        1,
        1,
    ]
    assert (header_of(card)["extra_gated_prompt"], header_of(card)["license"]) == (
        "Ask us",
        "cc0-1.0",
    )
    assert {path: repo.read(path) for path in theirs} == theirs


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README.md": b"---\nconfigs:\n- config_name: a\n---\n"}, "another dataset"),
        ({"README.md": b"---\n[\n---\n"}, "cannot be read as a card"),
        ({"manifest.json": b"{}"}, "did not write this"),
        ({"hgn.json": b"{}"}, "not an index"),
        ({"hgn.json": b'{"format_version": 2}'}, "Upgrade"),
    ],
)
def test_what_would_be_overwritten_is_refused(files, message, hub, small):
    commits = len(hub.create(REPO, files=files).commits)
    assert message in hgn("publish", small, REPO, "--zarr").err
    assert len(hub.repo(REPO).commits) == commits


def test_files_that_the_hub_ignores_stop_the_version(hub, small):
    hub.create(REPO, files={".gitignore": b"*.parquet\n"})
    assert ".gitignore" in hgn("publish", small, REPO, "--workers", 1).err
    assert "hgn.json" not in hub.repo(REPO).files()


def test_another_version_that_arrives_meanwhile_is_left(hub, small):
    def interrupt(request):
        if request.kind == "upload" and not done:
            done.append(True)
            assert hub.python(MAIN, "publish", small, REPO, "--where", "frame=8").returncode == 0

    done, hub.fault = [], interrupt
    with pytest.raises(HgnError, match="another version arrived"):
        publish(small, REPO, workers=1)
    assert streamed_keys(REPO) == sorted(key for key in toy.KEYS if key.endswith("8"))


def test_a_tag_never_moves(hub, small):
    for _ in range(2):
        assert publish(small, REPO, tag="paper-1.0", workers=1).tag == "paper-1.0"
    commits = len(hub.repo(REPO).commits)
    assert (
        "another tag" in hgn("publish", small, REPO, "--tag", "paper-1.0", "--where", "frame=8").err
    )
    assert "cannot name a tag" in hgn("publish", small, REPO, "--tag", "a b").err
    assert len(hub.repo(REPO).commits) == commits


@pytest.mark.parametrize("who", ["read_token", "stranger_token", None])
def test_no_right_to_write_is_one_clear_error_with_no_token(who, hub, small):
    hub.create(REPO)
    done = hub.python(MAIN, "publish", small, REPO, token=who and getattr(hub, who))
    assert done.returncode == 1
    assert "hf auth login" in done.stderr
    assert not any(text in done.stdout + done.stderr for text in ("hf_dummy", "Traceback"))


def test_warnings_hold_no_signed_address(hub, small, caplog, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time", _NoSleep())
    monkeypatch.setattr(
        "logging.Logger.callHandlers", lambda self, record: caplog.handler.handle(record)
    )
    failures = iter([503])
    hub.fault = lambda request: next(failures, None) if request.kind == "upload" else None
    publish(small, REPO, workers=1)
    assert "503" in caplog.text
    assert "?" not in caplog.text


@pytest.mark.parametrize("name", ["hands", "a/b/c", "lab/", "lab/my hands", ""])
def test_a_wrong_name(name, hub, small):
    assert "ORG/NAME" in hgn("publish", small, name).err
    assert not hub.log
