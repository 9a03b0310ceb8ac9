"""Human3.6M, from its videos and CDF files."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import RGB, carved_protocol
from hgn_converters.decoding.scientific import read_cdf
from hgn_converters.decoding.values import numbers
from hgn_converters.interface import LABELS, About
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.skeletons import skeleton
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import (
    affine,
    distorted,
    nearest_rotation,
    pinhole,
    project,
    transform_points,
)
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array

# fx, fy, cx, cy, and OpenCV's k1, k2, p1, p2, k3. They are the same for every subject.
_CAMERAS = {
    "54138969": (1145.049405, 1143.781096, 512.541505, 515.451487,
                 -0.20709891, 0.24777518, -0.00142447, -0.00097570, -0.00307515),
    "55011271": (1149.675700, 1147.591617, 508.848622, 508.064917,
                 -0.19421363, 0.24040854, -0.00274089, -0.00161903, 0.00681998),
    "58860488": (1149.140717, 1148.798969, 519.815837, 501.402659,
                 -0.20833819, 0.25548801, -0.00076000, 0.00148439, -0.00246050),
    "60457274": (1145.511338, 1144.773928, 514.968197, 501.882019,
                 -0.19838409, 0.21832368, -0.00181336, -0.00058721, -0.00894781),
}  # fmt: skip
_FRONTAL = "60457274"
_BY_SUBJECT = {"S8": VAL, "S9": TEST, "S11": TEST}
_LEG = "X_hip:pelvis X_knee:X_hip X_ankle:X_knee X_toe:X_ankle X_toe_end:X_toe"
_ARM = (
    "X_collar:spine X_shoulder:X_collar X_elbow:X_shoulder X_wrist:X_elbow X_thumb:X_wrist "
    "X_thumb_end:X_thumb X_hand:X_wrist X_hand_end:X_hand"
)
_TREE = (
    f"pelvis {_LEG.replace('X', 'right')} {_LEG.replace('X', 'left')} spine_base:pelvis "
    "spine:spine_base neck:spine jaw:neck head:jaw "
    f"{_ARM.replace('X', 'left')} {_ARM.replace('X', 'right')}"
)
_SUBJECT, _ACTION = r"S(?P<s>\d\d?)", r"(?P<action>[A-Z]+( \d)?)"
_VIEW = rf"{_ACTION}\.(?P<camera>{'|'.join(_CAMERAS)})"
_POSES, _TAKE = rf"{_SUBJECT}/(MyPoseFeatures/|Poses_)", "S{s}/{action}"
_SPLIT = "Test is S9 and S11. Val is S8."


class Human36M(TakeConverter):
    about = About(
        "http://vision.imar.ro/human3.6m",
        "Each subject's D3_Positions_mono and Videos; optionally D2_Positions and D3_Positions. "
        "S11's Directions.54138969.mp4 is reported corrupt, and then needs --skip-bad",
        left_out="Bounding-box masks; the joints rescaled to one skeleton; the _ALL videos.",
    )
    info = DatasetInfo(
        title="Human3.6M",
        licence="Academic use under a signed agreement; no redistribution",
        redistributable=False,
        citation="Ionescu et al., Human3.6M: Large Scale Datasets and Predictive Methods for 3D "
        "Human Sensing in Natural Environments, TPAMI 2014",
        frame_rate_hz=50,
        distortion="given",
        native_skeleton=skeleton("h36m", _TREE),
        definitions={
            "native_joints_3d": "The usual 17 are numbers 0 to 3, 6 to 8, 12 to 15, 17 to 19 and "
            "25 to 27. Those of S9's Greeting, SittingDown 1 and Waiting 1 are reported shifted.",
            "rgb": "The video's frame, encoded as a JPEG of quality 95.",
        },
        streams=(Stream("full"),),
        protocols={
            "protocol1": carved_protocol(f"Every fifth frame. {_SPLIT}"),
            "protocol2": carved_protocol(f"The same, with test from camera {_FRONTAL} alone."),
            "all_frames": carved_protocol(_SPLIT),
        },
    )
    label_fields = declared(
        "subject sequence camera frame action intrinsics distortion camera_from_world "
        "native_joints_3d"
    )
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(rf"{_POSES}D3_Positions_mono/{_VIEW}\.cdf", LABELS, _TAKE + "#3d{camera}", "S{s}"),
        Rule(rf"{_POSES}D2_Positions/{_VIEW}\.cdf", LABELS, _TAKE + "#2d{camera}", "S{s}"),
        Rule(rf"{_POSES}D3_Positions/{_ACTION}\.cdf", LABELS, _TAKE + "#world", "S{s}"),
        Rule(rf"{_SUBJECT}/Videos/{_VIEW}\.mp4", "rgb", _TAKE + "/{camera}", "S{s}"),
    )
    size_limits: ClassVar = {"rgb": 1 << 30}
    part_noun = "subject"

    def read_take(self, take: Take) -> Iterator[Rows]:
        subject, _, action = take.name.partition("/")
        if not (cameras := [name for name in _CAMERAS if f"3d{name}" in take.roles]):
            raise DamagedMemberError("it also needs D3_Positions_mono; give them together")
        world_mm = take.optional("world", partial(_points, 3))
        code = _BY_SUBJECT.get(subject, TRAIN)
        for camera in cameras:
            pixels = take.optional(f"2d{camera}", partial(_points, 2))
            if (joints_mm := take.optional(f"3d{camera}", partial(_points, 3))) is None:
                continue
            take.latest, joints = f"3d{camera}", joints_mm / 1000
            lens, terms = pinhole(*_CAMERAS[camera][:4]), np.pad(_CAMERAS[camera][4:], (0, 3))
            if pixels is not None:
                ours = project(lens, distorted(joints, terms))
                require_near(ours, pixels, 1, "D2_Positions are not the pixels of these joints")
            fifths = np.where(np.arange(len(joints)) % 5, UNASSIGNED, code)
            frontal = fifths if code != TEST or camera == _FRONTAL else UNASSIGNED
            yield Rows.of_view(
                take.name,
                camera,
                range(len(joints)),
                {"protocol1": fifths, "protocol2": frontal, "all_frames": code},
                subject=subject,
                action=action.partition(" ")[0].replace("Taking", "").replace("ingDog", "Dog"),
                intrinsics=lens,
                distortion=terms,
                camera_from_world=None if world_mm is None else _between(world_mm / 1000, joints),
                native_joints_3d=joints[:, None],
            )


def _points(axes: int, data: bytes) -> Array:
    return numbers(read_cdf(data, "Pose"), -1, 32, axes)


def _between(world: Array, seen: Array) -> Array:
    """Find the camera's pose from the same joints in both frames."""
    world, seen = world.reshape(-1, 3), seen.reshape(-1, 3)
    turn = nearest_rotation((seen - seen.mean(axis=0)).T @ (world - world.mean(axis=0)))
    pose = affine(turn, seen.mean(axis=0) - turn @ world.mean(axis=0))
    what = "D3_Positions are not these joints in another frame, in metres"
    require_near(transform_points(pose, world), seen, 0.001, what)
    return pose
