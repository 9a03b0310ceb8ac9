"""ICVL, whose 16 joints are given as pixels and depths."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import DEPTH, carved_protocol, lifted
from hgn_converters.decoding.images import decode_plane
from hgn_converters.decoding.values import text_numbers
from hgn_converters.interface import LABELS, About, Images, Row, Size
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.skeletons import FINGERS, skeleton
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import pinhole
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from hograspnet_io.store.labels import Array

_LENS = pinhole(240.99, 240.96, 160, 120)
_BACKGROUND_MM = 32001
_VAL_SESSION = "201406191044"
_FIRST_INDEX = {"test_seq_1": 0, "test_seq_2": 702}
_ORIGINAL = re.compile(rb"(\d{12}|test_seq_[12])[/\\]image_(-?\d+)\.png")
_ROTATED = re.compile(rb"\S+[/\\]\S+[/\\]\S+\.png")
_FINGERS = " ".join(f"{f}_root:palm {f}_mid:{f}_root {f}_tip:{f}_mid" for f in FINGERS)


class ICVL(TakeConverter):
    about = About(
        "https://labicvl.github.io/hand.html",
        "The Training and Testing folders",
        checked="both test label files, the training frames' names and one depth image",
        left_out="The rotated copies of the training frames, which are not true camera views.",
    )
    info = DatasetInfo(
        title="ICVL",
        licence="None stated",
        redistributable=False,
        citation="Tang et al., Latent Regression Forest: Structured Estimation of 3D Articulated "
        "Hand Posture, CVPR 2014",
        native_skeleton=skeleton("icvl", f"palm {_FINGERS}"),
        definitions={
            "intrinsics": "Not published. These are the values of the usual comparison tables.",
            "hand_side": "As imaged. The images are probably mirrored.",
            "depth": f"The source's background of {_BACKGROUND_MM} is 0.",
        },
        streams=(Stream("full", (320, 240)),),
        protocols={
            "official": carved_protocol(f"Test is both test sequences. Val is {_VAL_SESSION}.")
        },
    )
    label_fields = declared(
        "sequence frame benchmark_index depth_scale intrinsics hand_side native_joints_3d"
    )
    image_kinds: ClassVar = {"depth": DEPTH}
    rules = (
        Rule(r"Training/labels\.txt", LABELS, "train#labels", "train"),
        Rule(r"test_seq_(?P<n>[12])\.txt", LABELS, "test_seq_{n}#labels", "test"),
        Rule(r"Depth/(?P<take>\d{12})/image_(?P<n>\d{4,5})\.png", "depth", "{take}/{n}", "train"),
        Rule(r"test_seq_(?P<s>[12])/image_(?P<n>\d{4})\.png", "depth", "test_seq_{s}/{n}", "test"),
    )
    size_limits: ClassVar = {LABELS: 512 << 20}

    def read_take(self, take: Take) -> Iterator[Rows]:
        lines = take.read("labels", partial(_lines, take.notes))
        takes, frames = [name for name, _ in lines], [n for _, n in lines]
        first = _FIRST_INDEX.get(take.name)
        codes = [VAL if name == _VAL_SESSION else TRAIN for name in takes]
        yield Rows(
            [f"{name}/{n}" for name, n in lines],
            {"official": codes if first is None else TEST},
            sequence=takes,
            frame=frames,
            benchmark_index=None if first is None else range(first, first + len(lines)),
            depth_scale=0.001,
            intrinsics=_LENS,
            hand_side=["left"],
            native_joints_3d=lifted(_LENS, np.array(list(lines.values()))),
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        depth = decode_plane(data, size, "uint16")
        return {"depth": depth * (depth != _BACKGROUND_MM)}


def _lines(notes: Counter[str], data: bytes) -> dict[tuple[str, int], Array]:
    lines: dict[tuple[str, int], Array] = {}
    for number, line in enumerate(io.BytesIO(data.removeprefix(codecs.BOM_UTF8)), 1):
        if line.isspace() or _ROTATED.match(line):
            continue
        if not (path := _ORIGINAL.match(line)):
            raise DamagedMemberError(f"line {number:,} does not start with an image's path")
        # The published training list has one image_-001.png, and two frames twice.
        if (frame := (path[1].decode(), int(path[2]))) in lines or frame[1] < 0:
            notes["a line that repeats a frame, or has a negative number, is left out"] += 1
        else:
            lines[frame] = text_numbers(line[path.end() :], 1, 16, 3)
    if not lines:
        raise DamagedMemberError("it labels no unrotated frame")
    return lines
