"""FPHA. Its depth is not registered to its colour, so each is a camera with its own rows."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import DEPTH, RGB, carved, carved_protocol, gathered
from hgn_converters.decoding.ply import read_ply
from hgn_converters.decoding.values import text_lines, text_numbers
from hgn_converters.interface import CONTEXT, LABELS, MESH, About, Images, Row, Size
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.fields import column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import pinhole, transform_points
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.meshes import Mesh

_ACTIONS = (
    "open_juice_bottle close_juice_bottle pour_juice_bottle open_peanut_butter "
    "close_peanut_butter prick sprinkle scoop_spoon put_sugar stir open_milk close_milk pour_milk "
    "drink_mug put_tea_bag put_salt open_liquid_soap close_liquid_soap pour_liquid_soap "
    "wash_sponge flip_sponge scratch_sponge squeeze_sponge open_soda_can use_flash write "
    "tear_paper squeeze_paper open_letter take_letter_from_enveloppe read_letter flip_pages "
    "use_calculator light_candle charge_cell_phone unfold_glasses clean_glasses open_wallet "
    "give_coin receive_coin give_card pour_wine toast_wine handshake high_five"
).split()
_OBJECTS = ("juice_bottle", "liquid_soap", "milk", "salt")
_ORDER = (0, 1, 6, 7, 8, 2, 9, 10, 11, 3, 12, 13, 14, 4, 15, 16, 17, 5, 18, 19, 20)
_COLOUR_FROM_DEPTH = np.array(
    [
        (0.999988496304, -0.00468848412856, 0.000982563360594, 0.0257),
        (0.00469115935266, 0.999985218048, -0.00273845880292, 0.00122),
        (-0.000969709653873, 0.00274303671904, 0.99999576807, 0.003902),
        (0, 0, 0, 1),
    ]
)
_CAMERAS = {
    "color": (pinhole(1395.749023, 1395.749268, 935.732544, 540.681030), _COLOUR_FROM_DEPTH),
    "depth": (pinhole(475.065948, 475.065857, 315.944855, 245.287079), np.eye(4)),
}
_SIZES = {"rgb": (1920, 1080), "depth": (640, 480)}
_WITHDRAWN = ("Subject_2/close_milk/4", "Subject_2/put_tea_bag/2", "Subject_4/flip_sponge/2")
_BY_SUBJECT = {"1": TRAIN, "3": TRAIN, "4": VAL}
_TAKE = r"Subject_(?P<s>[1-6])/(?P<take>[a-z_]+/\d+)"
_KEY, _PART = "Subject_{s}/{take}", "Subject_{s}"


class FPHA(TakeConverter):
    about = About(
        "https://github.com/guiggh/hand_pose_action",
        "Video_files, Hand_pose_annotation_v1, Object_6D_pose_annotation_v1_1, Object_models and "
        "data_split_action_recognition.txt",
        left_out="The cross-object protocol, whose list is not published; the meshes' textures; "
        "the normalised skeletons; others' MANO fits.",
        checked="the 84 colour and 84 depth frames of one take, but no labels",
    )
    info = DatasetInfo(
        title="FPHA",
        licence="Non-commercial research only; no redistribution or modification",
        redistributable=False,
        citation="Garcia-Hernando et al., First-Person Hand Action Benchmark with RGB-D Videos "
        "and 3D Hand Pose Annotations, CVPR 2018",
        definitions={
            "camera": "Rows of `color` have rgb, and rows of `depth` have depth.",
            "camera_from_world": "The world is the depth camera, which moves with the wearer.",
            "joints_3d": "From magnetic sensors and the authors' own hand model.",
        },
        objects=dict(enumerate(_OBJECTS, 1)),
        streams=(Stream("full"),),
        protocols={
            "action": carved_protocol(
                "data_split_action_recognition.txt. Val is a tenth of its training takes."
            ),
            "subjects": carved_protocol("Test is subjects 2, 5 and 6. Val is subject 4."),
        },
    )
    label_fields = declared(
        "subject sequence camera frame trial action depth_scale intrinsics camera_from_world "
        "hand_side joints_3d camera_from_object",
        column("action_id", "int32", (), "The action's number, from 0 to 44."),
    )
    image_kinds: ClassVar = {"rgb": RGB, "depth": DEPTH}
    rules = (
        Rule(rf"Hand_pose_annotation_v1(_1)?/{_TAKE}/skeleton\.txt", LABELS, _KEY + "#hand", _PART),
        Rule(rf"{_TAKE}/object_pose\.txt", LABELS, _KEY + "#object", _PART),
        Rule(rf"{_TAKE}/color/color_(?P<n>\d{{4}})\.jpeg", "rgb", _KEY + "/color/{n}", _PART),
        Rule(rf"{_TAKE}/depth/depth_(?P<n>\d{{4}})\.png", "depth", _KEY + "/depth/{n}", _PART),
        Rule(r"data_split_action_recognition\.txt", CONTEXT, "split"),
        Rule(r"juice(_bottle)?_model/juice(_bottle)?_model\.ply", MESH, "juice_bottle/ply"),
        Rule(r"(?P<name>liquid_soap|milk|salt)_model/(?P=name)_model\.ply", MESH, "{name}/ply"),
    )
    labels_use_shared_context = True
    part_noun = "subject"

    def read_context(self, key: str, data: bytes) -> Any:
        codes, is_test = {}, False
        for name, *_ in map(str.split, text_lines(data)):
            is_test |= name.lower().startswith("test")
            if "/" in name:
                codes[name] = TEST if is_test else carved(name)
        if not is_test:
            raise DamagedMemberError("it has no line that starts with Test")
        return codes

    def read_take(self, take: Take) -> Iterator[Rows]:
        subject, action, trial = take.name.split("/")
        poses = take.optional("object", lambda data: text_numbers(data, -1, 17))
        table = take.read("hand", lambda data: text_numbers(data, -1, 64), "skeleton.txt")
        frames = table[:, 0].astype(int).tolist()
        if len(set(frames)) < len(frames):
            raise DamagedMemberError("it has a frame's number twice")
        joints = table[:, 1:].reshape(-1, 1, 21, 3)[:, :, _ORDER] / 1000
        by_frame = {} if poses is None else {int(p[0]): p[1:].reshape(4, 4).T for p in poses}
        held = gathered(by_frame, frames, 1, 4, 4)
        held[..., :3, 3] /= 1000
        splits: dict[str, Any] = {"subjects": _BY_SUBJECT.get(subject[-1], TEST)}
        if (listed := take.context.get("split")) is None:
            splits["action"] = "data_split_action_recognition.txt was not supplied"
            take.lacks_context = True
        else:
            splits["action"] = listed.get(take.name, UNASSIGNED)
        if take.name in _WITHDRAWN:
            splits["subjects"] = UNASSIGNED
        for camera, (lens, world) in _CAMERAS.items():
            yield Rows.of_view(
                take.name,
                camera,
                frames,
                splits,
                subject=subject,
                trial=int(trial),
                action=action,
                action_id=_ACTIONS.index(action),
                depth_scale=0.001,
                intrinsics=lens,
                camera_from_world=world,
                hand_side=["right"],
                joints_3d=transform_points(world, joints),
                object_names=[action.partition("_")[2] if by_frame else None],
                camera_from_object=world @ held,
            )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        return super().read_images(kind, data, _SIZES[kind], row)

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        return Mesh(name, *read_ply(files["ply"])[:2])
