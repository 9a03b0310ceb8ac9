"""`hgn derive STORE joints`, for datasets that give a model's parameters alone."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from hograspnet_io import geometry
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.hands.loading import SIDES
from hograspnet_io.hands.stated import flat_poses, parameter_names, require_parameters, stated_model
from hograspnet_io.store.labels import Array, Rows


class Joints(Deriver):
    method = "The joints of the store's hand model, posed and placed by the source's parameters."
    why_empty = "no hand has parameters"

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        names = dataset.samples.names
        is_unplaced = "camera_from_model" in names
        placing = ("mano_root", "camera_from_model") if is_unplaced else ("camera_from_hand",)
        self.needs = ("hand_side", *parameter_names(dataset), *placing)
        self._stated = require_parameters(dataset, self.needs)
        if "joints_2d" in outputs:
            self.needs += ("intrinsics", *["distortion"] * ("distortion" in names))
        sides = (side for side in SIDES if len(dataset.where(hand_side=side)))
        self._models = {side: stated_model(self._stated, side) for side in sides}
        self.parameters = {model.name: model.sha256 for model in self._models.values()}

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        batch = part.select(*self.needs).read(rows)
        slots = batch["hand_side"].shape
        joints, placed = np.full((*slots, 21, 3), np.nan), np.full((*slots, 4, 4), np.nan)
        for side, model in self._models.items():
            own = (batch["hand_side"] == side) & np.isfinite(batch["mano_betas"][..., 0])
            pose, betas = flat_poses(self._stated, model, batch, own), batch["mano_betas"][own]
            uncentred = model.joints(pose, betas, centred=False)
            if "camera_from_model" in batch:
                wrists = geometry.transform_points(
                    batch["camera_from_model"][own], uncentred[:, :1]
                )
                placed[own] = geometry.rigid(batch["mano_root"][own], wrists[:, 0])
            else:
                placed[own] = batch["camera_from_hand"][own]
            joints[own] = geometry.transform_points(placed[own], uncentred - uncentred[:, :1])
        valid = np.isfinite(joints).all(axis=(2, 3))
        found: dict[str, Any] = {
            "hand_valid": valid,
            "joints_3d": joints,
            "placement_valid": valid,
            "camera_from_hand": placed,
            "hand_scale": np.where(valid, 1.0, np.nan),
        }
        if "intrinsics" in batch:
            found["joints_2d"] = geometry.pixels_of(
                joints, batch["intrinsics"], batch.get("distortion")
            )
        return found
