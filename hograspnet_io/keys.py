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


def names_subject(subject: str, part: str) -> bool:
    """Accept a part's name, its number as 3, S3 or subject-03, or a range such as 1-10."""
    if subject == part.lower():
        return True
    bounds = re.fullmatch(r"[a-z_-]*(\d{1,9})(?:-[a-z]*(\d{1,9}))?", subject)
    number = subject_number(part)
    if bounds is None or number is None:
        return False
    return int(bounds[1]) <= number <= int(bounds[2] or bounds[1])


def part_order(name: str) -> tuple[int, str]:
    return subject_number(name) or 0, name


def key_seeds(keys: Sequence[str]) -> list[int]:
    return [int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) for key in keys]
