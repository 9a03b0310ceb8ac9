"""A plug-in for a format with one table for each take, and a folder of images beside it.

    p1/lift/joints.txt     a line for each frame: 21 x (x, y, z) of a right hand, in millimetres
    p1/lift/0007.jpg

Register it in your package's pyproject.toml, and `hgn convert` detects it:

    [project.entry-points."hgn.converters"]
    mylab = "own_format:MyLab"
"""

from typing import ClassVar

from hgn_converters.decoding.values import text_numbers
from hgn_converters.interface import LABELS, About, ImageKind, standard_fields
from hgn_converters.takes import Rows, Rule, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Protocol, Stream
from hograspnet_io.geometry import pinhole
from hograspnet_io.splits.assignment import TEST, TRAIN

TAKE = r"(?P<person>p\d+)/(?P<task>\w+)"


class MyLab(TakeConverter):
    about = About("https://example.org/mylab", "The folders p1, p2 and so on, or a zip of them")
    info = DatasetInfo(
        title="My lab's grasps",
        licence="CC-BY-4.0",
        redistributable=True,
        citation="Unpublished",
        streams=(Stream("full", (640, 480)),),
        protocols={"people": Protocol("Test is p2.", carved_val=False)},
    )
    label_fields = declared("subject sequence camera frame intrinsics hand_side joints_3d")
    image_kinds: ClassVar = {"rgb": ImageKind("full", standard_fields("rgb"))}
    rules = (
        # The end of a path, the kind of file, its take#role or its row's key, and its part.
        Rule(rf"{TAKE}/joints\.txt", LABELS, "{person}/{task}#joints", "{person}"),
        Rule(rf"{TAKE}/(?P<n>\d+)\.jpg", "rgb", "{person}/{task}/front/{n}", "{person}"),
    )

    def read_take(self, take):
        person = take.name.partition("/")[0]
        joints_mm = take.read("joints", lambda data: text_numbers(data, -1, 1, 21, 3))
        yield Rows.of_view(
            take.name,
            "front",
            range(len(joints_mm)),
            {"people": TEST if person == "p2" else TRAIN},
            subject=person,
            intrinsics=pinhole(600, 600, 320, 240),
            hand_side=["right"],
            joints_3d=joints_mm / 1000,
        )
