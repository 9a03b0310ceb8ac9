"""The made-up participants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hgn_converters.synth.grasps.anatomy import Hand
from hgn_converters.synth.grasps.grip import Style, draw_style
from hgn_converters.synth.rig import as_stored
from hograspnet_io.geometry import Floats

# The first beta is mostly size, which stature already sets.
_BETA_SPREADS = np.array([0.25, *[1.0] * 9])


@dataclass(frozen=True, eq=False)
class Subject:
    """A participant. Their hand is the model with `betas`, times `10 / mano_scale`."""

    id: int
    age: int
    sex: str
    height_cm: float
    mano_scale: float
    betas: Floats
    style: Style
    looks_seed: int

    @property
    def hand(self) -> Hand:
        return Hand(self.betas, 10 / self.mano_scale)

    @cached_property
    def hand_size_cm(self) -> float:
        """From the wrist to the tip of the middle finger."""
        return round(self.hand.length_cm(), 1)


def plan_subject(seed: int, subject_id: int) -> Subject:
    """Make up a participant."""
    rng = np.random.default_rng([seed, subject_id, 0])
    stature = rng.random()
    return Subject(
        id=subject_id,
        age=int(rng.integers(10, 75)),
        sex="FM"[int(stature + rng.normal(0, 0.2) > 0.5)],
        height_cm=round(150 + 38 * stature, 1),
        mano_scale=float(np.float32(10 / (0.84 + 0.14 * stature))),
        betas=as_stored(_BETA_SPREADS * rng.normal(size=10).clip(-2, 2)),
        style=draw_style(rng),
        looks_seed=int(rng.integers(2**63)),
    )
