"""Telling passing faults from lasting ones, trying again, and saying why we gave up."""

import errno
import itertools
import os
import random
import re
import time
import warnings
from collections.abc import Callable, Iterator

from hograspnet_io.errors import HgnError
from hograspnet_io.locations import public_name
from hograspnet_io.remote import hub_faults

DEFAULT_RETRIES = 8
FIRST_PAUSE = 0.1
LONGEST_PAUSE = 30.0

# By name, since each library is optional and slow to import.
_PASSING = {
    "ConnectionError",
    "TimeoutError",
    "EOFError",
    "gaierror",
    "IncompleteRead",
    "IncompleteReadError",
    "HTTPClientError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ResponseParserError",
    "TransportError",
}
_PASSING_ERRNOS = {errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH}
_UNTRUSTED = {"SSLCertVerificationError", "ClientConnectorCertificateError"}
_CREDENTIALS = (
    "Check your credentials: give them in storage_options or, for S3, in AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY or AWS_PROFILE. A public bucket needs FSSPEC_S3_ANON=true."
)


class RemoteError(HgnError):
    """A remote file cannot be reached. That says nothing about its content."""


class StatusError(Exception):
    """A reply with an HTTP status that is not success."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


def is_passing_status(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


def status_of(error: BaseException) -> int | None:
    """Find the HTTP status behind an error of aiohttp, botocore, gcsfs or the Hub's client."""
    for link in _chain(error):
        if type(link).__name__ == "ClientPayloadError":
            return None  # aiohttp gives a cut body a 400 that no server sent.
        if any(kind.__name__ == "TransportError" for kind in type(link).__mro__):
            return None  # A status further on is that of an earlier request.
        response = getattr(link, "response", None)
        if isinstance(response, dict):
            if response.get("Error", {}).get("Code") == "RequestTimeout":
                return 408
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            status = (
                getattr(response, "status_code", None)
                or getattr(link, "status", None)
                or getattr(link, "code", None)
                or hub_faults.status_in_text(link)
            )
        if isinstance(status, int) and 300 <= status < 600:
            return status
    return None


def with_retries[T](url: str, attempt: Callable[[], T]) -> T:
    """Return what `attempt` does. Any failure is a FileNotFoundError or a RemoteError."""
    for tries in itertools.count(1):
        try:
            return attempt()
        except HgnError, MemoryError:
            raise
        except Exception as error:
            passing = _is_passing(url, error)
            if not passing and _is_missing(error):
                raise FileNotFoundError(errno.ENOENT, "No such file", public_name(url)) from None
            if not passing or tries > _retries():
                # Not chained, for the original's text may hold a signed URL.
                raise RemoteError(_explain(url, error, tries if passing else 0)) from None
            reset = hub_faults.seconds_until_reset(_chain(error))
        if reset > LONGEST_PAUSE:
            warnings.warn(
                "The Hub's rate limit was reached. Waiting up to five minutes for it to reset.",
                stacklevel=1,
            )
        pause = min(FIRST_PAUSE * 2 ** min(tries - 1, 20), LONGEST_PAUSE)
        time.sleep(reset + pause * _jitter.uniform(0.5, 1))
    raise AssertionError


# Not the shared generator: a retry must not change the user's seeded random numbers.
_jitter = random.SystemRandom()


def _retries() -> int:
    setting = os.environ.get("HGN_RETRIES") or str(DEFAULT_RETRIES)
    if not setting.isdecimal():
        raise HgnError(f"HGN_RETRIES is {setting!r}. Set it to a whole number, or unset it.")
    return int(setting)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _class_names(error: BaseException) -> set[str]:
    return {kind.__name__ for link in _chain(error) for kind in type(link).__mro__}


def _is_passing(url: str, error: BaseException) -> bool:
    names = _class_names(error)
    if names & hub_faults.LASTING:
        return False
    if status := status_of(error):
        return is_passing_status(status)
    if names & _UNTRUSTED:
        return False
    if hub_faults.is_hub_url(url) and hub_faults.is_passing(error):
        return True
    return bool(names & _PASSING) or getattr(error, "errno", None) in _PASSING_ERRNOS


def _is_missing(error: BaseException) -> bool:
    names = _class_names(error)
    if type(error).__name__ == "RemoteEntryNotFoundError":
        return True
    # fsspec's HTTP `info` calls every failure "not found", and chains the true one.
    return (
        isinstance(error, FileNotFoundError | NotADirectoryError)
        and status_of(error) in (None, 404)
        and not names & (_UNTRUSTED | hub_faults.NO_SUCH_REPO)
    )


def _explain(url: str, error: BaseException, tries: int) -> str:
    status = status_of(error)
    if isinstance(error, FileNotFoundError):
        error = error.__cause__ or error
    text = _without_secrets(hub_faults.server_message(_chain(error)) or str(error))
    cause = " ".join(text.split()).rstrip(".") or type(error).__name__
    if status:
        cause = f"HTTP {status}" if hasattr(error, "status") else f"HTTP {status}: {cause}"
    name = public_name(url)
    if tries:
        return (
            f"{name}: no good reply in {tries} {'try' if tries == 1 else 'tries'} ({cause}). "
            "Check the address, the network and the server, then try again. "
            "Set HGN_RETRIES to keep trying for longer."
        )
    if hub_faults.is_hub_url(url):
        return f"{name}: {hub_faults.explain(_class_names(error), status, cause)}"
    lacks_credentials = any("Credential" in kind for kind in _class_names(error))
    if status in (401, 403) or isinstance(error, PermissionError) or lacks_credentials:
        return f"{name}: access was refused ({cause}). {_CREDENTIALS}"
    return f"{name}: cannot be read ({cause}). Check the URL and its storage_options."


def _without_secrets(text: str) -> str:
    text = re.sub(r"\w+://[^\s'\"]+", lambda found: public_name(found[0]), text)
    return re.sub(r"(?<=Bearer )[^'\"]+|\bhf_[A-Za-z0-9]{12,}", "...", text)
