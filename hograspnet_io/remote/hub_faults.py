"""What the errors of `huggingface_hub` and `hf_xet` mean, without importing either."""

import re
from collections.abc import Iterable
from typing import Any

RATE_LIMIT_WINDOW = 300

NO_SUCH_REPO = {"RepositoryNotFoundError", "RevisionNotFoundError"}
LASTING = {"OfflineModeIsEnabled", "EgressLimitError", "LocalProtocolError", "UnsupportedProtocol"}

_LOG_IN = "run `hf auth login` or set HF_TOKEN"


def is_hub_url(url: str) -> bool:
    return url.startswith("hf://")


def status_in_text(error: BaseException) -> int | None:
    """`hf_xet` gives a status only in words."""
    found = re.search(r"HTTP status (?:client|server) error \((\d{3})", str(error))
    return int(found[1]) if found else None


def is_passing(error: BaseException) -> bool:
    # The client parses some replies before it checks them, and a gateway's error page is not JSON.
    # It also closes its session under other threads when one of them cannot connect.
    return type(error).__name__ == "JSONDecodeError" or "client has been closed" in str(error)


def seconds_until_reset(chain: Iterable[BaseException]) -> int:
    """How long the server asked us to wait, or 0."""
    headers = getattr(_response(chain), "headers", {})
    spent = re.search(r"\br *= *0 *; *t *= *(\d+)", headers.get("RateLimit", ""))
    seconds = spent[1] if spent else headers.get("Retry-After", "")
    return min(int(seconds), RATE_LIMIT_WINDOW) if seconds.isdecimal() else 0


def server_message(chain: Iterable[BaseException]) -> str | None:
    return next(filter(None, (getattr(link, "server_message", None) for link in chain)), None)


def explain(kinds: set[str], status: int | None, cause: str) -> str:
    """Say what a lasting fault means, and what to do."""
    if "GatedRepoError" in kinds:
        return f"the repo is gated. Ask for access on its page on the Hub, then {_LOG_IN}."
    if "RevisionNotFoundError" in kinds:
        return "the repo has no such branch, tag or commit. Check the revision."
    if "RepositoryNotFoundError" in kinds:
        return (
            "there is no such repo, or it is private. "
            f"Check its name; for a private one, ask for access, then {_LOG_IN}."
        )
    if status in (401, 403) or kinds & {"LocalTokenNotFoundError", "XetAuthenticationError"}:
        return (
            f"access was refused ({cause}). "
            f"With a token that may do this (uploads need a write token), {_LOG_IN}."
        )
    if kinds & {"HfUriError", "HFValidationError"}:
        return f"not a repo's URL ({cause}). Write hf://datasets/ORG/NAME[@REVISION][/FOLDER]."
    return f"the Hub refused the request ({cause})." if status else f"the request failed ({cause})."


def _response(chain: Iterable[BaseException]) -> Any:
    responses = (getattr(link, "response", None) for link in chain)
    return next((response for response in responses if hasattr(response, "status_code")), None)
