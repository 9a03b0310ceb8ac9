"""What a store says about its dataset: terms, conventions, streams and protocols."""

from typing import Literal

import msgspec

from hgn_schemas.fields import Name
from hgn_schemas.skeletons import Skeleton


class Stream(msgspec.Struct, frozen=True, omit_defaults=True):
    """A set of images that share their pixels' positions.

    Attributes:
        size: width and height, or null where rows differ.
        within: the stream that these images were cut from, with no resizing.
    """

    name: Name
    size: tuple[int, int] | None = None
    within: str | None = None


class HandModel(msgspec.Struct, frozen=True):
    """The model that the `mano_*` fields belong to. Any other gives a wrong mesh.

    Attributes:
        fingertips: for each side, the vertices used as tips, from thumb to little finger.
        pca_adds_mean: `mano_pca` is relative to the model's mean pose.
        left_shape_corrected: the x sign of the left model's shape directions was fixed.
        tolerance_m: how far the model's joints may be from the dataset's, where those are not
            the model's own. Null stands for rounding.
    """

    name: str
    vertices: int
    fingertips: dict[str, tuple[int, ...]] = {}
    pca_adds_mean: bool | None = None
    left_shape_corrected: bool | None = None
    tolerance_m: float | None = None


class Protocol(msgspec.Struct, frozen=True):
    """A way to split the rows.

    Attributes:
        carved_val: `val` was taken out of the training set, which is `trainval` as a whole.
    """

    rule: str
    carved_val: bool


class DatasetInfo(msgspec.Struct, frozen=True, kw_only=True):
    """Facts that hold for every row of a store.

    Attributes:
        edition: tells apart releases whose rows must never share a store.
        distortion: `none` if the pixels follow the pinhole model, `given` if they follow the
            `distortion` field, `unverified` if they may be distorted in an unknown way.
        definitions: how this dataset defines a field, by the field's name.
        objects: the name of each `object_id`.
    """

    title: str
    edition: str = ""
    synthetic: bool = False
    licence: str
    redistributable: bool
    citation: str
    conventions: str = (
        "Metres, radians and pixels. OpenCV camera axes. RGB order. Labels are in the row's own "
        "camera frame. A transform is named a_from_b and multiplies column vectors."
    )
    frame_rate_hz: float | None = None
    distortion: Literal["none", "given", "unverified"] = "none"
    distortion_note: str = ""
    hand_model: HandModel | None = None
    native_skeleton: Skeleton | None = None
    definitions: dict[str, str] = {}
    objects: dict[int, str] = {}
    streams: tuple[Stream, ...] = ()
    protocols: dict[Name, Protocol] = {}
