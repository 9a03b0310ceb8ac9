"""The loopback Hub's answers about repos, their history and their files."""

from pathlib import PurePosixPath
from urllib.parse import parse_qs, quote, urlencode

from support.hub_access import OWNER, downloadable, require_writer, role_of, visible, writable
from support.hub_card import check_card
from support.hub_repos import git_oid
from support.hub_server import Refusal, Route, json_reply

REPO = "/api/(?:datasets|models)/([^/]+/[^/]+)"
DATE = "2025-01-01T00:00:00.000Z"


def whoami(hub, request):
    if not (role := role_of(hub, request)):
        raise Refusal(401, "Invalid username or password.")
    name, role = ("stranger", "write") if role == "stranger" else (OWNER, role)
    token = {"displayName": "dummy", "role": role}
    auth = {"type": "access_token", "accessToken": token}
    return {"type": "user", "name": name, "orgs": [], "auth": auth}


def create(hub, request):
    require_writer(hub, request)
    asked = request.json()
    if asked.get("type") not in ("dataset", "model", None):
        raise Refusal(400, "This hub holds only datasets and models")
    repo_id = f"{asked.get('organization') or OWNER}/{asked['name']}"
    url = f"{hub.url}{'/datasets' * (asked.get('type') == 'dataset')}/{repo_id}"
    with hub.lock:
        if repo_id in hub.repos:
            raise Refusal(409, f"You already created this dataset repo: {repo_id}", url=url)
        hub.create(repo_id, private=asked.get("visibility") == "private")
    return {"url": url, "name": repo_id}


def validate_yaml(hub, request):
    check_card(request.json()["content"])
    return {"errors": [], "warnings": []}


def info(hub, request, repo_id, revision):
    repo = visible(hub, request, repo_id)
    commit = repo.at(revision or "main")
    facts = {"id": repo_id, "sha": commit.sha, "private": repo.private, "gated": repo.gated}
    if "expand" in request.query:
        asked = {"id", *request.query["expand"]}
        facts = {name: value for name, value in facts.items() if name in asked}
        if "siblings" not in asked:
            return facts
    siblings = []
    for path, blob in sorted(commit.tree.items()):
        siblings.append({"rfilename": path})
        if _flag(request, "blobs"):
            siblings[-1] |= {"size": blob.size, "blobId": blob.oid, **_lfs(hub, blob, "sha256")}
    return {**facts, "siblings": siblings}


def auth_check(hub, request, repo_id, to_write):
    (writable if to_write else downloadable)(hub, request, repo_id)
    return {}


def settings(hub, request, repo_id):
    repo, asked = writable(hub, request, repo_id), request.json()
    repo.gated = asked.get("gated", repo.gated)
    if "visibility" in asked:
        repo.private = asked["visibility"] == "private"
    return asked


def refs(hub, request, repo_id):
    def listed(kind, targets):
        return [
            {"name": name, "ref": f"refs/{kind}/{name}", "targetCommit": sha}
            for name, sha in targets.items()
        ]

    repo = visible(hub, request, repo_id)
    branches, tags = listed("heads", repo.branches), listed("tags", repo.tags)
    return {"branches": branches, "tags": tags, "converts": [], "pullRequests": []}


def create_tag(hub, request, repo_id, revision):
    repo = writable(hub, request, repo_id)
    return _add_ref(hub, repo.tags, request.json()["tag"], repo.at(revision).sha)


def delete_tag(hub, request, repo_id, name):
    if not writable(hub, request, repo_id).tags.pop(name, None):
        raise Refusal(404, f"Invalid rev id: {name}", "RevisionNotFound")
    return {}


def create_branch(hub, request, repo_id, name):
    repo = writable(hub, request, repo_id)
    start = repo.at(request.json().get("startingPoint", "main"))
    return _add_ref(hub, repo.branches, name, start.sha)


def history(hub, request, repo_id, revision):
    repo = visible(hub, request, repo_id)
    commits = [repo.at(revision)]
    while commits[-1].parent:
        commits.append(repo.at(commits[-1].parent))
    common = {"authors": [{"user": OWNER}], "date": DATE}
    entries = [{"id": c.sha, "title": c.title, "message": c.description, **common} for c in commits]
    return _page(hub, request, entries, f"{repo_id}/commits/{commits[0].sha}")


def tree(hub, request, repo_id, revision, folder):
    commit = visible(hub, request, repo_id).at(revision)
    prefix = f"{folder.strip('/')}/".lstrip("/")
    entries = [
        entry
        for path, entry in _entries(hub, commit).items()
        if path.startswith(prefix)
        and (_flag(request, "recursive") or "/" not in path.removeprefix(prefix))
    ]
    if prefix and not entries:
        raise Refusal(404, f'{folder} does not exist on "{revision}"', "EntryNotFound")
    address = f"{repo_id}/tree/{commit.sha}/{quote(folder, safe='')}".rstrip("/")
    return _page(hub, request, entries, address)


def paths_info(hub, request, repo_id, revision):
    entries = _entries(hub, visible(hub, request, repo_id).at(revision))
    paths = parse_qs(request.body.decode()).get("paths", [])
    return [entries[path] for path in paths if path in entries]


def _add_ref(hub, targets, name, sha):
    with hub.lock:
        if name in targets:
            raise Refusal(409, f"Reference already exists: {name}")
        targets[name] = sha
    return {}


def _entries(hub, commit):
    """Describe every folder, and then every file."""
    folders = {str(up) for path in commit.tree for up in PurePosixPath(path).parents} - {"."}
    entries = {
        path: {"type": "directory", "path": path, "oid": git_oid(path.encode()), "size": 0}
        for path in sorted(folders)
    }
    for path, blob in sorted(commit.tree.items()):
        facts = {"type": "file", "path": path, "oid": blob.oid, "size": blob.size}
        entries[path] = facts | _lfs(hub, blob, "oid")
    return entries


def _lfs(hub, blob, sha256_key):
    facts = {"xetHash": blob.xet_hash} if blob.xet_hash else {}
    # A Xet V2 repo knows no SHA-256.
    if blob.is_large and hub.xet is not True:
        facts["lfs"] = {sha256_key: blob.sha256, "size": blob.size, "pointerSize": 131}
    return facts


def _flag(request, name):
    return request.query.get(name, [""])[0].lower() in ("true", "1")


def _page(hub, request, entries, address):
    start = int(request.query.get("cursor", [0])[0])
    end = start + hub.page_size
    query = urlencode({**request.query, "cursor": end}, doseq=True)
    link = {"Link": f'<{hub.url}/api/datasets/{address}?{query}>; rel="next"'}
    return json_reply(entries[start:end], headers=link if end < len(entries) else None)


ROUTES = [
    Route("GET", "/api/whoami-v2", whoami),
    Route("POST", "/api/repos/create", create),
    Route("POST", "/api/validate-yaml", validate_yaml),
    Route("GET", REPO + "(?:/revision/([^/]+))?", info),
    Route("GET", REPO + "/auth-check(/write)?", auth_check),
    Route("PUT", REPO + "/settings", settings),
    Route("GET", REPO + "/refs", refs),
    Route("POST", REPO + "/tag/([^/]+)", create_tag),
    Route("DELETE", REPO + "/tag/([^/]+)", delete_tag),
    Route("POST", REPO + "/branch/([^/]+)", create_branch),
    Route("GET", REPO + "/commits/([^/]+)", history),
    Route("GET", REPO + "/tree/([^/]+)(?:/(.*))?", tree),
    Route("POST", REPO + "/paths-info/([^/]+)", paths_info),
]
