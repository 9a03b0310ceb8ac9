"""A real S3 server on loopback, and a proxy before it that adds latency and faults.

with s3_server(folder) as server, proxy(server, latency=0.02) as slow:
    hgn.open(slow.url, storage_options=slow.storage_options)
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

KEY, SECRET, REGION, BUCKET = "dummy-key", "dummy-secret", "us-east-1", "bucket"
MISSING = "rclone, the S3 server, is neither on PATH nor in .venv/tools/bin; run .ci/s3-server"

# Keeps the AWS libraries away from the user's own settings, and from any other address.
_ISOLATION = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


class Request(NamedTuple):
    method: str
    path: str
    span: list[int] | None


class Endpoint:
    """`url` is the served folder. Give `storage_options` to Python, or `environment` to `hgn`."""

    url = f"s3://{BUCKET}"

    def __init__(self, port):
        self.port = port
        self.address = f"http://127.0.0.1:{port}"
        self.storage_options = {
            "key": KEY,
            "secret": SECRET,
            "endpoint_url": self.address,
            "client_kwargs": {"region_name": REGION},
        }
        self.environment = {
            **_ISOLATION,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self.address,
        }


class Proxy(Endpoint):
    def __init__(self, process):
        super().__init__(int(process.stdout.readline()))
        self.pid = process.pid
        self._process = process

    def requests(self):
        """Return every request since the last `reset`."""
        return [Request(*request) for request in self._send()]

    def reset(self):
        """Forget the requests so far, and any faults still due."""
        self._send(reset=True, faults=[])

    def set_latency(self, seconds):
        self._send(latency=seconds)

    def fail(self, kind, times=1, matching=""):
        """Spoil the next requests whose first line holds `matching`; all of them if `times` is -1.

        `kind` is an HTTP status, "reset", "stall", "short" (half of the body) or "short-unsized"
        (the same with no Content-Length).
        """
        self._send(faults=[{"kind": kind, "times": times, "matching": matching}])

    def _send(self, **command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def server_program():
    """Return rclone's path, or None."""
    tools = Path(__file__).parents[2] / ".venv" / "tools" / "bin"
    return shutil.which("rclone", path=tools) or shutil.which("rclone")


@contextmanager
def s3_server(folder, *, public=False):
    """Serve a folder in place, read-only, as one bucket. Do not change it meanwhile.

    A `public` server asks for no credentials, so `address`/bucket is also a plain web folder.
    """
    program = server_program()
    if not program:
        raise FileNotFoundError(MISSING)
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_", "RCLONE_"))}
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, {**kept, **_ISOLATION}, clear=True),
    ):
        buckets, log = Path(scratch, "buckets"), Path(scratch, "log")
        buckets.mkdir()
        log.touch()
        (buckets / BUCKET).symlink_to(Path(folder).resolve())
        # rclone has no telemetry, and looks for updates only when told to.
        command = [program, "serve", "s3", buckets, "--addr=127.0.0.1:0", "--read-only"]
        command += ["--copy-links", "--config=", f"--cache-dir={scratch}", f"--log-file={log}"]
        # Otherwise each request hashes the whole file, and reads far ahead.
        command += ["--etag-hash=", "--buffer-size=0"]
        command += [] if public else [f"--auth-key={KEY},{SECRET}"]
        with _running(command) as process:
            deadline = time.monotonic() + 60
            while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/", log.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"rclone did not start:\n{log.read_text()}")
                time.sleep(0.02)
            server = Endpoint(int(found[1]))
            server.pid = process.pid
            yield server


@contextmanager
def proxy(server, latency=0.0):
    """Stand before a server, in another process. Each request waits `latency` seconds."""
    script = Path(__file__).with_name("s3_proxy.py")
    command = [sys.executable, "-I", script, str(server.port), str(latency)]
    with _running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Proxy(process)


@contextmanager
def _running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
