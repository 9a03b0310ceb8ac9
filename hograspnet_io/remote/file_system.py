"""An fsspec file system for reading that retries, and that any thread or process may use."""

import io
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

lazy from aiohttp import ClientTimeout
lazy from fsspec.config import conf
lazy from fsspec.core import url_to_fs

from hograspnet_io.locations import public_name
from hograspnet_io.remote.faults import RemoteError, status_of, with_retries
from hograspnet_io.remote.per_process import per_process
from hograspnet_io.remote.signed_reads import SignedReads
lazy from hograspnet_io.remote.hub_reads import HubReads

MAX_PARALLEL_REQUESTS = 32

_EXTRAS = {"s3": "s3", "s3a": "s3", "http": "http", "https": "http", "hf": "hub"}


class _Connections:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(MAX_PARALLEL_REQUESTS, "hgn-remote")
        # Also keeps each file system alive, so that a forked child never closes one.
        self.signed_reads: dict[int, tuple[Any, SignedReads | None]] = {}
        self.lock = threading.Lock()


_connections = per_process(_Connections)


class RemoteFileSystem:
    """The reading methods of fsspec. They raise only FileNotFoundError and RemoteError."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        self._url = url
        self._options = dict(storage_options or {})
        self._protocol = url.partition("://")[0]
        self._made = threading.local()
        is_hub = url.startswith("hf://datasets/")
        self._hub = with_retries(url, self._pin_hub_repo) if is_hub else None
        self.path: str = self._current()[2]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_made": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _made=threading.local())

    def isdir(self, path: str) -> bool:
        return bool(self._call("isdir", path))

    def info(self, path: str) -> Any:
        return self._call("info", path)

    def size(self, path: str) -> Any:
        return self.info(path).get("size")

    def find(self, path: str, detail: bool = False) -> Any:
        return self._call("find", path, detail=detail)

    def open(self, path: str, mode: str = "rb", block_size: int = 8 << 20) -> IO[bytes]:
        assert mode == "rb"
        return io.BufferedReader(_RemoteFile(self, path), block_size)

    def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """Return a range, or with neither bound a file. It is short only where the file ends."""
        if start is not None and start == end:
            return b""
        return with_retries(self._url_of(path), lambda: self._get_all(path, start, end))

    def cat_ranges(
        self, paths: Sequence[str], starts: Sequence[int] | None, ends: Sequence[int] | None
    ) -> list[bytes]:
        unbounded = [None] * len(paths)
        # Of fsspec's file systems, only the asynchronous ones are known to gain from threads.
        parallel = len(paths) > 1 and (self._hub or self._current()[0].async_impl)
        run: Any = _connections().pool.map if parallel else map
        return list(run(self.cat_file, paths, starts or unbounded, ends or unbounded))

    def _get_all(self, path: str, start: int | None, end: int | None) -> bytes:
        fs, signed_reads, _ = self._current()
        signed = signed_reads.get(path, start, end) if signed_reads else None
        data = _cat(fs, path, start, end) if signed is None else signed
        if start is None or end is None:
            # A server need not state a length, and then a cut body looks whole.
            may_be_cut = signed is None
        elif len(data) > end - start:
            raise _ranges_ignored(self._url_of(path))
        else:
            may_be_cut = len(data) < end - start
        if may_be_cut:
            fs.invalidate_cache(path)
            size = fs.size(path)
            if (start or 0) + len(data) < (size if size is not None else end or 0):
                raise EOFError("the reply was cut short")
        return data

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return with_retries(
            self._url_of(path), lambda: getattr(self._current()[0], method)(path, **options)
        )

    def _url_of(self, path: str) -> str:
        if "://" in path:
            return path
        return public_name(self._url).rstrip("/") + path.removeprefix(self.path)

    def _current(self) -> tuple[Any, SignedReads | HubReads | None, str]:
        """Ask fsspec in each thread and process: it knows which instances may be shared."""
        if self._hub:
            return self._hub.repo, self._hub, self._hub.repo.path
        connections = _connections()
        if getattr(self._made, "among", None) is not connections:
            fs, path = with_retries(self._url, self._make)
            with connections.lock:
                if id(fs) not in connections.signed_reads:
                    is_s3 = type(fs).__name__ == "S3FileSystem" and self._protocol in ("s3", "s3a")
                    if is_s3:
                        fs.retries = 1
                        # Threads that raced to do this would each leave a client open.
                        with_retries(self._url, fs.connect)
                    connections.signed_reads[id(fs)] = fs, SignedReads(fs) if is_s3 else None
            self._made.current = *connections.signed_reads[id(fs)], path.rstrip("/")
            self._made.among = connections
        current: tuple[Any, SignedReads | None, str] = self._made.current
        return current

    def _make(self) -> Any:
        try:
            return url_to_fs(self._url, **self._tuned_options())
        except ImportError as error:
            raise self._missing_package(error) from None

    def _pin_hub_repo(self) -> HubReads:
        try:
            from hograspnet_io.remote.hub_reads import HubReads
            from hograspnet_io.remote.hub_repo import HubRepo
        except ImportError as error:
            raise self._missing_package(error) from None
        return HubReads(HubRepo(self._url, self._tuned_options()))

    def _missing_package(self, error: ImportError) -> RemoteError:
        extra = _EXTRAS.get(self._protocol)
        remedy = f"Install the `{extra}` extra of hograspnet-io" if extra else str(error)
        return RemoteError(
            f"{public_name(self._url)}: a package that reads this kind of URL is missing. "
            f"{remedy.rstrip('.')}."
        )

    def _tuned_options(self) -> dict[str, Any]:
        """Add our defaults beneath the user's options and fsspec's own configuration."""
        options = {**conf.get(self._protocol, {}), **self._options}
        # We retry, and retries within retries would multiply.
        if self._protocol in ("s3", "s3a"):
            options["config_kwargs"] = {
                "retries": {"total_max_attempts": 1},
                "signature_version": "s3v4",
                "max_pool_connections": MAX_PARALLEL_REQUESTS,
                **(options.get("config_kwargs") or {}),
            }
        elif self._protocol in ("http", "https"):
            options.setdefault("retries", 0)
            given = options.get("client_kwargs") or {}
            options["client_kwargs"] = {
                "timeout": ClientTimeout(sock_connect=15, sock_read=30),
                **given,
                # Ranges of a compressed reply would count its bytes, and not the file's.
                "headers": {"Accept-Encoding": "identity", **dict(given.get("headers") or {})},
            }
        return options


def _cat(fs: Any, path: str, start: int | None, end: int | None) -> bytes:
    try:
        return bytes(fs.cat_file(path, start=start, end=end))
    except Exception as error:
        if status_of(error) == 416:  # The range starts past the file's end.
            return b""
        # fsspec has no type for this.
        if isinstance(error, ValueError) and "support range requests" in str(error):
            raise _ranges_ignored(path) from None
        raise


def _ranges_ignored(url: str) -> RemoteError:
    return RemoteError(
        f"{public_name(url)}: the server ignores range requests. "
        "Use a server that honours them, or download the files first."
    )


class _RemoteFile(io.RawIOBase):
    def __init__(self, fs: RemoteFileSystem, path: str) -> None:
        self._fs = fs
        self._path = path
        self._size: int = fs.size(path)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._read_until(self._position + len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read_until(self._size)

    def _read_until(self, end: int) -> bytes:
        end = max(min(end, self._size), self._position)
        data = self._fs.cat_file(self._path, self._position, end)
        self._position += len(data)
        return data
