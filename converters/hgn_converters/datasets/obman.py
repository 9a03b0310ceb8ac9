"""ObMan: rendered stills in OpenGL's axes, with ShapeNet's meshes at several scales."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import msgspec
import numpy as np
lazy import cv2

from hgn_converters.datasets.common import OPENCV_FROM_OPENGL, RGB
from hgn_converters.decoding.images import as_mask, decode_channels
from hgn_converters.decoding.values import numbers
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import (
    LABELS,
    MESH,
    About,
    ImageKind,
    Images,
    Row,
    Size,
    scaled_name,
    standard_fields,
)
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import Field, array, column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import pinhole, project
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_LENS = pinhole(480, 480, 128, 128)
_FLIP = OPENCV_FROM_OPENGL.diagonal()[:3]
_CLASSES = {
    "02876657": "bottle",
    "02880940": "bowl",
    "02942699": "camera",
    "02946921": "can",
    "02992529": "cellphone",
    "03593526": "jar",
    "03624134": "knife",
    "03797390": "mug",
    "04074963": "remote",
}
_SHAPES = {
    "coords_3d": (21, 3),
    "coords_2d": (21, 2),
    "verts_3d": (778, 3),
    "pca_pose": (45,),
    "pose": (156,),
    "affine_transform": (4, 4),
    "obj_scale": (),
}
_SCORES = ("grasp_quality", "grasp_epsilon", "grasp_volume", "obj_visibility_ratio")
# The depth and segmentation files hold one render in each channel, from blue to red.
_RENDERS = {"": "the scene", "_hand": "the person alone", "_object": "the object alone"}
_HAND_CLASSES, _OBJECT_CLASS = (22, 24), 100
_SPLITS = {"train": TRAIN, "val": VAL, "test": TEST}
_NUMBER = r"(?P<n>(?P<part>\d{4})(?P<take>\d)\d{3})"
_SIDE, _PART = "(?P<side>train|val|test)", "{side}-{part}"
_RGB, _PLANE = standard_fields("rgb segmentation")


def _like(field: Field, name: str, description: str) -> Field:
    return msgspec.structs.replace(field, name=name, description=description)


_DEPTHS = tuple(
    _like(_PLANE, f"depth_code{end}", f"Depth of {what}: 1 to 255 span depth_range, and 0 is none.")
    for end, what in _RENDERS.items()
)
_SEGMENTATIONS = (
    _PLANE,
    _like(_PLANE, "segmentation_hand", "The segmentation of the person alone."),
    _like(_PLANE, "segmentation_object", "The segmentation of the object alone."),
)


class ObMan(TakeConverter):
    about = About(
        "https://github.com/hassony2/obman",
        "obman.zip, and ShapeNetCore.v2 with it or after it",
        left_out="`depth`: it is not established whether the codes measure z or the ray, so they "
        "stay codes. There are no MANO root, shape or placement to keep.",
    )
    info = DatasetInfo(
        title="ObMan",
        synthetic=True,
        licence="Research only, by request from the authors; no redistribution",
        redistributable=False,
        citation="Hasson et al., Learning Joint Reconstruction of Hands and Manipulated Objects, "
        "CVPR 2019",
        hand_model=HandModel("mano", 778, pca_adds_mean=False),
        definitions={
            "segmentation": "0 is background, 100 the object, 22 and 24 the right hand, 21 and 23 "
            "the left, and 1 to 20 the rest of the body.",
            "hand_vertices": "Cut from an SMPL+H body, in MANO's order.",
        },
        streams=(Stream("full", (256, 256)),),
        protocols={"official": Protocol("The folders train, val and test.", carved_val=False)},
    )
    label_fields = declared(
        "intrinsics hand_side joints_3d hand_vertices mano_pca camera_from_object",
        column("object_class", "string", (), "The object's category in ShapeNet."),
        *(column(name, "float64", (), "As the source gives it.") for name in _SCORES),
        array("smplh_pose", "float64", ("smplh_angle",), "The whole body's axis-angles.", "rad",
              "source"),
        array("depth_range_valid", "bool", ("render",), "The render has a range."),
        array("depth_range", "float64", ("render", "bound"), "Near and far, for the scene, the "
              "person alone and the object alone.", "m", valid="depth_range_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {
        "rgb": RGB,
        "rgb_hand": ImageKind("full", (_like(_RGB, "rgb_hand", "Colour of the person alone."),)),
        "rgb_obj": ImageKind("full", (_like(_RGB, "rgb_object", "Colour of the object alone."),)),
        "depth": ImageKind("full", _DEPTHS),
        "segm": ImageKind("full", (*_SEGMENTATIONS, *standard_fields("hand_mask object_mask"))),
    }
    rules = (
        Rule(rf"{_SIDE}/meta/{_NUMBER}\.pkl", LABELS, "{side}/{part}{take}#meta/{n}", _PART),
        *(
            Rule(rf"{_SIDE}/{kind}/{_NUMBER}\.(jpg|png)", kind, "{side}/{n}", _PART, telling=False)
            for kind in image_kinds
        ),
        Rule(
            rf"(?P<group>{'|'.join(_CLASSES)})/(?P<model>\w+)/models/model_normalized\.obj",
            MESH,
            "{group}-{model}/obj",
        ),
    )
    scales_meshes = True

    def read_take(self, take: Take) -> Iterator[Rows]:
        side, metas = take.name.partition("/")[0], take.each("meta", _meta)

        def each(name: str) -> Array:
            return np.reshape([meta[name] for meta in metas.values()], (-1, 1, *_SHAPES[name]))

        joints, poses = each("coords_3d") * _FLIP, OPENCV_FROM_OPENGL @ each("affine_transform")
        require_near(project(_LENS, joints), each("coords_2d"), 1, "coords_2d are not coords_3d's")
        poses[..., :3, :3] /= each("obj_scale")[..., None, None]
        listed: dict[str, Any] = {
            name: [meta[name] for meta in metas.values()]
            for name in (*_SCORES, "object_class", "depth_range", "hand_side", "object_names")
        }
        yield Rows(
            [f"{side}/{n}" for n in metas],
            {"official": _SPLITS[side]},
            intrinsics=_LENS,
            joints_3d=joints,
            hand_vertices=each("verts_3d") * _FLIP,
            mano_pca=each("pca_pose"),
            smplh_pose=each("pose")[:, 0],
            camera_from_object=poses,
            **listed,
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind.startswith("rgb"):
            return super().read_images(kind, data, size, row)
        planes = cv2.split(decode_channels(data, size))[::-1]
        fields = _DEPTHS if kind == "depth" else _SEGMENTATIONS
        images = {field.name: plane for field, plane in zip(fields, planes, strict=True)}
        if kind == "segm":
            first, second = (planes[0] == number for number in _HAND_CLASSES)
            images["hand_mask"] = as_mask(first | second)
            images["object_mask"] = as_mask(planes[0] == _OBJECT_CLASS)
        return images

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        mesh = read_textured_obj(name, files, metres_per_unit=1)
        return Mesh(name, mesh.vertices, mesh.faces)


def _meta(data: bytes) -> dict[str, Any]:
    meta = unpickle(data)
    values: dict[str, Any] = {name: numbers(meta[name], *shape) for name, shape in _SHAPES.items()}
    scale, stated = np.cbrt(np.linalg.det(values["affine_transform"])), float(values["obj_scale"])
    if not abs(scale - stated) < 1e-3 * stated:
        raise DamagedMemberError(f"obj_scale is not affine_transform's scale of {scale:g}")
    # The source swaps the names of the near and the far bound.
    ranges = [
        [meta.get(f"{n}depth_{end}") for end in ("min", "max")] for n in ("", "hand_", "obj_")
    ]
    return values | {
        "hand_side": [meta["side"]],
        "object_names": [scaled_name(f"{meta['class_id']}-{meta['sample_id']}", stated)],
        "object_class": _CLASSES[meta["class_id"]],
        "depth_range": np.sort(numbers(ranges, 3, 2)),
        **{name: None if meta.get(name) is None else float(meta[name]) for name in _SCORES},
    }
