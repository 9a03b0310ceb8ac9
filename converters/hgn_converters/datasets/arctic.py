"""ARCTIC, from its raw sequences. They have no joints: `hgn derive STORE joints` adds them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import (
    RGB,
)
from hgn_converters.decoding.images import (
    check_size,
    checked_colour,
)
from hgn_converters.decoding.npz import read_npy
from hgn_converters.decoding.values import (
    numbers,
    read_json,
)
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import (
    CONTEXT,
    LABELS,
    MESH,
    About,
    Claim,
    Images,
    Row,
    Size,
)
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import array
from hograspnet_io.geometry import (
    affine,
    axis_angle_from_rotation,
    rigid,
    rotation_from_axis_angle,
)
from hograspnet_io.splits.assignment import TEST, TRAIN, UNASSIGNED, VAL
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_OBJECTS = (
    "box capsulemachine espressomachine ketchup laptop microwave mixer notebook phone scissors "
    "waffleiron"
).split()
_TAKE = rf"(?P<subject>s\d\d)/(?P<take>(?:{'|'.join(_OBJECTS)})_(?:grab|use)_\d\d(?:_retake\d?)?)"
_SIDES = ("left", "right")
_SIZES = ((2800, 2000), (2000, 2800))
_UNLISTED_FRAMES = 10
_BY_SUBJECT = {"s03": TEST, "s05": VAL}
_BODY = {
    "global_orient": 3,
    "body_pose": 63,
    "jaw_pose": 3,
    "leye_pose": 3,
    "reye_pose": 3,
    "left_hand_pose": 45,
    "right_hand_pose": 45,
}
_RULE = "Val is s05. Test is s03, whose labels are withheld. Ten frames at each end are left out."


class Arctic(TakeConverter):
    about = About(
        "https://arctic.is.tue.mpg.de",
        "raw_seqs.zip, meta.zip, and images_zips/sNN/*.zip",
        checked="the hands of all 301 sequences, the objects of 277, and meta, but no image",
        left_out="The test subject s03, which has no labels; the cropped images, whose cameras "
        "are not in raw_seqs; textures, which belong to other meshes.",
    )
    info = DatasetInfo(
        title="ARCTIC",
        licence="Non-commercial research only; no redistribution",
        redistributable=False,
        citation="Fan et al., ARCTIC: A Dataset for Dexterous Bimanual Hand-Object Manipulation, "
        "CVPR 2023",
        frame_rate_hz=30,
        distortion="given",
        distortion_note="Only camera 0, on the head, has any.",
        hand_model=HandModel(
            "mano",
            778,
            dict.fromkeys(_SIDES, (744, 320, 443, 554, 671)),
            left_shape_corrected=False,
        ),
        definitions={"frame": "The image's number, which is the label's row plus ioi_offset."},
        objects=dict(enumerate(_OBJECTS, 1)),
        streams=(Stream("full"),),
        protocols={
            "p1": Protocol(f"The fixed cameras 1 to 8. {_RULE}", carved_val=False),
            "p2": Protocol(f"Camera 0, on the head. {_RULE}", carved_val=False),
        },
    )
    label_fields = declared(
        "subject sequence camera frame trial action intrinsics distortion camera_from_world "
        "hand_side mano_pose_from_mean mano_betas mano_root camera_from_model camera_from_object "
        "object_hinge",
        array("fitting_error", "float64", ("hand",), "Of the hand's fit, in the source's own "
              "unit.", valid="mano_valid"),
        array("smplx_valid", "bool", (), "The body has SMPL-X parameters."),
        array("smplx_pose", "float64", ("smplx_angle",), "Axis-angles of the root, body, jaw, left "
              "and right eye, and left and right flat hand.", "rad", "world", "smplx_valid"),
        array("smplx_translation", "float64", ("xyz",), "Added after skinning.", "m", "world",
              "smplx_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(rf"{_TAKE}\.(?P<what>mano|object|egocam|smplx)(\.dist)?\.npy", LABELS,
             "{subject}/{take}#{what}", "{subject}"),
        Rule(rf"{_TAKE}(/(?P=take))?/(?P<camera>[0-8])/(?P<n>\d{{5}})\.jpg", "rgb",
             "{subject}/{take}/{camera}/{n}", "{subject}"),
        Rule(r"meta/misc\.json", CONTEXT, "misc", telling=False),
        Rule(r"object_vtemplates/(?P<name>[a-z]+)/mesh\.obj", MESH, "{name}/obj"),
        Rule(r"object_vtemplates/(?P<name>[a-z]+)/parts\.json", MESH, "{name}/parts"),
    )  # fmt: skip
    labels_use_shared_context = True
    part_noun = "subject"

    def claims(self, path: str) -> Sequence[Claim]:
        return () if "/cropped_images" in path else super().claims(path)

    def read_context(self, key: str, data: bytes) -> Any:
        return {
            subject: {
                "worlds": numbers(own["world2cam"], 8, 4, 4),
                "lenses": numbers(own["intris_mat"], 8, 3, 3),
                "offset": int(own["ioi_offset"]),
                "sex": own["gender"][:1].upper(),
            }
            for subject, own in read_json(data).items()
        }

    def subjects(self, context: Mapping[str, Any]) -> Mapping[str, Row]:
        return {name: {"sex": own["sex"]} for name, own in context.get("misc", {}).items()}

    def read_take(self, take: Take) -> Iterator[Rows]:
        subject, _, name = take.name.partition("/")
        thing, action, trial = name.split("_")[:3]
        rig = take.shared("misc", "meta/misc.json")[subject]
        held = take.read("object", lambda data: numbers(read_npy(data), -1, 7), "its .object.npy")
        count = len(held)
        body = take.optional("smplx", partial(_body, count)) or {}
        views = {v + 1: (rig["worlds"][v], rig["lenses"][v], np.zeros(8)) for v in range(8)}
        if head := take.optional("egocam", partial(_head_camera, count)):
            views[0] = head
        else:
            take.notes["camera 0 is left out, for want of its .egocam.dist.npy"] += count
        hands = take.read("mano", partial(_hands, count), "its .mano.npy")
        frames = np.arange(count) + rig["offset"]
        is_listed = (frames >= _UNLISTED_FRAMES) & (frames < count - _UNLISTED_FRAMES)
        codes = np.where(is_listed, _BY_SUBJECT.get(subject, TRAIN), UNASSIGNED)
        roots, shifts = (
            rotation_from_axis_angle(hands["rot"]),
            rigid(0 * hands["rot"], hands["trans"]),
        )
        objects = rigid(held[:, None, 1:4], held[:, None, 4:] / 1000)
        for view, (world, lens, distortion) in sorted(views.items()):
            each = world.reshape(-1, 1, 4, 4)
            yield Rows.of_view(
                take.name,
                str(view),
                frames,
                {"p1" if view else "p2": codes},
                subject=subject,
                trial=int(trial),
                action=action,
                intrinsics=lens,
                distortion=distortion,
                camera_from_world=world,
                hand_side=_SIDES,
                mano_pose_from_mean=hands["pose"],
                mano_betas=hands["shape"],
                mano_root=axis_angle_from_rotation(each[..., :3, :3] @ roots),
                camera_from_model=each @ shifts,
                fitting_error=hands["fitting_err"],
                object_names=[thing],
                camera_from_object=each @ objects,
                object_hinge=held[:, :1],
                **body,
            )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        image = checked_colour(data, None)
        if (image.width, image.height) not in _SIZES:
            check_size((image.width, image.height), _SIZES[0])
        return {"rgb": image}

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        mesh = read_textured_obj(name, files, metres_per_unit=0.001)
        # The top is 0, whatever the dataset's own docs say, and it opens about -z.
        is_top = numbers(read_json(files["parts"]), len(mesh.vertices)) == 0
        hinge = np.array([(0.0, 0, 0), (0, 0, -1)])
        return dataclasses.replace(mesh, parts=is_top.astype(np.uint8), hinge=hinge)


def _hands(count: int, data: bytes) -> dict[str, Array]:
    both = read_npy(data)
    shapes = {"rot": (count, 3), "pose": (count, 45), "trans": (count, 3), "fitting_err": (count,)}
    hands = {
        name: np.stack([numbers(both[side][name], *shape) for side in _SIDES], axis=1)
        for name, shape in shapes.items()
    }
    return hands | {"shape": np.stack([numbers(both[side]["shape"], 10) for side in _SIDES])}


def _head_camera(count: int, data: bytes) -> tuple[Array, Array, Array]:
    head = read_npy(data)
    worlds = affine(numbers(head["R_k_cam_np"], count, 3, 3), numbers(head["T_k_cam_np"], count, 3))
    return worlds, numbers(head["intrinsics"], 3, 3), numbers(head["dist8"], 8)


def _body(count: int, data: bytes) -> dict[str, Array]:
    body = read_npy(data)
    return {
        "smplx_pose": np.hstack([numbers(body[name], count, n) for name, n in _BODY.items()]),
        "smplx_translation": numbers(body["transl"], count, 3),
    }
