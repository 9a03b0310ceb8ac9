"""The 33 grasp types of Feix et al. (2016), and the 28 that HOGraspNet uses."""

from typing import Literal

import msgspec


class Grasp(msgspec.Struct, frozen=True):
    """One grasp type. `id` is its Feix number, and `name` is HOGraspNet's spelling."""

    id: int
    name: str
    type: Literal["power", "intermediate", "precision"]
    opposition: Literal["palm", "pad", "side"]
    thumb: Literal["abducted", "adducted"]


GRASPS: dict[int, Grasp] = {
    grasp.id: grasp
    for grasp in (
        Grasp(1, "Large_Diameter", "power", "palm", "abducted"),
        Grasp(2, "Small_Diameter", "power", "palm", "abducted"),
        Grasp(3, "Medium_Wrap", "power", "palm", "abducted"),
        Grasp(4, "Adducted_Thumb", "power", "palm", "adducted"),
        Grasp(5, "Light_Tool", "power", "palm", "adducted"),
        Grasp(6, "Prismatic_4_Finger", "precision", "pad", "abducted"),
        Grasp(7, "Prismatic_3_Finger", "precision", "pad", "abducted"),
        Grasp(8, "Prismatic_2_Finger", "precision", "pad", "abducted"),
        Grasp(9, "Palmar_Pinch", "precision", "pad", "abducted"),
        Grasp(10, "Power_Disk", "power", "palm", "abducted"),
        Grasp(11, "Power_Sphere", "power", "palm", "abducted"),
        Grasp(12, "Precision_Disk", "precision", "pad", "abducted"),
        Grasp(13, "Precision_Sphere", "precision", "pad", "abducted"),
        Grasp(14, "Tripod", "precision", "pad", "abducted"),
        Grasp(15, "Fixed_Hook", "power", "palm", "adducted"),
        Grasp(16, "Lateral", "intermediate", "side", "adducted"),
        Grasp(17, "Index_Finger_Extension", "power", "palm", "adducted"),
        Grasp(18, "Extension_Type", "power", "pad", "abducted"),
        Grasp(19, "Distal", "power", "pad", "abducted"),
        Grasp(20, "Writing_Tripod", "precision", "side", "abducted"),
        Grasp(21, "Tripod_Variation", "intermediate", "side", "abducted"),
        Grasp(22, "Parallel_Extension", "precision", "pad", "adducted"),
        Grasp(23, "Adduction_Grip", "intermediate", "side", "abducted"),
        Grasp(24, "Tip_Pinch", "precision", "pad", "abducted"),
        Grasp(25, "Lateral_Tripod", "intermediate", "side", "adducted"),
        Grasp(26, "Sphere_4_Finger", "power", "pad", "abducted"),
        Grasp(27, "Quadpod", "precision", "pad", "abducted"),
        Grasp(28, "Sphere_3_Finger", "power", "pad", "abducted"),
        Grasp(29, "Stick", "intermediate", "side", "adducted"),
        Grasp(30, "Palmar", "power", "palm", "adducted"),
        Grasp(31, "Ring", "power", "pad", "abducted"),
        Grasp(32, "Ventral", "intermediate", "side", "adducted"),
        Grasp(33, "Inferior_Pincer", "precision", "pad", "abducted"),
    )
}

# In the official toolkit's order, so a position here is the class index that other work uses.
GRASP_CLASSES: tuple[int, ...] = (
    1, 2, 17, 18, 22, 30, 3, 4, 5, 19, 31, 10, 11, 26,
    28, 16, 29, 23, 20, 25, 9, 24, 33, 7, 12, 13, 27, 14,
)  # fmt: skip
