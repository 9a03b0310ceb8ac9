"""How files enter and leave the loopback Hub: LFS, commits, `resolve` and the CDN."""

import base64
import hashlib
import hmac
import json
import re
import time
from fnmatch import fnmatch
from pathlib import PurePosixPath
from urllib.parse import quote

from support import hub_xet
from support.hub_access import downloadable, visible, writable
from support.hub_api import REPO
from support.hub_card import check_card
from support.hub_repos import is_large, large_blob
from support.hub_server import Refusal, Reply, Route

LFS = r"(?:/datasets)?/([^/]+/[^/]+)\.git/info/lfs/objects"


def preupload(hub, request, repo_id, revision):
    repo, asked = writable(hub, request, repo_id), request.json()
    tree = repo.at(revision).tree
    rules = repo.read(".gitignore", revision).decode() if ".gitignore" in tree else ""
    files = []
    for file in asked["files"]:
        path, mode = file["path"], "regular"
        if is_large(path, file["size"], base64.b64decode(file["sample"])):
            mode = "xet" if hub.xet is True else "lfs"
        is_ignored = path not in tree and _is_ignored(path, asked.get("gitIgnore", rules))
        files.append({"path": path, "uploadMode": mode, "shouldIgnore": is_ignored})
        if (blob := tree.get(path)) and mode == "xet":
            files[-1]["xetHash"] = blob.xet_hash
        elif blob:
            files[-1]["oid"] = blob.sha256 if blob.is_large else blob.oid
    return {"files": files}


def lfs_batch(hub, request, repo_id):
    writable(hub, request, repo_id)
    objects = request.json()["objects"]
    for item in objects:
        if not hub.blobs.has(item["oid"], item["size"]):
            item["actions"] = {
                "upload": {"href": _signed(hub, f"/uploads/{item['oid']}")},
                "verify": {"href": f"{hub.url}/datasets/{repo_id}.git/info/lfs/objects/verify"},
            }
    return {"transfer": "basic", "objects": objects}


def lfs_upload(hub, request, sha256):
    _check_signature(hub, request)
    if hashlib.sha256(request.body).hexdigest() != sha256:
        raise Refusal(400, "The SHA256 you specified did not match the calculated checksum.")
    request.file_bytes = hub.blobs.add(request.body, is_large=True).size
    return Reply(200, {"ETag": f'"{sha256}"'})


def lfs_verify(hub, request, repo_id):
    writable(hub, request, repo_id)
    if not hub.blobs.has(request.json()["oid"], request.json()["size"]):
        raise Refusal(404, "Object not found")
    return {}


def commit(hub, request, repo_id, branch):
    repo = writable(hub, request, repo_id)
    header, *changes = (json.loads(line) for line in request.body.splitlines())
    header = header["value"]
    with hub.lock:
        if branch not in repo.branches:
            raise Refusal(404, f"Invalid rev id: {branch}", "RevisionNotFound")
        if not repo.branches[branch].startswith(header.get("parentCommit", "")):
            raise Refusal(412, "A commit has happened since. Please refresh and try again.")
        pointers = [change["value"] for change in changes if change["key"] == "lfsFile"]
        from_xet = hub_xet.collect(hub, request, pointers) if hub.xet else {}
        tree = dict(repo.at(branch).tree)
        for change in changes:
            _apply(hub, request, tree, change["key"], change["value"], from_xet)
        sha = repo.commit(branch, tree, header["summary"], header.get("description", "")).sha
    url = f"{hub.url}/datasets/{repo_id}/commit/{sha}"
    return {"success": True, "commitOid": sha, "commitUrl": url}


def resolve(hub, request, repo_id, revision, path):
    # A gated repo shows its card to anyone.
    repo = (visible if path == "README.md" else downloadable)(hub, request, repo_id)
    found = repo.at(revision)
    headers = {"X-Repo-Commit": found.sha}
    if not (blob := found.tree.get(path)):
        raise Refusal(404, "Entry not found", "EntryNotFound", headers)
    if blob.is_large:
        headers |= {"X-Linked-ETag": f'"{blob.sha256}"', "X-Linked-Size": blob.size}
        return Reply(302, {**headers, "Location": _signed(hub, f"/files/{blob.sha256}")})
    if hub.redirects_small_files and not request.path.startswith("/api/"):
        target = f"/api/resolve-cache/datasets/{repo_id}/{found.sha}/{quote(path)}"
        return Reply(307, {**headers, "Location": target})
    return _file(request, hub.blobs.path(blob.sha256), {**headers, "ETag": f'"{blob.oid}"'})


def download(hub, request, sha256):
    _check_signature(hub, request)
    return _file(request, hub.blobs.path(sha256), {"ETag": f'"{sha256}"'})


def _apply(hub, request, tree, key, value, from_xet):
    path = value["path"]
    if key == "file":
        data = base64.b64decode(value["content"])
        if is_large(path, len(data), data[:512]):
            raise Refusal(400, f"Your push was rejected because {path} must be tracked by LFS")
        if path == "README.md":
            check_card(data.decode())
        tree[path] = hub.blobs.add(data, is_large=False)
        request.file_bytes += len(data)
    elif key == "lfsFile":
        tree[path] = from_xet.get(value["oid"]) or large_blob(value["oid"], value["size"])
        if not hub.blobs.has(tree[path].sha256, value["size"]):
            raise Refusal(400, f"An LFS pointer pointed to a file that does not exist: {path}")
    elif key == "deletedFile":
        if not tree.pop(path, None):
            raise Refusal(404, f"A file with this name doesn't exist: {path}", "EntryNotFound")
    elif key == "deletedFolder":
        if not (inside := [name for name in tree if name.startswith(path.rstrip("/") + "/")]):
            raise Refusal(404, f"A folder with this name doesn't exist: {path}", "EntryNotFound")
        for name in inside:
            del tree[name]
    else:
        raise Refusal(400, f"Unknown operation: {key}")


def _is_ignored(path, gitignore):
    """Follow the common forms of rule. The last one that matches decides."""
    file, verdict = PurePosixPath(path), False
    for line in gitignore.splitlines():
        rule = line.strip().removeprefix("!")
        places = [*file.parents[:-1], *([] if rule.endswith("/") else [file])]
        names = [str(place) if "/" in rule.rstrip("/") else place.name for place in places]
        if any(fnmatch(name, rule.strip("/")) for name in names):
            verdict = not line.startswith("!")
    return verdict


def _file(request, path, headers):
    size = path.stat().st_size
    headers = {**headers, "Accept-Ranges": "bytes"}
    if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers["Range"] or "")):
        return Reply(200, headers, range(size), path)
    first, last = asked.groups()
    span = range(size)[int(first) : int(last or size) + 1] if first else range(size)[-int(last) :]
    if not span:
        return Reply(416, {"Content-Range": f"bytes */{size}"})
    return Reply(
        206, {**headers, "Content-Range": f"bytes {span[0]}-{span[-1]}/{size}"}, span, path
    )


def _signature(hub, path, expires):
    return hmac.digest(b"%d" % hub.signing_key, f"{path} {expires}".encode(), "sha256").hex()


def _signed(hub, path):
    expires = int(time.time() + hub.link_lifetime)
    return f"{hub.cdn_url}{path}?Expires={expires}&Signature={_signature(hub, path, expires)}"


def _check_signature(hub, request):
    expires = int(request.query.get("Expires", [0])[0])
    is_ours = request.query.get("Signature") == [_signature(hub, request.path, expires)]
    if not is_ours or time.time() > expires:
        raise Refusal(403, "Access denied")


ROUTES = [
    Route("POST", REPO + "/preupload/([^/]+)", preupload),
    Route("GET", REPO + "/xet-write-token/([^/]+)", hub_xet.write_token),
    Route("POST", LFS + "/batch", lfs_batch),
    Route("POST", LFS + "/verify", lfs_verify),
    Route("POST", REPO + "/commit/([^/]+)", commit, "commit"),
    Route("GET HEAD", "(?:/datasets)?/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", resolve, "resolve"),
    Route("GET HEAD", "/api/resolve-cache/datasets/([^/]+/[^/]+)/([^/]+)/(.+)", resolve, "resolve"),
]
CDN_ROUTES = [
    Route("GET HEAD", "/files/([0-9a-f]{64})", download, "cdn"),
    Route("PUT", "/uploads/([0-9a-f]{64})", lfs_upload, "upload"),
]
