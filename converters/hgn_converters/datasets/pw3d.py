"""3DPW: one or two SMPL bodies in each frame of a moving camera."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import RGB, known
from hgn_converters.decoding.values import numbers
from hgn_converters.interface import LABELS, About
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Protocol, Stream
from hgn_schemas.skeletons import skeleton
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import (
    affine,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
    transform_points,
)
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array

_SPLITS = {"train": TRAIN, "validation": VAL, "test": TEST}
_GENDERS = {"f": "female", "m": "male"}
_TAKE = r"(?P<take>(courtyard|downtown|flat|office|outdoors)_\w+_\d\d)"
_TREE = (
    "pelvis left_hip:pelvis right_hip:pelvis spine_1:pelvis left_knee:left_hip "
    "right_knee:right_hip spine_2:spine_1 left_ankle:left_knee right_ankle:right_knee "
    "spine_3:spine_2 left_foot:left_ankle right_foot:right_ankle neck:spine_3 left_collar:spine_3 "
    "right_collar:spine_3 head:neck left_shoulder:left_collar right_shoulder:right_collar "
    "left_elbow:left_shoulder right_elbow:right_shoulder left_wrist:left_elbow "
    "right_wrist:right_elbow left_hand:left_wrist right_hand:right_wrist"
)


class ThreeDPW(TakeConverter):
    about = About(
        "https://virtualhumans.mpi-inf.mpg.de/3DPW",
        "sequenceFiles.zip and imageFiles.zip",
        left_out="The 60 Hz poses, which have no images; clothed shapes and textures.",
    )
    info = DatasetInfo(
        title="3DPW",
        licence="Non-commercial research only; no redistribution",
        redistributable=False,
        citation="von Marcard et al., Recovering Accurate 3D Human Pose in the Wild Using IMUs "
        "and a Moving Camera, ECCV 2018",
        frame_rate_hz=30,
        native_skeleton=skeleton("smpl", _TREE),
        definitions={
            "native_joints_3d": "SMPL's own joints, and missing where campose_valid is 0. "
            "Published errors use 14 joints regressed from the mesh, and do not compare.",
            "detections_2d": "OpenPose's 18 COCO joints.",
        },
        streams=(Stream("full"),),
        protocols={
            "official": Protocol(
                "The folders train, validation and test, less frames with no aligned person.",
                carved_val=False,
            )
        },
    )
    label_fields = declared(
        "sequence frame intrinsics camera_from_world native_joints_3d detections_2d "
        "detection_score smpl_pose smpl_betas smpl_gender smpl_root camera_from_body"
    )
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(rf"(?P<side>{'|'.join(_SPLITS)})/{_TAKE}\.pkl", LABELS, "{take}#{side}", "{take}"),
        Rule(rf"{_TAKE}/image_(?P<n>\d{{5}})\.jpg", "rgb", "{take}/{n}", "{take}", telling=False),
    )
    size_limits: ClassVar = {LABELS: 256 << 20}

    def read_take(self, take: Take) -> Iterator[Rows]:
        if len(take.roles) > 1:
            raise DamagedMemberError(f"{take.name} is in both {' and '.join(sorted(take.roles))}")
        (side,) = take.roles
        labels = take.read(side, unpickle)
        worlds = numbers(labels["cam_poses"], -1, 4, 4)

        def each(name: str, *shape: int) -> Array:
            return np.stack([numbers(own, len(worlds), *shape) for own in labels[name]], axis=1)

        aligned, pose = each("campose_valid") > 0, each("poses", 72)
        joints = each("jointPositions", 72).reshape(*aligned.shape, 24, 3)
        joints = known(aligned, transform_points(worlds[:, None], joints))
        turns = worlds[:, None, :3, :3] @ rotation_from_axis_angle(pose[..., :3])
        found = each("poses2d", 3, 18).swapaxes(2, 3)
        found = known(found[..., 2] > 0, found)
        yield Rows(
            [f"{take.name}/{n}" for n in range(len(worlds))],
            {"official": np.where(aligned.any(axis=1), _SPLITS[side], UNASSIGNED)},
            sequence=take.name,
            frame=range(len(worlds)),
            intrinsics=numbers(labels["cam_intrinsics"], 3, 3),
            camera_from_world=worlds,
            native_joints_3d=joints,
            detections_2d=found[..., :2],
            detection_score=found[..., 2],
            smpl_pose=pose[..., 3:],
            smpl_betas=[numbers(own, -1)[:10] for own in labels["betas"]],
            smpl_gender=[_GENDERS[own] for own in labels["genders"]],
            smpl_root=axis_angle_from_rotation(turns),
            camera_from_body=known(aligned, affine(turns, joints[:, :, 0])),
        )
