"""The base class, and the rules by which it knows its files."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from hgn_converters.interface import LABELS, Claim, Converter, Labels
from hgn_converters.takes.rows import Rows
from hgn_converters.takes.take import ROLE_MARK, Take
from hgn_schemas.dataset import DatasetInfo
from hograspnet_io.splits.assignment import Codes

_TABLE_BYTES = 64 << 20


class Rule:
    """Claims the files whose path ends with a pattern, in any letter case.

    Args:
        key, part: templates of the pattern's named groups. A group named `n` is a number. A label
            file's key is `take#role`, and an image's is its row's.
        telling: False for a pattern that other datasets' files may fit.
    """

    def __init__(
        self, pattern: str, kind: str, key: str, part: str = "", *, telling: bool = True
    ) -> None:
        self._search = re.compile(f"/(?:{pattern})$", re.ASCII | re.IGNORECASE).search
        self._claim = Claim(kind, key, part, telling)

    def claim(self, path: str) -> Claim | None:
        if not (found := self._search(path)) or not found[0].isprintable():
            return None
        groups: dict[str, Any] = found.groupdict("")
        if "n" in groups:
            groups["n"] = int(groups["n"])
        kind, key, part, telling = self._claim
        return Claim(kind, key.format_map(groups), part.format_map(groups), telling)


class TakeConverter(Converter):
    """A format whose labels are tables, or several files for each row.

    A row may lack an image, and an image may have no row: both are counted, and neither is a fault.
    """

    info: DatasetInfo
    rules: ClassVar[Sequence[Rule]]
    part_noun = "part"
    pictures_every_row = False

    @abstractmethod
    def read_take(self, take: Take) -> Iterable[Rows]:
        """Yield the take's rows in the store's conventions, such as a block for each camera."""

    def image_of(self, kind: str, key: str) -> str:
        """Give the key under which a row's image is claimed, where rows share images."""
        return key

    def take_of_file(self, key: str, context: Mapping[str, Any]) -> str:
        """Name a label file's take. Override it where only the shared files can tell."""
        return key.partition(ROLE_MARK)[0]

    def describe(self, edition: str = "") -> DatasetInfo:
        return self.info

    def claims(self, path: str) -> Sequence[Claim]:
        return [claim for rule in self.rules if (claim := rule.claim(path))]

    def claim(self, path: str) -> Claim | None:
        return next(iter(self.claims(path)), None)

    def size_limit(self, kind: str) -> int:
        return max(super().size_limit(kind), _TABLE_BYTES * (kind == LABELS))

    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        raise TypeError("The pipeline calls read_take.")

    def splits(self, keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
        """The rows bring their own."""
        return {}
