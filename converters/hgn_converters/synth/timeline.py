"""When a trial reaches, holds and releases, and which of its frames were kept."""

from typing import Literal, NamedTuple

import numpy as np

from hgn_converters.synth.objects.solids import Indices
from hograspnet_io.geometry import Floats

FRAMES_PER_SECOND = 10
_OUTSIDE_HOLD_SHARE = 0.35


class Timeline(NamedTuple):
    """The first and last frames of the hold, and the last of the trial."""

    closed: int
    opening: int
    end: int

    def phase(self, frame: int) -> Literal["reach", "hold", "release"]:
        return "reach" if frame < self.closed else "hold" if frame <= self.opening else "release"

    def from_hold(self, frames: Indices) -> Indices:
        """Count how many frames before or after the hold each is."""
        apart: Indices = abs(frames - frames.clip(self.closed, self.opening))
        return apart


def plan_timeline(rng: np.random.Generator, instants: int) -> tuple[Timeline, list[int]]:
    """Return a trial's timeline and that many of its frames, at least half of them in the hold."""
    reach, hold, release = rng.integers((11, 30, 10), (17, 65, 15)).tolist()
    outside = min(int(rng.binomial(instants, _OUTSIDE_HOLD_SHARE)), instants // 2, reach + release)
    hold = max(hold, (instants - outside) * 9 // 8)
    free = rng.choice(reach + release, outside, replace=False)
    held = reach + rng.choice(hold, instants - outside, replace=False)
    frames = sorted([*np.where(free < reach, free, free + hold).tolist(), *held.tolist()])
    return Timeline(reach, reach + hold - 1, reach + hold + release - 1), frames


def ease(share: Floats) -> Floats:
    """Go from 0 to 1 with the least jerk, as an arm does."""
    share = np.clip(share, 0, 1)
    return share**3 * (10 - 15 * share + 6 * share**2)
