"""DexYCB's four official protocols."""

from collections.abc import Collection, Sequence

import numpy as np

from hgn_converters.dexycb.facts import CAMERAS, TAKES_PER_SUBJECT
from hgn_schemas.dataset import Protocol
from hograspnet_io.keys import subject_number
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL, Codes

PROTOCOLS = {
    name: Protocol(rule, carved_val=False)
    for name, rule in {
        "s0": "Every fifth take is held out: for val in subjects 01 and 02, else for test.",
        "s1": "Val is subject 07. Test is subjects 08 and 09.",
        "s2": f"Val is camera {CAMERAS[6]}. Test is camera {CAMERAS[7]}.",
        "s3": "Val is the takes of objects 4 and 21. Test is those of objects 8, 12 and 16.",
    }.items()
}

_BY_SUBJECT = {7: VAL, 8: TEST, 9: TEST}
_BY_CAMERA = dict(zip(CAMERAS, [TRAIN] * 6 + [VAL, TEST], strict=True))
# Each object has five takes in a row.
_BY_OBJECT = np.full(TAKES_PER_SUBJECT // 5, TRAIN, np.int8)
_BY_OBJECT[[3, 19]], _BY_OBJECT[[7, 11, 15]] = VAL, TEST


def assign(keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
    subject = keys[0].partition("/")[0]
    number = subject_number(subject) or 0
    views = [key.rsplit("/", 2) for key in keys]
    by_take: Codes | str
    by_object: Codes | str
    if len(takes) == TAKES_PER_SUBJECT:
        places = {take: place for place, take in enumerate(sorted(takes))}
        place = np.array([places[view[0]] for view in views])
        by_take = np.where(place % 5 == 4, VAL if number <= 2 else TEST, TRAIN).astype(np.int8)
        by_object = _BY_OBJECT[place // 5]
    else:
        by_take = by_object = (
            f"it goes by a take's place among its subject's {TAKES_PER_SUBJECT}, "
            f"and {subject} came with {len(takes)}"
        )
    return {
        "s0": by_take,
        "s1": np.full(len(keys), _BY_SUBJECT.get(number, TRAIN), np.int8),
        "s2": np.array([_BY_CAMERA.get(view[1], UNASSIGNED) for view in views], np.int8),
        "s3": by_object,
    }
