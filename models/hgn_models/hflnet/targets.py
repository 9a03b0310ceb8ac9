"""From any dataset's crops to HFL-Net's inputs and targets. A left hand's image is mirrored."""

from collections.abc import Mapping

import numpy as np

from hgn_models.estimator import Contents
from hgn_models.hand_labels import HandLabels
from hgn_models.hflnet.config import HFLConfig
from hgn_models.hflnet.pnp import control_points
from hograspnet_io.geometry import project, transform_points
from hograspnet_io.store.labels import Array

HAND_BOX_PADDING = 1.1
OPTIONAL = ("intrinsics", "joints_2d", "crop_box", "camera_from_object", "object_mask")
_OBJECT = ("intrinsics", "object_ids", "camera_from_object")


class Targets:
    """Every label is NaN where it is not known. 2D ones are from 0 to 1 within their box."""

    def __init__(self, contents: Contents, config: HFLConfig) -> None:
        self._crop, self._cells, self._mesh = config.crop, config.cells, contents.mesh
        self._hands = HandLabels(contents, config.hand)
        self._points: dict[int, Array] = {}
        self.has_objects = bool(contents.mesh) and all(n in contents.names for n in _OBJECT)
        wanted = ["joints_2d", "crop_box", *(*_OBJECT, "object_mask") * self.has_objects]
        self.fields = ["key", "rgb", *self._hands.fields]
        self.fields += (name for name in wanted if name in contents.names)

    def __call__(self, batch: dict[str, Array]) -> dict[str, Array]:
        hands, count = self._hands(batch), len(batch["key"])
        pixels = np.full((count, 21, 2), np.nan, np.float32)
        if "joints_2d" in batch:
            pixels = batch["joints_2d"][np.arange(count), hands.slot]
        hand_box = box_around(pixels, HAND_BOX_PADDING)
        if "crop_box" in batch:
            stated = box_around(batch["crop_box"].reshape(count, 2, 2).cumsum(axis=1))
            # The source's box is the same whether or not the withheld joints were converted.
            hand_box = np.where(np.isnan(stated), hand_box, stated)
        intrinsics, points, corners = self._object(batch)
        inputs = network_inputs(
            batch["rgb"], hands.left, hand_box, box_around(corners), intrinsics, points
        )
        rotations, betas = self._hands.parameters(batch, hands)
        labels = {
            "joints": hands.joints - hands.joints[:, :1],
            "vertices": hands.vertices - hands.joints[:, :1],
            "rotations": rotations,
            "betas": betas,
            "pixels": within(flipped(pixels, hands.left, self._crop), inputs["hand_box"]),
            "corners": within(flipped(corners, hands.left, self._crop), inputs["object_box"]),
            "object_cells": self._mask(batch, hands.left, inputs["object_box"]),
        }
        passed = {name: batch[name] for name in ("key", "image_from_stream")} | {"slot": hands.slot}
        return inputs | passed | {name: each.astype(np.float32) for name, each in labels.items()}

    def _object(self, batch: Mapping[str, Array]) -> tuple[Array, Array, Array]:
        """Return the cameras, the handled object's control points, and their pixels."""
        count = len(batch["key"])
        if not self.has_objects:
            return tuple(np.full((count, *n), np.nan) for n in ((3, 3), (21, 3), (21, 2)))  # type: ignore[return-value]
        points = np.array(list(map(self._control_points, batch["object_ids"][:, 0].tolist())))
        placed = transform_points(batch["camera_from_object"][:, 0], points)
        placed[(placed[..., 2] <= 0).any(axis=1)] = np.nan
        return batch["intrinsics"], points, project(batch["intrinsics"], placed)

    def _control_points(self, number: int) -> Array:
        if number < 0 or not self._mesh:
            return np.full((21, 3), np.nan)
        if number not in self._points:
            self._points[number] = control_points(self._mesh(number).vertices)
        return self._points[number]

    def _mask(self, batch: Mapping[str, Array], left: Array, boxes: Array) -> Array:
        """Look up the object's mask at the middle of each cell. With none, every cell votes."""
        if "object_mask" not in batch:
            return np.ones((len(left), self._cells**2))
        middles = ((np.arange(self._cells) + 0.5) / self._cells)[:, None]
        places = flipped(outside(middles[None], boxes), left, self._crop)
        x, y = np.rint(places).astype(int).clip(0, self._crop - 1).transpose(2, 0, 1)
        rows = np.arange(len(left))[:, None, None]
        cells: Array = batch["object_mask"][rows, y[:, :, None], x[:, None]]
        return cells.reshape(len(left), -1)


def network_inputs(
    rgb: Array, left: Array, hand_box: Array, object_box: Array, intrinsics: Array, points: Array
) -> dict[str, Array]:
    """Mirror the crops of left hands in place. A box that is NaN becomes the whole crop."""
    size = rgb.shape[1]
    for row in np.flatnonzero(left):
        rgb[row] = rgb[row, :, ::-1]

    def region(box: Array) -> Array:
        corners = np.sort(flipped(box.reshape(-1, 2, 2), left, size), axis=1)
        corners = np.where(np.isnan(corners), [[0], [size]], corners)
        low = corners[:, 0].clip(0, size - 4)
        return np.hstack([low, corners[:, 1].clip(low + 4, size)]).astype(np.float32)

    return {
        "rgb": rgb,
        "left": left,
        "hand_box": region(hand_box),
        "object_box": region(object_box),
        "no_hand_box": np.isnan(hand_box[:, 0]),
        "given_object_box": object_box.astype(np.float32),
        "has_object": np.isfinite(object_box[:, 0] + points[:, 0, 0]),
        "intrinsics": intrinsics.astype(np.float32),
        "control_points": points.astype(np.float32),
    }


def box_around(pixels: Array, padding: float = 1) -> Array:
    """Return (rows, 4) of x0, y0, x1, y1."""
    low, high = pixels.min(axis=1), pixels.max(axis=1)
    margin = (high - low) * (padding - 1) / 2
    return np.hstack([low - margin, high + margin])


def flipped(pixels: Array, left: Array, size: int) -> Array:
    return np.where(left[:, None, None], pixels * (-1, 1) + (size - 1, 0), pixels)


def within(pixels: Array, boxes: Array) -> Array:
    shares: Array = (pixels - boxes[:, None, :2]) / (boxes[:, None, 2:] - boxes[:, None, :2])
    return shares


def outside(shares: Array, boxes: Array) -> Array:
    """Undo `within`."""
    pixels: Array = boxes[:, None, :2] + shares * (boxes[:, None, 2:] - boxes[:, None, :2])
    return pixels
