"""HOGraspNet's five protocols. Test is the official one; val is carved from official training."""

from collections.abc import Collection, Sequence

import numpy as np

from hgn_converters.hograspnet.facts import S3_TEST_OBJECTS, S4_TEST_GRASPS
from hgn_converters.hograspnet.names import parse_take
from hgn_schemas.dataset import Protocol
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL, Codes, is_val_sequence

_LAST_S1_TRAINING_SUBJECT = 73
_S2_TEST_CAMERA = "sub3"
_CARVED = "Val is a tenth of the other takes."


def _listed(numbers: Collection[int]) -> str:
    return ", ".join(map(str, sorted(numbers)))


PROTOCOLS = {
    name: Protocol(rule, carved_val=True)
    for name, rule in {
        "s0": f"Test is the first trial of each sequence folder, sorted as text. {_CARVED}",
        "s1": "Test is subjects 74 and up; the authors publish no list. Val is 10, 20, ... 70.",
        "s2": f"Test is camera {_S2_TEST_CAMERA}, at instants that training also sees. {_CARVED}",
        "s3": f"Test is objects {_listed(S3_TEST_OBJECTS)}. {_CARVED}",
        "s4": f"Test is grasps {_listed(S4_TEST_GRASPS)}. {_CARVED}",
    }.items()
}


def assign(keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
    first_trials: dict[str, str] = {}
    places = {}
    by_take: list[tuple[int, ...]] = []
    for name in sorted(takes):
        take = parse_take(name)
        rest = VAL if is_val_sequence(name) else TRAIN
        by_subject = VAL if take.subject % 10 == 0 else TRAIN
        places[name] = len(by_take)
        by_take.append(
            (
                TEST if first_trials.setdefault(take.sequence_folder, name) == name else rest,
                TEST if take.subject > _LAST_S1_TRAINING_SUBJECT else by_subject,
                rest,
                TEST if take.object_id in S3_TEST_OBJECTS else rest,
                TEST if take.grasp_id in S4_TEST_GRASPS else rest,
            )
        )
    views = [key.rsplit("/", 2) for key in keys]
    codes = np.array(by_take, np.int8)[[places[view[0]] for view in views]].T.copy()
    codes[2, [view[1] == _S2_TEST_CAMERA for view in views]] = TEST
    return dict(zip(PROTOCOLS, codes, strict=True))
