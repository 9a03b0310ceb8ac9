"""`hgn derive STORE vertices`."""

from collections.abc import Collection, Mapping

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.hands.placed import JOINT_TOLERANCE_M, HandMeshes
from hograspnet_io.store.labels import Array, Rows


class Vertices(Deriver):
    method = (
        "Linear blend skinning of the store's hand model, placed by camera_from_hand. A hand has "
        f"no vertices if the model misses any joint by over {1000 * JOINT_TOLERANCE_M:g} mm, or "
        "the tolerance that the dataset states."
    )
    why_empty = "no hand is labelled, or its parameters do not give its joints"

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        self.meshes = HandMeshes(dataset)
        self.needs = self.meshes.needs
        self.parameters = {model.name: model.sha256 for model in self.meshes.load_all()}

    def sizes(self, part: Dataset) -> dict[str, int]:
        assert part.info.hand_model
        return super().sizes(part) | {"vertex": part.info.hand_model.vertices}

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        batch = part.select(*self.needs).read(rows)
        vertices = self.meshes.vertices(batch)
        return {
            "hand_vertices": vertices,
            "vertices_valid": np.isfinite(vertices[:, :, 0, 0]),
            "mano_pose": self.meshes.poses(batch),
        }
