"""One short take whose pixels agree with its labels, for libigl casts them from the same meshes.

Two built-in hands close on a hinged, textured box, beside an object that has no mesh. The cameras
have affine extrinsics and distortion, and the principal point moves in every row.
"""

import io
import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import cv2
import igl
import msgspec
import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from hgn_converters import convert
from hgn_converters.interface import standard_fields
from hgn_schemas.dataset import HandModel, Stream
from hograspnet_io.hands import load_model
from hograspnet_io.store.meshes import Mesh
from support import coded_dataset as coded
from support import toy_dataset as toy

WIDTH, HEIGHT = 160, 120
DISTORTION = np.array([-0.3, 0.1, 0.01, -0.01, 0, 0, 0, 0])
TAKE = "p1/open"
# Frame 3 lacks a camera and the left hand. The hands are nearest to the box in frame 2.
KEYS = [f"{TAKE}/{name}" for name in ("front/1", "front/2", "front/3", "side/1", "side/2")]
GAPS_M = {1: 0.04, 2: 0.0, 3: 0.02}
TOP_COLOUR, BOTTOM_COLOUR = (220, 40, 40), (40, 40, 220)
_BOX = trimesh.creation.box((0.08, 0.12, 0.05)).subdivide().subdivide()


def box_mesh():
    """Its texture is red where y < 0, which is up, and the half with z > 0 turns."""
    texture = io.BytesIO()
    Image.fromarray(np.uint8([[TOP_COLOUR] * 8] * 4 + [[BOTTOM_COLOUR] * 8] * 4)).save(
        texture, "PNG"
    )
    vertices, faces = np.array(_BOX.vertices), np.array(_BOX.faces, np.int32)
    uv = 0.5 - 8 * vertices[::-1, :2]
    parts = (vertices[:, 2] > 0).astype(np.uint8)
    hinge = np.array([[0, 0.06, 0], [1, 0.06, 0]])
    return Mesh(
        "lid", vertices, faces, uv, len(uv) - 1 - faces, texture.getvalue(), None, parts, hinge
    )


def _pose(rotation, position, scale=1.0):
    return coded._placed(rotation, position, scale)


def _through(matrix, points):
    return trimesh.transform_points(points, matrix)


@cache
def truth(key):
    """Return a row's labels, and the camera-frame mesh of each hand and then of the box."""
    _, _, camera, frame = key.split("/")
    frame = int(frame)
    turn = {"front": (0.3, 0.1, 0), "side": (0.4, -0.9, 0.1)}[camera]
    camera_from_world = _pose(turn, (0.05, 0, 0.5), (1, 1.04, 0.97))
    intrinsics = np.array([[190.0, 0, 55 + 4 * frame], [0, 185, 66 - 3 * frame], [0, 0, 1]])
    hinge, box = -0.15 * frame, box_mesh()
    turned = Rotation.from_rotvec((hinge, 0, 0)).apply(box.vertices - box.hinge[0]) + box.hinge[0]
    held = _through(camera_from_world, np.where(box.parts[:, None], turned, box.vertices))
    hands, meshes = [], []
    for side, sign in [("right", 1), ("left", -1)][: 1 + (frame < 3)]:
        model, pose = load_model("builtin", side=side), np.tile([0, 0, sign * 0.1], 15)
        place = (-sign * (0.06 + GAPS_M[frame]), 0.09, 0)
        placed = camera_from_world @ _pose((0, 0, sign * np.pi / 2), place, 1.1)
        vertices, joints = (_through(placed, each) for each in model(pose))
        meshes.append((vertices, model.closed_faces))
        hands.append(
            {
                "hand_side": 2 if side == "right" else 1,
                **dict.fromkeys(["hand_valid", "mano_valid", "placement_valid"], True),
                "joints_3d": joints,
                "joints_2d": coded.project(joints, intrinsics, DISTORTION),
                "mano_pose": pose,
                "mano_betas": np.zeros(10),
                "camera_from_hand": placed,
                "contact_valid": True,
                "contact": _nearness(vertices, held),
            }
        )
    labels = {name: [hand[name] for hand in hands] for name in hands[0]} | {
        "key": key,
        "subject": "p1",
        "sequence": TAKE,
        "camera": camera,
        "frame": frame,
        "depth_scale": 1e-4,
        "patch": [0, 0],
        "intrinsics": intrinsics,
        "distortion": DISTORTION,
        "camera_from_world": camera_from_world,
        "object_ids": [1, 2],
        "object_valid": [True, True],
        "camera_from_object": [camera_from_world, camera_from_world @ _pose((0, 0, 0), (0, 1, 0))],
        "object_hinge": [hinge, 0],
        "object_contact_valid": [[True] * len(held)] * 2,
        "object_contact": [_nearness(held, meshes[0][0]), np.zeros(len(held))],
    }
    return labels, [*meshes, (held, box.faces)]


def _nearness(points, others):
    return (1 - np.linalg.norm(points[:, None] - others, axis=-1).min(axis=1) / 0.03).clip(0)


def pixels(key):
    """The colour image is white on the meshes, and black elsewhere."""
    labels, meshes = truth(key)
    whole = trimesh.util.concatenate([trimesh.Trimesh(*mesh, process=False) for mesh in meshes])
    vertices, faces = np.array(whole.vertices), np.array(whole.faces)
    grid = np.mgrid[:HEIGHT, :WIDTH][::-1].reshape(2, -1).T.astype(float)
    flat = cv2.undistortPoints(grid[:, None].copy(), labels["intrinsics"], DISTORTION)[:, 0]
    rays = np.c_[flat, np.ones(len(flat))]
    tree = igl.AABB()
    tree.init(vertices, faces)
    face, depth, _ = tree.intersect_ray_first(vertices, faces, 0 * rays, rays)
    depth = np.where(face < 0, 0, depth * 1e4).round().astype(np.uint16).reshape(HEIGHT, WIDTH)
    return {"colour": np.dstack([(depth > 0).astype(np.uint8) * 255] * 3), "depth": depth}


def make_store(folder, without=(), keys=KEYS, model="builtin"):
    """Convert the take, less some fields or kinds of image."""
    names = [name for name in truth(KEYS[0])[0] if name not in ("patch", *without)]

    class Staged(coded.Coded):
        label_fields = standard_fields(" ".join(names))

        def describe(self, edition=""):
            return msgspec.structs.replace(
                super().describe(),
                title="Staged hands",
                hand_model=HandModel(model, 778),
                streams=(Stream("photo", (WIDTH, HEIGHT)),),
            )

        def read_mesh(self, name, files):
            return box_mesh()

    Staged.__module__, Staged.__qualname__ = toy.__name__, "Toy"
    with TemporaryDirectory() as name:
        source = toy.write_source(Path(name) / "staged", [])
        for key in keys:
            (source / key).parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(truth(key)[0], default=np.ndarray.tolist)
            (source / f"{key}.toy.json").write_text(text)
            for kind, image in pixels(key).items():
                if kind not in without:
                    cv2.imwrite(source / f"{key}.{kind}.png", image)
        with mock.patch.object(toy, "Toy", Staged), toy.installed():
            convert(source, folder, workers=1)
    return folder
