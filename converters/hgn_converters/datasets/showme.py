"""SHOWMe: one rigid grasp in each take, scanned once and tracked through a video."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from hgn_converters.datasets.common import (
    DEPTH,
    RGB,
    gathered,
)
from hgn_converters.decoding.npz import read_npz
from hgn_converters.decoding.values import (
    numbers,
    read_json,
    text_numbers,
)
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.interface import (
    LABELS,
    MESH,
    About,
    Images,
    Row,
    Size,
)
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_converters.takes.checks import require_near, right_curl
from hgn_schemas.dataset import DatasetInfo, Protocol, Stream
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.geometry import (
    pinhole,
    transform_points,
)
from hograspnet_io.splits.assignment import TEST
from hograspnet_io.store.meshes import Mesh

_LENS = pinhole(899.783, 900.019, 653.768, 362.143)
_SIZE = (1280, 720)
_DEPTH_STEP_M = 0.00025
_TAKE = r"(?P<take>20\d{12})"
# A flatter hand does not tell its side.
_CURL_M = 0.008


class ShowMe(TakeConverter):
    about = About(
        "https://github.com/naver/showme",
        "SHOWMe.zip and SHOWMe_depth.zip",
        left_out="MANO parameters, whose keys and conventions are not documented.",
    )
    info = DatasetInfo(
        title="SHOWMe",
        licence="CC-BY-NC-SA-4.0",
        redistributable=True,
        citation="Swamy et al., SHOWMe: Benchmarking Object-agnostic Hand-Object 3D "
        "Reconstruction, ICCV Workshops 2023",
        definitions={
            "camera_from_world": "The world is the take's scan. It places the meshes "
            "<sequence>/scan, of hand and object together, and <sequence>/hand.",
            "hand_side": "Not recorded: told from the way that the fingers curl.",
            "depth": "The z of the source's points, rounded to a quarter of a millimetre.",
        },
        streams=(Stream("full", _SIZE),),
        protocols={"official": Protocol("Every take is test.", carved_val=False)},
    )
    label_fields = declared(
        "sequence camera frame date depth_scale intrinsics camera_from_world hand_side joints_3d "
        "camera_from_object"
    )
    image_kinds: ClassVar = {"rgb": RGB, "depth": DEPTH}
    rules = (
        Rule(rf"{_TAKE}/icp_res/(?P<n>\d{{10}})/f_trans\.txt", LABELS, "{take}#pose/{n}", "{take}"),
        Rule(rf"{_TAKE}/registration\.json", LABELS, "{take}#registration", "{take}"),
        Rule(rf"{_TAKE}/gt_mesh/mano_mesh/mano\.obj", LABELS, "{take}#hand", "{take}"),
        Rule(rf"{_TAKE}/rgb/(?P<n>\d{{10}})\.png", "rgb", "{take}/{n}", "{take}"),
        Rule(rf"{_TAKE}/depth/(?P<n>\d{{10}})\.xyz\.npz", "depth", "{take}/{n}", "{take}"),
        Rule(rf"{_TAKE}/registration\.json", MESH, "{take}/registration"),
        Rule(rf"{_TAKE}/gt_mesh/obj_mesh/objmesh\.obj", MESH, "{take}/obj"),
        Rule(rf"{_TAKE}/gt_mesh/obj_mesh/material_?0\.jpeg", MESH, "{take}/texture"),
        Rule(rf"{_TAKE}/gt_mesh/ho/homesh\.obj", MESH, "{take}/scan/obj"),
        Rule(rf"{_TAKE}/gt_mesh/ho/material_?0\.jpeg", MESH, "{take}/scan/texture"),
        Rule(rf"{_TAKE}/gt_mesh/mano_mesh/mano\.obj", MESH, "{take}/hand/obj"),
    )

    def read_take(self, take: Take) -> Iterator[Rows]:
        name = take.name
        poses = take.each("pose", lambda data: np.linalg.inv(text_numbers(data, 4, 4)))
        hand = take.optional("hand", lambda data: self.read_mesh("/hand", {"obj": data}).vertices)
        stated = take.read("registration", read_json, "registration.json").get("mano_joints")
        joints = np.full((21, 3), np.nan) if stated is None else numbers(stated, 21, 3) / 1000
        if stated is None:
            take.notes["registration.json has no mano_joints"] += len(poses)
        elif hand is not None:
            nearest = hand[np.linalg.norm(joints[:, None] - hand, axis=2).argmin(axis=1)]
            require_near(joints, nearest, 0.02, "mano_joints are not within mano.obj, in metres")
        curl, worlds = right_curl(joints), gathered(poses, poses, 4, 4)
        yield Rows(
            [f"{name}/{n}" for n in poses],
            {"official": TEST},
            sequence=name,
            camera="l515",
            frame=list(poses),
            date=f"{name[:4]}-{name[4:6]}-{name[6:8]}",
            depth_scale=_DEPTH_STEP_M,
            intrinsics=_LENS,
            camera_from_world=worlds,
            hand_side=["right" if curl > _CURL_M else "left" if curl < -_CURL_M else "none"],
            joints_3d=transform_points(worlds, joints)[:, None],
            object_names=[name],
            camera_from_object=worlds[:, None],
        )

    def read_images(self, kind: str, data: bytes, size: Size, row: Row) -> Images:
        if kind == "rgb":
            return super().read_images(kind, data, size, row)
        points = read_npz(data, ["arr_0"])["arr_0"]
        if points.shape != (*_SIZE[::-1], 3):
            raise DamagedMemberError(f"its points have the shape {points.shape}")
        steps = np.fmax(points[..., 2].astype(np.float32) / _DEPTH_STEP_M + 0.5, 0)
        if steps.max() >= 1 << 16:
            raise DamagedMemberError("its depth reaches beyond 16 m, so it is not in metres")
        return {"depth": steps.astype(np.uint16)}

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        """Put every mesh in the scan's frame. Its unit is not documented, but its size tells."""
        mesh = read_textured_obj(name, files, metres_per_unit=1)
        vertices = mesh.vertices
        if "/" not in name:
            pose = numbers(read_json(files["registration"])["object_pose"], -1, 4)
            vertices = transform_points(pose, vertices)
        is_millimetres = np.ptp(vertices, axis=0).max() > 1
        return dataclasses.replace(mesh, vertices=vertices / (1000 if is_millimetres else 1))
