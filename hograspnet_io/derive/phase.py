"""`hgn derive STORE phase`."""

from collections.abc import Collection, Mapping

import numpy as np

from hgn_schemas.fields import FIELDS, fill_value
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.deriver import Deriver
from hograspnet_io.grasping import phases
from hograspnet_io.grasping.handled import HandledObjects, mesh_inputs, object_needs
from hograspnet_io.grasping.instants import grouped, merge_views
from hograspnet_io.store.labels import Array, Rows

# For a dataset that states no rate.
_FRAME_RATE_HZ = 30.0


class Phase(Deriver):
    method = phases.DEFINITION
    why_empty = "the take has no hold, or the hand, the object's pose or its mesh is missing"
    whole_takes = True

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        self.needs = ("sequence", "frame", "joints_3d", *object_needs(dataset))
        self._rate = dataset.info.frame_rate_hz or _FRAME_RATE_HZ
        self.parameters = {"frame_rate_hz": f"{self._rate:g}"}

    def inputs(self, part: Dataset) -> list[str]:
        return [*self.needs, *mesh_inputs(part)]

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        batch, objects = part.select(*self.needs).read(rows), HandledObjects(part)
        joints = objects.in_own_frame(batch, batch["joints_3d"])
        phase = np.zeros(joints.shape[:2], np.uint8)
        hold = np.full(joints.shape[:2], fill_value(FIELDS["hold"]), np.int32)
        known = np.isfinite(joints).all(axis=(2, 3)) & np.isfinite(batch["frame"])[:, None]
        for take in grouped(batch["sequence"]):
            for slot in range(joints.shape[1]):
                if len(own := take[known[take, slot]]):
                    instants = merge_views(batch["frame"][own], joints[own, slot])
                    surfaces = (objects.surface(batch, row) for row in own[instants.first_view])
                    gripping = np.array(
                        list(map(phases.grips, surfaces, instants.joints, strict=True))
                    )
                    times = instants.frames / self._rate
                    holds = phases.number_holds(times, instants.joints, gripping)
                    phase[own, slot] = phases.name_phases(times, holds)[instants.of_view]
                    held = holds[instants.of_view]
                    hold[own[held >= 0], slot] = held[held >= 0]
        return {"phase": phase, "hold": hold}
