"""Reading S3 objects through URLs that s3fs signs once for many requests.

botocore builds, signs and parses each request anew, and copies its body several times. That takes
more CPU than decoding the images does. Anything unusual is still left to s3fs.
"""

import http.client
import os
import ssl
import time
import urllib.request
from collections import defaultdict, deque
from functools import cache
from typing import Any
from urllib.parse import SplitResult, urlsplit

from hograspnet_io.remote.faults import StatusError, is_passing_status

_URL_LIFETIME = 900
_RESIGN_AFTER = 300
_MAX_URLS = 4096
_MAX_FAILURES = 8
_REST_SECONDS = 60


class SignedReads:
    """Plain GETs over kept connections. One object serves all the threads of one process."""

    def __init__(self, s3: Any) -> None:
        self._s3 = s3
        self._timeout = s3.config_kwargs.get("read_timeout", s3.read_timeout)
        self._urls: dict[str, tuple[SplitResult | None, float]] = {}
        self._idle: dict[str, deque[http.client.HTTPConnection]] = defaultdict(deque)
        self._failures = 0
        self._resting_until = 0.0

    def get(self, path: str, start: int | None, end: int | None) -> bytes | None:
        """Return a range or a whole object, or None if s3fs should be asked instead."""
        if time.monotonic() < self._resting_until or not (url := self._url(path)):
            return None
        headers = {} if start is None or end is None else {"Range": f"bytes={start}-{end - 1}"}
        try:
            status, body = self._exchange(url, headers)
        except OSError, http.client.HTTPException:
            status, body = 0, None
        # rclone answers a range with 200.
        if body is not None and status in (200, 206):
            self._failures = 0
            return body
        if is_passing_status(status):
            raise StatusError(status)
        self._urls.pop(path, None)
        self._failures += 1
        if self._failures >= _MAX_FAILURES:
            self._resting_until = time.monotonic() + _REST_SECONDS
        return None

    def _url(self, path: str) -> SplitResult | None:
        url, stale_at = self._urls.get(path, (None, 0.0))
        if time.monotonic() >= stale_at:
            if len(self._urls) >= _MAX_URLS:
                self._urls.clear()
            url = urlsplit(self._s3.url(path, expires=_URL_LIFETIME))
            if self._needs_special_connection(url):
                url = None
            self._urls[path] = url, time.monotonic() + _RESIGN_AFTER
        return url

    def _needs_special_connection(self, url: SplitResult) -> bool:
        s3 = self._s3
        if s3.req_kw or s3.s3_additional_kwargs or {"proxies", "client_cert"} & {*s3.config_kwargs}:
            return True
        if url.scheme in urllib.request.getproxies() and not urllib.request.proxy_bypass(
            url.netloc
        ):
            return True
        return url.scheme == "https" and bool(
            "verify" in s3.client_kwargs
            or s3.session.get_config_variable("ca_bundle")
            or os.environ.get("REQUESTS_CA_BUNDLE")
        )

    def _exchange(self, url: SplitResult, headers: dict[str, str]) -> tuple[int, bytes | None]:
        idle = self._idle[url.netloc]
        while True:
            try:
                connection, was_idle = idle.pop(), True
            except IndexError:
                connection, was_idle = self._connect(url), False
            try:
                connection.request("GET", f"{url.path}?{url.query}".rstrip("?"), headers=headers)
                reply = connection.getresponse()
                # With no stated length, a body that was cut short would look whole.
                body = None if reply.length is None else reply.read()
            except BaseException as error:
                connection.close()
                if was_idle and isinstance(error, ConnectionError | ssl.SSLEOFError):
                    continue  # Servers close connections that sit idle.
                raise
            if body is None:
                connection.close()
            else:
                idle.append(connection)
            return reply.status, body

    def _connect(self, url: SplitResult) -> http.client.HTTPConnection:
        if url.scheme == "https":
            return http.client.HTTPSConnection(url.netloc, timeout=self._timeout, context=_tls())
        return http.client.HTTPConnection(url.netloc, timeout=self._timeout)


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
