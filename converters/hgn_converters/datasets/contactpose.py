"""ContactPose: one fixed grasp and one thermal contact map for each take."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import DEPTH, RGB, carved_protocol, known
from hgn_converters.decoding.ply import read_ply
from hgn_converters.decoding.values import numbers, read_json
from hgn_converters.interface import LABELS, MESH, About, Images, Row, Size
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Stream
from hgn_schemas.fields import column
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import (
    affine,
    axis_angle_from_rotation,
    pinhole,
    rotation_from_axis_angle,
    rotation_from_quaternion,
    transform_points,
)
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_OBJECTS = (
    "apple banana binoculars bowl camera cell_phone cup door_knob eyeglasses flashlight hammer "
    "headphones knife light_bulb mouse mug pan ps_controller scissors stapler toothbrush "
    "toothpaste utah_teapot water_bottle wine_glass"
).split()
# One stray grasp is of an object named train. An inner zip adds its own name to the path.
_NAME = rf"(?P<name>{'|'.join(_OBJECTS)}|train)"
_GRASP = rf"full(?P<p>\d\d?)_(?P<intent>use|handoff)/([^/]+/)?{_NAME}"
_TAKE, _PART = "full{p}_{intent}/{name}", "full{p}"
_VIEW = rf"{_GRASP}(_images)?(/[^/]+){{0,2}}/(?P<camera>kinect2_(left|middle|right))"
# The stored images are turned from the sensor's. Each turn is followed by its shift in pixels.
_TURNS = {
    "kinect2_left": (((0, -1), (1, 0)), (540, 0)),
    "kinect2_middle": (((-1, 0), (0, -1)), (960, 540)),
    "kinect2_right": (((0, 1), (-1, 0)), (0, 960)),
}
_BY_OBJECT = {"mug": TEST, "pan": TEST, "wine_glass": TEST, "camera": VAL, "stapler": VAL}
_COMPONENTS = 15


class ContactPose(TakeConverter):
    about = About(
        "https://github.com/facebookresearch/ContactPose",
        "grasps.zip, the contact maps, 3Dmodels.zip, and fullP_INTENT/OBJECT_images.zip of images "
        "or videos; or the folders that the toolkit unpacks them into",
        checked="one grasp's annotations, and the index of all grasps",
        left_out=f"MANO fits of other sizes than {_COMPONENTS} components; markers; palm prints.",
    )
    info = DatasetInfo(
        title="ContactPose",
        licence="MIT, but each object's mesh has its own licence",
        redistributable=False,
        citation="Brahmbhatt et al., ContactPose: A Dataset of Grasps with Object Contact and "
        "Hand Pose, ECCV 2020",
        frame_rate_hz=30,
        hand_model=HandModel(
            "mano",
            778,
            dict.fromkeys(("left", "right"), (745, 333, 444, 555, 672)),
            pca_adds_mean=True,
            left_shape_corrected=False,
            tolerance_m=0.04,
        ),
        definitions={
            "contact": "On the mesh that is named as the row's sequence: the thermal map, through "
            "the toolkit's sigmoid. The toolkit counts 0.4 and above as touch.",
            "mano_pca": "A fit to the joints, which it does not equal.",
        },
        objects=dict(enumerate(_OBJECTS, 1)),
        streams=(Stream("full"),),
        protocols={
            "objects": carved_protocol("Test is mug, pan, wine_glass. Val is camera and stapler."),
            "participants": carved_protocol("Test is 5, 15, ... 45. Val is 10, 20, ... 50."),
        },
    )
    label_fields = declared(
        "subject sequence camera frame timestamp intent depth_scale intrinsics camera_from_world "
        "hand_side joints_3d mano_pca mano_betas mano_root camera_from_model camera_from_object",
        column("pose_optimised", "bool", (), "The object's pose was refined for this frame."),
    )
    image_kinds: ClassVar = {
        "rgb": RGB._replace(needs=("camera",)),
        "depth": DEPTH._replace(needs=("camera",)),
    }
    rules = (
        Rule(rf"{_GRASP}/annotations\.json", LABELS, _TAKE + "#annotations", _PART),
        Rule(rf"{_GRASP}/mano_fits_{_COMPONENTS}\.json", LABELS, _TAKE + "#mano", _PART),
        Rule(rf"{_VIEW}/color/frame(?P<n>\d{{3,5}})\.png", "rgb", _TAKE + "/{camera}/{n}", _PART),
        Rule(rf"{_VIEW}/depth/frame(?P<n>\d{{3,5}})\.png", "depth", _TAKE + "/{camera}/{n}", _PART),
        Rule(rf"{_VIEW}(_color)?\.mp4", "rgb", _TAKE + "/{camera}", _PART),
        Rule(rf"{_GRASP}/(?P=name)\.ply", MESH, _TAKE + "/contact"),
        Rule(rf"(object_models|3Dmodels)/{_NAME}\.ply", MESH, "{name}/model"),
    )
    size_limits: ClassVar = {"rgb": 1 << 30}
    nests_zips = True
    part_noun = "subject"

    def read_take(self, take: Take) -> Iterator[Rows]:
        session, _, name = take.name.partition("/")
        subject, _, intent = session.partition("_")
        fits = take.optional("mano", _fits)
        grasp = take.read("annotations", read_json, "annotations.json")
        frames, hands = grasp["frames"], grasp["hands"]
        world_from_object = np.linalg.inv(_poses([frame["oTw"] for frame in frames]))
        object_from_hands = np.tile(np.eye(4), (len(frames), 2, 1, 1))
        for slot, hand in enumerate(hands):
            if hand["valid"] and hand["moving"]:
                object_from_hands[:, slot] = np.linalg.inv(_poses([f["hTo"][slot] for f in frames]))
        joints = numbers([hand["joints"] for hand in hands], 2, 21, 3)
        joints = known([hand["valid"] for hand in hands], joints)
        by_subject = {0: VAL, 5: TEST}.get(int(subject[4:]) % 10, TRAIN)
        for camera, own in sorted(grasp["cameras"].items()):
            if not own["valid"]:
                continue
            lens, world = _upright(camera, own)
            placed = (world @ world_from_object)[:, None]
            from_hands, mano = placed @ object_from_hands, {}
            if fits:
                models = from_hands @ fits["hand_from_model"]
                turns = models[..., :3, :3] @ rotation_from_axis_angle(fits["pose"][:, :3])
                mano = {
                    "mano_pca": fits["pose"][:, 3:],
                    "mano_betas": fits["betas"],
                    "mano_root": axis_angle_from_rotation(turns),
                    "camera_from_model": models,
                }
            times = (frame["time"].get(camera) for frame in frames)
            yield Rows.of_view(
                take.name,
                camera,
                range(len(frames)),
                {"objects": _BY_OBJECT.get(name, TRAIN), "participants": by_subject},
                subject=subject,
                intent=intent,
                timestamp=[time and time["sec"] + time["nsec"] / 1e9 for time in times],
                pose_optimised=[frame.get("object_pose_optimized") for frame in frames],
                depth_scale=0.001,
                intrinsics=lens,
                camera_from_world=world,
                hand_side=["left", "right"],
                joints_3d=transform_points(from_hands, joints),
                object_names=[name],
                camera_from_object=placed,
                **mano,
            )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        """An image that is not turned as its camera is would not fit the labels."""
        size = (960, 540) if row["camera"] == "kinect2_middle" else (540, 960)
        return super().read_images(kind, data, size, row)

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        if "model" in files:
            vertices, faces, _ = read_ply(files["model"])
            return Mesh(name, vertices / 1000, faces)
        vertices, faces, colours = read_ply(files["contact"])
        if colours is None or np.ptp(vertices, axis=0).max() > 1:
            raise DamagedMemberError("a contact map has vertex colours, and is in metres")
        # 0 is a vertex that the thermal camera never saw.
        heat = known(colours[:, 0] > 0, colours[:, 0].astype(float))
        low, high = np.fmin.reduce(heat), np.fmax.reduce(heat)
        below = ((low + high) / 2 - heat) / max(high - low, 1e-9)
        return Mesh(name, vertices, faces, contact=1 / (1 + 19 ** (2 * below)))


def _poses(poses: Sequence[Any]) -> Array:
    turns = rotation_from_quaternion(numbers([pose["rotation"] for pose in poses], len(poses), 4))
    return affine(turns, numbers([pose["translation"] for pose in poses], len(poses), 3))


def _upright(camera: str, own: Any) -> tuple[Array, Array]:
    """Fold the turn of the stored image into an ordinary camera."""
    turn, shift = _TURNS[camera]
    stored_from_sensor, pixels = np.eye(4), np.eye(3)
    stored_from_sensor[:2, :2] = pixels[:2, :2] = turn
    pixels[:2, 2] = shift
    lens = pinhole(*(own["K"][name] for name in ("fx", "fy", "cx", "cy")))
    world = stored_from_sensor @ np.linalg.inv(_poses([own["wTc"]])[0])
    return pixels @ lens @ stored_from_sensor[:3, :3].T, world


def _fits(data: bytes) -> dict[str, Array]:
    hands = read_json(data)
    pose, betas = np.full((2, 3 + _COMPONENTS), np.nan), np.full((2, 10), np.nan)
    for slot, hand in enumerate(hands):
        if hand["valid"]:
            pose[slot] = numbers(hand["pose"], 3 + _COMPONENTS)
            betas[slot] = numbers(hand["betas"], 10)
    models = np.linalg.inv(_poses([hand["mTc"] for hand in hands]))
    return {"pose": pose, "betas": betas, "hand_from_model": models}
