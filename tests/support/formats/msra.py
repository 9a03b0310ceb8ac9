"""MSRA: y up and z towards the viewer, the thumb last, and depth as a box of floats."""

import numpy as np

from support.formats import Download, encoded, hand, pixels_of

ROOT = "cvpr15_MSRAHandGestureDB"
INTRINSICS = np.array([[241.42, 0, 160], [0, 241.42, 120], [0, 0, 1]])
THUMB_LAST = [0, *range(5, 21), *range(1, 5)]
STEPS_PER_MM = 32


def depth_file(depth, left=40, top=10, right=290, bottom=232):
    header = np.array([320, 240, left, top, right, bottom], "<i4")
    return header.tobytes() + depth[top:bottom, left:right].astype("<f4").tobytes()


def joint_file(hands):
    stored = (np.array(hands)[:, THUMB_LAST] * (1000, -1000, -1000)).reshape(-1, 63)
    lines = [" ".join(f"{value:.6g}" for value in row) for row in stored]
    return "\n".join([str(len(lines)), *lines, ""]).encode()


def build(size=1):
    rng = np.random.default_rng(0)
    depth = np.zeros((240, 320))
    depth[10:232, 40:290] = 380 + np.add.outer(np.arange(222) / 8, np.arange(250) / 16)
    depth[20:30, 50:70] = 0
    frame_file, preview = depth_file(depth), encoded(np.zeros((240, 320), np.uint8), "JPEG")
    pixels = {"depth": depth * STEPS_PER_MM, "hand_mask": (depth > 0) * 255}
    files, rows = {}, {}
    for subject, gesture, count in (("P0", "1", 2), ("P0", "IP", 1), ("P3", "TIP", 3)):
        folder = f"{ROOT}/{subject}/{gesture}"
        hands = [hand(rng, depth=0.4).joints for _ in range(count * size)]
        files[f"{folder}/joint.txt"] = joint_file(hands)
        for frame, joints in enumerate(hands):
            row = rows[f"{subject}/{gesture}/{frame}"] = {
                "subject": subject,
                "sequence": f"{subject}/{gesture}",
                "action": gesture,
                "frame": frame,
                "intrinsics": INTRINSICS,
                "depth_scale": 0.001 / STEPS_PER_MM,
                "hand_side": ["right"],
                "joints_3d": [joints],
                "joints_2d": [pixels_of(INTRINSICS, joints)],
            }
            if (gesture, frame) != ("TIP", 1):
                files[f"{folder}/{frame:06}_depth.bin"] = frame_file
                files[f"{folder}/{frame:06}_depth.jpg"] = preview
                row |= pixels
    return Download(
        "msra",
        {f"{ROOT}.zip": files},
        rows,
        {
            f"p{held}": {key: "test" if key.startswith(f"P{held}") else "trainval" for key in rows}
            for held in (0, 2, 3)
        },
        label_file=f"{ROOT}/P0/1/joint.txt",
        image_file=f"{ROOT}/P3/TIP/000002_depth.bin",
    )
