"""OakInk-Image: five pickles for each hand in each picture, one of them of torch tensors."""

import json

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from support import formats as f

CAMERAS = "north_east", "south_east", "north_west", "south_west"
K = np.array([[604.5, 0, 425.25], [0, 603.75, 243.5], [0, 0, 1]])
# Intent, hands, and the side of the subject and object protocols. A handover may cross groups.
TAKES = {
    "A01001_0001_0000/2021-09-26-19-59-58": ("use", 1, "train", "test"),
    "S100014_0003_0007/2021-10-03-14-21-07": ("lift up", 1, "test", "val"),
    "A01001_0004_0001_0007/2021-10-09-15-02-33": ("handover", 2, None, "test"),
}


def build(size=1):
    rng = np.random.default_rng(0)
    colour = f.encoded(f.picture(rng, 848, 480))
    rgb = f.decoded(colour)
    scans = {take.partition("_")[0]: rng.normal(0.3, 0.04, (4, 3)) for take in TAKES}
    anno, stream, rows, lists = {}, {}, {}, {"seq_all": []}
    splits = {protocol: {} for protocol in ("sp0", "sp1", "sp2", "sp0_ho")}
    for take, (intent, count, by_subject, by_object) in TAKES.items():
        for camera, by_view in (1, "train" if count == 1 else "val"), (2, "test"):
            extrinsics = f.any_pose(rng)
            for frame in range(9, 9 + 4 * size, 2):
                key, placed = f"{take}/{CAMERAS[camera]}/{frame}", f.any_pose(rng)
                hands = [f.hand(rng) for _ in range(count)]
                rows[key] = truth(hands, extrinsics, placed) | {
                    "intent": intent,
                    "object_name": take.partition("_")[0],
                    "subject": take.split("/")[0].split("_")[2],
                    "receiver": "0007" if count == 2 else None,
                    "date": take[-19:-9],
                }
                if frame % 4 == 1 and camera == 1:
                    stream[f"stream_release_v2/{take}/{CAMERAS[camera]}_color_{frame}.png"] = colour
                    rows[key]["rgb"] = rgb
                sides = by_view, by_subject, by_object, by_view
                # The lists leave out hands that are mostly outside the picture.
                sides = [None] * 4 if (frame, camera, count) == (11, 1, 1) else sides
                rows[key]["hand_listed"] = [any(sides), count == 2]
                for flag, hand in enumerate(hands):
                    entry = [take, flag, frame, camera]
                    stem = "__".join(map(str, entry)).replace("/", "__")
                    for folder, value in pickles(hand, extrinsics, placed).items():
                        anno[f"anno/{folder}/{stem}.pkl"] = f.pickled(value, 4)
                    for name in "seq_all", *lists_of(sides):
                        lists.setdefault(name, []).append(entry)
                for protocol, side in zip(splits.values(), sides, strict=True):
                    protocol |= {key: side} if side else {}
    lists = {name: [] for side in ("train", "val") for name in lists_of([side] * 4)} | lists
    splits["sp1_all"] = splits["sp1"]
    lists["seq_status"] = dict.fromkeys(TAKES, "ok")
    anno |= {f"anno/{name}.json": json.dumps(values).encode() for name, values in lists.items()}
    faces = [(0, 1, 2), (0, 2, 3)]
    first = "A01001_0001_0000__2021-09-26-19-59-58__0__9__1.pkl"
    return f.Download(
        "oakink",
        {
            "anno_v2.1.zip": anno,
            "obj.zip": {
                "obj/A01001.obj": f.obj(scans["A01001"], faces),
                "obj/S100014.ply": ply(scans["S100014"], faces),
            },
            "": stream,
        },
        rows,
        splits,
        label_file=f"anno/general_info/{first}",
        image_file=next(iter(stream)),
        meshes={name: v - (v.min(0) + v.max(0)) / 2 for name, v in scans.items()},
        pickles=(f"anno/general_info/{first}", f"anno/hand_j/{first}"),
    )


def lists_of(sides):
    for name, side in zip(("split0", "split1", "split2", "split0_ho"), sides, strict=True):
        if side:
            yield f"split/{name}/seq_{'test' if side == 'test' else 'train'}"
        if side in ("train", "val"):
            yield f"split_train_val/{name}/example_split_{side}"


def truth(hands, extrinsics, placed):
    def slots(values):
        return [*values, np.nan * values[0]][:2]

    return {
        "intrinsics": K,
        "camera_from_world": extrinsics,
        "camera_from_object": [placed],
        "hand_side": ["right", "right" if len(hands) == 2 else "none"],
        "joints_3d": slots([hand.joints for hand in hands]),
        "hand_vertices": slots([hand.vertices for hand in hands]),
        "mano_pose": slots([hand.pose for hand in hands]),
        "mano_betas": slots([hand.betas for hand in hands]),
        "camera_from_hand": slots([hand.placement for hand in hands]),
    }


def pickles(hand, extrinsics, placed):
    world = np.linalg.inv(extrinsics)
    root = Rotation.from_matrix(world[:3, :3]) * hand.turn
    turns = Rotation.concatenate([root, Rotation.from_rotvec(hand.pose.reshape(15, 3))])
    # Either sign is the same rotation.
    quaternions = turns.as_quat(scalar_first=True) * np.resize([1, -1, 1], (16, 1))
    # Views into a shared storage, and a transposed one, as slicing leaves them.
    fit = torch.tensor([*f.moved(world, hand.joints[0]), *hand.betas, *quaternions.flat]).float()
    return {
        "cam_intr": np.float32(K),
        "hand_j": np.float32(hand.joints),
        "hand_v": np.float32(hand.vertices),
        "obj_transf": np.float32(placed),
        "general_info": {
            "hand_anno": {
                "hand_tsl": fit[:3],
                "hand_shape": fit[3:13],
                "hand_pose": fit[13:].view(16, 4),
            },
            "cam_extr": torch.tensor(extrinsics.T.copy()).float().T,
            "cam_intr": torch.tensor(K).float(),
            "obj_anno": torch.tensor(world @ placed).float(),
        },
    }


def ply(vertices, faces):
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    corners = b"".join(b"\3" + np.array(face, "<i4").tobytes() for face in faces)
    return header.encode() + vertices.astype("<f4").tobytes() + corners
