"""One hand of each row, as a right hand, whatever form its dataset labels it in."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from hgn_models.estimator import Contents
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import FIELDS
from hograspnet_io.geometry import nearest_rotation, rotation_from_axis_angle
from hograspnet_io.hands import HandMeshes, SkinnedModel, load_model
from hograspnet_io.hands.stated import POSES, pose_name
from hograspnet_io.store.labels import Array

HandName = Literal["auto", "mano", "builtin"]

VERTICES, BETAS = 778, 10
MIRROR = np.array([-1, 1, 1], np.float32)
OPTIONAL = ("joints_3d", *POSES, "mano_betas", "camera_from_hand", "hand_vertices")
_SIDES = np.array(FIELDS["hand_side"].categories)


def hand_for(name: HandName, infos: Sequence[DatasetInfo]) -> HandName:
    """`auto` is the built-in hand if that is the only one that the datasets name."""
    named = {info.hand_model.name for info in infos if info.hand_model}
    return name if name != "auto" else "builtin" if named == {"builtin"} else "mano"


def mirrored(points: Array, left: Array) -> Array:
    """Negate x in the (rows, N, 3) points of left hands."""
    return np.where(left[:, None, None], points * MIRROR, points)


def in_slots(values: Array, slots: Array) -> Array:
    """Give back the hand axis, with NaN for the other hands."""
    placed = np.full((len(values), slots.max(initial=0) + 1, *values.shape[1:]), np.nan, "float32")
    placed[np.arange(len(values)), slots] = values
    return placed


class Hands(NamedTuple):
    """Points are in the camera's frame, mirrored if `left`, and NaN where there is no label."""

    slot: Array
    left: Array
    joints: Array
    vertices: Array


class HandLabels:
    """Takes a row's right hand if that is labelled, or else its left.

    Meshes and parameters are given only where they are of the estimator's own hand model.
    """

    def __init__(self, contents: Contents, hand: str) -> None:
        self._hand, self._meshes = hand, None
        stated, names = contents.info.hand_model, contents.names
        self.fields = ["hand_side", *["joints_3d"] * ("joints_3d" in names)]
        if stated and stated.name == hand:
            pose = pose_name(names)
            if all(name in names for name in HandMeshes.needed(pose)):
                self._meshes = HandMeshes.unchecked(stated, pose)
                self.fields = list(self._meshes.needs)
            elif "hand_vertices" in names:
                self.fields.append("hand_vertices")

    @property
    def has_meshes(self) -> bool:
        return bool(self._meshes) or "hand_vertices" in self.fields

    def __call__(self, batch: Mapping[str, Array], merits: Array | None = None) -> Hands:
        """`merits`, from 0 for each hand, choose among the labelled ones before the side does."""
        sides = _SIDES[batch["hand_side"]]
        joints = batch.get("joints_3d", np.full((*sides.shape, 21, 3), np.nan, np.float32))
        ranks = np.isfinite(joints[..., 0, 0]), np.zeros(sides.shape) if merits is None else merits
        slots = np.lexsort([-batch["hand_side"].astype(int), -ranks[1], ~ranks[0]])[:, 0]
        own = self._chosen(batch, slots)
        vertices = own.get("hand_vertices", np.full((len(slots), 1, VERTICES, 3), np.nan))
        if self._meshes:
            vertices = self._meshes.vertices(own)
        left = own["hand_side"][:, 0] == "left"
        points = joints[np.arange(len(slots)), slots], vertices[:, 0].astype(np.float32)
        return Hands(slots, left, *(mirrored(each, left) for each in points))

    def parameters(self, batch: Mapping[str, Array], hands: Hands) -> tuple[Array, Array]:
        """Return the (rows, 16, 3, 3) rotations and the betas of the right hand's model.

        The betas are those that come nearest to the labelled shape at its fitted size.
        """
        count = len(hands.slot)
        rotations, betas = np.full((count, 16, 3, 3), np.nan), np.full((count, BETAS), np.nan)
        if not self._meshes or not (known := np.isfinite(hands.vertices[:, 0, 0])).any():
            return rotations, betas
        own = {name: each[known] for name, each in self._chosen(batch, hands.slot).items()}
        left, linear = hands.left[known], own["camera_from_hand"][:, 0, :3, :3].astype(float)
        fingers = rotation_from_axis_angle(self._meshes.poses(own).reshape(-1, 15, 3))
        turns = np.concatenate([nearest_rotation(linear)[:, None], fingers], axis=1)
        rotations[known] = np.where(
            left[:, None, None, None], turns * MIRROR * MIRROR[:, None], turns
        )
        stated = np.column_stack([own["mano_betas"][:, 0], np.ones(len(left))])
        unscaled = np.empty((len(left), BETAS))
        for side, chosen in ("left", left), ("right", ~left):
            if chosen.any():
                unscaled[chosen] = stated[chosen] @ self._to_our_betas(side)
        betas[known] = np.cbrt(np.linalg.det(linear))[:, None] * unscaled - self._basis[1]
        return rotations, betas

    def _chosen(self, batch: Mapping[str, Array], slots: Array) -> dict[str, Array]:
        own = {name: batch[name][np.arange(len(slots)), slots][:, None] for name in self.fields}
        return own | {"hand_side": _SIDES[own["hand_side"]]}

    @cached_property
    def _basis(self) -> tuple[Array, Array, dict[str, Array]]:
        """Return the map from flat hands to betas, what it gives for the template, and a cache."""
        shapes = _flat_shapes(load_model(self._hand))
        inverse = np.linalg.pinv(shapes[:-1].reshape(BETAS, -1))
        return inverse, shapes[-1].ravel() @ inverse, {}

    def _to_our_betas(self, side: str) -> Array:
        assert self._meshes
        inverse, _, made = self._basis
        if side not in made:
            shapes = _flat_shapes(self._meshes.model(side)) * (MIRROR if side == "left" else 1)
            made[side] = shapes.reshape(BETAS + 1, -1) @ inverse
        return made[side]


def _flat_shapes(model: SkinnedModel) -> Array:
    """Return what each beta adds to the wrist-centred flat hand, and then that hand."""
    shapes: Array = model(np.zeros(45), np.eye(BETAS + 1, BETAS)).vertices
    shapes[:-1] -= shapes[-1]
    return shapes
