"""Putting our header and text into a card, and keeping what others wrote there."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml

from hograspnet_io.errors import HgnError

_BEGIN = "<!-- hgn: begin. Text up to the matching end is rewritten with each version. -->"
_END = "<!-- hgn: end -->"
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_LAYOUT_KEYS = {"configs", "dataset_info"}
_LICENCE_KEYS = {"license", "license_name", "license_link"}


class Card(NamedTuple):
    """What is not ours of a card: `before` and `after` our section."""

    header: dict[str, Any]
    before: str
    after: str
    is_ours: bool

    def filled(self, header: Mapping[str, Any], defaults: Mapping[str, Any], text: str) -> bytes:
        replaced = _LAYOUT_KEYS | (_LICENCE_KEYS if "license" in header else set())
        kept = {
            name: value for name, value in self.header.items() if name not in {*replaced, *header}
        }
        whole = {**defaults, **kept, **header}
        front = yaml.dump(whole, Dumper=yaml.CSafeDumper, sort_keys=False, width=1 << 20)
        return f"---\n{front}---\n{self.before}{_BEGIN}\n\n{text}\n{_END}{self.after}".encode()


def read_card(name: str, data: bytes | None, has_index: bool) -> Card:
    try:
        text = (data or b"").decode("utf-8-sig").replace("\r\n", "\n")
        front = _HEADER.match(text)
        header = (yaml.load(front[1], yaml.CSafeLoader) if front else None) or {}
        if not isinstance(header, dict):
            raise ValueError("its header is not a mapping")
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise HgnError(f"{name}: this cannot be read as a card ({cause}). Mend it first.") from None
    body = text[front.end() :] if front else text
    before, begin, rest = body.partition(_BEGIN)
    _, end, after = rest.partition(_END)
    if begin and end:
        return Card(header, before, after, True)
    if _LAYOUT_KEYS & header.keys() and not has_index:
        raise HgnError(
            f"{name}: it describes another dataset, which would stop loading. Choose a new place."
        )
    return Card(header, f"{body.rstrip()}\n\n" if body.strip() else "", "\n", has_index)
