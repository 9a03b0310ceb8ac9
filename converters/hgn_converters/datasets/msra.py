"""MSRA15, whose labels have y up and z backwards, and whose depth is a box of floats."""

import struct
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import carved_protocol, known
from hgn_converters.decoding.images import as_mask
from hgn_converters.decoding.values import numbers, text_numbers
from hgn_converters.interface import LABELS, About, ImageKind, Images, Row, Size, standard_fields
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Stream
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import pinhole
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL

_SIZE = (320, 240)
_LENS = pinhole(241.42, 241.42, 160, 120)
_ORDER = (0, 17, 18, 19, 20, *range(1, 17))
_SUBJECTS = 9
_STEPS_PER_MM = 32
_HEADER = struct.Struct("<6i")
_TAKE = r"P(?P<s>[0-8])/(?P<gesture>[1-9ILTY]|IP|MP|RP|TIP)"


class MSRA(TakeConverter):
    about = About(
        "https://jimmysuen.github.io",
        "cvpr15_MSRAHandGestureDB.zip",
        checked="one gesture's joint.txt and one depth file; all labels, from an export",
        left_out="The JPEG previews, which have joints drawn on them.",
    )
    info = DatasetInfo(
        title="MSRA15",
        licence="None stated",
        redistributable=False,
        citation="Sun et al., Cascaded Hand Pose Regression, CVPR 2015",
        definitions={
            "depth": f"The hand alone. The source's floats, rounded to 1/{_STEPS_PER_MM} mm.",
            "hand_mask": "Where there is depth.",
            "action": "The gesture.",
        },
        streams=(Stream("full", _SIZE),),
        protocols={
            f"p{n}": carved_protocol(f"Test is P{n}. Val is P{(n + 1) % _SUBJECTS}.")
            for n in range(_SUBJECTS)
        },
    )
    label_fields = declared(
        "subject sequence frame action depth_scale intrinsics hand_side joints_3d"
    )
    image_kinds: ClassVar = {"depth": ImageKind("full", standard_fields("depth hand_mask"))}
    rules = (
        Rule(rf"{_TAKE}/joint\.txt", LABELS, "P{s}/{gesture}#joints", "P{s}"),
        Rule(rf"{_TAKE}/(?P<n>\d{{6}})_depth\.bin", "depth", "P{s}/{gesture}/{n}", "P{s}"),
    )
    part_noun = "subject"

    def read_take(self, take: Take) -> Iterator[Rows]:
        subject, gesture = take.name.split("/")
        values = take.read("joints", lambda data: text_numbers(data, -1))
        joints = numbers(values[1:], int(values[0]), 1, 21, 3)
        after = {f"p{(int(subject[1]) - n) % _SUBJECTS}": n for n in range(_SUBJECTS)}
        yield Rows(
            [f"{take.name}/{n}" for n in range(len(joints))],
            {protocol: {0: TEST, 1: VAL}.get(n, TRAIN) for protocol, n in after.items()},
            subject=subject,
            sequence=take.name,
            frame=range(len(joints)),
            action=gesture,
            depth_scale=0.001 / _STEPS_PER_MM,
            intrinsics=_LENS,
            hand_side=["right"],
            joints_3d=known(joints.any(axis=(2, 3)), joints[:, :, _ORDER] * (1, -1, -1) / 1000),
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        width, height, left, top, right, bottom = _HEADER.unpack_from(data.ljust(_HEADER.size))
        is_inside = 0 <= left <= right <= width and 0 <= top <= bottom <= height
        area = (right - left) * (bottom - top)
        if (width, height) != _SIZE or not is_inside or len(data) != _HEADER.size + 4 * area:
            raise DamagedMemberError("its header does not describe it; MSRA14's files have none")
        steps = np.frombuffer(data, "<f4", offset=_HEADER.size) * _STEPS_PER_MM + 0.5
        if not ((steps >= 0) & (steps < 1 << 16)).all():
            raise DamagedMemberError("its depth is not between 0 and 2 m")
        depth = np.zeros((height, width), np.uint16)
        depth[top:bottom, left:right] = steps.reshape(bottom - top, right - left)
        return {"depth": depth, "hand_mask": as_mask(depth > 0)}
