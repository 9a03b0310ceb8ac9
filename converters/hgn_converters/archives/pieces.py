"""Archives that come as several files: `a.z01, a.z02, a.zip`, or `a.tar.gz.partaa, ...ab`."""

import bisect
import io
import os
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

PIECE_NAME = re.compile(
    r"(?:(?P<zip>.*)\.z\d{2,3}|(?P<whole>.*\.(?:tar|gz|tgz|zip))\.part[a-z]{2})$"
)

# A local path and a size.
Piece = tuple[str, int]


def whole_of(path: str) -> tuple[str, tuple[Piece, ...]]:
    """Name the archive that a local file belongs to, and list its pieces if it has any."""
    if found := PIECE_NAME.match(path):
        path = found["whole"] or f"{found['zip']}.zip"
    if found and found["whole"]:
        paths = _beside(path, lambda each: each["whole"] == path)
    elif path.endswith(".zip") and os.path.exists(f"{path[:-4]}.z01") and os.path.exists(path):
        paths = [*_beside(path, lambda each: each["zip"] == path[:-4]), path]
    else:
        paths = []
    return path, tuple((each, os.path.getsize(each)) for each in paths)


def _beside(path: str, belongs: Callable[[re.Match[str]], bool]) -> list[str]:
    folder = path.rpartition("/")[0]
    paths = (f"{folder}/{name}" for name in os.listdir(folder or "/"))
    own = (each for each in paths if (found := PIECE_NAME.match(each)) and belongs(found))
    return sorted(own, key=lambda each: (len(each), each))


class Joined(io.RawIOBase):
    """Pieces as one file."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces, self._position = pieces, 0
        self._starts = list(accumulate((size for _, size in pieces), initial=0))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        number = bisect.bisect_right(self._starts, self._position) - 1
        if number >= len(self._pieces):
            return 0
        with open(self._pieces[number][0], "rb", 0) as file:
            file.seek(self._position - self._starts[number])
            count = file.readinto(buffer)
        self._position += count
        return count
