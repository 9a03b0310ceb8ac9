"""`hgn derive STORE visibility`."""

from collections.abc import Collection, Mapping

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.visibility import DEFINITION, joint_visibility

_IMAGES = ("depth", "hand_mask")


class Visibility(Deriver):
    method = DEFINITION
    why_empty = "no hand is labelled in the image, or there is no depth or mask"

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        if absent := [name for name in _IMAGES if name not in dataset.fields]:
            raise HgnError(
                f"{dataset.store.files.name}: visibility is judged from depth and hand_mask, and "
                f"there is no {absent[0]}. If the dataset has it, convert its archive."
            )
        self.needs = ("joints_2d", "joints_3d", "depth_scale")
        self.parameters = {"stream": str(dataset.samples.stream)}

    def inputs(self, part: Dataset) -> list[str]:
        return [*self.needs, *_IMAGES]

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        has_masks = "hand_mask" in part.fields
        labels = part.select(*self.needs, *["mask_box"] * has_masks).read(rows)
        visible, known = np.zeros((2, *labels["joints_3d"].shape[:-1]), bool)
        present = {name: part.samples.present(name) for name in _IMAGES}
        for place, row in enumerate(rows.tolist()):
            images = part.samples.one(row, [name for name in _IMAGES if present[name][row]])
            visible[place], known[place] = joint_visibility(
                labels["joints_2d"][place],
                labels["joints_3d"][place, ..., 2],
                images.get("depth"),
                labels["depth_scale"][place],
                images.get("hand_mask"),
                labels["mask_box"][place] if has_masks else None,
            )
        return {"joint_visible": visible, "visibility_valid": known}
