"""MOW: single photographs, fitted with an assumed camera and an arbitrary scale."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import REST_WRIST_M, RGB
from hgn_converters.decoding.images import image_size
from hgn_converters.decoding.values import numbers, read_json
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import LABELS, MESH, About, scaled_name
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, HandModel, Protocol, Stream
from hgn_schemas.fields import column
from hograspnet_io.geometry import affine, pinhole, rotation_from_axis_angle
from hograspnet_io.splits.assignment import TEST, TRAIN, VAL, stable_fraction
from hograspnet_io.store.meshes import Mesh

_NAME = r"(?P<name>[\w-]+_v_[\w-]{11}_frame\d{6})"
_SIZES = {
    "hand_pose": 48,
    "trans": 3,
    "hand_R": 9,
    "hand_t": 3,
    "hand_s": 1,
    "R": 9,
    "t": 3,
    "s": 1,
}


class MOW(TakeConverter):
    about = About(
        "https://github.com/ZheC/MOW",
        "mow.zip and poses.json, together",
        checked="all 512 annotations, and one image with its mesh",
        left_out="Annotations whose image is absent, for the camera follows from its size.",
    )
    info = DatasetInfo(
        title="MOW",
        licence="None stated; the images are frames of others' videos",
        redistributable=False,
        citation="Cao et al., Reconstructing Hand-Object Interactions in the Wild, ICCV 2021",
        hand_model=HandModel("mano", 778),
        definitions={
            "intrinsics": "Assumed: the focal length is the image's longer side.",
            "camera_from_hand": "A reconstruction from one view, scaled to give the hand MANO's "
            "size. It is always a right hand.",
            "sequence": "The video that the image comes from.",
        },
        streams=(Stream("full"),),
        protocols={
            "videos": Protocol(
                "Not official, for there is none: a tenth of the videos each are val and test.",
                carved_val=False,
            )
        },
    )
    label_fields = declared(
        "sequence frame intrinsics hand_side mano_pose_from_mean mano_betas camera_from_hand "
        "camera_from_object",
        column("model_name", "string", (), "The source's name for the object's model."),
    )
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(r"poses\.json", LABELS, "all#poses", "all", telling=False),
        Rule(rf"{_NAME}\.jpg", LABELS, "all#{name}", "all"),
        Rule(rf"{_NAME}\.jpg", "rgb", "{name}", "all"),
        Rule(rf"{_NAME}\.obj", MESH, "{name}/obj"),
    )
    scales_meshes = True

    def read_take(self, take: Take) -> Iterator[Rows]:
        entries = take.read("poses", _entries, "poses.json")
        sides = take.many(entries, lambda data: max(image_size(data)))
        if len(sides) < len(entries):
            take.notes["poses.json names an image that is absent"] += len(entries) - len(sides)
        if not (names := sorted(sides)):
            return
        each = {
            field: numbers([entries[name][field] for name in names], len(names), 1, size)
            for field, size in _SIZES.items()
        }
        # The matrices multiply row vectors, and the scale comes after the translation.
        hand, held = (each[n].reshape(-1, 1, 3, 3).swapaxes(2, 3) for n in ("hand_R", "R"))
        wrists = (hand @ (REST_WRIST_M + each["trans"])[..., None])[..., 0] + each["hand_t"]
        turns = hand @ rotation_from_axis_angle(each["hand_pose"][..., :3])
        scales = each["s"] / each["hand_s"]
        videos = [name[-23:-12] for name in names]
        shares = np.array([stable_fraction("mow", video) for video in videos])
        yield Rows(
            names,
            {"videos": np.select([shares < 0.1, shares < 0.2], [TEST, VAL], TRAIN)},
            sequence=videos,
            frame=[int(name[-6:]) for name in names],
            model_name=[str(entries[name]["obj_name"]) for name in names],
            intrinsics=[pinhole(n, n, n / 2, n / 2) for n in map(sides.__getitem__, names)],
            hand_side=["right"],
            mano_pose_from_mean=each["hand_pose"][..., 3:],
            mano_betas=np.zeros((1, 10)),
            camera_from_hand=affine(turns, wrists),
            object_names=[[scaled_name(*own)] for own in zip(names, scales.flat, strict=True)],
            camera_from_object=affine(held, scales * each["t"]),
        )

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        """The poses are of a mesh that the toolkit's loader resizes, centres and mirrors."""
        mesh = read_textured_obj(name, files, metres_per_unit=1)
        vertices = mesh.vertices * 2 / np.ptp(mesh.vertices, axis=0).max()
        return Mesh(name, (vertices - vertices.mean(axis=0)) * (1, -1, 1), mesh.faces[:, ::-1])


def _entries(data: bytes) -> dict[str, Any]:
    return {entry["image_id"]: entry for entry in read_json(data)}
