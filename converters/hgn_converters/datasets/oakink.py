"""OakInk-Image. A row is an image, so a handover's two right hands share one."""

import codecs
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec
import numpy as np

from hgn_converters.datasets.common import (
    MANOPTH_TIPS,
    RGB,
    carved_protocol,
    gathered,
    known,
)
from hgn_converters.decoding.ply import read_ply
from hgn_converters.decoding.values import (
    numbers,
)
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import (
    CONTEXT,
    LABELS,
    MESH,
    About,
)
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import array, column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import (
    affine,
    axis_angle_from_rotation,
    rotation_from_quaternion,
)
from hograspnet_io.safe_pickle import unpickle
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_CAMERAS = ("north_east", "south_east", "north_west", "south_west")
_INTENTS = {"0001": "use", "0002": "hold", "0003": "lift up", "0004": "handover"}
_PROTOCOLS = {"sp0": "split0", "sp1": "split1", "sp2": "split2", "sp0_ho": "split0_ho"}
_SEQUENCE = r"(?P<id>[A-Z]\d{5,6}_\d{4}_(?P<subject>\d{4})(?:_\d{4})?)"
_TIME = r"(?P<time>\d{4}(?:-\d\d){5})"
_ARRAYS = {"hand_v": (778, 3), "cam_intr": (3, 3), "obj_transf": (4, 4), "hand_j": (21, 3)}
_SIDES = {TRAIN: "example_split_train", VAL: "example_split_val", TEST: "seq_test"}
_LISTS = {
    **{p: {c: f"{key}/{name}" for c, name in _SIDES.items()} for p, key in _PROTOCOLS.items()},
    "sp1_all": {TRAIN: "split1/seq_train", TEST: "split1/seq_test"},
}
_ENTRIES = msgspec.json.Decoder(list[tuple[str, int, int, int]])
_OFFICIAL = "The official lists of {}, which leave out hands that are mostly out of view."


class OakInk(TakeConverter):
    about = About(
        "https://github.com/oakink/OakInk",
        "anno_v2.1.zip, obj.zip, and oakink_image_v2.zip with its .z01 to .z10",
        left_out="seq_status.json, whose values are not documented.",
    )
    info = DatasetInfo(
        title="OakInk-Image",
        licence="By request from the authors; no redistribution",
        redistributable=False,
        citation="Yang et al., OakInk: A Large-scale Knowledge Repository for Understanding "
        "Hand-Object Interaction, CVPR 2022",
        hand_model=HandModel("mano", 778, {"right": MANOPTH_TIPS["right"]}),
        definitions={
            "subject": "In a handover, the giver. Which slot holds whose hand is not documented.",
            "camera_from_object": "Each mesh is centred on its bounding box, as the labels need.",
        },
        streams=(Stream("full", (848, 480)),),
        protocols={
            "sp0": carved_protocol("Test is a view of each take. " + _OFFICIAL.format("split0")),
            "sp1": carved_protocol("Test is five subjects. " + _OFFICIAL.format("split1")),
            "sp2": carved_protocol("Test is 25 objects. " + _OFFICIAL.format("split2")),
            "sp0_ho": carved_protocol(_OFFICIAL.format("split0_ho")),
            "sp1_all": Protocol(
                "As sp1, with all of seq_train.json as train: sp1's train and val leave out the "
                "handovers between their subjects.",
                carved_val=False,
            ),
        },
    )
    label_fields = declared(
        "subject sequence camera frame date intent intrinsics camera_from_world hand_side "
        "joints_3d mano_pose mano_betas camera_from_hand hand_vertices camera_from_object",
        column("receiver", "string", (), "The second subject of a handover."),
        array("hand_listed", "bool", ("hand",), "The official lists count this hand."),
    )
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(
            rf"(?P<what>general_info|{'|'.join(_ARRAYS)})/{_SEQUENCE}__{_TIME}"
            r"__(?P<hand>[01])__(?P<n>\d{1,6})__(?P<camera>[0-3])\.pkl",
            LABELS,
            "{id}/{time}#{what}/{camera}/{hand}/{n}",
            "s{subject}",
        ),
        Rule(
            rf"{_SEQUENCE}/{_TIME}/(?P<camera>{'|'.join(_CAMERAS)})_color_(?P<n>\d{{1,6}})\.png",
            "rgb",
            "{id}/{time}/{camera}/{n}",
            "s{subject}",
        ),
        Rule(
            r"(?P<split>split[012](_ho)?)/(?P<list>seq_(train|test)|example_split_(train|val))\.json",
            CONTEXT,
            "{split}/{list}",
        ),
        Rule(r"obj/(?P<name>[A-Z]\d{5,6})\.(?P<type>obj|ply)", MESH, "{name}/{type}"),
    )
    size_limits: ClassVar = {CONTEXT: 128 << 20}
    labels_use_shared_context = True
    part_noun = "subject"

    def condensed(self, key: str, data: bytes) -> bytes:
        """Pack each take's entries apart, so that a task unpacks only its own."""
        takes: dict[str, list[tuple[int, int, int]]] = {}
        for take, hand, frame, camera in _ENTRIES.decode(data.removeprefix(codecs.BOM_UTF8)):
            takes.setdefault(take, []).append((camera, frame, hand))
        return msgspec.msgpack.encode(
            {take: np.array(sorted(own), "<u2").tobytes() for take, own in sorted(takes.items())}
        )

    def read_context(self, key: str, data: bytes) -> Any:
        return msgspec.msgpack.decode(data)

    def read_take(self, take: Take) -> Iterator[Rows]:
        name, _, time = take.name.partition("/")
        thing, intent, subject, *receiver = name.split("_")
        hands = 1 + len(receiver)
        for what in "hand_j", "cam_intr":
            if not any(role.startswith(what) for role in take.roles):
                raise DamagedMemberError(f"{take.name} also needs anno/{what}; give them together")
        for number, camera in enumerate(_CAMERAS):
            frames, values = _view(take, number, hands)
            splits, listed = _splits(take, number, frames, hands)
            yield Rows.of_view(
                take.name,
                camera,
                frames,
                splits,
                subject=subject,
                receiver=next(iter(receiver), None),
                date=time[:10],
                intent=_INTENTS.get(intent),
                hand_side=["right"] * hands,
                hand_listed=listed,
                object_names=[thing],
                **values,
            )

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        if "obj" in files:
            mesh = read_textured_obj(name, files, metres_per_unit=1)
        else:
            mesh = Mesh(name, *read_ply(files["ply"])[:2])
        centre = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
        return dataclasses.replace(mesh, vertices=mesh.vertices - centre)


def _parsed(what: str, data: bytes) -> Any:
    content = unpickle(data)
    if what in _ARRAYS:
        return numbers(content, *_ARRAYS[what])
    return {
        "pose": numbers(content["hand_anno"]["hand_pose"], 16, 4),
        "betas": numbers(content["hand_anno"]["hand_shape"], 10),
        "camera_from_world": numbers(content["cam_extr"], 4, 4),
    }


def _view(take: Take, camera: int, hands: int) -> tuple[list[int], dict[str, Array | None]]:
    files = {
        what: [take.each(f"{what}/{camera}/{n}", partial(_parsed, what)) for n in range(hands)]
        for what in ("general_info", *_ARRAYS)
        if what != "hand_v" or take.wants("hand_vertices")
    }
    lenses = _either(files["cam_intr"])
    frames = sorted(lenses.keys() & _either(files["hand_j"]).keys())

    def stacked(each_hand: Sequence[Mapping[int, Any]], *shape: int) -> Array:
        return np.stack([gathered(own, frames, *shape) for own in each_hand], axis=1)

    def fit(key: str, *shape: int) -> Array:
        infos = files["general_info"]
        return stacked([{n: each[key] for n, each in own.items()} for own in infos], *shape)

    joints, worlds = stacked(files["hand_j"], 21, 3), fit("camera_from_world", 4, 4)
    turns, world = rotation_from_quaternion(fit("pose", 16, 4)), np.fmax.reduce(worlds, axis=1)
    placed = affine(worlds[..., :3, :3] @ turns[:, :, 0], joints[:, :, 0])
    return frames, {
        "intrinsics": gathered(lenses, frames, 3, 3),
        "camera_from_world": world if np.isfinite(world).any() else None,
        "joints_3d": joints,
        "hand_vertices": stacked(files["hand_v"], 778, 3) if "hand_v" in files else None,
        "mano_pose": axis_angle_from_rotation(turns[:, :, 1:]).reshape(len(frames), hands, 45),
        "mano_betas": fit("betas", 10),
        "camera_from_hand": known(np.isfinite(placed).all(axis=(2, 3)), placed),
        "camera_from_object": gathered(_either(files["obj_transf"]), frames, 1, 4, 4),
    }


def _either(hands: Sequence[Mapping[int, Array]]) -> dict[int, Array]:
    """Both entries of a handover repeat the camera and the object."""
    return {frame: value for own in reversed(hands) for frame, value in own.items()}


def _splits(
    take: Take, camera: int, frames: Sequence[int], hands: int
) -> tuple[dict[str, Any], Array]:
    def entries(key: str) -> Array:
        own = np.frombuffer(take.context[key].get(take.name, b""), "<u2").reshape(-1, 3)
        own = own[own[:, 0] == camera]
        return np.column_stack([np.isin(frames, own[own[:, 2] == n, 1]) for n in range(hands)])

    splits: dict[str, Any] = {}
    listed = np.zeros((len(frames), hands), bool)
    for protocol, keys in _LISTS.items():
        if absent := [key for key in keys.values() if key not in take.context]:
            splits[protocol], take.lacks_context = f"{absent[0]}.json was not supplied", True
            continue
        members = np.array([entries(key) for key in keys.values()])
        listed |= members.any(axis=0)
        # An image whose two hands are on different sides belongs to neither.
        sides = members.any(axis=2)
        codes = np.array(list(keys))[sides.argmax(axis=0)]
        splits[protocol] = np.where(sides.sum(axis=0) == 1, codes, UNASSIGNED)
    return splits, listed
