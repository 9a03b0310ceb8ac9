"""What HOGraspNet says of its subjects: in each annotation, and in its table."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from hgn_converters.hograspnet.annotation import number_in
from hgn_converters.hograspnet.names import subject_name
from hograspnet_io.errors import DamagedMemberError, HgnError
from hograspnet_io.keys import subject_number
from hograspnet_io.text_tables import read_rows, under_header

_HEADINGS = ("Subject", "Age", "Sex", "Height(cm)", "Handsize(cm)")
_UNSTATED = ("", "nan", "na", "n/a")
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}


@lru_cache(64)
def read_actor(section: bytes) -> tuple[int | None, Mapping[str, Any]]:
    """Return the subject's number and facts, as far as the section gives them."""
    try:
        # Without its Korean, an age bracket is the same in both of the source's encodings.
        actor = msgspec.json.decode(section.decode("ascii", "ignore"), type=dict[str, Any])
    except msgspec.DecodeError, RecursionError:
        return None, {}
    text = {name: "" if value is None else str(value) for name, value in actor.items()}
    facts = {
        "age_range": text.get("age") or None,
        "sex": _SEXES.get(text.get("sex", "").lower()),
        "height": _metres(text.get("height", "")),
        "hand_length": _metres(text.get("handsize", "")),
    }
    return subject_number(text.get("id", "")), facts


def read_subject_table(data: bytes) -> dict[str, dict[str, Any]]:
    try:
        rows = under_header(read_rows("the subject table", data), _HEADINGS)
    except HgnError as error:
        raise DamagedMemberError(str(error).rstrip(".")) from None
    if not rows:
        raise DamagedMemberError(f"it has no rows under the header {','.join(_HEADINGS)}")
    table: dict[str, dict[str, Any]] = {}
    for line, (subject, *cells) in rows:
        age, sex, height, hand_length = cells
        number = _whole_number(subject.lstrip("Ss"))
        facts = {
            "age": _whole_number(age),
            "sex": _SEXES.get(sex.lower()),
            "height": _metres(height),
            "hand_length": _metres(hand_length),
        }
        unread = [
            cell
            for cell, fact in zip(cells, facts.values(), strict=True)
            if fact is None and cell.lower() not in _UNSTATED
        ]
        if number is None or unread:
            raise DamagedMemberError(f"line {line}: cannot read {(unread or [subject])[0]!r}")
        facts = {name: fact for name, fact in facts.items() if fact is not None}
        if table.setdefault(subject_name(number), facts) != facts:
            raise DamagedMemberError(f"line {line}: subject {number} is listed twice, differently")
    return table


def _whole_number(cell: str) -> int | None:
    found = re.fullmatch(r"([0-9]{1,3})(?:[.,]0+)?", cell)
    return int(found[1]) if found else None


def _metres(centimetres: str) -> float | None:
    # These lengths have no thousands, so a comma can only be a decimal one.
    number = number_in(centimetres.replace(",", "."))
    return round(number / 100, 9) if number and number > 0 else None
