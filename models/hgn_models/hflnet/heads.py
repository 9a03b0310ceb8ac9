"""Attention between the streams, and what each of them is turned into."""

import roma
import torch
from torch import Tensor, nn
from torch.nn import functional

from hgn_models.hand_labels import BETAS
from hgn_models.hflnet.regions import cell_centres

POINTS, BONES = 21, 16
_HEADS = 4


class Attention(nn.Module):
    """It has no position code, no output projection, and no norm before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Conv2d(width, width, 1) for _ in range(3))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, own: Tensor, other: Tensor) -> Tensor:
        parts = self.query(own), self.key(other), self.value(other)
        heads = (each.flatten(2).mT.unflatten(2, (_HEADS, -1)).transpose(1, 2) for each in parts)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        tokens = own.flatten(2).mT + attended
        mixed: Tensor = tokens + self.mlp(tokens)
        return mixed.mT.view(own.shape)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.layers = nn.Sequential()
        for before, after, kernel in (width, half, 1), (half, half, 3), (half, width, 1):
            conv = nn.Conv2d(before, after, kernel, padding=kernel // 2)
            self.layers.extend([nn.BatchNorm2d(before), nn.LeakyReLU(inplace=True), conv])

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = features + self.layers(features)
        return summed


class Hourglass(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.across = Residual(width)
        inner = Hourglass(width, depth - 1) if depth > 1 else Residual(width)
        self.through = nn.Sequential(
            nn.MaxPool2d(2), Residual(width), inner, Residual(width), nn.Upsample(scale_factor=2)
        )

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = self.across(features) + self.through(features)
        return summed


class Heatmaps(nn.Module):
    def __init__(self, width: int, cells: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            Hourglass(width, _halvings(cells)), Residual(width), *_conv_unit(width, width, 1, 0.01)
        )
        self.maps = nn.Conv2d(width, POINTS, 1)
        self.sharpness = nn.Parameter(torch.ones(POINTS, 1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return features, the joints' maps, and the joints within the region."""
        features = self.body(features)
        maps = self.maps(features)
        shares = (maps.flatten(2).float() * self.sharpness).softmax(dim=2)
        centres = cell_centres(maps.shape[-1], maps.device)
        return features, maps, (shares[..., None] * centres).sum(dim=2)


class Encoder(nn.Module):
    def __init__(self, width: int, cells: int) -> None:
        super().__init__()
        self.of_maps, self.of_features = nn.Conv2d(POINTS, width, 1), nn.Conv2d(width, width, 1)
        self.body = nn.Sequential()
        for _ in range(_halvings(cells)):
            self.body.extend([Residual(width), Residual(width), nn.MaxPool2d(2)])

    def forward(self, features: Tensor, maps: Tensor) -> Tensor:
        encoded: Tensor = self.body(self.of_maps(maps) + self.of_features(features))
        return encoded.flatten(1)


class Parameters(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(4 * width, 4 * width),
            nn.LeakyReLU(),
            nn.Linear(4 * width, 2 * width),
            nn.LeakyReLU(),
        )
        self.pose, self.shape = nn.Linear(2 * width, 6 * BONES), nn.Linear(2 * width, BETAS)

    def forward(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """Return rotations, and betas. Zeros from the last layer give the flat hand."""
        hidden = self.body(encoded)
        columns = self.pose(hidden).float().unflatten(1, (BONES, 3, 2))
        with torch.autocast(columns.device.type, enabled=False):
            rotations = roma.special_gramschmidt(columns + torch.eye(3, 2, device=columns.device))
        return rotations, self.shape(hidden).float()


class Votes(nn.Module):
    def __init__(self, width: int, step: float) -> None:
        super().__init__()
        self._step = step
        self.body = nn.Sequential()
        for _ in range(3):
            self.body.extend(_conv_unit(width, width // 2, 1, 0.1))
            self.body.extend(_conv_unit(width // 2, width, 3, 0.1))
        self.body.append(nn.Conv2d(width, 3 * POINTS, 1))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cell's (rows, cells², 21, 2) votes within the region, and confidences."""
        cells = self.body(features).float().flatten(2).mT.unflatten(2, (3, POINTS))
        centres = cell_centres(features.shape[-1], features.device)[:, None]
        return centres + self._step * cells[:, :, 1:].mT, cells[:, :, 0].sigmoid()


def start_small(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None:
        nn.init.normal_(module.weight, std=0.001 if isinstance(module, nn.Conv2d) else 0.01)
        nn.init.zeros_(module.bias)


def _conv_unit(before: int, after: int, kernel: int, slope: float) -> list[nn.Module]:
    conv = nn.Conv2d(before, after, kernel, padding=kernel // 2)
    return [conv, nn.BatchNorm2d(after), nn.LeakyReLU(slope, inplace=True)]


def _halvings(cells: int) -> int:
    """Count the poolings down to 2 x 2."""
    return cells.bit_length() - 2
