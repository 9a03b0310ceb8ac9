"""Bilinear resampling as two matrix products, whose gradients repeat exactly on a GPU too."""

import torch
from torch import Tensor
from torch.nn import functional


def roi_align(features: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Pool each square map over its (x0, y0, x1, y1), which lies within it.

    As Mask R-CNN's, with adaptive sampling and no half-pixel shift.
    """
    size = features.shape[-1]
    starts, steps = boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / cells
    counts = steps.ceil()[..., None, None]
    cell, sample, pixel = (
        torch.arange(n, device=boxes.device) for n in (cells, -(-size // cells), size)
    )
    places = cell[:, None] + (sample + 0.5) / counts
    places = (starts[..., None, None] + steps[..., None, None] * places).clamp(0, size - 1)
    tents = (1 - (places[..., None] - pixel).abs()).clamp(min=0)
    weights = (tents * ((sample < counts) / counts)[..., None]).sum(dim=3)
    return _resampled(features, weights[:, 1], weights[:, 0])


def doubled(features: Tensor) -> Tensor:
    identity = torch.eye(features.shape[-1], device=features.device)
    weights = functional.interpolate(identity[None], scale_factor=2, mode="linear").mT
    return _resampled(features, weights, weights)


def cell_centres(cells: int, device: torch.device) -> Tensor:
    """Return (cells², 2) of x and y from 0 to 1, row by row."""
    along = (torch.arange(cells, device=device) + 0.5) / cells
    return torch.cartesian_prod(along, along).flip(1)


def _resampled(features: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    count, channels, height, width = features.shape
    lines = rows @ features.permute(0, 2, 3, 1).reshape(count, height, -1)
    return (columns[:, None] @ lines.view(count, -1, width, channels)).permute(0, 3, 1, 2)
