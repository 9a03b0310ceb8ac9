"""HO3D: a pickle for each frame, in OpenGL's axes and MANO's joint order."""

import io
import json
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from support import formats as f

FLIP = np.diag([1.0, -1, -1, 1])
STORED = [0, 5, 6, 7, 9, 10, 11, 17, 18, 19, 13, 14, 15, 1, 2, 3, 4, 8, 12, 16, 20]
REST_WRIST = np.array([0.0957, 0.0064, 0.0062])
K = np.array([[614.627, 0, 320.262], [0, 614.101, 238.469], [0, 0, 1]])
DEPTH_STEP = 0.00012498664727900177
# Folder, sequence, its rig if it has one, and object.
VIEWS = (
    ("train", "MC1", None, "003_cracker_box"),
    ("train", "SB10", "SB1", "021_bleach_cleanser"),
    ("train", "SB12", "SB1", "021_bleach_cleanser"),
    ("evaluation", "SM1", None, "006_mustard_bottle"),
    ("evaluation", "SB11", "SB1", "021_bleach_cleanser"),
)
# Not its own inverse, so that reading it backwards shows.
CAMERA_ORDER = [2, 0, 1, 4, 3]


def build(version, size=1):
    rng, kind = np.random.default_rng(version), "png" if version == 2 else "jpg"
    colour = f.encoded(f.picture(rng, 640, 480), "PNG" if version == 2 else "JPEG")
    depth = f.picture(rng, 640, 480)[..., 0].astype(np.uint16) * 41
    depth_png = f.encoded(np.dstack([depth % 256, depth // 256, 0 * depth]).astype(np.uint8))
    classes = f.picture(rng, 320, 240)[..., 0] % 3
    mask_png = f.encoded(np.uint8([[0, 0, 0], [0, 0, 255], [0, 255, 0]])[classes])
    classes = classes.repeat(2, 0).repeat(2, 1)
    images = {
        "rgb": f.decoded(colour),
        "depth": depth,
        "hand_mask": (classes == 1) * 255,
        "object_mask": (classes == 2) * 255,
    }
    meshes = {view[3]: rng.normal(0, 0.04, (4, 3)) for view in VIEWS}
    in_rig = [f.any_pose(rng, 0) for _ in range(3 * size)]
    rig_from_camera = [np.linalg.inv(f.any_pose(rng)) for _ in CAMERA_ORDER]
    files, masks, rows, split = {}, {}, {}, {}
    lists, answers = {"train": [], "evaluation": []}, []
    for folder, name, rig, thing in VIEWS:
        for frame in range(3 * size):
            path = f"{folder}/{name}/{{}}/{frame:04}.{{}}".format
            hand, placed = f.hand(rng), f.any_pose(rng)
            world = np.linalg.inv(rig_from_camera[CAMERA_ORDER.index(int(name[-1]))])
            if rig:
                placed = world @ in_rig[frame]
            meta, row = labelled(rng, hand, placed, thing, folder == "train", version)
            is_listed = frame % 3 != 1
            files[path("meta", "pkl")] = f.pickled(meta if is_listed else dict.fromkeys(meta))
            if not is_listed:
                row = {"intrinsics": K, "hand_valid": [False], "object_valid": [False]}
            if frame % 3 == 0:
                files |= {path("rgb", kind): colour, path("depth", "png"): depth_png}
                row |= {field: images[field] for field in ("rgb", "depth")}
                if folder == "train":
                    masks[path("seg", "png")] = mask_png
                    row |= images
            rows[key := f"{folder}/{name}/{frame}"] = row
            if not is_listed:
                continue
            if folder == "evaluation":
                row["benchmark_index"] = len(answers)
                answers.append(hand)
            if rig and version == 3:
                row["camera_from_world"] = world
            lists[folder].append(f"{name}/{frame:04}\n")
            split[key] = "trainval" if folder == "train" else "test"
    files |= {f"{folder}.txt": "".join(lines).encode() for folder, lines in lists.items()}
    if version == 3:
        files |= calibration(rig_from_camera)
    truth = {
        "evaluation_xyz.json": [f.moved(FLIP, hand.joints[STORED]).tolist() for hand in answers],
        "evaluation_verts.json": [f.moved(FLIP, hand.vertices).tolist() for hand in answers],
    }
    return f.Download(
        "ho3d",
        {
            f"HO3D_v{version}.zip": files,
            f"HO3D_v{version}_segmentations_rendered.zip": masks,
            "YCB_Video_Models.zip": {
                f"models/{name}/textured_simple.obj": f.obj(points, [(0, 1, 2), (0, 2, 3)])
                for name, points in meshes.items()
            },
            "": {name: json.dumps(values).encode() for name, values in truth.items()},
        },
        rows,
        {"official": split},
        label_file="train/MC1/meta/0002.pkl",
        image_file="train/MC1/depth/0000.png",
        meshes=meshes,
        pickles=("train/MC1/meta/0000.pkl",),
    )


def labelled(rng, hand, placed, thing, is_train, version):
    """Return a frame's pickle and its row."""
    joints, in_opengl = f.moved(FLIP, hand.joints[STORED]), FLIP @ placed
    corners = rng.normal(0, 0.05, (8, 3))
    meta = {
        "camMat": K,
        "objRot": np.float32(Rotation.from_matrix(in_opengl[:3, :3]).as_rotvec()[:, None]),
        "objTrans": np.float32(in_opengl[:3, 3]),
        "objName": thing,
        "objLabel": int(thing[:3]),
        "objCorners3DRest": corners,
        "objCorners3D": f.moved(in_opengl, corners),
    }
    row = {
        "intrinsics": K,
        "depth_scale": DEPTH_STEP,
        "hand_side": ["right"],
        "joints_3d": [hand.joints],
        "joints_2d": [f.pixels_of(K, hand.joints)],
        "object_name": thing,
        "camera_from_object": [placed],
        "object_corners": [f.moved(placed, corners)],
        "wrist_3d": [hand.joints[0]],
    }
    if not is_train:
        meta |= {"handJoints3D": joints[0], "handBoundingBox": [200, 120, 330, 270]}
        return meta, row | {"crop_box": [200, 120, 130, 150], "hand_vertices": [hand.vertices]}
    root = Rotation.from_matrix(FLIP[:3, :3]) * hand.turn
    meta |= {
        "handJoints3D": joints,
        "handPose": np.float32([*root.as_rotvec(), *hand.pose]),
        "handBeta": np.float32(hand.betas),
        "handTrans": np.float32(joints[0] - REST_WRIST),
    }
    row |= {
        "mano_pose": [hand.pose],
        "mano_betas": [hand.betas],
        "mano_translation": [hand.joints[0] - REST_WRIST],
        "camera_from_hand": [hand.placement],
    }
    if version == 3:
        distance, inside = rng.uniform(0, 0.02, 778), rng.random(778) < 0.1
        nearest = f.moved(placed, rng.normal(0, 0.03, (778, 3)))
        meta |= {
            "handVertDist": distance,
            "handVertContact": distance < 0.004,
            "handVertIntersec": inside,
            "handVertObjSurfProj": f.moved(FLIP, nearest),
        }
        row |= {"contact": [distance < 0.004], "vertex_inside": [inside]}
        row |= {"surface_distance": [distance], "surface_points": [nearest]}
    return meta, row


def calibration(rig_from_camera):
    tables = {"cam_orders": CAMERA_ORDER, "cam_0_depth_scale": [DEPTH_STEP]}
    files = {}
    for name, values in (tables | {f"trans_{n}": m for n, m in enumerate(rig_from_camera)}).items():
        np.savetxt(text := io.BytesIO(), values)
        files[f"calibration/SB1/calibration/{name}.txt"] = text.getvalue()
    return files


BUILDS = {f"ho3d_v{version}": partial(build, version) for version in (2, 3)}
