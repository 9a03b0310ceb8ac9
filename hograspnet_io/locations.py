"""Turning what a user typed into a file system and a path."""

import os
import re
from collections.abc import Mapping
from typing import Any

from hograspnet_io.errors import HgnError

Location = str | os.PathLike[str]


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location) and not os.fspath(location).startswith("file://")


def local_path(location: Location) -> str:
    return os.path.abspath(os.path.expanduser(os.fspath(location).removeprefix("file://")))


def public_name(url: str) -> str:
    """Drop a URL's password and query, which may hold a token, before it is shown or stored."""
    return re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*", "", url) if is_url(url) else url


def resolve(location: Location, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """Return an fsspec file system and a path in it. The file system is None for a local path."""
    if not is_url(location):
        return None, local_path(location)
    from fsspec.core import url_to_fs

    try:
        fs, path = url_to_fs(os.fspath(location), **(storage_options or {}))
    except (ImportError, ValueError) as error:
        raise HgnError(f"{public_name(os.fspath(location))}: {error}") from None
    return fs, path.rstrip("/")
