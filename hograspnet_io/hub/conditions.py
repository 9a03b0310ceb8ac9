"""The rows that `--where` keeps."""

import re
from collections.abc import Iterable
from typing import Any

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import names_subject
from hograspnet_io.splits.groups import group_rows, no_such_value


def narrowed(view: Dataset, conditions: Iterable[str]) -> Dataset:
    """Apply each `COLUMN=VALUE,VALUE` or `split=PROTOCOL/SPLIT`."""
    for condition in conditions:
        name, _, listed = (piece.strip() for piece in condition.partition("="))
        typed = [value.strip() for value in listed.split(",") if value.strip()]
        name = name if name in view.store.column_names else name.lower()
        if not typed:
            raise HgnError(f"--where takes COLUMN=VALUE, such as camera=mas, not {condition!r}.")
        if name == "split":
            view = view.split(*protocol_and_split(listed))
        elif name in view.store.column_names:
            present = group_rows(view.store, name).values
            view = view.where(**{name: [v for each in typed for v in _meant(name, each, present)]})
        else:
            view = view.where(**{name: list(map(_literal, typed))})
    return view


def protocol_and_split(typed: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"\s*([\w-]+)\s*[/:. ]\s*(\w+)\s*", typed)):
        raise HgnError(f"A split is named PROTOCOL/SPLIT, such as s1/train, not {typed!r}.")
    return found[1], found[2].lower()


def _meant(column: str, typed: str, present: list[Any]) -> list[Any]:
    """A value that no row has is most likely a slip."""
    bounds = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", typed)

    def matches(value: Any) -> bool:
        if column == "subject":
            return names_subject(typed.lower(), str(value))
        if bounds and type(value) is int:
            return int(bounds[1]) <= value <= int(bounds[2] or bounds[1])
        return str(value).lower() == typed.lower()

    if not (found := list(filter(matches, present))):
        raise no_such_value(column, typed, present)
    return found


def _literal(typed: str) -> Any:
    flags = {"true": True, "false": False}
    return (
        int(typed)
        if re.fullmatch(r"[0-9]{1,18}", typed)
        else flags.get(typed.lower(), typed.lower())
    )
