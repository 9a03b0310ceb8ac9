"""The whole network, its losses and its predictions."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor

from hgn_models import hand_labels
from hgn_models.estimator import Contents, Estimator, Reading, Term
from hgn_models.hflnet import heads, targets
from hgn_models.hflnet.backbone import STRIDE, Backbone
from hgn_models.hflnet.config import PRESETS, HFLConfig
from hgn_models.hflnet.pnp import filling, pose_from_votes
from hgn_models.hflnet.regions import roi_align
from hgn_schemas.dataset import DatasetInfo
from hograspnet_io.hands import load_model
from hograspnet_io.loading.moves import moved_pixels
from hograspnet_io.loading.recipe import Augment, Options
from hograspnet_io.store.labels import Array
from hograspnet_io.torch.tensors import Tensors
lazy from hgn_models.hflnet.photos import predict_photo
lazy from hgn_models.user_files import Hints


class Outputs(NamedTuple):
    """In the network's own image. Points are from the wrist, and 2D ones within their box."""

    joints: Tensor
    vertices: Tensor
    rotations: Tensor
    betas: Tensor
    pixels: Tensor
    votes: Tensor
    confidences: Tensor


class HFLNet(Estimator[HFLConfig]):
    name = "hflnet"
    summary = (
        "HFL-Net (Lin et al., CVPR 2023) gives a hand's mesh and a known object's pose from a "
        "colour crop and both boxes. The hand is measured from its wrist, at its true size."
    )
    presets = PRESETS
    flags: ClassVar = {
        "pnp_failed": "PnP failed on {} rows, which are scored with no rotation.",
        "no_hand_box": "{} rows give no box for the hand, so the model saw their whole image.",
    }
    optional = (*hand_labels.OPTIONAL, *targets.OPTIONAL)
    root_relative = True

    def __init__(self, config: HFLConfig) -> None:
        super().__init__(config := self.suited(config, ()))
        self.hand = load_model(config.hand)
        self.backbone = Backbone(config)
        self.hand_attention = heads.Attention(2 * config.width)
        self.object_attention = heads.Attention(config.width)
        self.heatmaps = heads.Heatmaps(config.width, config.cells)
        self.encoder = heads.Encoder(config.width, config.cells)
        self.regressor = heads.Parameters(config.width)
        self.voter = heads.Votes(config.width, config.vote_step)
        for part in self.children():
            if part is not self.backbone:
                part.apply(heads.start_small)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def suited(cls, config: HFLConfig, infos: Sequence[DatasetInfo]) -> HFLConfig:
        return msgspec.structs.replace(config, hand=hand_labels.hand_for(config.hand, infos))

    def required(self, info: DatasetInfo) -> Sequence[str]:
        return "rgb", "hand_side"

    def caveats(self) -> list[str]:
        fitted = (
            "With fit_box, the object's position comes from that box, and not from the network."
        )
        given = "The boxes of the hand and the object come from the labels, as in the paper."
        return [given, *[fitted] * self.config.fit_box]

    def initialise(self, batches: Iterable[Tensors]) -> None:
        if self.config.backbone.lower() != "none":
            self.backbone.load_resnet(self.config.backbone)

    def reading(self, contents: Contents, *, augment: bool) -> Reading:
        config, own = self.config, targets.Targets(contents, self.config)
        options = Options(
            around="hand_object" if own.has_objects else "hand",
            padding=config.padding,
            transform=own,
        )
        if augment:
            options["augment"] = Augment(
                rotation_degrees=config.rotation_degrees,
                scale=config.scale,
                shift=config.shift,
                colour=config.colour,
            )
        return Reading(own.fields, config.crop, options)

    def outputs(self, batch: Tensors) -> Outputs:
        of_hand, of_object = self.backbone(batch["rgb"] / 255)
        hand_box, object_box = batch["hand_box"], batch["object_box"]

        def pooled(features: Tensor, box: Tensor) -> Tensor:
            return roi_align(features, box / STRIDE, self.config.cells)

        both = torch.cat([pooled(of_hand, hand_box), pooled(of_object.detach(), hand_box)], dim=1)
        features, maps, pixels = self.heatmaps(self.hand_attention(both, both).chunk(2, dim=1)[0])
        rotations, betas = self.regressor(self.encoder(features, maps))
        vertices, joints = self.hand.from_rotations(rotations, betas)

        low, high = hand_box.maximum(object_box)[:, :2], hand_box.minimum(object_box)[:, 2:]
        touching = pooled(of_hand.detach(), torch.cat([low, high], dim=1))
        touching = touching * (low < high).all(dim=1)[:, None, None, None]
        votes = self.voter(self.object_attention(pooled(of_object, object_box), touching))
        return Outputs(joints, vertices, rotations, betas, pixels, *votes)

    def forward(self, batch: Tensors) -> dict[str, Term]:
        found, config = self.outputs(batch), self.config

        def known(name: str) -> Tensor:
            flags: Tensor = batch[name].flatten(1).isfinite().all(dim=1)
            return flags

        def error(name: str) -> Tensor:
            gaps: Tensor = getattr(found, name) - batch[name].nan_to_num(0, 0, 0)
            return gaps

        def squared(name: str, weight: float) -> Term:
            return Term(error(name).square().flatten(1).mean(dim=1), known(name), weight)

        mask = batch["object_cells"][..., None]
        has_votes = known("corners")
        misses = found.votes - batch["corners"].nan_to_num(0, 0, 0)[:, None]
        deserved = (-misses.detach().square().sum(dim=3).sqrt()).exp() * mask
        votes = (misses.abs().sum(dim=3) * mask).mean(dim=(1, 2))
        confidence = (found.confidences - deserved).abs().mean(dim=(1, 2))
        return {
            "vertices": squared("vertices", config.vertex_weight),
            "joints": squared("joints", config.joint_weight),
            "pose": squared("rotations", config.pose_weight),
            "shape": squared("betas", config.shape_weight),
            "pixels": squared("pixels", config.pixel_weight),
            "votes": Term(votes, has_votes, config.vote_weight),
            "confidence": Term(confidence, has_votes, config.confidence_weight),
            "mpjpe_root_mm": Term(1000 * error("joints").norm(dim=2).mean(dim=1), known("joints")),
        }

    @torch.inference_mode()
    def predict(self, batch: Tensors) -> dict[str, Array]:
        found = Outputs(*(each.float().cpu() for each in self.outputs(self.moved(batch))))
        given = {n: np.asarray(each) for n, each in batch.items() if n != "rgb"}
        left, slots, crop = given["left"], given["slot"], self.config.crop
        pixels = targets.outside(found.pixels.numpy(), given["hand_box"])
        from_crop = np.linalg.inv(given["image_from_stream"])
        hands = {
            "joints_3d": hand_labels.mirrored(found.joints.numpy(), left),
            "hand_vertices": hand_labels.mirrored(found.vertices.numpy(), left),
            "joints_2d": moved_pixels(from_crop, targets.flipped(pixels, left, crop)),
        }
        votes = targets.outside(found.votes.flatten(1, 2).numpy(), given["object_box"])
        votes = targets.flipped(votes, left, crop).reshape(found.votes.shape)
        poses, failed = np.full((len(left), 1, 4, 4), np.nan), np.zeros(len(left), bool)
        points, lenses = given["control_points"], given["intrinsics"]
        for row in np.flatnonzero(given["has_object"]):
            poses[row, 0], is_solved = pose_from_votes(
                points[row],
                votes[row],
                found.confidences[row].numpy(),
                lenses[row],
                self.config.inlier_px * float(given["image_from_stream"][row, 0, 0]),
            )
            failed[row] = not is_solved
            if self.config.fit_box:
                box = given["given_object_box"][row].reshape(2, 2)
                poses[row, 0] = filling(box, poses[row, 0], points[row], lenses[row])
        placed = {name: hand_labels.in_slots(each, slots) for name, each in hands.items()}
        flags = {"pnp_failed": failed, "no_hand_box": given["no_hand_box"]}
        return placed | flags | {"key": given["key"], "camera_from_object": poses}

    def predict_file(self, path: Path, hints: Hints) -> tuple[dict[str, Any], Array]:
        return predict_photo(self, path, hints)
