"""Rows whose depth and masks libigl casts from the built-in hand, its forearm and a box."""

from functools import cache
from typing import NamedTuple

import igl
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from hograspnet_io.hands import load_model

SIDE = 200
INTRINSICS = np.array([[450, 0, 100], [0, 450, 100], [0, 0, 1.0]])
BOX = trimesh.creation.box((0.05, 0.07, 0.09))
WALL_M = 1.3
HAND, FOREARM, OBJECT = range(3)


class Cast(NamedTuple):
    """`in_sight`: the ray to a joint meets nothing but the skin that lies over it."""

    row: dict
    in_sight: np.ndarray


@cache
def cast_row(seed, box_ahead=0.07):
    """The box is `box_ahead` metres in front of the hand, and the mask includes the forearm."""
    draw, model = np.random.default_rng(seed), load_model("builtin")
    pose = draw.normal((0, 0, draw.uniform(0, 0.7)), 0.1, (15, 3))
    vertices, joints = model(pose.ravel(), root=Rotation.random(random_state=seed).as_rotvec())
    centre = np.array([0, 0, draw.uniform(0.6, 0.8)])
    vertices, joints = (points - joints.mean(axis=0) + centre for points in (vertices, joints))
    back = (joints[0] - joints[9]) / np.linalg.norm(joints[0] - joints[9])
    arm = trimesh.creation.cylinder(0.024, segment=joints[0] + np.outer((0.01, 0.25), back))
    placed = np.eye(4)
    placed[:3, :3] = Rotation.random(random_state=seed + 1000).as_matrix()
    placed[:3, 3] = *draw.uniform(-0.05, 0.05, 2), centre[2] - box_ahead
    hand = trimesh.Trimesh(vertices, model.closed_faces, process=False)
    bodies = [hand, arm, BOX.copy().apply_transform(placed)]
    scene = trimesh.util.concatenate(bodies)
    owner = np.repeat([HAND, FOREARM, OBJECT], [len(body.faces) for body in bodies])
    mesh = np.array(scene.vertices), np.array(scene.faces)
    tree = igl.AABB()
    tree.init(*mesh)

    y, x = np.indices((SIDE, SIDE)).reshape(2, -1)
    rays = np.column_stack([x, y, np.ones(len(x))]) @ np.linalg.inv(INTRINSICS).T
    face, z, _ = tree.intersect_ray_first(*mesh, np.zeros_like(rays), rays)
    body = np.where(face >= 0, owner[face], -1).reshape(SIDE, SIDE)
    passed = [
        [owner[hit[0]] for hit in hits if hit[1] < 0.999]
        for hits in tree.intersect_ray(*mesh, np.zeros_like(joints), joints)
    ]
    row = {
        "key": str(seed),
        "intrinsics": INTRINSICS,
        "depth": np.rint(np.where(face >= 0, z, WALL_M) * 1000).astype("u2").reshape(SIDE, SIDE),
        "depth_scale": 0.001,
        "hand_mask": np.isin(body, (HAND, FOREARM)).astype(np.uint8) * 255,
        "object_mask": (body == OBJECT).astype(np.uint8) * 255,
        "joints_3d": joints[None],
        "joints_2d": (joints @ INTRINSICS.T)[None, :, :2] / joints[:, 2:],
        "object_ids": np.array([1]),
        "camera_from_object": placed[None],
    }
    return Cast(row, np.array([met in ([], [HAND]) for met in passed]))
