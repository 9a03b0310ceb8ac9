"""Reads what `hgn synth` writes, with stock libraries and arithmetic of its own."""

import io
import json
import re
import zipfile
from types import SimpleNamespace

import numpy as np
import trimesh
from PIL import Image

from hgn_converters.hograspnet.facts import OBJECTS
from hograspnet_io.hands import load_model

KINDS = ("1_Source_data", "2_Labeling_data", "3_extra_data", "4_Source_augmented")
IMAGE_FOLDERS = {
    "rgb": (KINDS[0], "jpg"),
    "depth": (KINDS[0], "png"),
    "hand_mask": (KINDS[2], "png"),
    "obj_mask": (KINDS[2], "png"),
    "rgb_crop": (KINDS[3], "jpg"),
    "rgb_aug": (KINDS[3], "jpg"),
    "depth_crop": (KINDS[3], "png"),
}
LABEL_NAME = re.compile(
    r"(?P<sequence>(?P<date>\d{6})_S(?P<subject>\d\d)_obj_(?P<object>\d\d)_grasp_"
    r"(?P<grasp>[1-9]\d?))/trial_(?P<trial>\d)/annotation/(?P<camera>mas|sub[123])/"
    r"(?P=camera)_(?P<frame>0|[1-9]\d*)\.json"
)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_views(folder):
    return [
        SimpleNamespace(
            name=name, raw=raw, label=json.loads(raw), **LABEL_NAME.fullmatch(name).groupdict()
        )
        for path in sorted(folder.glob("*_Labeling_data.zip"))
        for name, raw in members(path).items()
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def moved(matrix, points):
    matrix = np.array(matrix)
    return np.array(points) @ matrix[:3, :3].T + matrix[:3, 3]


def projected(view, points_camera):
    scaled = np.array(points_camera) @ np.array(view.label["calibration"]["intrinsic"]).T
    return scaled[:, :2] / scaled[:, 2:]


def crop_corner(view):
    joints = np.array(view.label["hand"]["projected_2D_pose_per_cam"])
    centre = (joints.min(axis=0) + joints.max(axis=0)) / 2
    return np.floor(np.clip(centre - (320, 240), 0, (1280, 600))).astype(int)


def image_name(view, folder):
    return view.name.replace("annotation", folder).replace("json", IMAGE_FOLDERS[folder][1])


def image(capture, view, folder):
    encoded = capture.zips[IMAGE_FOLDERS[folder][0]][image_name(view, folder)]
    return np.array(Image.open(io.BytesIO(encoded)))


def read_capture(folder):
    """Read a capture of subject 1."""
    paths = {kind: folder / f"GraspNet_S1_{kind}.zip" for kind in KINDS}
    zips = {kind: members(path) for kind, path in paths.items() if path.exists()}
    return SimpleNamespace(folder=folder, zips=zips, views=read_views(folder))


def read_meshes_cm(folder):
    files = members(folder / "HOGraspNet_obj_models.zip")
    meshes = {}
    for item in OBJECTS.values():
        text = files[f"{item.folder}/{item.folder}.obj"].decode()
        rows = [line.split() for line in text.splitlines()]
        vertices = np.array([row[1:] for row in rows if row[0] == "v"], dtype=float)
        faces = [[int(c.split("/")[0]) - 1 for c in row[1:]] for row in rows if row[0] == "f"]
        meshes[item.id] = trimesh.Trimesh(vertices * item.mesh_scale, faces, process=False)
    return meshes


def hand_world_cm(view):
    """Return vertices and joints by HOGraspNet's formula."""
    mesh, hand = view.label["Mesh"][0], view.label["hand"]
    root = mesh["mano_trans"][0]
    turn = trimesh.transformations.rotation_matrix(np.linalg.norm(root), root)
    posed = load_model("builtin")(np.array(mesh["mano_pose"][0]), np.array(mesh["mano_betas"][0]))
    return [1000 * moved(turn, each) / hand["mano_scale"] + hand["mano_xyz_root"] for each in posed]


def hand_object_cm(view):
    object_from_world = np.linalg.inv(view.label["Mesh"][0]["object_mat"])
    return [moved(object_from_world, each) for each in hand_world_cm(view)]
