"""The real clients against the loopback Hub, on which the other Hub tests rely."""

import io
import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hub import LoopbackHub

hf = pytest.importorskip("huggingface_hub", reason="huggingface_hub is in the hub extra")
errors = pytest.importorskip("huggingface_hub.errors")

pytestmark = pytest.mark.filterwarnings("ignore:Use .content=:DeprecationWarning")

REPO = {"repo_id": "org/name", "repo_type": "dataset"}
DATA = random.Random(0).randbytes(300_000)
CARD = b"""---
license: other
license_name: own-terms
configs:
- config_name: default
  data_files:
  - split: train
    path: data/*.parquet
---
"""


@pytest.fixture
def hub(tmp_path, request):
    xet = getattr(request, "param", False)
    with LoopbackHub(tmp_path / "hub", xet) as hub, hub.as_default():
        yield hub
    assert not hub.cdn_saw_token


def commit(*operations, **options):
    return hf.create_commit(**REPO, operations=operations, commit_message="Change", **options)


def refusal(function, *arguments, **options):
    with pytest.raises(errors.HfHubHTTPError) as raised:
        function(*arguments, **options)
    return raised.value.response.status_code, type(raised.value).__name__


@pytest.mark.parametrize("hub", [False, True, "v1"], indirect=True)
def test_uploads_arrive_whole(hub, tmp_path):
    files = {"a.txt": b"text", "deep/er/b.bin": DATA, "c.bin": DATA[::-1], "empty.bin": b""}
    for path, data in {**files, "left.out": b"x"}.items():
        (tmp_path / "up" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "up" / path).write_bytes(data)
    hf.create_repo(**REPO, private=True)
    hub.put("org/name", {".gitignore": b"*.out\n"})
    hf.upload_folder(**REPO, folder_path=tmp_path / "up")
    repo = hub.repo("org/name")
    assert {path: repo.read(path) for path in repo.files() if path[0] != "."} == files
    assert hub.bytes_received == 2 * len(DATA) + 4

    (scratch := tmp_path / "scratch").write_bytes(DATA + b"more")
    addition = hf.CommitOperationAdd("later.bin", scratch)
    hf.preupload_lfs_files(**REPO, additions=[addition])
    scratch.unlink()
    sha = commit(addition).oid
    assert Path(hf.hf_hub_download(**REPO, filename="later.bin")).read_bytes() == DATA + b"more"
    assert commit(hf.CommitOperationAdd("c.bin", DATA[::-1])).oid == sha


def test_commits_are_atomic_and_history_is_kept(hub):
    repo = hub.create("org/name", files={"a": b"1", "folder/b": b"2"})
    first = hf.repo_info(**REPO).sha
    hf.create_tag(**REPO, tag="v1")
    add, delete = hf.CommitOperationAdd, hf.CommitOperationDelete
    assert refusal(commit, add("c", b"3"), delete("absent")) == (404, "RemoteEntryNotFoundError")
    commit(add("a", b"4"), delete("folder/"), parent_commit=first)
    assert refusal(commit, delete("absent"), parent_commit=first)[0] == 412
    assert refusal(hf.create_tag, **REPO, tag="v1")[0] == refusal(hf.create_repo, **REPO)[0] == 409
    assert [*repo.files()] == [".gitattributes", "a"]
    assert (repo.read("a"), repo.read("a", "v1")) == (b"4", b"1")
    assert [tag.target_commit for tag in hf.list_repo_refs(**REPO).tags] == [first]
    assert len(hf.list_repo_commits(**REPO)) == 3
    with pytest.raises(ValueError, match="license_name"):
        commit(add("README.md", CARD.replace(b"own-terms", b"Own Terms")))


def test_listings_come_in_pages_and_files_in_ranges(hub):
    hub.create("org/name", files={f"a b/{n}.bin": DATA for n in range(5)})
    hub.page_size = 2
    assert len([*hf.list_repo_tree(**REPO, path_in_repo="a b")]) == 5
    assert len(hub.log) == 3
    assert [file.size for file in hf.get_paths_info(**REPO, paths=["a b/1.bin", "x"])] == [300_000]
    with hf.HfFileSystem().open("datasets/org/name/a b/3.bin", cache_type="none") as file:
        file.seek(1000)
        assert file.read(50) == DATA[1000:1050]
    assert hub.bytes_served == 50


def test_access(hub):
    repo = hub.create("org/name", files={"a": b"1"})
    assert hf.whoami(hub.read_token)["auth"]["accessToken"]["role"] == "read"
    assert refusal(commit, hf.CommitOperationAdd("b", b"2"), token=hub.read_token)[0] == 403
    assert refusal(hf.repo_info, **REPO, token=False) == (401, "RepositoryNotFoundError")
    assert refusal(hf.repo_info, **REPO, token=hub.stranger_token)[0] == 404
    hf.update_repo_settings(**REPO, private=False, gated="manual")
    assert (repo.private, hf.repo_info(**REPO, token=False).gated) == (False, "manual")
    assert refusal(hf.hf_hub_download, **REPO, filename="a", token=False) == (401, "GatedRepoError")


def test_a_commit_lands_when_only_its_reply_is_lost(hub):
    repo = hub.create("org/name")
    for fault, commits in (("drop", 1), ("lose_reply", 2)):
        hub.fault = lambda request, fault=fault: fault if request.kind == "commit" else None
        with pytest.raises(Exception, match="disconnected"):
            commit(hf.CommitOperationAdd("a", b"1"))
        assert len(repo.commits) == commits


def test_datasets_loads_in_a_process_without_us(hub):
    pytest.importorskip("datasets")
    pq.write_table(pa.table({"n": [1, 2, 3]}), parquet := io.BytesIO())
    hub.create("org/name", files={"README.md": CARD, "data/0.parquet": parquet.getvalue()})
    code = """
import sys, datasets
for streaming in (True, False):
    print([row["n"] for row in datasets.load_dataset(sys.argv[1], streaming=streaming)["train"]])
import hograspnet_io
"""
    result = hub.python(code, "org/name", token=hub.read_token, without_us=True)
    assert result.stdout == "[1, 2, 3]\n" * 2, result.stderr
    assert "ModuleNotFoundError" in result.stderr
    datasets = sys.modules["datasets"]
    with hub.as_default():
        assert datasets.load_dataset("org/name", split="train")["n"] == [1, 2, 3]


def test_other_hosts_are_refused(hub):
    # Only the event is raised, so nothing is looked up even if the guard is broken.
    event = "socket.getaddrinfo", "elsewhere.invalid", 443
    assert "tried to reach" in hub.python(f"import sys; sys.audit(*{event})").stderr
    with pytest.raises(AssertionError, match="tried to reach"), hub.as_default():
        sys.audit(*event)
