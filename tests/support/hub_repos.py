"""What the loopback Hub holds: blobs on disk, and the history of each repo."""

import hashlib
import os
import tempfile
from fnmatch import fnmatch
from typing import NamedTuple

from support.hub_server import Refusal

MAX_REGULAR_FILE = 10 << 20
LFS_PATTERNS = [
    f"*.{suffix}"
    for group in (
        "7z bz2 gz lz4 rar tar tar.* tgz xz zip zst",
        "arrow bin ckpt h5 mds msgpack npy npz onnx parquet pickle pkl pt pth safetensors",
        "bmp gif jpeg jpg png tiff webp flac mp3 mp4 ogg raw wav webm",
    )
    for suffix in group.split()
]


def is_large(path, size, sample):
    """Whether a file is kept outside git."""
    by_name = any(fnmatch(path, pattern) for pattern in LFS_PATTERNS)
    return size > 0 and (by_name or size > MAX_REGULAR_FILE or b"\0" in sample)


def git_oid(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


class Blob(NamedTuple):
    sha256: str
    size: int
    oid: str
    is_large: bool
    xet_hash: str | None = None


def large_blob(sha256, size, xet_hash=None):
    return Blob(sha256, size, git_oid(f"{sha256} {size}".encode()), True, xet_hash)


class Blobs:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, sha256):
        return self.folder / sha256

    def has(self, sha256, size):
        return self.path(sha256).is_file() and self.path(sha256).stat().st_size == size

    def add(self, data, is_large):
        sha256 = hashlib.sha256(data).hexdigest()
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(data)
        os.replace(file.name, self.path(sha256))
        if is_large:
            return large_blob(sha256, len(data))
        return Blob(sha256, len(data), git_oid(data), False)


class Commit(NamedTuple):
    sha: str
    parent: str | None
    title: str
    description: str
    tree: dict[str, Blob]


class Repo:
    """Like a new repo on the Hub, it starts with one commit, of `.gitattributes`."""

    def __init__(self, blobs, private, gated=False):
        self.private = private
        self.gated = gated
        self.commits = []
        self.branches = {}
        self.tags = {}
        self._blobs = blobs
        rules = "".join(f"{name} filter=lfs diff=lfs merge=lfs -text\n" for name in LFS_PATTERNS)
        self.commit("main", {".gitattributes": blobs.add(rules.encode(), False)}, "initial commit")

    def at(self, revision):
        sha = self.branches.get(revision) or self.tags.get(revision) or revision
        for commit in reversed(self.commits):
            if len(sha) >= 5 and commit.sha.startswith(sha):
                return commit
        raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")

    def commit(self, branch, tree, title, description=""):
        sha = os.urandom(20).hex()
        self.commits.append(Commit(sha, self.branches.get(branch), title, description, tree))
        self.branches[branch] = sha
        return self.commits[-1]

    def files(self, revision="main"):
        return {path: blob.size for path, blob in sorted(self.at(revision).tree.items())}

    def read(self, path, revision="main"):
        return self._blobs.path(self.at(revision).tree[path].sha256).read_bytes()
