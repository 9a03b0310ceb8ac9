"""Where an export goes, and what is there already."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import msgspec

from hgn_schemas.export import Export
from hgn_schemas.manifest import File
from hograspnet_io.hub import layout
from hograspnet_io.hub.card_file import Card, read_card
from hograspnet_io.hub.items import entry_of


class MovedOnError(Exception):
    """The destination has changed since the commit that a change was meant to follow."""


class Destination(Protocol):
    """A folder or a repository. `head` names one state of it."""

    name: str

    def listing(self) -> tuple[str, dict[str, int]]:
        """Return the head, and the size of each file."""

    def read(self, head: str, path: str) -> bytes: ...

    def stage(self, root: Path, paths: Sequence[str]) -> None:
        """Take files out of `root`, to be put in place by a later commit."""

    def commit(
        self,
        message: str,
        staged: Sequence[str] = (),
        written: Mapping[str, bytes] = {},
        deleted: Sequence[str] = (),
        parent: str | None = None,
    ) -> str:
        """Return the new head. Raises MovedOnError if `parent` is given and is not the head."""


class State(NamedTuple):
    """`ours` are the files that the index or a receipt says we wrote, and that are still so."""

    head: str
    sizes: Mapping[str, int]
    card: Card
    export: Export | None
    receipts: Sequence[str]
    ours: Mapping[str, File]

    @classmethod
    def of(cls, destination: Destination) -> Self:
        head, sizes = destination.listing()
        index, receipts, claimed = None, [], []
        for path in sizes:
            if path.startswith(layout.RECEIPTS):
                data = destination.read(head, path)
                if path == _receipt_path(data):
                    receipts.append(path)
                    claimed += msgspec.json.decode(data, type=list[File])
        if layout.INDEX in sizes:
            index = layout.decode_index(destination.name, destination.read(head, layout.INDEX))
            claimed += index.files
        text = destination.read(head, layout.CARD) if layout.CARD in sizes else None
        card = read_card(f"{destination.name}/{layout.CARD}", text, index is not None)
        ours = {
            file.path: file
            for file in claimed
            if sizes.get(file.path) == file.size
            # A manifest or a licence may have been changed and kept its size.
            and ("/" in file.path or entry_of(file.path, destination.read(head, file.path)) == file)
        }
        return cls(head, sizes, card, index, receipts, ours)

    @classmethod
    def empty(cls) -> Self:
        return cls("", {}, read_card("", None, False), None, (), {})


def receipt(files: Sequence[File]) -> dict[str, bytes]:
    """Record files that no index lists, so that a later run can keep or delete them."""
    data = msgspec.json.encode(files)
    return {_receipt_path(data): data} if files else {}


def _receipt_path(data: bytes) -> str:
    return f"{layout.RECEIPTS}{entry_of('', data).sha256[:16]}.json"
