"""The order of keys, and how subjects are picked by number."""

import hashlib
import re
from collections.abc import Sequence


def key_order(key: str) -> tuple[str, int, str]:
    """Sort by text, except that the last component counts as a number: frame 9 precedes 10."""
    head, _, tail = key.rpartition("/")
    return head, len(tail), tail


def keys_sha256(keys: Sequence[str]) -> str:
    return hashlib.sha256("\n".join([*keys, ""]).encode()).hexdigest()


def subject_number(name: str) -> int | None:
    """Return the number that ends a subject's name: 3 for `S03` and `20200820-subject-03`."""
    digits = re.search(r"\d{1,9}$", name)
    return int(digits[0]) if digits else None
