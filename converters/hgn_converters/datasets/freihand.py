"""FreiHAND. Each training photograph comes with four backgrounds, which share its labels."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import RGB, carved, carved_protocol, known
from hgn_converters.decoding.images import as_mask, decode_channels, decode_plane
from hgn_converters.decoding.values import json_numbers
from hgn_converters.interface import LABELS, About, ImageKind, Images, Row, Size, standard_fields
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near
from hgn_schemas.dataset import DatasetInfo, HandModel, Stream
from hgn_schemas.fields import column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import rigid
from hograspnet_io.splits.assignment import TEST
from hograspnet_io.store.labels import Array

_PHOTOS = 32_560
_VARIANTS = ("gs", "hom", "sample", "auto")
_SIDE = "(?P<side>training|evaluation)"
_MIDDLE_KNUCKLE = 9
_ROWS_AT_ONCE = 2048


class FreiHand(TakeConverter):
    about = About(
        "https://github.com/lmb-freiburg/freihand",
        "FreiHAND_pub_v2.zip and FreiHAND_pub_v2_eval.zip",
        left_out="The evaluation set's colour, face and offset maps and errors, which are not "
        "documented.",
        checked="eight training images, but no labels",
    )
    info = DatasetInfo(
        title="FreiHAND",
        licence="Research only, not commercial; no redistribution",
        redistributable=False,
        citation="Zimmermann et al., FreiHAND: A Dataset for Markerless Capture of Hand Pose and "
        "Shape from Single RGB Images, ICCV 2019",
        hand_model=HandModel("mano", 778, {"right": (744, 320, 443, 555, 672)}, tolerance_m=0.015),
        definitions={
            "joints_3d": "Regressed from the posed vertices, so a little off MANO's own joints.",
            "camera_from_hand": "At the regressed wrist. hand_vertices are the exact mesh.",
            "hand_mask": "In the evaluation set it is rendered from the fit, so it includes what "
            "an object hides.",
            "segmentation": "0 is background, and the rest are parts of the hand.",
        },
        streams=(Stream("full", (224, 224)),),
        protocols={
            "official": carved_protocol(
                "Test is the evaluation set. Val is a tenth of the training photographs, each "
                "with all its backgrounds; other views of the same moment may be in train."
            )
        },
    )
    label_fields = declared(
        "benchmark_index intrinsics hand_side joints_3d hand_vertices mano_pose_from_mean "
        "mano_betas camera_from_hand",
        column("variant", "string", (), "The background: gs (green screen), hom, sample or auto."),
        column("reference_bone", "float64", (), "From joint 9 to joint 10.", "m"),
    )
    image_kinds: ClassVar = {
        "rgb": RGB,
        "mask": ImageKind("full", standard_fields("hand_mask")),
        "segmap": ImageKind("full", standard_fields("segmentation")),
    }
    rules = (
        Rule(rf"{_SIDE}_(?P<what>K|mano|scale)\.json", LABELS, "{side}#{what}", "{side}"),
        Rule(
            rf"{_SIDE}_(?P<what>xyz|verts)\.json", LABELS, "{side}#{what}", "{side}", telling=False
        ),
        Rule(rf"{_SIDE}/rgb/(?P<n>\d{{8}})\.jpg", "rgb", "{side}/{n}", "{side}"),
        Rule(r"training/mask/(?P<n>\d{8})\.jpg", "mask", "training/{n}", "training"),
        Rule(r"evaluation/segmap/(?P<n>\d{8})\.png", "mask", "evaluation/{n}", "evaluation"),
        Rule(r"evaluation/segmap/(?P<n>\d{8})\.png", "segmap", "evaluation/{n}", "evaluation"),
    )
    size_limits: ClassVar = {LABELS: 2000 << 20}
    repeats_files = True

    def image_of(self, kind: str, key: str) -> str:
        side, _, number = key.partition("/")
        return f"{side}/{int(number) % _PHOTOS}" if kind == "mask" else key

    def read_take(self, take: Take) -> Iterator[Rows]:
        lenses = take.read("K", lambda data: json_numbers(data, -1, 3, 3), f"{take.name}_K.json")
        count, is_training = len(lenses), take.name == "training"

        def table(role: str, *shape: int, dtype: str = "float64") -> Array | None:
            return take.optional(role, lambda data: json_numbers(data, count, *shape, dtype=dtype))

        if "mano" in take.roles and "xyz" not in take.roles:
            raise DamagedMemberError(f"{take.name}_mano.json needs _xyz.json; give them together")
        joints, mano, bones = table("xyz", 1, 21, 3), table("mano", 1, 61), table("scale")
        vertices = (
            table("verts", 1, 778, 3, dtype="float32") if take.wants("hand_vertices") else None
        )
        joints = np.full((count, 1, 21, 3), np.nan) if joints is None else joints
        mano = np.full((count, 1, 61), np.nan) if mano is None else mano
        # The last three values are a pixel and a scale, which place the middle knuckle.
        focal = (lenses[:, 0, 0] + lenses[:, 1, 1]) / 2
        knuckles = np.column_stack([mano[:, 0, 58:60] - lenses[:, :2, 2], focal]) / mano[:, 0, 60:]
        what = f"{take.name}_mano.json and _xyz.json place the hand apart, in metres"
        require_near(knuckles, joints[:, 0, _MIDDLE_KNUCKLE], 0.03, what)
        is_fitted = np.isfinite(mano[..., 0] + joints[..., 0, 0])
        placed = known(is_fitted, rigid(mano[..., :3], joints[:, :, 0]))
        codes = np.array([carved(n) if is_training else TEST for n in range(count)])
        for number, variant in enumerate(_VARIANTS if is_training else [None]):
            for start in range(0, count, _ROWS_AT_ONCE):
                own = np.arange(start, min(start + _ROWS_AT_ONCE, count))
                yield Rows(
                    [f"{take.name}/{n}" for n in (own + number * _PHOTOS).tolist()],
                    {"official": codes[own]},
                    variant=variant,
                    benchmark_index=own,
                    reference_bone=None if bones is None else bones[own],
                    intrinsics=lenses[own],
                    hand_side=["right"],
                    joints_3d=joints[own],
                    hand_vertices=None if vertices is None else vertices[own],
                    mano_pose_from_mean=mano[own, :, 3:48],
                    mano_betas=mano[own, :, 48:58],
                    camera_from_hand=placed[own],
                )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind != "mask":
            return super().read_images(kind, data, size, row)
        if data.startswith(b"\x89PNG"):
            return {"hand_mask": as_mask(decode_plane(data, size, "uint8") > 0)}
        return {"hand_mask": as_mask(decode_channels(data, size)[..., 1] >= 128)}
