"""Which subjects, sequences, trials, frames and cameras a capture has."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from hgn_converters.hograspnet.facts import CAMERAS, OBJECTS, S3_TEST_OBJECTS, S4_TEST_GRASPS
from hgn_converters.synth.people import Subject
from hgn_converters.synth.rig import DATES
from hgn_converters.synth.timeline import Timeline, plan_timeline
from hograspnet_io.geometry import Floats

# Protocol S1 trains on the first, tests on the second and validates on the third.
_LEADING_SUBJECTS = (1, 74, 10)
SUBJECT_ORDER = (*_LEADING_SUBJECTS, *(n for n in range(1, 100) if n not in _LEADING_SUBJECTS))
PAIRS = tuple((item.id, grasp) for item in OBJECTS.values() for grasp in item.grasps)

# Counted on the real subject 3. Each holds the cases with 1, 2, 3 and 4 of the thing.
_SEQUENCES_BY_TRIALS = (3, 66, 2, 23)
_TRIALS_BY_CAMERAS = (4, 5, 21, 203)
_INSTANTS_BY_CAMERAS = (1747, 1227, 996, 1542)
_VIEWS_PER_CAMERA = np.array([4158, 3435, 2454, 3310])
_REPEATED_PAIRS = 17
_REPEATED_PAIR_SHARE = _REPEATED_PAIRS / 94
_IRREGULAR_NUMBERING_SHARE = 0.3

MOST_SEQUENCES = len(PAIRS) + _REPEATED_PAIRS
# The corners of the part of the table that is within reach, and in view of every camera.
_PLACES_TABLE_CM = ((-20, -26), (2, 12))


@dataclass(frozen=True, eq=False)
class Trial:
    """One take. `cameras_by_frame` names, in frame order, the cameras that kept each instant.

    The trials of a sequence share `room_seed`, and the (2,) place near which the object rests.
    """

    subject: Subject
    date: str
    object_id: int
    grasp_id: int
    number: int
    timeline: Timeline
    cameras_by_frame: dict[int, tuple[str, ...]]
    place_table_cm: Floats
    room_seed: int
    motion_seed: int

    @property
    def views(self) -> int:
        return sum(map(len, self.cameras_by_frame.values()))

    @property
    def folder(self) -> str:
        return (
            f"{self.date}_S{self.subject.id:02d}_obj_{self.object_id:02d}_grasp_{self.grasp_id}"
            f"/trial_{self.number}"
        )


def plan_sequences(seed: int, subject: Subject, count: int, max_frames: int) -> list[list[Trial]]:
    """List the trials of each of a subject's sequences, with at most `max_frames` instants each."""
    rng = np.random.default_rng([seed, subject.id, 6])
    sequences = []
    for date, object_id, grasp_id in _sequences(rng, count):
        place, room_seed = rng.uniform(*_PLACES_TABLE_CM), int(rng.integers(2**63))
        trials = []
        for number in _trial_numbers(rng):
            instants = int(rng.integers(max(max_frames // 3, 1), max_frames + 1))
            timeline, frames = plan_timeline(rng, instants)
            trial = Trial(
                subject=subject,
                date=date,
                object_id=object_id,
                grasp_id=grasp_id,
                number=number,
                timeline=timeline,
                cameras_by_frame=_cameras_by_frame(rng, frames),
                place_table_cm=place,
                room_seed=room_seed,
                motion_seed=int(rng.integers(2**63)),
            )
            trials.append(trial)
        sequences.append(trials)
    return sequences


def _sequences(rng: np.random.Generator, count: int) -> list[tuple[str, int, int]]:
    shuffled = [PAIRS[index] for index in rng.permutation(len(PAIRS))]

    def held_out_by(s3: bool, s4: bool) -> list[tuple[int, int]]:
        return [
            (object_id, grasp_id)
            for object_id, grasp_id in shuffled
            if (object_id in S3_TEST_OBJECTS, grasp_id in S4_TEST_GRASPS) == (s3, s4)
        ]

    # These come first so that a small capture fills both sides of protocols S3 and S4.
    ordinary = held_out_by(s3=False, s4=False)
    leading = [
        ordinary[0],
        held_out_by(s3=True, s4=False)[0],
        held_out_by(s3=False, s4=True)[0],
        ordinary[1],
    ]
    fresh = deque(leading + [pair for pair in shuffled if pair not in leading])

    sequences: list[tuple[str, int, int]] = []
    recorded_once: list[tuple[int, tuple[int, int]]] = []
    while len(sequences) < count:
        repeats = len(sequences) + len(fresh) - len(PAIRS)
        may_repeat = len(sequences) >= len(leading) and recorded_once and repeats < _REPEATED_PAIRS
        if not fresh or (may_repeat and rng.random() < _REPEATED_PAIR_SHARE):
            first_day, pair = recorded_once.pop(rng.integers(len(recorded_once)))
            day = (first_day + 1) % len(DATES)
        else:
            day, pair = int(rng.integers(len(DATES))), fresh.popleft()
            recorded_once.append((day, pair))
        sequences.append((DATES[day], *pair))
    return sequences


def _trial_numbers(rng: np.random.Generator) -> list[int]:
    count = _one_to_four(rng, _SEQUENCES_BY_TRIALS)
    discarded = rng.integers(count) if rng.random() < _IRREGULAR_NUMBERING_SHARE else count
    return [number for number in range(count + 1) if number != discarded]


def _cameras_by_frame(rng: np.random.Generator, frames: list[int]) -> dict[int, tuple[str, ...]]:
    recording = rng.permutation(len(CAMERAS))[: _one_to_four(rng, _TRIALS_BY_CAMERAS)]
    cameras_by_frame = {}
    for frame in frames:
        # Sorting exponential waits samples without replacement, by weight.
        waits = rng.exponential(1 / _VIEWS_PER_CAMERA[recording])
        kept = recording[waits.argsort()[: _one_to_four(rng, _INSTANTS_BY_CAMERAS)]]
        cameras_by_frame[frame] = tuple(CAMERAS[index] for index in sorted(kept))
    return cameras_by_frame


def _one_to_four(rng: np.random.Generator, cases: tuple[int, int, int, int]) -> int:
    return 1 + int(np.cumsum(cases).searchsorted(rng.integers(sum(cases)), side="right"))
