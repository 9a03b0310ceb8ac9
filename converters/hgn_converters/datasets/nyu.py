"""NYU Hand Pose: 36 points of a fitted model, seen by three Kinects."""

from collections.abc import Iterator
from typing import ClassVar

import msgspec
import numpy as np

from hgn_converters.datasets.common import DEPTH, RGB, carved_protocol, lifted
from hgn_converters.decoding.images import packed_depth
from hgn_converters.decoding.scientific import read_mat
from hgn_converters.decoding.values import numbers
from hgn_converters.interface import LABELS, About, ImageKind, Images, Row, Size
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.skeletons import FINGERS, skeleton
from hograspnet_io.geometry import pinhole
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL

_LENS = pinhole(588.036865, 587.075073, 320, 240)
_FARTHEST_MM = 2000
_SECOND_PERSON = 2440
_FIRST_VAL_ROW = 65_500
_SIDE = "(?P<side>train|test)"
_FINGER = "X_3_a:X_3_b X_3_b:X_2_a X_2_a:X_2_b X_2_b:X_1_a X_1_a:X_1_b X_1_b:palm_centre "
_TREE = "".join(_FINGER.replace("X", finger) for finger in reversed(FINGERS)) + (
    "wrist_little:palm_centre wrist_thumb:palm_centre palm_centre palm_little:palm_centre "
    "palm_low:palm_centre wrist:palm_low"
)
_VAL = f"Val is the training frames after {_FIRST_VAL_ROW:,}."
_RENDERED = msgspec.structs.replace(
    DEPTH.fields[0],
    name="rendered_depth",
    description="Depth of the fitted hand model. It is made from the labels.",
)


class NYU(TakeConverter):
    about = About(
        "https://jonathantompson.github.io/NYU_Hand_Pose_Dataset.htm",
        "nyu_hand_dataset_v2.zip",
        checked="one frame's depth and colour; the test labels, from a CSV export",
        left_out="test_predictions.mat, which is a method's output.",
    )
    info = DatasetInfo(
        title="NYU Hand Pose",
        licence="CC-BY-4.0",
        redistributable=True,
        citation="Tompson et al., Real-Time Continuous Pose Recovery of Human Hands Using "
        "Convolutional Networks, ACM TOG 2014",
        native_skeleton=skeleton("nyu", _TREE),
        definitions={
            "native_joints_3d": "Points on a fitted model. The benchmark scores numbers 0, 3, 6, "
            "9, 12, 15, 18, 21, 24, 25, 27, 30, 31 and 32.",
            "subject": f"2 is the test set's smaller hand, after frame {_SECOND_PERSON:,}. 1 is "
            "the rest of the test set and all of training.",
            "hand_side": "As imaged. The images are mirrored.",
            "depth": f"Values over {_FARTHEST_MM} mm stand for no reading, and are 0.",
        },
        streams=(Stream("full", (640, 480)),),
        protocols={
            "official": carved_protocol(f"Camera 1 alone, as in the benchmark. {_VAL}"),
            "all_cameras": carved_protocol(f"The same, from all three cameras. {_VAL}"),
        },
    )
    label_fields = declared(
        "subject sequence camera frame benchmark_index depth_scale intrinsics hand_side "
        "native_joints_3d"
    )
    image_kinds: ClassVar = {
        "rgb": RGB,
        "depth": DEPTH,
        "synthdepth": ImageKind("full", (_RENDERED,)),
    }
    rules = (
        *(Rule(rf"{_SIDE}/joint_data\.mat", LABELS, f"{{side}}/{k}#joints", f"{{side}}-camera{k}")
          for k in "123"),
        *(Rule(rf"{_SIDE}/{kind}_(?P<k>[123])_(?P<n>\d{{7}})\.png", kind, "{side}/{k}/{n}",
               "{side}-camera{k}") for kind in image_kinds),
    )  # fmt: skip
    size_limits: ClassVar = {LABELS: 1 << 30}

    def read_take(self, take: Take) -> Iterator[Rows]:
        side, camera = take.name.split("/")
        labels = take.read("joints", lambda data: read_mat(data, "joint_uvd"), "joint_data.mat")
        views = labels["joint_uvd"]
        uvd = numbers(views, 3, views.shape[1], 1, 36, 3)[int(camera) - 1]
        rows = np.arange(len(uvd))
        codes = TEST if side == "test" else np.where(rows < _FIRST_VAL_ROW, TRAIN, VAL)
        is_second = (rows >= _SECOND_PERSON) & (side == "test")
        yield Rows.of_view(
            side,
            camera,
            rows + 1,
            {"all_cameras": codes, "official": codes if camera == "1" else UNASSIGNED},
            subject=np.where(is_second, "2", "1"),
            benchmark_index=rows,
            depth_scale=0.001,
            intrinsics=_LENS,
            hand_side=["right"],
            native_joints_3d=lifted(_LENS, uvd),
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind == "rgb":
            return super().read_images(kind, data, size, row)
        depth = packed_depth(data, size, high=1, low=2)
        return {self.image_kinds[kind].fields[0].name: depth * (depth <= _FARTHEST_MM)}
