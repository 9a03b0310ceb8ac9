"""What is fixed about HOGraspNet and is not written in its files."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

CAMERAS = ("mas", "sub1", "sub2", "sub3")
FULL_SIZE = (1920, 1080)
CROP_SIZE = (640, 480)
HAND_VERTICES = 778
# The value of `info.name` in annotations written by `hgn synth`.
SYNTHETIC_MARK = "hgn synthetic capture with the built-in hand"
SYNTHETIC_EDITION = "synthetic-builtin"
# Earlier releases drew the hand as capsules, and their parameters fit no model.
CAPSULE_EDITION = "synthetic"
EDITIONS_BY_MARK = {SYNTHETIC_MARK: SYNTHETIC_EDITION, "hgn synthetic capture": CAPSULE_EDITION}


class Item(NamedTuple):
    """A grasped object. Its OBJ coordinates times `mesh_scale` are centimetres."""

    id: int
    name: str
    grasps: tuple[int, ...]
    mesh_scale: float = 1.0

    @property
    def folder(self) -> str:
        return f"{self.id:02d}_{self.name}"


OBJECTS: dict[int, Item] = {
    item.id: item
    for item in (
        Item(1, "cracker_box", (13, 19, 22)),
        Item(2, "potted_meat_can", (1, 12, 19)),
        Item(3, "banana", (3, 4, 14)),
        Item(4, "apple", (11, 13, 14)),
        Item(5, "wine_glass", (7, 10, 24), 0.8296698468),
        Item(6, "bowl", (12, 16, 30)),
        Item(7, "mug", (5, 12, 31)),
        Item(8, "plate", (16, 18, 30)),
        Item(9, "spoon", (5, 20, 29)),
        Item(10, "knife", (5, 17, 20)),
        Item(11, "small_marker", (5, 7, 9), 0.1035083229),
        Item(12, "spatula", (4, 17, 20)),
        Item(13, "flat_screwdriver", (2, 4, 14), 0.6706711338),
        Item(14, "hammer", (2, 4, 17)),
        Item(15, "baseball", (11, 28, 33)),
        Item(16, "golf_ball", (14, 27, 33), 0.43),
        Item(17, "credit_card", (16, 23, 24)),
        Item(18, "dice", (9, 14, 16)),
        Item(19, "disk_lid", (10, 18, 28)),
        Item(20, "smartphone", (12, 16, 22)),
        Item(21, "mouse", (12, 19, 26)),
        Item(22, "tape", (5, 12, 25)),
        Item(23, "master_chef_can", (1, 12, 31)),
        Item(24, "Scrub_cleanser_bottle", (1, 19, 31)),
        Item(25, "large_marker", (5, 9, 20)),
        Item(26, "stapler", (4, 17, 33)),
        Item(27, "note", (16, 18, 22)),
        Item(28, "scissors", (12, 16, 19)),
        Item(29, "foldable_phone", (12, 16, 18)),
        Item(30, "cardboard_box", (18, 19, 28)),
    )
}

S3_TEST_OBJECTS = frozenset({2, 4, 6, 10, 11, 12, 20})
S4_TEST_GRASPS = frozenset({16, 23, 25, 29})


def crop_origin(joints_2d: npt.NDArray[np.float64]) -> npt.NDArray[np.int32]:
    """Return where the released crops were cut from the full frame.

    Args:
        joints_2d: (..., 21, 2) full-frame pixels, exactly as the annotation has them.
            Projecting the 3D joints again can move the box by a pixel.

    Returns:
        (..., 2) column and row of the crop's first pixel.
    """
    centre = (joints_2d.min(axis=-2) + joints_2d.max(axis=-2)) / 2
    corner = np.clip(centre - np.divide(CROP_SIZE, 2), 0, np.subtract(FULL_SIZE, CROP_SIZE))
    origin: npt.NDArray[np.int32] = np.floor(corner).astype(np.int32)
    return origin
