"""The grasp classifier on a user's own meshes."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from hgn_models.grasp.inputs import in_palms_frame
from hgn_models.hand_labels import MIRROR
from hgn_models.user_files import Hints, read_mesh
from hgn_schemas.taxonomy import GRASP_CLASSES, GRASPS
from hograspnet_io.contact import closeness
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import pinhole, rotation_from_axis_angle
from hograspnet_io.rendering import Body, render
from hograspnet_io.store.labels import Array
from hograspnet_io.surface import Surface
from hograspnet_io.view.shapes import OBJECT_COLOUR, contact_colours
lazy from hgn_models.grasp.model import GraspClassifier

_PANEL_PX = 400
_PAPER, _INK = 242, (30, 30, 40)
# An edge of a posed hand is stretched far less than this, and one between strangers far more.
_MOST_STRETCH = 0.3


def predict_mesh(model: GraspClassifier, path: Path, hints: Hints) -> tuple[dict[str, Any], Array]:
    if hints.held is None:
        raise HgnError("Contact is one of the model's inputs. Give --object, in the hand's frame.")
    vertices = read_mesh(path).vertices
    own = vertices * MIRROR if hints.left else vertices
    _require_our_hand(model, path, own)
    contact = closeness(Surface(hints.held.vertices, hints.held.faces).distance(vertices))
    if not contact.any():
        raise HgnError(f"{path}: the hand is over 3 cm from the object. Give both in one frame.")
    found = model.predict(
        {
            "key": [path.name],
            "slot": [0],
            "vertices": torch.from_numpy(in_palms_frame(own[None], model.config.hand)),
            "contact": torch.tensor(contact[None], dtype=torch.float32),
        }
    )
    grasp, chances = GRASPS[found["grasp_id"][0]], found["grasp_probabilities"][0]
    results = {
        "grasp_id": grasp.id,
        "grasp": grasp.name,
        "probabilities": dict(zip(map(str, GRASP_CLASSES), chances.tolist(), strict=True)),
        "embedding": found["embedding"][0],
    }
    hand = Body(vertices, model.hand.closed_faces, contact_colours(contact))
    picture = _picture([hand, Body(hints.held.vertices, hints.held.faces, OBJECT_COLOUR)])
    caption = f"{grasp.name.replace('_', ' ')} ({chances.max():.0%})"
    cv2.putText(picture, caption, (14, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.7, _INK, 1, cv2.LINE_AA)
    return results, picture


def _require_our_hand(model: GraspClassifier, path: Path, vertices: Array) -> None:
    template, faces = model.hand.template, model.hand.closed_faces
    if vertices.shape == template.shape:
        given, usual = (each[faces] for each in (vertices, template))
        edges = (np.linalg.norm(each[:, 0] - each[:, 1], axis=1) for each in (given, usual))
        stretch = np.log(np.divide(*edges) + 1e-9)
        if np.median(abs(stretch - np.median(stretch))) < _MOST_STRETCH:
            if (
                np.linalg.det(given - given.mean(axis=(0, 1))).sum() * np.linalg.det(usual).sum()
                > 0
            ):
                return
            raise HgnError(f"{path} is the other hand. Give --left for a left hand, and only then.")
    raise HgnError(
        f"{path}: not the {len(template)} vertices of the {model.config.hand} hand in their order, "
        "which is all that this model reads."
    )


def _picture(bodies: list[Body]) -> Array:
    """Look at the hand from three sides."""
    centre = bodies[0].vertices.mean(axis=0)
    distance = 5 * np.linalg.norm(bodies[0].vertices - centre, axis=1).max()
    lens, panels = pinhole(2 * _PANEL_PX, 2 * _PANEL_PX, _PANEL_PX / 2, _PANEL_PX / 2), []
    for turn in rotation_from_axis_angle(np.outer(range(3), (0, 2 * np.pi / 3, 0))):
        moved = [
            Body((each.vertices - centre) @ turn.T + (0, 0, distance), each.faces, each.colours)
            for each in bodies
        ]
        drawn = render(moved, lens, (_PANEL_PX, _PANEL_PX))
        panels.append(np.where(drawn.body[..., None] >= 0, drawn.rgb, np.uint8(_PAPER)))
    return np.hstack(panels)
