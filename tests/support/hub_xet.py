"""Xet uploads to the loopback Hub: `hf_xet` fills a folder, and reads it back for a commit."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.hub_access import writable
from support.hub_server import json_reply

_RECORD = struct.Struct("<4QII8x")
_HAS_VERIFICATION, _HAS_SHA256 = 1 << 31, 1 << 30
_DOWNLOAD = """
import sys, hf_xet
folder, *hashes = sys.argv[1:]
with hf_xet.XetSession().new_file_download_group(endpoint=f"local://{folder}") as group:
    for xet_hash in hashes:
        group.start_download_file(hf_xet.XetFileInfo(xet_hash), f"{folder}/{xet_hash}")
"""


def write_token(hub, request, repo_id, revision):
    writable(hub, request, repo_id).at(revision)
    # A new folder each time, for a client keeps its folder locked until it exits.
    url = f"local://{tempfile.mkdtemp(prefix='cas-', dir=hub.folder)}"
    token, expiry = "dummy-xet-token", int(time.time()) + 86400
    headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": token, "X-Xet-Token-Expiration": expiry}
    return json_reply({"casUrl": url, "accessToken": token, "exp": expiry}, headers=headers)


def collect(hub, request, pointers):
    """Make blobs of those of a commit's large files that were uploaded. Return them by oid."""
    uploaded = {}
    for shard in hub.folder.glob("cas-*/xet/xorbs/shards/*.mdb"):
        for xet_hash, sha256 in _files_in(shard.read_bytes()):
            uploaded[xet_hash] = uploaded[sha256] = xet_hash, shard.parents[3]
    wanted = {item["oid"]: uploaded[item["oid"]] for item in pointers if item["oid"] in uploaded}
    blobs = {}
    for folder in {folder for _, folder in wanted.values()}:
        blobs |= _extract(hub, folder, {name for name, at in wanted.values() if at == folder})
    request.file_bytes += sum(blob.size for blob in blobs.values())
    return {oid: blobs[xet_hash] for oid, (xet_hash, _) in wanted.items()}


def _extract(hub, folder, hashes):
    with tempfile.TemporaryDirectory(dir=hub.folder) as copy:
        shutil.copytree(folder, copy, copy_function=_copy_unlocked, dirs_exist_ok=True)
        # In another process, so that hf_xet takes this hub's settings and starts no threads here.
        command = [sys.executable, "-c", _DOWNLOAD, copy, *hashes]
        subprocess.run(command, env=hub.environment(None), check=True, timeout=600)
        return {
            name: hub.blobs.add(Path(copy, name).read_bytes(), True)._replace(xet_hash=name)
            for name in hashes
        }


def _copy_unlocked(source, target):
    """A link to the folder's database would share the client's lock on it."""
    (shutil.copyfile if source.endswith(".redb") else os.link)(source, target)


def _files_in(shard):
    """Yield each file's Xet hash and SHA-256, if any. They follow the shard's header."""

    def record(number):
        *words, flags, count = _RECORD.unpack_from(shard, number * _RECORD.size)
        return "".join(f"{word:016x}" for word in words), flags, count

    number = 1
    while (header := record(number))[0] != "f" * 64:
        xet_hash, flags, terms = header
        number += 1 + terms * (2 if flags & _HAS_VERIFICATION else 1)
        yield xet_hash, record(number)[0] if flags & _HAS_SHA256 else None
        number += bool(flags & _HAS_SHA256)
