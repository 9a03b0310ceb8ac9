"""From any dataset's labels to a right hand's mesh in its palm's frame, with its contact."""

from functools import cache

import numpy as np

from hgn_models.estimator import Contents
from hgn_models.hand_labels import HandLabels
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.taxonomy import GRASP_CLASSES
from hograspnet_io.contact import closeness
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import nearest_rotation
from hograspnet_io.hands import load_model
from hograspnet_io.store.labels import Array

_OF_THE_ROOT = 0.9


class Inputs:
    """Takes each row's hand with most contact. `grasp` is a place in `GRASP_CLASSES`, or -1."""

    def __init__(self, contents: Contents, hand: str) -> None:
        self._hand, self._hands = hand, HandLabels(contents, hand)
        if not self._hands.has_meshes:
            raise HgnError(
                f"{contents.info.title} has no meshes of the {hand} hand, which this model reads. "
                "MANO and the built-in hand cannot stand in for each other."
            )
        self._contact = contact_field(contents.info)
        self.fields = ["key", self._contact, *self._hands.fields]
        self.fields += ["grasp_id"] * ("grasp_id" in contents.names)

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        contact = batch[self._contact]
        if self._contact != "contact":
            contact = np.where(np.isnan(contact), np.nan, closeness(contact)).astype(np.float32)
        hands = self._hands(batch, np.nansum(contact, axis=2))
        stated = batch.get("grasp_id", np.zeros(len(hands.slot)))
        matches = stated[:, None] == np.array(GRASP_CLASSES)
        return {
            "key": batch["key"],
            "slot": hands.slot,
            "vertices": in_palms_frame(hands.vertices, self._hand),
            "contact": contact[np.arange(len(hands.slot)), hands.slot],
            "grasp": np.where(matches.any(axis=1), matches.argmax(axis=1), -1),
        }


def contact_field(info: DatasetInfo) -> str:
    """A dataset's own contact means something else, unless it is HOGraspNet's."""
    is_closeness = "contact" not in info.definitions or "HOGraspNet" in info.title
    return "contact" if is_closeness else "contact_distance"


def in_palms_frame(vertices: Array, hand: str) -> Array:
    """Turn, shift and scale (rows, V, 3) right hands until their palms lie on the template's."""
    chosen, template = _palm(hand)
    centres = vertices[:, chosen].mean(axis=1, keepdims=True)
    palms = vertices[:, chosen] - centres
    turns = nearest_rotation(palms.mT @ template)
    turns *= np.linalg.norm(template) / np.linalg.norm(palms, axis=(1, 2), keepdims=True)
    moved: Array = (vertices - centres) @ turns.astype(np.float32)
    return moved.astype(np.float32, copy=False)


@cache
def _palm(hand: str) -> tuple[Array, Array]:
    model = load_model(hand)
    chosen = np.flatnonzero(model.weights[:, 0] > _OF_THE_ROOT)
    return chosen, model.template[chosen] - model.template[chosen].mean(axis=0)
