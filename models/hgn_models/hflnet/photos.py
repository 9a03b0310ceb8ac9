"""HFL-Net on a user's own picture."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from hgn_models.hflnet.pnp import control_points
from hgn_models.hflnet.targets import HAND_BOX_PADDING, network_inputs
from hgn_models.user_files import Hints, read_picture
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import pinhole, transform_points
from hograspnet_io.rendering import Body, render
from hograspnet_io.store.labels import Array
from hograspnet_io.view.drawing import Square, draw_skeleton
from hograspnet_io.view.shapes import HAND_COLOUR, OBJECT_COLOUR
lazy from hgn_models.hflnet.model import HFLNet

_PANEL_PX = 480


def predict_photo(model: HFLNet, path: Path, hints: Hints) -> tuple[dict[str, Any], Array]:
    picture = read_picture(path)
    size, config = np.array(picture.shape[1::-1]), model.config
    if (hints.held is None) != (hints.object_box is None) or (hints.held and hints.lens is None):
        raise HgnError("An object's pose takes --object, --object-box and --intrinsics together.")
    middle = (size - 1) / 2
    lens = pinhole(*([size.max(), size.max(), *middle] if hints.lens is None else hints.lens))
    hand = middle + np.outer([-0.5, 0.5], size) / config.padding
    hand = hand if hints.box is None else _corners(path, hints.box, size)
    held = np.full((2, 2), np.nan)
    held = held if hints.object_box is None else _corners(path, hints.object_box, size)
    low, high = np.fmin(hand[0], held[0]), np.fmax(hand[1], held[1])
    x, y = (low + high) / 2
    square = Square(x, y, (high - low).max() * config.padding, config.crop)

    hand = hand.mean(axis=0) + (hand - hand.mean(axis=0)) * HAND_BOX_PADDING
    points = control_points(hints.held.vertices) if hints.held else np.full((21, 3), np.nan)
    batch: dict[str, Any] = network_inputs(
        _cut(picture, square)[None],
        np.array([hints.left]),
        square.move(hand).reshape(1, 4),
        square.move(held).reshape(1, 4),
        (square.cut_from_image @ lens)[None],
        points[None],
    )
    batch |= {"slot": np.zeros(1, int), "image_from_stream": square.cut_from_image[None]}
    batch = {name: torch.from_numpy(each) for name, each in batch.items()}
    predicted = model.predict(batch | {"key": [path.name], "rgb": batch["rgb"].movedim(-1, 1)})
    found = {name: each[0, 0] for name, each in predicted.items() if each.ndim > 1}
    wrist = _wrist(found["joints_3d"], found["joints_2d"], lens)
    faces = model.hand.faces
    bodies = [Body(found["hand_vertices"] + wrist, faces, HAND_COLOUR)]
    pose = found.pop("camera_from_object")
    results: dict[str, Any] = {
        "hand_model": config.hand,
        "hand_side": "left" if hints.left else "right",
    }
    results |= found | {"wrist_3d": None if hints.lens is None else wrist}
    if hints.held:
        is_solved = not predicted["pnp_failed"][0]
        results["camera_from_object"] = pose if is_solved else None
        placed = transform_points(pose, hints.held.vertices)
        bodies += [Body(placed, hints.held.faces, OBJECT_COLOUR)] * is_solved
    return results, _overlay(picture, square._replace(size=_PANEL_PX), lens, found, bodies)


def _corners(path: Path, box: Array, size: Array) -> Array:
    corners = box.reshape(2, 2).cumsum(axis=0)
    if (corners[0] >= size).any() or (corners[1] <= 0).any() or (box[2:] < 4).any():
        raise HgnError(
            f"{path}: a box is x,y,width,height in pixels, and must meet the picture's "
            f"{size[0]} x {size[1]}."
        )
    return corners


def _cut(picture: Array, square: Square) -> Array:
    """A phone's picture is far finer than the crop, and sampling it would alias."""
    if (factor := int(square.side / square.size / 4)) > 1:
        picture = cv2.blur(picture, (2 * factor - 1,) * 2)
    return square.cut(picture)


def _wrist(joints: Array, pixels: Array, lens: Array) -> Array:
    """Find the shift that puts the joints on the rays of their pixels."""
    rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(lens).T
    across = np.cross(rays[:, None], np.eye(3)).mT
    return np.asarray(np.linalg.lstsq(across.reshape(-1, 3), -np.cross(rays, joints).ravel())[0])


def _overlay(
    picture: Array, square: Square, lens: Array, found: dict[str, Array], bodies: list[Body]
) -> Array:
    plain = square.cut(picture)
    drawn = render(bodies, square.cut_from_image @ lens, (square.size, square.size))
    meshes = np.where(drawn.body[..., None] >= 0, 0.8 * drawn.rgb + 0.2 * plain, plain)
    draw_skeleton(plain, square.move(found["joints_2d"]))
    return np.hstack([plain, meshes.astype(np.uint8)])
