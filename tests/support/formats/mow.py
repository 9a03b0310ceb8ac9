"""MOW: a zip of photographs and meshes, and `poses.json` from its repository."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from hograspnet_io.splits.assignment import stable_fraction
from support.formats import Download, any_pose, decoded, encoded, hand, picture

REST_WRIST = np.array([0.09567, 0.00638, 0.00619])
FACES = np.array([[0, 1, 2], [0, 3, 1], [1, 3, 4], [0, 2, 4]])
# Topic, video and image size. Video ids may hold anything, even the mark that precedes them.
VIDEOS = (
    ("board_food", "LUS1jeTGc68", (1280, 720)),
    ("packing", "_a-v_9_v_Qx", (1280, 720)),
    ("extra_study", "0b_c-DEFghi", (406, 720)),
)


def build(size=1):
    rng = np.random.default_rng(1)
    images = {shape: encoded(picture(rng, *shape), "JPEG") for *_, shape in VIDEOS}
    pixels = {shape: decoded(data) for shape, data in images.items()}
    files, entries = {"__MACOSX/mow/images/._a.jpg": b"\0"}, []
    rows, meshes, splits = {}, {}, {}
    for n in range(4 * size):
        topic, video, shape = VIDEOS[n % 3]
        name = f"{topic}_v_{video}_frame{82 + n:06d}"
        held, placed, first = hand(rng, depth=2), any_pose(rng, 2), any_pose(rng, 0)
        mesh = rng.normal(0, 0.05, (5, 3))
        mesh -= mesh.mean(axis=0)
        half, scene = np.ptp(mesh, axis=0).max() / 2, (1.85, 2)[n % 2]
        meshes[f"{name}@{half:.7g}"] = mesh
        turn, shift = first[:3, :3], first[:3, 3]
        root = Rotation.from_matrix(turn).inv() * held.turn
        entries.append({
            "image_id": name,
            "hand_pose": [*root.as_rotvec(), *held.pose],
            "trans": list(turn.T @ (held.joints[0] - shift) - REST_WRIST),
            "hand_R": list(turn.T.flat), "hand_t": list(shift), "hand_s": scene,
            "R": list(placed[:3, :3].T.flat), "t": list(placed[:3, 3] / half), "s": half * scene,
            "obj_name": ("Water Bottle", "3")[n % 2], "obj_url": f"models/{name}.obj",
            "state": "done", "queue_id": "queue-0",
        })  # fmt: skip
        files[f"mow/images/{name}.jpg"] = images[shape]
        files[f"mow/models/{name}.obj"] = textured(mesh * (160, -160, 160) + (3, 4, 5))
        side = max(shape)
        rows[name] = {
            "sequence": video,
            "frame": 82 + n,
            "model_name": entries[-1]["obj_name"],
            "intrinsics": [[side, 0, side / 2], [0, side, side / 2], [0, 0, 1]],
            "hand_side": ["right"],
            "mano_pose_from_mean": [held.pose],
            "mano_betas": np.zeros((1, 10)),
            "mano_root": [held.turn.as_rotvec()],
            "camera_from_hand": [held.placement],
            "camera_from_object": [placed],
            "rgb": pixels[shape],
        }
        share = stable_fraction("mow", video)
        splits[name] = "test" if share < 0.1 else "val" if share < 0.2 else "train"
    image = f"mow/images/{name}.jpg"
    archives = {"mow.zip": files, "": {"poses.json": json.dumps(entries).encode()}}
    return Download("mow", archives, rows, {"videos": splits}, "poses.json", image, meshes)


def textured(vertices):
    lines = ["mtllib absent.mtl", *(f"v {x} {y} {z}" for x, y, z in vertices), "vt 0 0", "vn 0 0 1"]
    faces = (" ".join(["f", *(f"{n + 1}/1/1" for n in face)]) for face in FACES[:, ::-1])
    return "\n".join([*lines, *faces, ""]).encode()
