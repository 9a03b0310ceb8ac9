"""Reading ranges of a Hub repo's files, with no listing and no read-ahead.

The Hub answers for a large file with a signed address on its CDN. It counts those answers against a
small quota, so each is used until the CDN refuses it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin, urlsplit

from huggingface_hub import constants, get_session, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from hograspnet_io.ranges import MERGE_GAP
from hograspnet_io.remote.hub_repo import HubRepo
from hograspnet_io.remote.per_process import per_process

_MAX_TARGETS = 16384
_MAX_REDIRECTS = 10
_LONGEST_WAIT_FOR_TURN = 5
_REFUSALS = (400, 401, 403, 404, 410)

# Where each file's bytes are. Forked workers inherit this.
_targets: dict[tuple[bytes, str], str] = {}
_turns = per_process(lambda: [threading.Lock() for _ in range(1024)])


class HubReads:
    """Any thread or process may use it."""

    def __init__(self, repo: HubRepo) -> None:
        self.repo = repo
        # Pickled copies share signed addresses, and a repo that is opened again must earn its own.
        self._opening = os.urandom(8)

    def get(self, path: str, start: int | None, end: int | None) -> bytes:
        """Return a range or a whole file. It is short only where the file ends."""
        key = self._opening, path
        span = None if start is None or end is None else range(start, end)
        if known := _targets.get(key):
            reply = self._request(known, span)
            if reply.status_code not in _REFUSALS:
                return _content(reply)
        with _turn(key):
            if (target := _targets.get(key)) is None or target is known:
                target, whole = self._resolve(self.repo.url_of(path), span)
                if len(_targets) >= _MAX_TARGETS:
                    _targets.clear()
                _targets[key] = target
                if whole is not None:
                    return whole[start:end]
        return _content(self._request(target, span))

    def _resolve(self, url: str, span: range | None) -> tuple[str, bytes | None]:
        """Return a file's address, and its bytes if the Hub holds them and most are wanted."""
        for _ in range(_MAX_REDIRECTS):
            # With no range, so that what is signed cannot be limited to one.
            options = self._options(url, None)
            with get_session().stream("GET", url, follow_redirects=False, **options) as reply:
                if reply.is_success:
                    size = int(reply.headers.get("Content-Length", 1 << 62))
                    is_wanted = span is None or size <= len(span) + MERGE_GAP
                    return url, reply.read() if is_wanted else None
                reply.read()
            hf_raise_for_status(reply)
            url = urljoin(url, reply.headers["Location"])
            if not self._is_on_hub(url):
                return url, None
        raise OSError("the Hub redirects without end")

    def _request(self, url: str, span: range | None) -> Any:
        return get_session().get(url, follow_redirects=True, **self._options(url, span))

    def _options(self, url: str, span: range | None) -> dict[str, Any]:
        headers = build_hf_headers(token=self.repo.token if self._is_on_hub(url) else False)
        # Ranges of a compressed reply would count its bytes, and not the file's.
        headers["Accept-Encoding"] = "identity"
        if span is not None:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        return {"headers": headers, "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT}

    def _is_on_hub(self, url: str) -> bool:
        return urlsplit(url)[:2] == urlsplit(self.repo.endpoint)[:2]


def _content(reply: Any) -> bytes:
    if reply.status_code == 416:  # The range starts past the file's end.
        return b""
    hf_raise_for_status(reply)
    return bytes(reply.content)


@contextmanager
def _turn(key: object) -> Iterator[None]:
    """Let one thread ask about a file while others wait, but not for long if it stalls."""
    lock = _turns()[hash(key) % len(_turns())]
    is_held = lock.acquire(timeout=_LONGEST_WAIT_FOR_TURN)
    try:
        yield
    finally:
        if is_held:
            lock.release()
