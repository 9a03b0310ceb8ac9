"""HO3D v2 and v3, whose labels are in OpenGL's axes and MANO's joint order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from hgn_converters.datasets.common import (
    DEPTH,
    OPENCV_FROM_OPENGL,
    RGB,
    carved_protocol,
    gathered,
    known,
)
from hgn_converters.decoding.images import as_mask, check_size, decode_channels, packed_depth
from hgn_converters.decoding.values import json_numbers, numbers, text_lines, text_numbers
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import (
    CONTEXT,
    LABELS,
    MESH,
    About,
    ImageKind,
    Images,
    Row,
    Size,
    standard_fields,
)
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near
from hgn_schemas.dataset import DatasetInfo, HandModel, Stream
from hgn_schemas.fields import array
from hgn_schemas.skeletons import OPENPOSE_ORDER
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import rigid, transform_points
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_RIGS = "ABF1|BB1|GPMF1|GSF1|MDF1|SB1|ShSu1|SiBF1|SMu4|MPM1|AP1"
_FOLDER = rf"(?P<rig>(?:{_RIGS})(?=\d/)|[A-Z]+\d+(?=/))(?P<camera>\d?)"
_SIZE = (640, 480)
_DEPTH_STEP_M = 0.00012498664727900177
_CONTACT_M = 0.004
_VIEWS_APART_M = 0.02
_FLIP = OPENCV_FROM_OPENGL.diagonal()[:3]
_OBJECTS = (
    "003_cracker_box 004_sugar_box 006_mustard_bottle 010_potted_meat_can 011_banana "
    "019_pitcher_base 021_bleach_cleanser 025_mug 035_power_drill 037_scissors"
).split()
_VAL_RIGS = ("MC6", "MDF1", "SM5", "SS3")
_SHAPES = {
    "camMat": (3, 3),
    "handPose": (48,),
    "handBeta": (10,),
    "handTrans": (3,),
    "handJoints3D": (-1, 3),
    "handBoundingBox": (4,),
    "objRot": (3,),
    "objTrans": (3,),
    "objCorners3D": (8, 3),
    "handVertContact": (778,),
    "handVertIntersec": (778,),
    "handVertDist": (778,),
    "handVertObjSurfProj": (778, 3),
}


def _rules(side: str, take: str, part: str) -> list[Rule]:
    folder, row = f"{side}/{_FOLDER}", side + "/{rig}{camera}/{n}"
    return [
        Rule(rf"{folder}/meta/(?P<n>\d{{4}})\.pkl", LABELS, take + "#{rig}{camera}/{n}", part),
        # Only the type of the colour images tells every take's version.
        Rule(rf"{folder}/rgb/0000\.png", LABELS, take + "#{rig}{camera}.v2", part),
        Rule(rf"{folder}/rgb/0000\.jpg", LABELS, take + "#{rig}{camera}.v3", part),
        Rule(rf"{folder}/rgb/(?P<n>\d{{4}})\.(png|jpg)", "rgb", row, part),
        Rule(rf"{folder}/depth/(?P<n>\d{{4}})\.png", "depth", row, part),
        Rule(rf"{folder}/seg/(?P<n>\d{{4}})\.(png|jpg)", "seg", row, part),
    ]


class HO3D(TakeConverter):
    about = About(
        "https://github.com/shreyashampali/ho3d",
        "HO3D_v2.zip or HO3D_v3.zip; optionally the rendered segmentations, evaluation_xyz.json, "
        "evaluation_verts.json and YCB-Video's models",
        left_out="v3's 53 manually annotated frames, whose frame of reference is not documented.",
    )
    info = DatasetInfo(
        title="HO3D",
        licence="Non-commercial research only; no redistribution or modification",
        redistributable=False,
        citation="Hampali et al., HOnnotate: A Method for 3D Annotation of Hand and Object Poses, "
        "CVPR 2020",
        hand_model=HandModel("mano", 778),
        definitions={
            "contact": "1 within 4 mm of the object, and else 0.",
            "hand_mask": "Rendered from the labels at a lower resolution, and enlarged.",
            "object_mask": "Rendered from the labels at a lower resolution, and enlarged.",
            "camera_from_world": "In v3. The world is the rig's frame, or else the only camera.",
        },
        objects={int(name[:3]): name for name in _OBJECTS},
        streams=(Stream("full", _SIZE),),
        protocols={
            "official": carved_protocol(
                "Test is evaluation.txt, whose SB11 and SB13 are other views of a training "
                f"recording. Val is the recordings {', '.join(_VAL_RIGS)}."
            )
        },
    )
    label_fields = declared(
        "sequence camera frame benchmark_index depth_scale intrinsics camera_from_world crop_box "
        "hand_side joints_3d mano_pose mano_betas mano_translation camera_from_hand hand_vertices "
        "contact camera_from_object",
        array("wrist_valid", "bool", ("hand",), "The wrist is labelled."),
        array("wrist_3d", "float64", ("hand", "xyz"), "The wrist, which is given even where the "
              "other joints are withheld.", "m", "camera", "wrist_valid"),
        array("object_corners", "float64", ("object", "box_corner", "xyz"), "The corners of the "
              "object's box.", "m", "camera", "object_valid"),
        array("vertex_inside", "bool", ("hand", "vertex"), "The vertex is inside the object.",
              valid="contact_valid"),
        array("surface_valid", "bool", ("hand",), "The hand has the source's distances."),
        array("surface_distance", "float32", ("hand", "vertex"), "From each vertex to the "
              "object's surface.", "m", valid="surface_valid"),
        array("surface_points", "float32", ("hand", "vertex", "xyz"), "The nearest points on the "
              "object's surface.", "m", "camera", "surface_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {
        "rgb": RGB,
        "depth": DEPTH,
        "seg": ImageKind("full", standard_fields("hand_mask object_mask")),
    }
    rules = (
        *_rules("train", "train/{rig}", "train-{rig}"),
        *_rules("evaluation", "evaluation", "evaluation"),
        Rule(r"evaluation\.txt", LABELS, "evaluation#list", "evaluation", telling=False),
        Rule(r"evaluation_(?P<what>xyz|verts)\.json", LABELS, "evaluation#{what}", "evaluation",
             telling=False),
        Rule(r"train\.txt", CONTEXT, "train", telling=False),
        Rule(rf"calibration/(?P<rig>{_RIGS})/calibration/(?P<file>cam_orders|trans_\d)\.txt",
             CONTEXT, "{rig}/{file}"),
        Rule(rf"(?P<name>{'|'.join(_OBJECTS)})/textured_simple\.obj", MESH, "{name}/obj"),
        Rule(rf"(?P<name>{'|'.join(_OBJECTS)})/texture_map\.png", MESH, "{name}/texture"),
    )  # fmt: skip
    size_limits: ClassVar = {LABELS: 2000 << 20}
    labels_use_shared_context = True

    def describe(self, edition: str = "") -> DatasetInfo:
        if not edition:
            return self.info
        # Which vertices are v3's fingertips is not documented.
        tips: dict[str, tuple[int, ...]] = {"right": (728, 353, 442, 576, 694)}
        model = HandModel("mano", 778, tips if edition == "v2" else {})
        return msgspec.structs.replace(
            self.info, title=f"HO3D {edition}", edition=edition, hand_model=model
        )

    def read_context(self, key: str, data: bytes) -> Any:
        if key == "train":
            return _numbered_lines(data)
        return text_numbers(data, -1) if key.endswith("orders") else text_numbers(data, 4, 4)

    def read_take(self, take: Take) -> Iterator[Rows]:
        side = take.name.partition("/")[0]
        if not (folders := sorted({role.partition("/")[0] for role in take.roles if "/" in role})):
            raise DamagedMemberError("it also needs the meta folders of HO3D; give them together")
        edition = _edition(take)
        order, released = _released(take) if side == "evaluation" else (take.context.get(side), {})
        take.lacks_context = order is None
        places = {folder: _rig_and_camera(folder) for folder in folders}
        worlds = _worlds(take, places) if edition == "v3" else {}
        for folder, (rig, camera) in places.items():
            metas = take.each(folder, _meta)
            values = _labels(take, metas)
            lines = [(order or {}).get(f"{folder}/{n:04}") for n in metas]
            values |= _withheld(released, lines, values["wrist_3d"])
            if order:
                is_listed = [line is not None for line in lines]
            else:
                is_listed = ["objRot" in meta for meta in metas.values()]
            code = TEST if side == "evaluation" else VAL if rig in _VAL_RIGS else TRAIN
            yield Rows(
                [f"{side}/{folder}/{n}" for n in metas],
                {"official": np.where(is_listed, code, UNASSIGNED)},
                edition,
                sequence=f"{side}/{rig}",
                camera=camera,
                frame=list(metas),
                benchmark_index=lines,
                depth_scale=_DEPTH_STEP_M,
                camera_from_world=worlds.get(folder),
                hand_side=["right"],
                **values,
            )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind == "depth":
            return {"depth": packed_depth(data, size, high=1, low=0)}
        if kind == "rgb":
            return super().read_images(kind, data, size, row)
        small = decode_channels(data, None)
        zoom = _SIZE[0] // small.shape[1]
        check_size((small.shape[1] * zoom, small.shape[0] * zoom), size)
        hand, held = (as_mask(small[..., c] > 127).repeat(zoom, 1).repeat(zoom, 0) for c in (2, 1))
        return {"hand_mask": hand, "object_mask": held}

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        return read_textured_obj(name, files, metres_per_unit=1)


def _meta(data: bytes) -> dict[str, Any]:
    meta = unpickle(data)
    given = {
        name: numbers(meta[name], *shape)
        for name, shape in _SHAPES.items()
        if meta.get(name) is not None
    }
    if (joints := given.pop("handJoints3D", None)) is not None:
        given["wrist"] = joints[0]
        if len(joints) > 1:
            given["joints"] = numbers(joints, 21, 3)
    if "rightHandJoints3D" in meta:
        raise DamagedMemberError("it is of H2O-3D, which has the same layout and two hands")
    if meta["objRot"] is not None and meta["objName"] not in _OBJECTS:
        raise DamagedMemberError(f"{meta['objName']!r} is not one of HO3D's objects")
    return given | {"objName": meta["objName"] if "objRot" in given else None}


def _edition(take: Take) -> str:
    marks = take.many([role for role in take.roles if role.endswith((".v2", ".v3"))], len)
    if len(editions := {role[-2:] for role in marks}) != 1:
        raise DamagedMemberError(
            f"{take.name} needs rgb/0000.png or rgb/0000.jpg, and not both, to tell v2 from v3"
        )
    return editions.pop()


def _rig_and_camera(folder: str) -> tuple[str, str]:
    return (folder[:-1], folder[-1]) if folder[:-1] in _RIGS.split("|") else (folder, "0")


def _labels(take: Take, metas: Mapping[int, Any]) -> dict[str, Any]:
    def each(name: str, *shape: int) -> Array:
        own = {n: meta.get(name) for n, meta in metas.items()}
        return gathered(own, metas, 1, *(shape or _SHAPES[name]))

    lenses = each("camMat")[:, 0]
    # A frame with no labels has no matrix either, but its camera is the same.
    blank = np.isnan(lenses[:, 0, 0])
    if blank.all() and metas:
        raise DamagedMemberError("no frame of its camera has camMat")
    lenses[blank] = lenses[~blank][:1]
    pose, wrist, box = each("handPose"), each("wrist", 3), each("handBoundingBox")[:, 0]
    placed = OPENCV_FROM_OPENGL @ rigid(pose[..., :3], wrist)
    values = {
        "intrinsics": lenses,
        "crop_box": np.hstack([box[:, :2], box[:, 2:] - box[:, :2]]),
        "wrist_3d": wrist * _FLIP,
        "joints_3d": each("joints", 21, 3)[:, :, OPENPOSE_ORDER] * _FLIP,
        "mano_pose": pose[..., 3:],
        "mano_betas": each("handBeta"),
        # The model turns about its wrist at rest, which is the wrist less the translation.
        "mano_translation": wrist * _FLIP - (wrist - each("handTrans")),
        "camera_from_hand": known(np.isfinite(pose[..., 0]), placed),
        "object_names": np.reshape([meta["objName"] for meta in metas.values()], (-1, 1)),
        "camera_from_object": OPENCV_FROM_OPENGL @ rigid(each("objRot"), each("objTrans")),
        "object_corners": each("objCorners3D") * _FLIP,
    }
    if not any("handVertContact" in meta for meta in metas.values()):
        return values
    values["contact"], distance = each("handVertContact"), each("handVertDist")
    values["vertex_inside"] = each("handVertIntersec") > 0
    # Neither the distance's unit nor the points' frame is documented, so both are tested.
    outside = np.isfinite(distance) & ~values["vertex_inside"]
    points = each("handVertObjSurfProj") * _FLIP
    gaps = np.linalg.norm(points - values["camera_from_object"][..., None, :3, 3], axis=-1)
    agrees = ((distance <= _CONTACT_M) == (values["contact"] > 0)) & (gaps < 0.25)
    if outside.any() and agrees[outside].mean() > 0.99:
        return values | {"surface_distance": distance, "surface_points": points}
    take.notes["the surface's distances disagree with the contact, and are left out"] += len(metas)
    return values


def _numbered_lines(data: bytes) -> dict[str, int]:
    return {line: number for number, line in enumerate(text_lines(data))}


def _released(take: Take) -> tuple[dict[str, int], dict[str, Array]]:
    """Return each listed frame's line, and the evaluation labels that come apart."""
    wanted = {"xyz": ("joints_3d", 21, "float64"), "verts": ("hand_vertices", 778, "float32")}
    if take.roles.isdisjoint({"list", *wanted}):
        return {}, {}
    lines = take.read("list", _numbered_lines, "evaluation.txt")
    released = {}
    for role, (name, points, dtype) in wanted.items():
        parse = partial(_table, len(lines), points, dtype)
        if take.wants(name) and (values := take.optional(role, parse)) is not None:
            released[name] = values
    return lines, released


def _table(rows: int, points: int, dtype: str, data: bytes) -> Array:
    return json_numbers(data, rows, points, 3, dtype=dtype)


def _withheld(
    released: Mapping[str, Array], lines: Sequence[int | None], wrists: Array
) -> dict[str, Array]:
    is_listed, places = [line is not None for line in lines], [line or 0 for line in lines]
    values = {n: known(is_listed, each[places, None] * _FLIP) for n, each in released.items()}
    if "joints_3d" in values:
        values["joints_3d"] = values["joints_3d"][:, :, OPENPOSE_ORDER]
        what = "evaluation_xyz.json is of another version than these wrists, in metres"
        require_near(values["joints_3d"][:, :, 0], wrists, 0.001, what)
    return values


def _worlds(take: Take, places: Mapping[str, tuple[str, str]]) -> dict[str, Array]:
    """`trans_n` belongs to the nth camera of `cam_orders`. The views must agree on the object."""
    worlds = {folder: np.eye(4) for folder, (rig, _) in places.items() if folder == rig}
    for rig in {rig for folder, (rig, _) in places.items() if folder != rig}:
        if (orders := take.context.get(f"{rig}/cam_orders")) is None:
            take.lacks_context = True
            return {}
        cameras = {f: int(camera) for f, (own, camera) in places.items() if own == rig}
        centres = {folder: _object_centres(take, folder) for folder in cameras}
        common = sorted(set.intersection(*map(set, centres.values())))
        files = {camera: f"{rig}/trans_{n}" for n, camera in enumerate(orders.tolist())}
        names = {folder: files.get(camera, "") for folder, camera in cameras.items()}
        if not take.context.keys() >= set(names.values()):
            take.notes[f"{rig}'s calibration lacks a camera, and is left out"] += 1
            take.lacks_context = True
            return {}
        poses = {folder: take.context[name] for folder, name in names.items()}
        seen = [transform_points(poses[f], gathered(centres[f], common, 3)) for f in cameras]
        if common and np.median(np.ptp(seen, axis=0).max(axis=1)) > _VIEWS_APART_M:
            take.notes[f"{rig}'s calibration disagrees with its labels, and is left out"] += 1
            return {}
        worlds |= {folder: np.linalg.inv(pose) for folder, pose in poses.items()}
    return worlds


def _object_centres(take: Take, folder: str) -> dict[int, Array]:
    metas = take.each(folder, _meta, [n for n in take.numbers(folder) if n % 50 < 2])
    return {n: meta["objTrans"] * _FLIP for n, meta in metas.items() if "objTrans" in meta}
