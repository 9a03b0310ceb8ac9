"""Skeletons, depth colours and square cuts. Images are RGB, with pixel centres at integers."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from hgn_schemas.skeletons import FINGERS, OPENPOSE_HAND, Skeleton
from hograspnet_io.loading.pixels import warp
from hograspnet_io.store.labels import Array

Colour = tuple[int, int, int]

# Thumb to little finger.
FINGER_COLOURS = ((255, 92, 92), (255, 196, 48), (72, 214, 120), (64, 176, 255), (200, 124, 255))
NO_DEPTH = (24, 24, 28)

_PLAIN = (245, 245, 245)
_OUTLINE = (20, 20, 24)
_FRACTION_BITS = 4
# cv2.circle makes a small one into a diamond.
_CIRCLE = np.array([(np.cos(turn), np.sin(turn)) for turn in np.arange(12) * np.pi / 6])
# OpenCV draws in 32-bit fixed point.
_FARTHEST_PX = 1e4
_SMALLEST_SIDE_PX = 8


def joint_colours(skeleton: Skeleton) -> list[Colour]:
    """Colour each finger alike in any skeleton, and a body's left blue and its right red."""
    named = dict(zip(FINGERS, FINGER_COLOURS, strict=True))
    named |= {"left": FINGER_COLOURS[3], "right": FINGER_COLOURS[0]}
    return [named.get(joint.partition("_")[0], _PLAIN) for joint in skeleton.joints]


def draw_skeleton(
    image: Array,
    joints_2d: Array,
    thickness: int | None = None,
    skeleton: Skeleton = OPENPOSE_HAND,
) -> None:
    """Draw (joints, 2) or (hands, joints, 2) on a contiguous uint8 image. NaN is left out."""
    width = thickness or max(round(min(image.shape[:2]) / 200), 1)
    radius, colours = round((width / 2 + 1) * 2**_FRACTION_BITS), joint_colours(skeleton)
    for joints in np.reshape(joints_2d, (-1, len(colours), 2)):
        known = np.flatnonzero((np.abs(joints) < _FARTHEST_PX).all(axis=1))
        points = np.rint(joints[known] * 2**_FRACTION_BITS).astype(int).tolist()
        places = dict(zip(known.tolist(), points, strict=True))
        for joint, place in places.items():
            if parent := places.get(skeleton.parents[joint]):
                cv2.line(image, parent, place, colours[joint], width, cv2.LINE_AA, _FRACTION_BITS)
        for joint, place in places.items():
            for colour, size in (_OUTLINE, radius + 12), (colours[joint], radius):
                disc = np.rint(_CIRCLE * size + place).astype(np.int32)
                cv2.fillConvexPoly(image, disc, colour, cv2.LINE_AA, _FRACTION_BITS)


def colour_depth(depth_m: Array, near: float, far: float) -> Array:
    """Colour depth from yellow at `near` to violet at `far`. 0, inf and NaN are `NO_DEPTH`."""
    is_known = np.isfinite(depth_m) & (depth_m > 0)
    nearness = (far - np.where(is_known, depth_m, far)) / max(far - near, 1e-9)
    levels = np.rint(nearness.clip(0, 1) * 255).astype(np.uint8)
    image: Array = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1].copy()
    image[~is_known] = NO_DEPTH
    return image


class Square(NamedTuple):
    """A part of an image, enlarged or shrunk to `size` pixels a side."""

    x: float
    y: float
    side: float
    size: int

    @classmethod
    def around(
        cls, pixels: Array, image_size: tuple[int, int], size: int, padding: float = 1.3
    ) -> Self:
        """Centre it on (..., 2) pixels, but keep it within the image as far as it fits.

        NaN is ignored. With no pixel known, it holds the whole image.
        """
        extent = np.array(image_size, float)
        points = np.reshape(pixels, (-1, 2))
        points = points[np.isfinite(points).all(axis=1)].clip(-0.5, extent - 0.5)
        if not len(points):
            return cls((extent[0] - 1) / 2, (extent[1] - 1) / 2, extent.max(), size)
        low, high = points.min(axis=0), points.max(axis=0)
        tight = (high - low).max()
        side = max(min(tight * padding, extent.min()), tight, _SMALLEST_SIDE_PX)
        middle, slack = (extent - 1) / 2, np.maximum(extent - side, 0) / 2
        x, y = ((low + high) / 2).clip(middle - slack, middle + slack)
        return cls(x, y, side, size)

    @property
    def cut_from_image(self) -> Array:
        """The (3, 3) map of pixels. Times `intrinsics`, it gives the cut's intrinsics."""
        zoom, middle = self.size / self.side, (self.size - 1) / 2
        return np.array(
            [[zoom, 0, middle - zoom * self.x], [0, zoom, middle - zoom * self.y], [0, 0, 1]]
        )

    def cut(self, image: Array) -> Array:
        """Resample an image, with zeros beyond its edge. Depth and masks are not blended."""
        out = np.zeros((self.size, self.size, *image.shape[2:]), image.dtype)
        warp(image, self.cut_from_image, image.ndim == 3, out)
        return out

    def move(self, pixels: Array) -> Array:
        """Give the places in the cut of the image's (..., 2) pixels."""
        moved: Array = (pixels - (self.x, self.y)) * (self.size / self.side) + (self.size - 1) / 2
        return moved
