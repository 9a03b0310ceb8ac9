"""A linear code for the contact map, which the convolutions alone return only blurred."""

import torch
from torch import Tensor, nn

from hgn_models.metrics.classes import CONTACT_BINS as BINS

# The decoder's output starts large, and the code's error is a fraction of a bin.
_CORRECTION = 0.002
_SHARPNESS = 1000


class ContactCode(nn.Module):
    mean: Tensor
    components: Tensor

    def __init__(self, vertices: int, count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(vertices))
        self.register_buffer("components", torch.zeros(vertices, count))

    def fill(self, maps: Tensor) -> None:
        self.mean.copy_(maps.mean(dim=0))
        axes = torch.linalg.eigh(maps.T.double().cov()).eigenvectors
        self.components.copy_(axes[:, -self.components.shape[1] :])

    def forward(self, contact: Tensor) -> Tensor:
        """Encode (V, rows) maps."""
        return (contact.T - self.mean) @ self.components

    def logits(self, code: Tensor, correction: Tensor) -> Tensor:
        """Return (bins, V, rows), of which the greatest is the bin of the corrected map."""
        contact = (code @ self.components.T + self.mean).T + _CORRECTION * correction
        middles = (torch.arange(BINS, device=code.device)[:, None, None] + 0.5) / BINS
        gaps = contact.clamp(middles[0], middles[-1]) - middles
        # With no floor, far bins get denormal gradients, which are four times as slow.
        return (-_SHARPNESS * gaps.square()).clamp(min=-20)
