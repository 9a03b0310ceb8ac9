"""A row's images with its labels drawn on them, as JPEG."""

from collections.abc import Mapping

import cv2
import numpy as np
import simplejpeg

from hograspnet_io.geometry import project
from hograspnet_io.rendering import Body, render
from hograspnet_io.report.rows import FIELDS, IMAGES, labels_of, observe
from hograspnet_io.report.shapes import Shape
from hograspnet_io.samples import Sample
from hograspnet_io.store.labels import Array
from hograspnet_io.view.drawing import NO_DEPTH, Square, colour_depth, draw_skeleton

PICTURE_FIELDS = (*FIELDS, "rgb", "joints_2d")
SIDE_PX = 320

_MASK_COLOURS = {"hand_mask": (205, 205, 212), "object_mask": (70, 105, 150)}
_OUTLINE = (0, 235, 235)
_DEPTH_RANGE_M = 0.15
# Stands in for the frame of a store that has no images.
_NO_EDGE = (10**5, 10**5)


def draw_row(row: Sample, objects: Mapping[int, Shape], most: int) -> dict[str, bytes]:
    """Draw the first few of colour, depth and masks that a row has, or else its labels alone."""
    joints = row.get("joints_2d", np.empty((0, 21, 2)))
    shapes = [label for label in labels_of(row, objects) if "intrinsics" in row]
    handled = [label.shape for label in shapes if label.body == "object"]
    points = [joints.reshape(-1, 2), *(project(row["intrinsics"], s.vertices) for s in handled)]
    size = next((row[name].shape[1::-1] for name in ("rgb", *IMAGES) if name in row), _NO_EDGE)
    square = Square.around(np.concatenate(points), size, SIDE_PX, padding=1.4)

    panels = {}
    if "rgb" in row:
        panels["colour"] = square.cut(row["rgb"])
    if "depth" in row:
        depth = square.cut(row["depth"]) * np.float32(row.get("depth_scale", np.nan))
        near_body = shapes[0].shape.vertices[:, 2] if shapes else depth
        middle = float(np.nan_to_num(np.median(near_body)))
        panels["depth"] = colour_depth(depth, middle - _DEPTH_RANGE_M, middle + _DEPTH_RANGE_M)
    masks = np.full((SIDE_PX, SIDE_PX, 3), NO_DEPTH, np.uint8)
    for name in filter(row.__contains__, _MASK_COLOURS):
        masks[square.cut(row[name]) > 0] = _MASK_COLOURS[name]
        panels["masks"] = masks

    outline = _outline(handled[0], row, square) if handled else ()
    drawn = {}
    for name, image in list((panels or {"labels": masks}).items())[:most]:
        cv2.drawContours(image, outline, -1, _OUTLINE, 1, cv2.LINE_AA)
        draw_skeleton(image, square.move(joints))
        drawn[name] = simplejpeg.encode_jpeg(image, quality=82)
    return drawn


def _outline(shape: Shape, row: Sample, square: Square) -> tuple[Array, ...]:
    seen = observe(row)
    intrinsics = square.cut_from_image @ seen.intrinsics
    covered = render([Body(*shape)], intrinsics, (SIDE_PX, SIDE_PX), seen.distortion).body >= 0
    return tuple(cv2.findContours(covered.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0])
