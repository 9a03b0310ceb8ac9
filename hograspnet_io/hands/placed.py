"""The hand meshes of a store's rows, in each row's camera, checked against its joints."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from hgn_schemas.dataset import HandModel
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import transform_points
from hograspnet_io.hands.loading import BUILTIN, SIDES
from hograspnet_io.hands.model import Array, SkinnedModel
from hograspnet_io.hands.registry import ModelMissingError
from hograspnet_io.hands.stated import flat_poses, parameter_names, require_parameters, stated_model
lazy from hograspnet_io.dataset import Dataset

# Rounding misses by a thousandth of this, and another model or other fingertips by several times.
JOINT_TOLERANCE_M = 1e-3
_CHECKED_ROWS = 64


class HandMeshes:
    """Poses the model that a store names, once that has reproduced the store's joints.

    Attributes:
        needs: the fields that a batch must have.

    Raises:
        ModelMissingError: here if the store has no parameters, and at a side's first use if its
            model is not registered or is another one.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._dataset: Dataset | None = dataset.whole()
        needs = self.needed(parameter_names(dataset)[0])
        self._set_up(require_parameters(dataset, needs), needs)

    @classmethod
    def unchecked(cls, stated: HandModel, pose: str) -> Self:
        """For rows with no store behind them. Each hand must still reproduce its own joints."""
        meshes = cls.__new__(cls)
        meshes._dataset = None
        meshes._set_up(stated, cls.needed(pose))
        return meshes

    @staticmethod
    def needed(pose: str) -> tuple[str, ...]:
        return "hand_side", "joints_3d", pose, "mano_betas", "camera_from_hand"

    def _set_up(self, stated: HandModel, needs: tuple[str, ...]) -> None:
        self._stated, self.needs = stated, needs
        self.tolerance_m = stated.tolerance_m or JOINT_TOLERANCE_M
        self._models: dict[str, SkinnedModel] = {}

    def model(self, side: str) -> SkinnedModel:
        if side not in self._models:
            model = stated_model(self._stated, side)
            self._check(model, side)
            self._models[side] = model
        return self._models[side]

    def faces(self, side: str) -> Array:
        return self.model(side).faces

    def load_all(self) -> list[SkinnedModel]:
        """Load each side that the store has. After this, the object can be sent to workers."""
        return [self.model(side) for side in SIDES if len(self._rows_with(side))]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_dataset": None}

    def poses(self, batch: Mapping[str, Array]) -> Array:
        """Return (rows, hands, 45) axis-angles from the flat hand."""
        self._require(batch)
        poses = np.full((*batch["hand_side"].shape, 45), np.nan)
        for side in SIDES:
            if (own := _labelled(batch[self.needs[2]]) & (batch["hand_side"] == side)).any():
                poses[own] = flat_poses(self._stated, self.model(side), batch, own)
        return poses

    def vertices(self, batch: Mapping[str, Array]) -> Array:
        """Return (rows, hands, V, 3), with NaN where parameters are absent or miss the joints."""
        self._require(batch)
        vertices = np.full((*batch["hand_side"].shape, self._stated.vertices, 3), np.nan)
        for side in SIDES:
            if (own := self._complete(batch, side)).any():
                placed, misses = self._placed(self.model(side), batch, own)
                placed[misses > self.tolerance_m] = np.nan
                vertices[own] = placed
        return vertices

    def _require(self, batch: Mapping[str, Array]) -> None:
        if not batch.keys() >= set(self.needs) or batch["hand_side"].ndim != 2:
            raise HgnError("Give a batch of rows: ds.select(*meshes.needs).read(rows).")

    def _complete(self, batch: Mapping[str, Array], side: str) -> Array:
        """Tell which hands are of this side, and have every label."""
        each = [_labelled(batch[name]) for name in self.needs[1:]]
        return np.asarray(np.all([batch["hand_side"] == side, *each], axis=0))

    def _placed(
        self, model: SkinnedModel, batch: Mapping[str, Array], own: Array
    ) -> tuple[Array, Array]:
        """Return the chosen hands' vertices, and how far each one's worst joint is off."""
        posed = model(flat_poses(self._stated, model, batch, own), batch["mano_betas"][own])
        vertices, joints = (
            transform_points(batch["camera_from_hand"][own], each) for each in posed
        )
        misses = np.linalg.norm(joints - batch["joints_3d"][own], axis=-1)
        if self._stated.name != BUILTIN and not self._stated.fingertips:
            misses[:, 4::4] = 0
        return vertices, misses.max(axis=-1)

    def _rows_with(self, side: str) -> Dataset:
        assert self._dataset is not None
        having = {f"has_{name}": True for name in self.needs}
        return self._dataset.where(hand_side=side, **having).where(placement_valid=True)

    def _check(self, model: SkinnedModel, side: str) -> None:
        if self._dataset is None or not len(rows := self._rows_with(side)):
            return
        spread = np.unique(np.linspace(0, len(rows) - 1, _CHECKED_ROWS).astype(int))
        batch = rows.select(*self.needs).read(spread)
        own = self._complete(batch, side)
        if own.any() and (miss := np.median(self._placed(model, batch, own)[1])) > self.tolerance_m:
            raise ModelMissingError(
                f"The model {model.name} misses this store's joints by {1000 * miss:.1f} mm, so "
                "its parameters belong to another. Register the official, unchanged file for the "
                f"{side} hand with `hgn models FILE`."
            )


def _labelled(values: Array) -> Array:
    return np.asarray(np.isfinite(values).all(axis=tuple(range(2, values.ndim))))
