"""Which joints a camera sees, judged from depth and the hand mask."""

from typing import Any

import numpy as np
import numpy.typing as npt

from hograspnet_io.geometry import Floats

Flags = npt.NDArray[np.bool_]
Pixels = npt.NDArray[np.integer[Any]]

WINDOW_PX = 9
TOLERANCE_M = 0.04

DEFINITION = (
    f"A joint is visible if some pixel of the {WINDOW_PX} x {WINDOW_PX} window around its "
    f"projection is in the hand mask and has a depth reading less than {TOLERANCE_M * 1000:.0f} mm "
    "in front of the joint, as in MHEntropy's protocol for HO3D. It is hidden if every pixel of "
    "the window fails one of the two tests. It is unknown if it has no label, or if the answer "
    "rests on what was not recorded: a hole in the depth, or pixels outside the image or the "
    "mask's box. So a row that lacks depth or the mask has hidden and unknown joints only."
)

_STEPS = np.arange(WINDOW_PX) - WINDOW_PX // 2
# Far outside any image, and safe to turn into an integer.
_NOWHERE = 1e6


def joint_visibility(
    joints_2d: Floats,
    joints_z: Floats,
    depth: Pixels | None,
    depth_scale: float | None,
    hand_mask: Pixels | None,
    mask_box: Floats | None = None,
) -> tuple[Flags, Flags]:
    """Apply `DEFINITION` to one row.

    Args:
        joints_2d: (hands, 21, 2), in the images' pixels.
        joints_z: (hands, 21), in metres.
        mask_box: x, y, width and height of where the mask is known. None is the whole image.

    Returns:
        `visible` and `known`, each (hands, 21). A visible joint is always known.
    """
    image = hand_mask if depth is None else depth
    if image is None:
        return np.zeros(joints_z.shape, bool), np.zeros(joints_z.shape, bool)
    labelled = np.isfinite(joints_2d).all(axis=-1) & (joints_z > 0)
    centres = np.where(labelled[..., None], joints_2d, _NOWHERE).clip(-_NOWHERE, _NOWHERE)
    centres = np.rint(centres).astype(np.intp)
    x, y = centres[..., 0, None, None] + _STEPS, centres[..., 1, None, None] + _STEPS[:, None]
    height, width = image.shape
    in_image = _inside(x, y, 0, 0, width, height)
    window = np.where(in_image, y * width + x, 0)

    # Each of the two tests passes, fails, or cannot be made.
    on_hand = near = fails = np.zeros_like(in_image)
    if hand_mask is not None:
        covered = in_image if mask_box is None else in_image & _inside(x, y, *mask_box)
        on_hand = covered & (hand_mask.take(window) > 0)
        fails = covered & ~on_hand
    if depth is not None and depth_scale is not None:
        measured = depth.take(window) * depth_scale
        read = in_image & (measured > 0)
        near = read & (joints_z[..., None, None] - measured < TOLERANCE_M)
        fails = fails | (read & ~near)
    visible = np.asarray((on_hand & near).any(axis=(-2, -1)))
    return visible, visible | fails.all(axis=(-2, -1))


def _inside(x: Pixels, y: Pixels, left: float, top: float, width: float, height: float) -> Flags:
    return ((x >= left) & (x < left + width)) & ((y >= top) & (y < top + height))
