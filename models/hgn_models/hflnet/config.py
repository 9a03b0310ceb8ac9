"""HFL-Net's sizes and presets. docs/estimators.md says how `paper` differs from the paper."""

from typing import Annotated, Literal

from msgspec import Meta

from hgn_models.hand_labels import HandName
from hgn_models.settings import Settings, Size, Training, Weight

Depth = Annotated[int, Meta(ge=1, le=64)]


class HFLConfig(Settings, frozen=True, kw_only=True):
    """
    Attributes:
        backbone: the folder or Hub address of a transformers ResNet to start from, or `none`.
        depths, widths: of the ResNet's first three or four stages.
        freeze_stem: leave the stem and the first stage as they are.
        cells: the side of the hand's and the object's feature maps.
        vote_step: the share of the box that an output of 1 moves a vote by.
        inlier_px: RANSAC's threshold, in stored pixels.
        fit_box: keep PnP's rotation, and shift the object until it fills its given box.
    """

    hand: HandName = "auto"
    crop: Annotated[int, Meta(ge=32, le=1024, multiple_of=32)] = 256
    padding: Annotated[float, Meta(ge=1, le=10)] = 1.5
    rotation_degrees: Annotated[float, Meta(ge=0, le=180)] = 40
    scale: Annotated[float, Meta(ge=0, le=0.9)] = 0.2
    shift: Annotated[float, Meta(ge=0, le=1)] = 0.1
    colour: Annotated[float, Meta(ge=0, le=1)] = 0.5
    backbone: str = "hf://microsoft/resnet-50"
    block: Literal["basic", "bottleneck"] = "bottleneck"
    stem: Size = 64
    depths: tuple[Depth, ...] = (3, 4, 6, 3)
    widths: tuple[Size, ...] = (256, 512, 1024, 2048)
    freeze_stem: bool = False
    width: Annotated[int, Meta(ge=8, le=1024, multiple_of=4)] = 256
    cells: Literal[4, 8, 16, 32, 64] = 32
    vote_step: Weight = 0.1
    inlier_px: Weight = 8
    fit_box: bool = False
    vertex_weight: Weight = 1e4
    joint_weight: Weight = 1e4
    pose_weight: Weight = 10
    shape_weight: Weight = 0.1
    pixel_weight: Weight = 100
    vote_weight: Weight = 500
    confidence_weight: Weight = 100

    def __post_init__(self) -> None:
        if len(self.depths) != len(self.widths) or len(self.depths) not in (3, 4):
            raise ValueError("depths and widths take three values each, or four each")


PRESETS = {
    "tiny": (
        HFLConfig(
            crop=96,
            padding=1.2,
            rotation_degrees=5,
            scale=0.05,
            shift=0.03,
            colour=0.2,
            backbone="hf://microsoft/resnet-18",
            block="basic",
            depths=(2, 2, 2),
            widths=(64, 128, 256),
            freeze_stem=True,
            width=48,
            cells=8,
            vote_step=1,
            inlier_px=30,
            fit_box=True,
            pose_weight=100,
            shape_weight=1,
            pixel_weight=500,
        ),
        Training(epochs=4, batch_size=16, learning_rate=2e-3, validation_rows=400),
    ),
    "paper": (
        HFLConfig(),
        Training(
            epochs=40,
            batch_size=64,
            learning_rate=1e-4,
            schedule="steps",
            decay=0.7,
            decay_epochs=5,
            weight_decay=5e-4,
            split="trainval",
        ),
    ),
}
