"""Turning what a user typed into a file system and a path."""

import os
import re
from collections.abc import Mapping
from typing import Any

lazy from hograspnet_io.remote.file_system import RemoteFileSystem

Location = str | os.PathLike[str]

# On the web a lone user name is often a token. Elsewhere it may be a container's name.
_SECRETS = re.compile(r"(?<=://)[^/?]*:[^/?]*@|(?:(?<=http://)|(?<=https://))[^/?]*@|\?.*")


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location) and not os.fspath(location).startswith("file://")


def local_path(location: Location) -> str:
    return os.path.abspath(os.path.expanduser(os.fspath(location).removeprefix("file://")))


def public_name(url: str) -> str:
    """Drop a URL's password and query, which may hold a token, before it is shown or stored."""
    return _SECRETS.sub("", url) if is_url(url) else url


def resolve(location: Location, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """Return a `RemoteFileSystem` and a path in it. The file system is None for a local path."""
    if not is_url(location):
        return None, local_path(location)
    fs = RemoteFileSystem(os.fspath(location), storage_options)
    return fs, fs.path
