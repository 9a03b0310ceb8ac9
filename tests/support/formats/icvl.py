"""ICVL: 16 joints as pixels and millimetres, rotated copies, and 32001 for the background."""

import numpy as np

from support.formats import Download, encoded, hand, pixels_of

INTRINSICS = np.array([[240.99, 0, 160], [0, 240.96, 120], [0, 0, 1]])
BELOW_THE_TIPS = [base + step for base in range(1, 21, 4) for step in range(3)]


def line(path, joints, ending):
    stored = np.column_stack([pixels_of(INTRINSICS, joints), joints[:, 2] * 1000])
    return " ".join([path, *(f"{value:.3f}" for value in stored.flat), ending]).encode()


def build(size=1):
    rng = np.random.default_rng(0)
    depth = np.zeros((240, 320), np.uint16)
    depth[10:230, 40:290] = 380 + np.arange(250) // 8
    image = encoded(np.where(depth, depth, 32001).astype(np.uint16))
    archives, rows, sides = {"Training": {}, "Testing": {}}, {}, {}
    for part, labels, sequence, step in (
        ("Training", "labels", "201403121135", 2),
        ("Training", "labels", "201406191044", 1),
        ("Testing", "test_seq_1", "test_seq_1", 1),
        ("Testing", "test_seq_2", "test_seq_2", 1),
    ):
        files, lines = archives[part], []
        for frame in range(0, 2 * size * step, step):
            full = hand(rng, "left", 0.4).joints
            joints = np.array([full[[0, 9]].mean(0), *full[BELOW_THE_TIPS]])
            path, key = f"{sequence}/image_{frame:04}.png", f"{sequence}/{frame}"
            lines.append(line(path, joints, "\r\r\n" if part == "Testing" else "\n"))
            sides[key] = "test" if part == "Testing" else "trainval"
            rows[key] = {
                "sequence": sequence,
                "frame": frame,
                "hand_side": ["left"],
                "intrinsics": INTRINSICS,
                "depth_scale": 0.001,
                "native_joints_3d": [joints],
                "native_joints_2d": [pixels_of(INTRINSICS, joints)],
            }
            if part == "Testing":
                rows[key]["benchmark_index"] = frame + 702 * (sequence == "test_seq_2")
            if key != "201406191044/1":
                files[f"{part}/Depth/{path}"] = image
                rows[key]["depth"] = depth
            if part == "Training":
                lines.append(line(f"-112-5/{path}", joints * (-1, -1, 1), "\n"))
                files[f"{part}/Depth/-112-5/{path}"] = image
        if sequence == "201403121135":
            lines += [line(name, -joints, "\n") for name in (path, f"{sequence}/image_-001.png")]
        files[f"{part}/{labels}.txt"] = files.get(f"{part}/{labels}.txt", b"") + b"".join(lines)
    # Half of a file must not end with a whole line.
    archives["Testing"]["Testing/test_seq_2.txt"] += b"\r\n" * 20
    return Download(
        "icvl",
        {f"{part}.tar.gz": files for part, files in archives.items()},
        rows,
        {"official": sides},
        label_file="Testing/test_seq_2.txt",
        image_file="Training/Depth/201403121135/image_0002.png",
    )
