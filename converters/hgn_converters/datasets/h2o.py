"""H2O (Kwon et al.), which has a text file for each label of each frame."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from hgn_converters.datasets.common import DEPTH, MANOPTH_TIPS, RGB, gathered, known
from hgn_converters.decoding.values import text_lines, text_numbers
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import CONTEXT, LABELS, MESH, About, Claim
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import array, column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import pinhole, rigid
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_OBJECTS = ("book", "espresso", "lotion", "spray", "milk", "cocoa", "chips", "cappuccino")
_MESH_NAMES = {name: name for name in _OBJECTS} | {
    "spray": "spray|lotion_spray",
    "cocoa": "cocoa|ovomaltine",
    "chips": "chips|pringles",
    "cappuccino": "cappuccino|starbucks",
}
_DONE_TO = {
    "grab": _OBJECTS,
    "place": _OBJECTS,
    "open": ("lotion", "milk", "chips"),
    "close": ("lotion", "milk", "chips"),
    "pour": ("milk",),
    "take out": ("espresso", "cocoa", "chips", "cappuccino"),
    "put in": ("espresso", "cocoa", "cappuccino"),
    "apply": ("lotion", "spray"),
    "read": ("book", "espresso"),
    "spray": ("spray",),
    "squeeze": ("lotion",),
}
_VERBS = ("background", *_DONE_TO)
_ACTIONS = ("background", *(f"{verb} {name}" for verb, own in _DONE_TO.items() for name in own))
_CLASSES = {"verb_label": _VERBS, "action_label": _ACTIONS, "obj_pose_rt": (None, *_OBJECTS)}
_NUMBERS = {
    "cam_pose": 16,
    "hand_pose_mano": 124,
    "obj_pose_rt": 17,
    "obj_pose": 64,
    "verb_label": 1,
    "action_label": 1,
    "hand_pose": 128,
}
_VIEW = r"subject(?P<s>[1-4])\w*/(?P<scene>[hko][12])/(?P<take>\d+)/cam(?P<camera>[0-4])"
_KEY, _PART = "subject{s}/{scene}/{take}/cam{camera}", "{scene}-subject{s}"
_SPLITS = {"train": TRAIN, "val": VAL, "test": TEST}
_HEAD_CAMERA = "cam4"
_RULE = "Val is scenes k2, o1 and o2 of subject 3, and test is subject 4."


class H2O(TakeConverter):
    about = About(
        "https://h2odataset.ethz.ch",
        "subjectN_v1_1.tar.gz, whole or as .parta* pieces, or its _ego or _pose form; object.zip; "
        "label_split.zip",
        checked="the six split lists only",
        left_out="rgb256, which are smaller copies.",
    )
    info = DatasetInfo(
        title="H2O",
        licence="None stated; the download needs an account",
        redistributable=False,
        citation="Kwon et al., H2O: Two Hands Manipulating Objects for First Person Interaction "
        "Recognition, ICCV 2021",
        frame_rate_hz=30,
        hand_model=HandModel("mano", 778, MANOPTH_TIPS, left_shape_corrected=False),
        definitions={"camera_from_world": "The world is not aligned with gravity."},
        objects=dict(enumerate(_OBJECTS, 1)),
        streams=(Stream("full", (1280, 720)),),
        protocols={
            "official": Protocol(f"Every camera and frame. {_RULE}", carved_val=False),
            "pose": Protocol(f"The frames of pose_*.txt, of cam4. {_RULE}", carved_val=False),
            "action": Protocol(f"The clips of action_*.txt, of cam4. {_RULE}", carved_val=False),
        },
    )
    label_fields = declared(
        "subject sequence camera frame action object_id depth_scale intrinsics camera_from_world "
        "hand_side joints_3d mano_pose mano_betas mano_translation camera_from_hand "
        "camera_from_object",
        column("action_id", "int32", (), "The action's number, from 0 for background to 36."),
        column("verb", "string", (), "The action without its object."),
        column("action_clip", "int32", (), "The id in action_*.txt of the row's clip."),
        array("object_box_valid", "bool", ("object",), "The object has a box."),
        array("object_box", "float64", ("object", "box_point", "xyz"), "The centre, 8 corners and "
              "12 edge midpoints of the object's box.", "m", "camera", "object_box_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {"rgb": RGB, "depth": DEPTH}
    rules = (
        Rule(rf"{_VIEW}/(?P<what>{'|'.join(_NUMBERS)})/(?P<n>\d{{6}})\.txt", LABELS,
             _KEY + "#{what}/{n}", _PART),
        Rule(rf"{_VIEW}/cam_intrinsics\.txt", LABELS, _KEY + "#intrinsics", _PART),
        Rule(rf"{_VIEW}/rgb/(?P<n>\d{{6}})\.png", "rgb", _KEY + "/{n}", _PART),
        Rule(rf"{_VIEW}/depth/(?P<n>\d{{6}})\.png", "depth", _KEY + "/{n}", _PART),
        Rule(r"(?P<list>(pose|action)_(train|val|test))\.txt", CONTEXT, "{list}", telling=False),
        *(Rule(rf"object/({names})/({names})\.obj", MESH, f"{name}/obj")
          for name, names in _MESH_NAMES.items()),
    )  # fmt: skip
    size_limits: ClassVar = {CONTEXT: 16 << 20}
    labels_use_shared_context = True

    def claims(self, path: str) -> Sequence[Claim]:
        # The dataset's own README spells two folders in capitals.
        return super().claims(path.lower())

    def condensed(self, key: str, data: bytes) -> bytes:
        """Keep, for each take, the first frame, last frame and id of each run of listed frames."""
        runs: dict[str, list[list[int]]] = {}
        for line in text_lines(data):
            if key.startswith("pose"):
                take, _, _, file = line.rsplit("/", 3)
                own, frame = runs.setdefault(take, []), int(file[:6])
                if own and own[-1][1] == frame - 1:
                    own[-1][1] = frame
                else:
                    own.append([frame, frame, 0])
            elif line[0].isdigit():
                number, take, *_, first, last, _, _ = line.split()
                runs.setdefault(take, []).append([int(first), int(last), int(number)])
        return msgspec.msgpack.encode(runs)

    def read_context(self, key: str, data: bytes) -> Any:
        return msgspec.msgpack.decode(data)

    def read_take(self, take: Take) -> Iterator[Rows]:
        sequence, _, camera = take.name.rpartition("/")
        subject, scene, _ = sequence.split("/")
        if not take.numbers("hand_pose"):
            raise DamagedMemberError(f"{take.name} also needs hand_pose; give them together")
        lens = take.optional("intrinsics", lambda data: pinhole(*text_numbers(data, 6)[:4]))
        files = {what: take.each(what, partial(_line, what)) for what in _NUMBERS}
        frames = list(files["hand_pose"])
        table = {what: gathered(files[what], frames, size) for what, size in _NUMBERS.items()}
        joints, mano = (
            table["hand_pose"].reshape(-1, 2, 64),
            table["hand_pose_mano"].reshape(-1, 2, 62),
        )
        joints = known(joints[..., 0] > 0, joints[..., 1:].reshape(-1, 2, 21, 3))
        is_fitted = (mano[..., 0] > 0) & np.isfinite(joints[..., 0, 0])
        mano = known(is_fitted, mano[..., 1:])
        held, box = (
            known(table[w][:, 0] > 0, table[w][:, 1:]) for w in ("obj_pose_rt", "obj_pose")
        )
        verbs, actions, objects = (_named(table[w], names) for w, names in _CLASSES.items())
        side = "test" if subject == "subject4" else "train"
        if subject == "subject3" and scene in ("k2", "o1", "o2"):
            side = "val"
        splits, clips = _listed(take, sequence, side, np.array(frames), camera == _HEAD_CAMERA)
        worlds = table["cam_pose"].reshape(-1, 4, 4)
        yield Rows.of_view(
            sequence,
            camera,
            frames,
            splits | {"official": _SPLITS[side]},
            subject=subject,
            action=actions,
            action_id=[name and _ACTIONS.index(name) for name in actions],
            verb=verbs,
            action_clip=clips,
            depth_scale=0.001,
            intrinsics=lens,
            camera_from_world=np.linalg.inv(worlds) if files["cam_pose"] else None,
            hand_side=["left", "right"],
            joints_3d=joints,
            mano_translation=mano[..., :3],
            mano_pose=mano[..., 6:51],
            mano_betas=mano[..., 51:],
            camera_from_hand=known(is_fitted, rigid(mano[..., 3:6], joints[:, :, 0])),
            object_names=[[name] for name in objects],
            camera_from_object=held.reshape(-1, 1, 4, 4),
            object_box=box.reshape(-1, 1, 21, 3),
        )

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        mesh = read_textured_obj(name, files, metres_per_unit=1)
        if np.ptp(mesh.vertices, axis=0).max() > 1:
            raise DamagedMemberError("the object is over a metre long, so the unit is wrong")
        return mesh


def _line(what: str, data: bytes) -> Array:
    values = text_numbers(data, _NUMBERS[what])
    if what in _CLASSES and not 0 <= values[0] < len(_CLASSES[what]):
        raise DamagedMemberError(f"there is no class {values[0]:g}")
    return values


def _named(table: Array, names: Sequence[str | None]) -> list[str | None]:
    return [None if np.isnan(number) else names[round(number)] for number in table[:, 0].tolist()]


def _listed(
    take: Take, sequence: str, side: str, frames: Array, is_head: bool
) -> tuple[dict[str, Any], list[int | None]]:
    splits: dict[str, Any] = {}
    clips = np.full(len(frames), None)
    for protocol in "pose", "action":
        if (runs := take.context.get(f"{protocol}_{side}")) is None:
            splits[protocol] = f"{protocol}_{side}.txt of label_split.zip was not supplied"
            take.lacks_context = True
            continue
        splits[protocol] = np.full(len(frames), UNASSIGNED)
        for first, last, number in runs.get(sequence, ()):
            within = (frames >= first) & (frames <= last)
            splits[protocol][within & is_head] = _SPLITS[side]
            if protocol == "action":
                clips[within] = number
    return splits, clips.tolist()
