"""A ResNet whose middle stages are the hand's or the object's, with a pyramid for each."""

import copy
from collections.abc import Sequence

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn
lazy from transformers import ResNetConfig, ResNetModel

from hgn_models.downloads import fetched
from hgn_models.hflnet.config import HFLConfig
from hgn_models.hflnet.regions import doubled
from hograspnet_io.errors import HgnError

STRIDE = 4


class Backbone(nn.Module):
    def __init__(self, config: HFLConfig) -> None:
        super().__init__()
        sizes = ResNetConfig(
            embedding_size=config.stem,
            hidden_sizes=list(config.widths),
            depths=list(config.depths),
            layer_type=config.block,
            hidden_act="leaky_relu",
        )
        resnet = ResNetModel(sizes)
        stages = resnet.encoder.stages
        self.stem = nn.Sequential(resnet.embedder, stages[0])
        self.stem.requires_grad_(not config.freeze_stem)
        self.hand = nn.ModuleList(stages[1:3])
        self.object = copy.deepcopy(self.hand)
        self.last = nn.ModuleList(stages[3:])
        self.pyramids = nn.ModuleList(Pyramid(config.widths, config.width) for _ in range(2))

    def load_resnet(self, place: str) -> None:
        homes = [(self.stem[0], "embedder."), (self.stem[1], "encoder.stages.0.")]
        for stages, first in (self.hand, 1), (self.object, 1), (self.last, 3):
            homes += ((each, f"encoder.stages.{n}.") for n, each in enumerate(stages, first))
        path = fetched(place, "model.safetensors")
        try:
            weights = {
                name.removeprefix("resnet."): each
                for name, each in safetensors.torch.load_file(path).items()
            }
            for module, home in homes:
                own = {n.removeprefix(home): w for n, w in weights.items() if n.startswith(home)}
                module.load_state_dict(own)
        except RuntimeError, SafetensorError:
            raise HgnError(
                f"{place} is not a transformers ResNet of the model's block, stem, depths and "
                "widths. Set those, or model.backbone=none."
            ) from None

    def forward(self, images: Tensor) -> list[Tensor]:
        """Return the hand's and the object's features, at a quarter of the images' size."""
        shared, streams = self.stem(images), []
        for own, pyramid in zip((self.hand, self.object), self.pyramids, strict=True):
            levels = [shared]
            for stage in (*own, *self.last):
                levels.append(stage(levels[-1]))
            streams.append(pyramid(levels))
        return streams


class Pyramid(nn.Module):
    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.sides = nn.ModuleList(nn.Conv2d(each, width, 1) for each in widths)
        self.smooth = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        *finer, merged = (side(level) for side, level in zip(self.sides, levels, strict=True))
        for level in reversed(finer):
            merged = level + doubled(merged)
        smoothed: Tensor = self.smooth(merged)
        return smoothed
