"""Who may see, download from and write to a repo of the loopback Hub."""

from support.hub_server import Refusal

OWNER = "owner"


def role_of(hub, request):
    """Return "write", "read", "stranger", or None for a request with no token."""
    if not (header := request.headers["Authorization"]):
        return None
    roles = {hub.token: "write", hub.read_token: "read", hub.stranger_token: "stranger"}
    if role := roles.get(header.removeprefix("Bearer ")):
        return role
    raise Refusal(401, "Invalid credentials in Authorization header")


def visible(hub, request, repo_id):
    """A private repo looks just like one that does not exist."""
    role, repo = role_of(hub, request), hub.repos.get(repo_id)
    if repo and (not repo.private or role in ("read", "write")):
        return repo
    if role:
        raise Refusal(404, "Repository not found", "RepoNotFound")
    raise Refusal(401, "Invalid username or password.", "RepoNotFound")


def downloadable(hub, request, repo_id):
    role, repo = role_of(hub, request), visible(hub, request, repo_id)
    if repo.gated and role not in ("read", "write"):
        message = f"Access to dataset {repo_id} is restricted."
        raise Refusal(403 if role else 401, message, "GatedRepo")
    return repo


def writable(hub, request, repo_id):
    repo = visible(hub, request, repo_id)
    require_writer(hub, request)
    return repo


def require_writer(hub, request):
    if not (role := role_of(hub, request)):
        raise Refusal(401, "Invalid username or password.")
    if role != "write":
        raise Refusal(403, "Forbidden: you must use a write token to upload to a repository")
