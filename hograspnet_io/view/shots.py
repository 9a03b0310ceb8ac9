"""What one camera sees at one instant, in that camera's frame."""

import dataclasses
from functools import cached_property

import numpy as np

from hgn_schemas.skeletons import OPENPOSE_HAND, Skeleton
from hograspnet_io.rendering import Body, Lens
from hograspnet_io.samples import Sample
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.view.shapes import moved, skeleton_body

_DEPTH_MARGINS_M = (0.015, 0.12)


@dataclasses.dataclass(frozen=True, eq=False)
class Hand:
    """A hand or body. Contact colours `mesh`, and `flat` is then the same hand at rest."""

    name: str
    side: str
    joints: Array
    mesh: Body | None = None
    flat: Hand | None = None
    skeleton: Skeleton = OPENPOSE_HAND

    @cached_property
    def body(self) -> Body:
        return self.mesh or skeleton_body(self.joints, self.skeleton)


@dataclasses.dataclass(frozen=True, eq=False)
class Item:
    """An object. `shape` is in its own frame, with a small texture. With no `mesh` it is axes."""

    name: str
    shape: Body
    camera_from_object: Array
    mesh: Mesh | None
    is_handled: bool
    contact: Array | None = None

    @cached_property
    def body(self) -> Body:
        return moved(self.camera_from_object, self.shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Shot:
    """A row, ready to draw. Whatever it lacks is None or empty."""

    camera: str
    row: int
    sample: Sample
    hands: list[Hand]
    items: list[Item]
    skeleton: Skeleton

    def known(self, name: str) -> Array | None:
        """Return a field if the row has all of it."""
        value = self.sample.get(name)
        return value if value is not None and np.isfinite(value).all() else None

    @property
    def rgb(self) -> Array | None:
        return self.sample.get("rgb")

    @cached_property
    def depth_m(self) -> Array | None:
        if "depth" not in self.sample or self.known("depth_scale") is None:
            return None
        return np.asarray(self.sample["depth"] * np.float32(self.sample["depth_scale"]))

    @property
    def image_size(self) -> tuple[int, int] | None:
        for name in "rgb", "depth":
            if name in self.sample:
                return self.sample[name].shape[1], self.sample[name].shape[0]
        width, height = self.sample.get("image_box", np.full(4, np.nan))[2:]
        return (int(width), int(height)) if width > 0 and height > 0 else None

    @property
    def origin(self) -> Array:
        """The image's place in the full frame."""
        return np.asarray(np.nan_to_num(self.sample.get("image_box", np.zeros(4))[:2]))

    @cached_property
    def lens(self) -> Lens | None:
        if (intrinsics := self.known("intrinsics")) is None or self.image_size is None:
            return None
        return Lens(intrinsics, self.image_size, self.known("distortion"))

    @cached_property
    def joints_2d(self) -> Array:
        if "joints_2d" in self.sample:
            return np.asarray(self.sample["joints_2d"])
        joints = np.reshape(
            [hand.joints for hand in self.hands], (-1, len(self.skeleton.joints), 3)
        )
        return self.lens.project(joints) if self.lens else joints[:0, :, :2]

    @property
    def bodies(self) -> list[Body]:
        return [*(hand.body for hand in self.hands), *(item.body for item in self.items)]

    @cached_property
    def subject_points(self) -> Array:
        """(N, 3) points of the hands and the handled object, which a picture should hold."""
        parts = [hand.mesh.vertices if hand.mesh else hand.joints for hand in self.hands]
        parts += [item.body.vertices for item in self.items if item.is_handled]
        points = np.concatenate([np.zeros((0, 3)), *parts])
        return np.asarray(points[np.isfinite(points).all(axis=1)])

    @property
    def subject_pixels(self) -> Array:
        projected = [self.lens.project(self.subject_points)] if self.lens else []
        box = self.sample.get("crop_box", np.zeros(0)).reshape(-1, 2).cumsum(axis=0)
        return np.concatenate([self.joints_2d.reshape(-1, 2), *projected, box])

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """The subject's depths with a margin, or else most of the image's."""
        if len(depths := self.subject_points[:, 2]):
            return float(depths.min()) - _DEPTH_MARGINS_M[0], depths.max() + _DEPTH_MARGINS_M[1]
        if self.depth_m is None or not self.depth_m.any():
            return 0.0, 1.0
        near, far = np.percentile(self.depth_m[self.depth_m > 0], (1, 99))
        return near, far
