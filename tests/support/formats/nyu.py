"""NYU: three cameras, 36 points with y up, files numbered from 1, and depth in green and blue."""

import io

import numpy as np
from scipy.io import savemat

from support.formats import Download, encoded, hand, picture, pixels_of

INTRINSICS = np.array([[588.036865, 0, 320], [0, 587.075073, 240], [0, 0, 1]])
NAMES = [
    f"{finger}_KNU{knuckle}_{end}"
    for finger in ("F1", "F2", "F3", "F4", "TH")
    for knuckle in (3, 2, 1)
    for end in "AB"
] + [f"PALM_{number}" for number in range(1, 7)]


def points(joints):
    """Place the 36 points on a hand: six down each finger, the little one first, then the palm."""
    fingers = [
        joints[base + bone] * (1 - along) + joints[base + bone + 1] * along
        for base in (17, 13, 9, 5, 1)
        for bone in (2, 1, 0)
        for along in (0.9, 0.3)
    ]
    palm = [(17, 0.1), (1, 0.5), (9, 0.5), (17, 0.6), (9, 0.25), (9, 0)]
    return np.array(fingers + [joints[0] + (joints[n] - joints[0]) * along for n, along in palm])


def joint_data(uvd):
    """Write (3, frames, 36, 3) pixels and millimetres as the dataset's label file."""
    u, v, d = np.moveaxis(uvd, -1, 0)
    xyz = np.stack([(u - 320) * d / INTRINSICS[0, 0], (240 - v) * d / INTRINSICS[1, 1], d], -1)
    out = io.BytesIO()
    savemat(out, {"joint_names": np.array([NAMES], object), "joint_uvd": uvd, "joint_xyz": xyz})
    return out.getvalue()


def packed(depth):
    return encoded(np.dstack([0 * depth, depth >> 8, depth & 255]).astype(np.uint8))


def build(size=1):
    rng = np.random.default_rng(0)
    colour, depth = picture(rng, 640, 480), np.zeros((480, 640), np.uint16)
    depth[40:440, 100:540] = 740 + np.arange(440) // 8
    rendered = depth * (depth < 760)
    images = {
        "depth": packed(np.where(depth, depth, 2001)),
        "synthdepth": packed(rendered),
        "rgb": encoded(colour),
    }
    files, rows, splits = {}, {}, {"official": {}, "all_cameras": {}}
    for split, side, count in (("train", "trainval", size), ("test", "test", 2 * size)):
        xyz = np.array(
            [[points(hand(rng, depth=0.76).joints) for _ in range(count)] for _ in range(3)]
        )
        flat = pixels_of(INTRINSICS, xyz)
        uvd = np.concatenate([flat, xyz[..., 2:] * 1000], -1)
        files[f"dataset/{split}/joint_data.mat"] = joint_data(uvd)
        for view, index in np.ndindex(3, count):
            key = f"{split}/{view + 1}/{index + 1}"
            rows[key] = {
                "camera": str(view + 1),
                "frame": index + 1,
                "benchmark_index": index,
                "hand_side": ["right"],
                "intrinsics": INTRINSICS,
                "depth_scale": 0.001,
                "native_joints_3d": [xyz[view, index]],
                "native_joints_2d": [flat[view, index]],
            }
            splits["all_cameras"][key] = side
            if view == 0:
                splits["official"][key] = side
            if view == 0 or (split, view) == ("train", 1):
                rows[key] |= {"depth": depth, "rgb": colour, "rendered_depth": rendered}
                for kind, data in images.items():
                    files[f"dataset/{split}/{kind}_{view + 1}_{index + 1:07}.png"] = data
    return Download(
        "nyu",
        {"nyu_hand_dataset_v2.zip": files},
        rows,
        splits,
        label_file="dataset/test/joint_data.mat",
        image_file="dataset/test/depth_1_0000002.png",
    )
