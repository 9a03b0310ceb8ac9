"""Joint names and bones."""

import msgspec


class Skeleton(msgspec.Struct, frozen=True):
    """Joints in stored order. `parents` holds each joint's parent index, and -1 for a root."""

    name: str
    joints: tuple[str, ...]
    parents: tuple[int, ...]


FINGERS = ("thumb", "index", "middle", "ring", "little")
# The 21 joints, as places among MANO's 16 and then the five tips.
OPENPOSE_ORDER = (0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20)

OPENPOSE_HAND = Skeleton(
    name="openpose_hand",
    joints=("wrist", *(f"{finger}_{part}" for finger in FINGERS for part in (1, 2, 3, "tip"))),
    parents=(-1, *(0 if joint % 4 == 0 else joint for joint in range(20))),
)


def skeleton(name: str, tree: str) -> Skeleton:
    """Build one from `joint:parent` pairs in stored order. A root has no colon."""
    joints, _, parents = zip(*(pair.partition(":") for pair in tree.split()), strict=True)
    return Skeleton(name, joints, tuple(joints.index(each) if each else -1 for each in parents))
