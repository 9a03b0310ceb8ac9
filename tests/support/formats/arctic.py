"""ARCTIC: labels in the world's frame, a table of cameras, and a zip of images for each take."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from support.formats import Download, any_pose, decoded, encoded, hand, matrix, npy, obj, picture

INTRINSICS = np.array([[2414.0, 0, 1328], [0, 2413, 981], [0, 0, 1]])
DISTORTION = [0.05, -0.1, 0.001, -0.002, 0.03, 0.01, 0.02, -0.01]
REST_WRISTS = {"left": (-0.0859, 0.0068, 0.0071), "right": (0.0844, 0.0054, 0.0057)}
# Split, and the number of the first row's image.
TAKES = {"s02/box_use_01_retake": ("train", 2), "s05/box_grab_01": ("val", 1)}
PARTS = [0, 1, 1, 0]
POSED = ("body", "jaw", "leye", "reye", "left_hand", "right_hand")
BODY = ("transl", "global_orient", *(f"{part}_pose" for part in POSED))


def build(size=1):
    rng = np.random.default_rng(3)
    image, mesh = encoded(picture(rng, 2800, 2000), "JPEG"), rng.normal(0, 0.05, (4, 3))
    pixels, count = decoded(image), 21 * size
    archives, labels, misc, rows, splits = {}, {}, {}, {}, {"p1": {}, "p2": {}}
    for take, (split, first) in TAKES.items():
        fixed = [looking(rng) for _ in range(8)]
        lenses = [INTRINSICS * [[2 + view], [2 + view], [1]] for view in range(8)]
        misc[take[:3]] = {
            "world2cam": np.array(fixed).tolist(),
            "intris_mat": np.array(lenses).tolist(),
            "image_size": [[2800, 2000]] * 9,
            "ioi_offset": first,
            "gender": "female",
        }
        hands = {
            side: [hand(rng, side, 0) for _ in range(3)] * (count // 3) for side in REST_WRISTS
        }
        heads = np.array([looking(rng) for _ in range(count)])
        places, hinges = [any_pose(rng, 0) for _ in range(count)], rng.uniform(0, 2, count)
        body, files = rng.normal(size=(count, 168)), written(hands, heads, places, hinges)
        files["smplx"] = dict(zip(BODY, np.hsplit(body, [3, 6, 69, 72, 75, 78, 123]), strict=True))
        labels |= {f"raw_seqs/{take}.{kind}.npy": npy(each) for kind, each in files.items()}
        for view, n in np.ndindex(9, count):
            camera = fixed[view - 1] if view else heads[n]
            turn, key = Rotation.from_matrix(camera[:3, :3]), f"{take}/{view}/{n + first}"
            rows[key] = {
                "intrinsics": lenses[view - 1] if view else INTRINSICS,
                "distortion": np.zeros(8) if view else DISTORTION,
                "camera_from_world": camera,
                "hand_side": ["left", "right"],
                "mano_pose_from_mean": [own[n].pose for own in hands.values()],
                "mano_betas": [own[0].betas for own in hands.values()],
                "mano_root": [(turn * own[n].turn).as_rotvec() for own in hands.values()],
                "camera_from_model": [
                    camera @ matrix(Rotation.identity(), own[n].joints[0] - REST_WRISTS[side])
                    for side, own in hands.items()
                ],
                "fitting_error": [3.5, 3.5],
                "smplx_pose": body[n, 3:],
                "smplx_translation": body[n, :3],
                "camera_from_object": [camera @ places[n]],
                "object_hinge": [hinges[n]],
                "object_name": "box",
                "action": take.split("_")[1],
            }
            if 10 <= n + first < count - 10:
                splits["p1" if view else "p2"][key] = split
        shown = [(view, n) for view in (0, 3) for n in range(10, count, 21) if split == "train"]
        for view, n in shown:
            archives.setdefault(f"images_zips/{take}.zip", {})[f"{view}/{n:05d}.jpg"] = image
            rows[f"{take}/{view}/{n}"]["rgb"] = pixels
    lists = json.dumps({**{split: [take] for take, (split, _) in TAKES.items()}, "test": []})
    archives |= {
        "raw_seqs.zip": labels,
        "splits_json.zip": {f"splits_json/protocol_{p}.json": lists.encode() for p in splits},
        "meta.zip": {
            "meta/misc.json": json.dumps(misc).encode(),
            "meta/object_vtemplates/box/mesh.obj": obj(mesh * 1000, [(0, 1, 2), (1, 3, 2)]),
            "meta/object_vtemplates/box/parts.json": json.dumps(PARTS).encode(),
        },
    }
    label, pickles = next(iter(labels)), tuple(path for path in labels if ".mano." in path)
    return Download("arctic", archives, rows, splits, label, "3/00010.jpg", {"box": mesh}, pickles)


def looking(rng):
    return matrix(Rotation.random(rng=rng), rng.normal((0, 0, 1), 0.03))


def written(hands, heads, places, hinges):
    mano = {
        side: {
            "rot": np.float32([each.turn.as_rotvec() for each in own]),
            "pose": np.float32([each.pose for each in own]),
            "trans": np.float32([each.joints[0] - REST_WRISTS[side] for each in own]),
            "shape": np.float32(own[0].betas),
            "fitting_err": [3.5] * len(own),
        }
        for side, own in hands.items()
    }
    places = np.array(places)
    turns = Rotation.from_matrix(places[:, :3, :3]).as_rotvec()
    return {
        "mano": mano,
        "object": np.float32(np.column_stack([hinges, turns, places[:, :3, 3] * 1000])),
        "egocam.dist": {
            "R_k_cam_np": heads[:, :3, :3],
            "T_k_cam_np": heads[:, :3, 3:],
            "intrinsics": INTRINSICS.tolist(),
            "dist8": np.array(DISTORTION),
        },
    }
