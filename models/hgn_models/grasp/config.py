"""The grasp classifier's sizes and presets. Its paper states none, so these are ours."""

import math
from typing import Annotated

from msgspec import Meta

from hgn_models.hand_labels import HandName
from hgn_models.settings import Settings, Size, Training, Weight

Small = Annotated[int, Meta(ge=1, le=16)]


class GraspConfig(Settings, frozen=True, kw_only=True):
    """
    Attributes:
        factors: by which each level thins the vertices.
        terms: of each Chebyshev convolution.
    """

    hand: HandName = "auto"
    factors: tuple[Small, ...] = (4, 2, 2, 2)
    widths: tuple[Size, ...] = (16, 32, 32, 64)
    terms: Small = 6
    latent: Size = 128
    vertex_weight: Weight = 1
    contact_weight: Weight = 1
    grasp_weight: Weight = 1

    def __post_init__(self) -> None:
        if not 0 < len(self.factors) == len(self.widths) <= 6 or math.prod(self.factors) > 64:
            raise ValueError("give a factor for each width, up to six, with a product up to 64")


PRESETS = {
    "tiny": (
        GraspConfig(terms=3),
        Training(epochs=8, batch_size=32, learning_rate=3e-3),
    ),
    "paper": (
        GraspConfig(),
        Training(
            epochs=200,
            batch_size=64,
            learning_rate=1e-3,
            schedule="steps",
            decay=0.99,
            split="trainval",
        ),
    ),
}
