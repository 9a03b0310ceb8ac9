"""RHD: two hands in every frame, each finger tip first, and depth in two colour channels."""

import io
from functools import partial

import numpy as np
from scipy.io import savemat

from support.formats import Download, encoded, hand, pickled, picture, pixels_of

ROOT = "RHD_published_v2"
TIP_FIRST = [0, *(base + step for base in range(1, 21, 4) for step in (3, 2, 1, 0))]


def mat(annotations):
    out = io.BytesIO()
    savemat(out, {f"frame{frame}": annotations[frame] for frame in reversed(annotations)})
    return out.getvalue()


def images(rng):
    """Return a frame's files, and the pixels that they stand for."""
    colour = picture(rng, 320, 320)
    steps = colour[..., 0].astype(np.uint16) * 256 + colour[..., 1]
    packed = np.dstack([steps >> 8, steps & 255, np.zeros_like(steps)]).astype(np.uint8)
    classes = np.tile(np.arange(320, dtype=np.uint8) % 34, (320, 1))
    files = {"color": encoded(colour), "depth": encoded(packed), "mask": encoded(classes)}
    return files, {
        "rgb": colour,
        "depth": steps,
        "segmentation": classes,
        "hand_mask": (classes > 1) * 255,
    }


def build(size=1, form="mat"):
    rng = np.random.default_rng(0)
    pictures, pixels = images(rng)
    files, rows, sides = {f"{ROOT}/README": b"RENDERED HAND POSE DATASET"}, {}, {}
    for split, side, count in (("training", "trainval", 3), ("evaluation", "test", 2)):
        annotations = {}
        for frame in range(count * size):
            focal = rng.uniform(260, 310)
            camera = np.float32([[focal, 0, 160], [0, focal, 160], [0, 0, 1]])
            # The left hand of frame 1 is behind the camera.
            left = hand(rng, "left", -0.5 if frame == 1 else 0.5)
            joints = np.array([left.joints, hand(rng).joints])
            flat, ahead = pixels_of(camera, joints), joints[..., 2] > 0
            seen = ahead & (rng.random((2, 21)) < 0.8)
            annotations[frame] = {
                "xyz": np.float32(joints[:, TIP_FIRST].reshape(42, 3)),
                "uv_vis": np.float32(np.dstack([flat, seen])[:, TIP_FIRST].reshape(42, 3)),
                "K": camera,
            }
            files |= {f"{ROOT}/{split}/{n}/{frame:05}.png": data for n, data in pictures.items()}
            key = f"{split}/{frame}"
            sides[key] = side
            rows[key] = pixels | {
                "benchmark_index": frame,
                "intrinsics": camera,
                "depth_scale": 5 / 65535,
                "hand_side": ["left", "right"],
                "joints_3d": joints,
                "joints_2d": flat,
                "joint_flagged": seen,
            }
        labels = f"{ROOT}/{split}/anno_{split}.{form}"
        files[labels] = (mat if form == "mat" else pickled)(annotations)
    return Download(
        "rhd",
        {"RHD_v1-1.zip": files},
        rows,
        {"official": sides},
        label_file=labels,
        image_file=f"{ROOT}/training/depth/00001.png",
        pickles=(labels,) if form == "pickle" else (),
    )


BUILDS = {"rhd": build, "rhd-pickle": partial(build, form="pickle")}
