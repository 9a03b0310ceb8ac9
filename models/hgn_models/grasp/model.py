"""The mesh autoencoder, its classifier and its three losses."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hgn_models import hand_labels
from hgn_models.estimator import Contents, Estimator, Reading, Term
from hgn_models.grasp.config import PRESETS, GraspConfig
from hgn_models.grasp.inputs import Inputs, contact_field
from hgn_models.grasp.layers import Chebyshev, Level, Operators, operators_of
from hgn_models.grasp.thinning import coarse_faces, thinned
from hgn_models.metrics.classes import CONTACT_BINS as BINS
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.taxonomy import GRASP_CLASSES
from hograspnet_io.errors import HgnError
from hograspnet_io.hands import load_model
from hograspnet_io.store.labels import Array
from hograspnet_io.torch.tensors import Tensors
lazy from hgn_models.grasp.mesh_files import predict_mesh
lazy from hgn_models.user_files import Hints

_STATISTICS_ROWS = 8192
# The palm barely moves in its own frame, and dividing by that would magnify rounding.
_LEAST_SPREAD_M = 1e-3


class Outputs(NamedTuple):
    """`vertices` are standardised, and (V, rows, 3). `contact` is logits of (bins, V, rows)."""

    embedding: Tensor
    grasp: Tensor
    vertices: Tensor
    contact: Tensor


class GraspClassifier(Estimator[GraspConfig]):
    name = "grasp"
    summary = (
        "HOGraspNet's classifier (Cho et al., ECCV 2024) names one of 28 grasps from a hand's mesh "
        "and its contact. It ignores the hand's place, turn, side and size."
    )
    presets = PRESETS
    optional = hand_labels.OPTIONAL
    sees_pixels = False

    mean: Tensor
    spread: Tensor

    def __init__(self, config: GraspConfig) -> None:
        super().__init__(config := self.suited(config, ()))
        self.hand = load_model(config.hand)
        counts = list(
            accumulate(config.factors, lambda n, f: math.ceil(n / f), initial=hand_labels.VERTICES)
        )
        self.levels = nn.ModuleList(Level(*pair) for pair in pairwise(counts))
        self.register_buffer("mean", torch.zeros(counts[0], 3))
        self.register_buffer("spread", torch.ones(counts[0], 3))

        def convolutions(*widths: int) -> nn.ModuleList:
            return nn.ModuleList(Chebyshev(*pair, config.terms) for pair in pairwise(widths))

        coarsest = counts[-1] * config.widths[-1]
        self.encoder = convolutions(4, *config.widths)
        self.to_latent = nn.Linear(coarsest, config.latent)
        self.from_latent = nn.Linear(config.latent, coarsest)
        self.decoder = convolutions(config.widths[-1], *reversed(config.widths))
        self.last = Chebyshev(config.widths[0], 3 + BINS, config.terms)
        self.classifier = nn.Sequential(
            nn.Linear(config.latent, 128),
            nn.ReLU(),
            nn.Linear(128, len(GRASP_CLASSES)),
        )
        self._operators: dict[torch.device, list[Operators]] = {}

    @classmethod
    def suited(cls, config: GraspConfig, infos: Sequence[DatasetInfo]) -> GraspConfig:
        return msgspec.structs.replace(config, hand=hand_labels.hand_for(config.hand, infos))

    def required(self, info: DatasetInfo) -> Sequence[str]:
        return contact_field(info), "hand_side"

    def initialise(self, batches: Iterable[Tensors]) -> None:
        vertices, faces = self.hand.template, self.hand.faces
        for level in self._levels:
            level.fill(own := thinned(vertices, faces, len(level.kept)))
            vertices, faces = vertices[own.kept], coarse_faces(faces, own.merged)
        meshes: list[Tensor] = []
        for batch in batches:
            meshes.append(batch["vertices"][_is_whole(batch)])
            if len(meshes) * len(batch["vertices"]) >= _STATISTICS_ROWS:
                break
        if len(seen := torch.cat(meshes)) < 2:
            raise HgnError("The training rows have no hands with a mesh and contact.")
        self.mean.copy_(seen.mean(dim=0))
        self.spread.copy_(seen.std(dim=0).clamp(min=_LEAST_SPREAD_M))

    def reading(self, contents: Contents, *, augment: bool) -> Reading:
        inputs = Inputs(contents, self.config.hand)
        return Reading(inputs.fields, None, {"transform": inputs})

    def outputs(self, vertices: Tensor, contact: Tensor) -> Outputs:
        """Take (V, rows, 3) standardised vertices and (V, rows) contact."""
        if vertices.device not in self._operators:
            with torch.inference_mode(False):
                self._operators[vertices.device] = operators_of(self.hand.faces, self._levels)
        levels = self._operators[vertices.device]
        # Sparse products have no half precision, and this network is too small to gain from it.
        with torch.autocast(vertices.device.type, enabled=False):
            features = torch.cat([vertices, 4 * contact[..., None] - 1], dim=2)
            for convolution, level in zip(self.encoder, levels, strict=True):
                features = level.down(convolution(features, level.laplacian)).relu()
            embedding = self.to_latent(features.transpose(0, 1).flatten(1))
            decoded = self.from_latent(embedding).relu()
            features = decoded.unflatten(1, (len(features), -1)).transpose(0, 1)
            for convolution, level in zip(self.decoder, reversed(levels), strict=True):
                features = convolution(level.up(features), level.laplacian).relu()
            features = self.last(features, levels[0].laplacian)
            # With the bins first, softmax runs along whole vectors, which is far quicker.
            logits = features[..., 3:].permute(2, 0, 1).contiguous()
            return Outputs(embedding, self.classifier(embedding), features[..., :3], logits)

    def forward(self, batch: Tensors) -> dict[str, Term]:
        vertices, contact, known = self._standardised(batch)
        found, config = self.outputs(vertices, contact), self.config
        bins, grasps = (contact * BINS).long().clamp(0, BINS - 1), batch["grasp"].clamp(min=0)
        is_named = known & (batch["grasp"] >= 0)
        logits = found.contact
        of_contact = -logits.log_softmax(dim=0).gather(0, bins[None])[0].mean(dim=0)
        of_vertices = (found.vertices - vertices).abs().mean(dim=0).mean(dim=1)
        of_grasp = functional.cross_entropy(found.grasp, grasps, reduction="none")
        is_right = logits.detach().gather(0, bins[None])[0] == logits.detach().amax(dim=0)
        return {
            "vertices": Term(of_vertices, known, config.vertex_weight),
            "contact": Term(of_contact, known, config.contact_weight),
            "grasp": Term(of_grasp, is_named, config.grasp_weight),
            "accuracy": Term(found.grasp.argmax(dim=1) == grasps, is_named),
            "contact_f1_micro": Term(is_right.float().mean(dim=0), known),
        }

    @torch.inference_mode()
    def predict(self, batch: Tensors) -> dict[str, Array]:
        vertices, contact, known = self._standardised(self.moved(batch))
        found = Outputs(*(each.cpu() for each in self.outputs(vertices, contact)))
        is_known = known.cpu().numpy()

        def where_known(values: Tensor) -> Array:
            return np.where(is_known[:, None], values.numpy(), np.nan)

        chances = found.grasp.softmax(dim=1)
        bins = where_known(found.contact.argmax(dim=0).T)
        return {
            "key": np.array(batch["key"]),
            "slot": np.asarray(batch["slot"]),
            "is_near": contact.any(dim=0).cpu().numpy(),
            "grasp_id": np.take(GRASP_CLASSES, chances.argmax(dim=1).numpy()) * is_known,
            "grasp_probabilities": where_known(chances),
            "embedding": where_known(found.embedding),
            "contact": hand_labels.in_slots((bins + 0.5) / BINS, np.asarray(batch["slot"])),
        }

    def predict_file(self, path: Path, hints: Hints) -> tuple[dict[str, Any], Array]:
        return predict_mesh(self, path, hints)

    def _standardised(self, batch: Tensors) -> tuple[Tensor, Tensor, Tensor]:
        """Return vertices and contact with the vertices first, and which rows have both."""
        vertices, contact = (batch["vertices"] - self.mean) / self.spread, batch["contact"]
        known = _is_whole(batch)
        return vertices.nan_to_num().transpose(0, 1).contiguous(), contact.nan_to_num().T, known

    @property
    def _levels(self) -> list[Level]:
        return [each for each in self.levels if isinstance(each, Level)]


def _is_whole(batch: Tensors) -> Tensor:
    known: Tensor = (batch["vertices"][:, 0, 0] + batch["contact"].sum(dim=1)).isfinite()
    return known
