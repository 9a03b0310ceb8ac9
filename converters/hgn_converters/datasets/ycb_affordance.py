"""YCB-Affordance: grasps of single objects, and their copies in YCB-Video's empty scenes."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import REST_WRIST_M, RGB
from hgn_converters.decoding.npz import read_npy
from hgn_converters.decoding.scientific import read_mat
from hgn_converters.decoding.values import numbers, text_lines
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import CONTEXT, LABELS, MESH, About
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import array, column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import affine, pinhole, rigid, transform_points
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_OBJECTS = (
    "002_master_chef_can 003_cracker_box 004_sugar_box 005_tomato_soup_can 006_mustard_bottle "
    "007_tuna_fish_can 008_pudding_box 009_gelatin_box 010_potted_meat_can 011_banana "
    "012_strawberry 013_apple 014_lemon 015_peach 016_pear 017_orange 018_plum 019_pitcher_base "
    "021_bleach_cleanser 022_windex_bottle 024_bowl 025_mug 026_sponge 027_skillet "
    "028_skillet_lid 029_plate 030_fork 031_spoon 032_knife 033_spatula 035_power_drill "
    "036_wood_block 037_scissors 038_padlock 040_large_marker 042_adjustable_wrench "
    "043_phillips_screwdriver 044_flat_screwdriver 048_hammer 050_medium_clamp 051_large_clamp "
    "052_extra_large_clamp 053_mini_soccer_ball 054_softball 055_baseball 056_tennis_ball "
    "057_racquetball 058_golf_ball 059_chain 061_foam_brick 062_dice 063-a_marbles 065-a_cups "
    "070-a_colored_wood_blocks 071_nine_hole_peg_test 072-a_toy_airplane 073-a_lego_duplo "
    "077_rubiks_cube"
).split()
_IN_VIDEOS = (*range(10), 17, 18, 20, 21, 30, 31, 32, 34, 40, 41, 49)
_LENSES = (
    pinhole(1066.778, 1067.487, 312.9869, 241.3109),
    pinhole(1077.836, 1078.189, 323.7872, 279.6921),
)
_FIRST_OF_SECOND_CAMERA = 60
_HELD_OUT = range(87_415, 108_153)
_SCORES = ("epsilon", "volume", "quality")
_WIDTHS = {"representation": 48, "translation": 3, "taxonomy": 1}
_FRAME = r"(?P<video>\d{4})/(?P<n>\d{6})"
_FRAMES_AT_ONCE = 64


class YcbAffordance(TakeConverter):
    about = About(
        "https://github.com/enriccorona/YCB_Affordance",
        "Its data folder and models; for the scenes also YCB_Affordance_grasps and YCB-Video",
        checked="all 367 designed grasps, and the split against GanHand's indices; no scene",
        left_out="The simulator's own pose and angles; YCB-Video's depth and masks.",
    )
    info = DatasetInfo(
        title="YCB-Affordance",
        licence="Research only; no redistribution",
        redistributable=False,
        citation="Corona et al., GanHand: Predicting Human Grasp Affordances in Multi-Object "
        "Scenes, CVPR 2020",
        hand_model=HandModel("mano", 778, pca_adds_mean=False),
        definitions={
            "key": "Rows under grasps/ are designed grasps, whose camera is the object's frame. "
            "The others are photographs with no hand, and list the grasps that they afford.",
        },
        objects=dict(enumerate(_OBJECTS)),
        streams=(Stream("full", (640, 480)),),
        protocols={
            "official": Protocol(
                "Scenes alone. Test is YCB-Video's keyframes. Val is the other frames of the same "
                "videos; the official val includes test.",
                carved_val=False,
            )
        },
    )
    label_fields = declared(
        "sequence frame grasp_id benchmark_index intrinsics hand_side mano_pose mano_betas "
        "camera_from_hand camera_from_object",
        *(column(f"grasp_{name}", "float64", (), "The simulator's score.") for name in _SCORES),
        array("afforded_valid", "bool", ("grasp",), "The slot holds a grasp."),
        array("afforded_object", "int32", ("grasp",), "The slot of the grasped object."),
        array("afforded_grasp_id", "int32", ("grasp",), "The grasp's Feix number."),
        array("afforded_pca", "float32", ("grasp", "mano_angle"), "The right hand's PCA weights, "
              "with no mean added.", valid="afforded_valid"),
        array("camera_from_grasp", "float32", ("grasp", "matrix_row", "matrix_col"), "As "
              "camera_from_hand, for a hand with no shape.", "m", "camera", "afforded_valid"),
        array("table_valid", "bool", (), "The table's plane is known."),
        array("table_normal", "float64", ("xyz",), "n of the table's plane n . x = d.",
              frame="camera", valid="table_valid"),
        array("table_offset", "float64", (), "Its d.", "m", valid="table_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(r"obj_(?P<k>\d\d?)_grasp_(?P<g>-?\d+)\.pickle", LABELS, "grasps#{k}/{g}", "grasps"),
        Rule(rf"mano_(?P<what>{'|'.join(_WIDTHS)})_(?P<n>\d{{1,6}})\.npy", LABELS,
             "#{what}/{n}", "scenes"),
        Rule(rf"{_FRAME}-meta\.mat", LABELS, "{video}#meta/{n}", "scenes", telling=False),
        Rule(rf"{_FRAME}-color\.png", "rgb", "{video}/{n}", "scenes", telling=False),
        Rule(r"(?P<name>imgnames|offsets|plane_equations)\.npy", CONTEXT, "{name}", telling=False),
        Rule(r"image_sets/keyframe\.txt", CONTEXT, "keyframes", telling=False),
        Rule(r"(?P<name>\d{3}[\w-]+)/google_16k/textured\.obj", MESH, "{name}/obj"),
        Rule(r"(?P<name>\d{3}[\w-]+)/google_16k/texture_map\.png", MESH, "{name}/texture"),
    )  # fmt: skip
    size_limits: ClassVar = {CONTEXT: 256 << 20}
    labels_use_shared_context = True

    def condensed(self, key: str, data: bytes) -> bytes:
        """Keep the video and the frame of each of the author's paths."""
        if key != "imgnames":
            return data
        names = " ".join(np.asarray(read_npy(data)).astype(str).ravel())
        return np.array(re.findall(r"(\d{4})/(\d{6})", names), "<u2").tobytes()

    def read_context(self, key: str, data: bytes) -> Any:
        if key == "imgnames":
            return np.frombuffer(data, "<u2").reshape(-1, 2)
        if key == "keyframes":
            return set(text_lines(data))
        return numbers(read_npy(data), *((21, 3) if key == "offsets" else (-1, 4)))

    def take_of_file(self, key: str, context: Mapping[str, Any]) -> str:
        """A scene's grasps are numbered by its place among all of YCB-Video's frames."""
        take, _, role = key.partition("#")
        if take or (place := int(role.rpartition("/")[2])) >= len(context.get("imgnames", ())):
            return take or "scenes"
        return f"{context['imgnames'][place, 0]:04}"

    def read_take(self, take: Take) -> Iterator[Rows]:
        if take.name == "grasps":
            yield _designed(take)
            return
        names = take.shared("imgnames", "imgnames.npy")
        if take.name == "scenes":
            raise DamagedMemberError("imgnames.npy has no frame of this number")
        places = [n for n in take.numbers("taxonomy") if f"meta/{names[n, 1]}" in take.roles]
        if lacking := len(take.numbers("taxonomy")) - len(places):
            take.notes["grasps are left out, for want of their scene's meta.mat"] += lacking
        for start in range(0, len(places), _FRAMES_AT_ONCE):
            yield _scenes(take, {n: int(names[n, 1]) for n in places[start:][:_FRAMES_AT_ONCE]})

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        return read_textured_obj(name, files, metres_per_unit=1)


def _grasp(data: bytes) -> dict[str, Any]:
    grasp = unpickle(data)
    return {
        "pose": numbers(grasp["mano_pose"], 1, 48),
        "wrist": numbers(grasp["mano_trans"], 1, 3) + REST_WRIST_M,
        "grasp_id": int(grasp["taxonomy"]),
        **{f"grasp_{name}": float(grasp[name]) for name in _SCORES},
    }


def _designed(take: Take) -> Rows:
    grasps = take.many(sorted(take.roles), _grasp)
    places = [role.split("/") for role in grasps]
    names = [_OBJECTS[int(number)] for number, _ in places]
    fields = next(iter(grasps.values()), ())
    each: dict[str, Any] = {name: [own[name] for own in grasps.values()] for name in fields}
    pose, wrists = (
        numbers(each.pop("pose", ()), -1, 1, 48),
        numbers(each.pop("wrist", ()), -1, 1, 3),
    )
    return Rows(
        [f"grasps/{name}/{number}" for name, (_, number) in zip(names, places, strict=True)],
        {},
        hand_side=["right"],
        mano_pose=pose[..., 3:],
        mano_betas=np.zeros((1, 10)),
        camera_from_hand=rigid(pose[..., :3], wrists),
        object_names=[[name] for name in names],
        camera_from_object=np.eye(4)[None],
        **each,
    )


def _ragged(width: int, data: bytes) -> list[Array]:
    return [numbers(own, -1, width) for own in read_npy(data)]


def _scene_objects(offsets: Array, data: bytes) -> tuple[list[str], Array]:
    meta = read_mat(data, "cls_indexes", "poses")
    classes = numbers(meta["cls_indexes"], -1).astype(int) - 1
    if not (classes >= 0).all():
        raise DamagedMemberError("cls_indexes must count from 1")
    poses = numbers(meta["poses"], 3, 4, len(classes)).transpose(2, 0, 1)
    origins = transform_points(poses, -offsets[classes, None])[:, 0]
    return [_OBJECTS[_IN_VIDEOS[c]] for c in classes], affine(poses[..., :3], origins)


def _scenes(take: Take, frames: Mapping[int, int]) -> Rows:
    """`frames` has the number of each frame by its place among all."""
    parse = partial(_scene_objects, take.shared("offsets", "offsets.npy"))
    scenes = take.each("meta", parse, frames.values())
    files = {what: take.each(what, partial(_ragged, n), frames) for what, n in _WIDTHS.items()}
    places = [n for n in frames if frames[n] in scenes and all(n in own for own in files.values())]
    objects = max((len(scenes[frames[n]][0]) for n in places), default=1)
    slots = max((sum(map(len, files["taxonomy"][n])) for n in places), default=0) or 1
    names = np.full((len(places), objects), None)
    poses = np.full((len(places), objects, 4, 4), np.nan)
    table = np.full((len(places), slots, 1 + sum(_WIDTHS.values())), np.nan)
    for row, place in enumerate(places):
        own_names, own_poses = scenes[frames[place]]
        names[row, : len(own_names)], poses[row, : len(own_names)] = own_names, own_poses
        owners = np.repeat(range(len(own_names)), list(map(len, files["taxonomy"][place])))
        own = np.column_stack([*(np.concatenate(files[what][place]) for what in _WIDTHS), owners])
        table[row, : len(own)] = own
    ids = np.nan_to_num(table[..., 51:], nan=np.iinfo(np.int32).min)
    planes = take.context.get("plane_equations")
    codes: Any = [VAL if n in _HELD_OUT else TRAIN for n in places]
    if (keyframes := take.context.get("keyframes")) is None:
        codes, take.lacks_context = "YCB-Video's image_sets/keyframe.txt was not supplied", True
    else:
        codes = np.where([f"{take.name}/{frames[n]:06}" in keyframes for n in places], TEST, codes)
    return Rows(
        [f"{take.name}/{frames[n]}" for n in places],
        {"official": codes},
        sequence=take.name,
        frame=[frames[n] for n in places],
        benchmark_index=places,
        intrinsics=_LENSES[int(take.name) >= _FIRST_OF_SECOND_CAMERA],
        hand_side=["none"],
        mano_pose=np.full((1, 45), np.nan),
        mano_betas=np.full((1, 10), np.nan),
        camera_from_hand=np.full((1, 4, 4), np.nan),
        object_names=names,
        object_name=[None] * len(places),
        camera_from_object=poses,
        afforded_pca=table[..., 3:48],
        camera_from_grasp=rigid(table[..., :3], table[..., 48:51] + REST_WRIST_M),
        afforded_grasp_id=ids[..., 0],
        afforded_object=ids[..., 1],
        table_normal=None if planes is None else planes[places, :3],
        table_offset=None if planes is None else planes[places, 3],
    )
