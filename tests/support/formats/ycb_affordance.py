"""YCB-Affordance: its repository's grasps and tables, its scene grasps, and YCB-Video."""

import io

import numpy as np
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from support.formats import Download, any_pose, encoded, hand, npy, obj, pickled, picture

REST_WRIST = np.array([0.09567, 0.00638, 0.00619])
RANKS = {"003_cracker_box": 1, "025_mug": 21, "063-a_marbles": 51}
# Place of the first frame among all, intrinsics, and the split of frames that are not keyframes.
VIDEOS = {
    "0000": (0, [[1066.778, 0, 312.9869], [0, 1067.487, 241.3109], [0, 0, 1]], "train"),
    "0048": (87_415, [[1066.778, 0, 312.9869], [0, 1067.487, 241.3109], [0, 0, 1]], "val"),
    "0060": (108_153, [[1077.836, 0, 323.7872], [0, 1078.189, 279.6921], [0, 0, 1]], "train"),
}
SCORES = {"epsilon": -1.0, "volume": 0.125, "quality": np.float64(0.5)}


def build(size=1):
    rng = np.random.default_rng(5)
    meshes = {name: rng.normal(0, 0.05, (4, 3)) for name in RANKS}
    tables, rows = designed(rng)
    rgb, offsets = picture(rng, 640, 480), rng.normal(0, 0.05, (21, 3))
    names, planes = np.full(108_153 + 2 * size, b"1/0091/000001", "S40"), np.zeros((133_936, 4))
    image, scenes, afforded, splits = encoded(rgb), {}, {}, {}
    for video, (first, intrinsics, split) in VIDEOS.items():
        for n in range(2 * size):
            key, place, stem = f"{video}/{n + 1}", first + n, f"data/{video}/{n + 1:06d}"
            names[place], planes[place] = f"/ycb/{stem}-color.png\n", rng.normal(size=4)
            meta, grasps, rows[key] = scene(rng, offsets, counts=(0, 3) if n % 2 else (2, 1))
            scenes[f"YCB_Video_Dataset/{stem}-meta.mat"] = meta
            for kind, values in grasps.items():
                afforded[f"YCB_Affordance_grasps/mano_{kind}_{place}.npy"] = npy(values)
            rows[key] |= {"intrinsics": intrinsics, "benchmark_index": place}
            rows[key] |= {"table_normal": planes[place, :3], "table_offset": planes[place, 3]}
            if n % 2 == 0:
                scenes[f"YCB_Video_Dataset/{stem}-color.png"], rows[key]["rgb"] = image, rgb
            splits[key] = "test" if key == "0048/1" else split
    scenes["YCB_Video_Dataset/image_sets/keyframe.txt"] = b"0048/000001\n"
    for name, values in ("imgnames", names), ("offsets", offsets), ("plane_equations", planes):
        tables[f"data/{name}.npy"] = npy(values)
    archives = {
        "": tables,
        "models.zip": {
            f"models/{name}/google_16k/textured.obj": obj(vertices, [(0, 1, 2), (1, 3, 2)])
            for name, vertices in meshes.items()
        },
        "YCB_Affordance_grasps.zip": afforded,
        "YCB_Video_Dataset.zip": scenes,
    }
    files = next(iter(afforded)), "YCB_Video_Dataset/data/0048/000001-color.png"
    pickles = next(iter(tables)), next(iter(afforded))
    return Download("ycb-affordance", archives, rows, {"official": splits}, *files, meshes, pickles)


def designed(rng):
    files, rows = {}, {}
    for (name, rank), number in zip(RANKS.items(), (0, -2, 11), strict=True):
        held = hand(rng, depth=0)
        grasp = {
            "body": f"/home/author/{name}/google_16k/nontextured_transformed.wrl",
            "mano_pose": [*held.turn.as_rotvec(), *held.pose],
            "pca_poses": rng.normal(size=(1, 45)),
            "mano_trans": [(held.joints[0] - REST_WRIST).tolist()],
            "taxonomy": 33,
        }
        files[f"data/grasps/obj_{rank}_grasp_{number}.pickle"] = pickled(grasp | SCORES, 0)
        rows[f"grasps/{name}/{number}"] = {
            **{f"grasp_{score}": value for score, value in SCORES.items()},
            "grasp_id": 33,
            "object_name": name,
            "hand_side": ["right"],
            "mano_pose": [held.pose],
            "camera_from_hand": [held.placement],
            "camera_from_object": [np.eye(4), np.full((4, 4), np.nan)],
        }
    return files, rows


def scene(rng, offsets, counts):
    """Give a frame of the mug and the box, with so many grasps of each."""
    classes, places = np.uint8([[14], [2]]), np.array([any_pose(rng, 1) for _ in counts])
    poses = places[:, :3].copy()
    poses[..., 3] += (poses[..., :3] @ offsets[classes[:, 0] - 1, :, None])[..., 0]
    savemat(meta := io.BytesIO(), {"cls_indexes": classes, "poses": poses.transpose(1, 2, 0)})
    wrists, weights = np.array([any_pose(rng, 1) for _ in range(3)]), rng.normal(size=(3, 45))
    columns = {
        "representation": np.c_[Rotation.from_matrix(wrists[:, :3, :3]).as_rotvec(), weights],
        "translation": wrists[:, :3, 3] - REST_WRIST,
        "taxonomy": [1, 33, 7],
    }
    grasps = {
        kind: np.array([list(values[: counts[0]]), list(values[counts[0] :])], object)
        for kind, values in columns.items()
    }
    truth = {
        "object_name": None,
        "object_ids": [21, 1],
        "hand_side": ["none"],
        "camera_from_object": places,
        "camera_from_grasp": wrists,
        "afforded_pca": weights,
        "afforded_grasp_id": columns["taxonomy"],
        "afforded_object": np.repeat([0, 1], counts),
    }
    return meta.getvalue(), grasps, truth
