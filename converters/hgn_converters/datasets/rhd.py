"""The Rendered Handpose Dataset, whose fingers run from tip to base."""

from collections.abc import Iterator
from typing import Any, ClassVar

from hgn_converters.datasets.common import DEPTH, RGB, carved, carved_protocol
from hgn_converters.decoding.images import as_mask, decode_plane, packed_depth
from hgn_converters.decoding.scientific import read_mat
from hgn_converters.decoding.values import numbers
from hgn_converters.interface import LABELS, About, ImageKind, Images, Row, Size, standard_fields
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.fields import array
from hograspnet_io.geometry import project
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST
from hograspnet_io.store.labels import Array

_ORDER = (0, *(base - step for base in range(4, 21, 4) for step in range(4)))
_SIDE = "(?P<side>training|evaluation)"
_FIRST_HAND_CLASS = 2


class RHD(TakeConverter):
    about = About(
        "https://lmb.informatik.uni-freiburg.de/resources/datasets/RenderedHandposeDataset.en.html",
        "RHD_v1-1.zip",
        checked="the evaluation set's .mat, and 24 frames of colour and masks",
    )
    info = DatasetInfo(
        title="RHD",
        synthetic=True,
        licence="Research only, not commercial",
        redistributable=False,
        citation="Zimmermann and Brox, Learning to Estimate 3D Hand Pose from Single RGB Images, "
        "ICCV 2017",
        definitions={
            "joints_3d": "Both hands are always labelled, even behind the camera.",
            "segmentation": "0 is background, 1 the person, 2 to 16 the left fingers in threes "
            "from the thumb, 17 the left palm, and 18 to 33 the same of the right hand.",
            "hand_mask": "Both hands.",
        },
        streams=(Stream("full", (320, 320)),),
        protocols={
            "official": carved_protocol("Test is the evaluation set. Val is a tenth of training.")
        },
    )
    label_fields = declared(
        "benchmark_index depth_scale intrinsics hand_side joints_3d",
        array("joint_flagged", "bool", ("hand", "joint"), "The source's flag: the joint is in the "
              "image and near its hand's mask. It says little of self-occlusion."),
    )  # fmt: skip
    image_kinds: ClassVar = {
        "color": RGB,
        "depth": DEPTH,
        "mask": ImageKind("full", standard_fields("segmentation hand_mask")),
    }
    rules = (
        Rule(rf"anno_{_SIDE}\.(?P<type>mat|pickle)", LABELS, "{side}#{type}", "{side}"),
        *(
            Rule(rf"{_SIDE}/{k}/(?P<n>\d{{5}})\.png", k, "{side}/{n}", "{side}")
            for k in image_kinds
        ),
    )
    size_limits: ClassVar = {LABELS: 256 << 20}

    def read_take(self, take: Take) -> Iterator[Rows]:
        role, parse = ("mat", _from_mat) if "mat" in take.roles else ("pickle", unpickle)
        frames = dict(sorted(take.read(role, parse).items()))

        def each(name: str, *shape: int) -> Array:
            return numbers([own[name] for own in frames.values()], len(frames), *shape)

        joints, marks = (
            each(n, 42, 3).reshape(-1, 2, 21, 3)[:, :, _ORDER] for n in ("xyz", "uv_vis")
        )
        lenses, flagged = each("K", 3, 3), marks[..., 2] > 0
        pixels = project(lenses[:, None], joints)
        require_near(pixels[flagged], marks[flagged, :2], 1, "uv_vis are not the pixels of xyz")
        yield Rows(
            [f"{take.name}/{n}" for n in frames],
            {"official": TEST if take.name == "evaluation" else list(map(carved, frames))},
            benchmark_index=list(frames),
            depth_scale=5 / 65535,
            intrinsics=lenses,
            hand_side=["left", "right"],
            joints_3d=joints,
            joint_flagged=flagged,
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind == "depth":
            return {"depth": packed_depth(data, size, high=0, low=1)}
        if kind == "mask":
            classes = decode_plane(data, size, "uint8")
            return {"segmentation": classes, "hand_mask": as_mask(classes >= _FIRST_HAND_CLASS)}
        return super().read_images(kind, data, size, row)


def _from_mat(data: bytes) -> Any:
    structs = read_mat(data).items()
    return {int(name[5:]): own[0, 0] for name, own in structs if name.startswith("frame")}
