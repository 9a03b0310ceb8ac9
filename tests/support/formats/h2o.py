"""H2O: a tar for each subject, with a text file for each label of each frame."""

from collections import defaultdict

import numpy as np

from support.formats import Download, any_pose, encoded, hand, moved, obj, picture, pixels_of

LENS = (636.6593017578125, 636.251953125, 635.283881879317, 366.8740353496978)
INTRINSICS = np.array([[LENS[0], 0, LENS[2]], [0, LENS[1], LENS[3]], [0, 0, 1]])
REST_WRISTS = (-0.0957, 0.0064, 0.0062), (0.0957, 0.0064, 0.0062)
# Split, cameras, object's id and name, and the ids of the action and its verb.
TAKES = {
    "subject1/h1/0": ("train", ("cam0", "cam4"), 4, "spray", 32, 8),
    "subject3/k1/10": ("train", ("cam4",), 5, "milk", 23, 5),
    "subject3/k2/1": ("val", ("cam4",), 5, "milk", 5, 1),
    "subject4/o2/7": ("test", ("cam4",), 4, "spray", 35, 10),
}
ACTIONS = {32: "apply spray", 23: "pour milk", 5: "grab milk", 35: "spray spray"}
HEADER = "id path action_label start_act end_act start_frame end_frame\n"
MESH_FILES = {"spray": "object/spray/lotion_spray.obj", "milk": "object/milk/milk.obj"}


def line(*parts):
    return " ".join(map(repr, np.concatenate([np.ravel(p) for p in parts]).tolist())).encode()


def build(size=1):
    rng = np.random.default_rng(2)
    rgb = picture(rng, 1280, 720)
    depth = rgb[..., 0].astype(np.uint16) * 5
    images = {"rgb": encoded(rgb), "depth": encoded(depth)}
    meshes = {name: rng.normal(0, 0.05, (4, 3)) for name in MESH_FILES}
    models = {path: obj(meshes[name], [(0, 1, 2), (1, 3, 2)]) for name, path in MESH_FILES.items()}
    archives, rows, lists = {"object.zip": models}, {}, defaultdict(str)
    splits = {"official": {}, "pose": {}, "action": {}}
    hands = [[hand(rng, side) for side in ("left", "right")] for _ in range(3)]
    for take, (split, cameras, number, name, action, verb) in TAKES.items():
        files = archives.setdefault(f"{take[:8]}_v1_1.tar.gz", {})
        for camera in cameras:
            files[f"{take}/{camera}/cam_intrinsics.txt"] = line(LENS, 1280, 720)
            for frame in range(3 * size):
                key, is_idle = f"{take}/{camera}/{frame}", frame % 3 == 2
                texts, rows[key] = labelled(rng, hands[frame % 3], number, is_idle)
                texts["verb_label"] = b"0" if is_idle else b"%d" % verb
                if camera == "cam4":
                    texts["action_label"] = b"0" if is_idle else b"%d" % action
                for kind, text in texts.items():
                    files[f"{take}/{camera}/{kind}/{frame:06d}.txt"] = text + b" \n"
                if frame % 3 == 0 and take.startswith("subject1"):
                    files |= {f"{take}/{camera}/{k}/{frame:06d}.png": v for k, v in images.items()}
                    rows[key] |= {"rgb": rgb, "depth": depth, "depth_scale": 0.001}
                rows[key]["verb"] = "background" if is_idle else ACTIONS[action].split()[0]
                rows[key]["object_name"] = None if is_idle else name
                splits["official"][key] = split
                if camera == "cam4" and not is_idle:
                    clip = f"{frame // 3 + 1} {take}{'' if split == 'test' else f' {action}'}"
                    lists[f"pose_{split}"] += f"{take}/cam4/rgb/{frame:06d}.png\n"
                    if frame % 3 == 0:
                        lists[f"action_{split}"] += f"{clip} {frame} {frame + 1} 0 {3 * size - 1}\n"
                    rows[key] |= {"action": ACTIONS[action], "action_id": action}
                    rows[key]["action_clip"] = frame // 3 + 1
                    splits["pose"][key] = splits["action"][key] = split
    archives["label_split.zip"] = {
        f"label_split/{name}.txt": (HEADER * name.startswith("action") + text).encode()
        for name, text in lists.items()
    }
    label, image = "subject1/h1/0/cam4/hand_pose/000001.txt", "subject1/h1/0/cam4/rgb/000000.png"
    return Download("h2o", archives, rows, splits, label, image, meshes)


def labelled(rng, hands, number, is_idle):
    """Give one frame's files and truth. An idle one has no left hand and no object."""
    world, placed, corners = any_pose(rng), any_pose(rng), rng.normal(0, 0.05, (21, 3))
    flags = (not is_idle, True)
    fits = [
        (flag, each.joints[0] - rest, each.turn.as_rotvec(), each.pose, each.betas)
        for flag, each, rest in zip(flags, hands, REST_WRISTS, strict=True)
    ]
    texts = {
        "cam_pose": line(np.linalg.inv(world)),
        "hand_pose": line(flags[0], hands[0].joints, flags[1], hands[1].joints),
        "hand_pose_mano": line(*fits[0], *fits[1]),
        "obj_pose_rt": line(0 if is_idle else number, placed),
        "obj_pose": line(0 if is_idle else number, moved(placed, corners)),
    }
    both = {
        "joints_3d": [each.joints for each in hands],
        "joints_2d": [pixels_of(INTRINSICS, each.joints) for each in hands],
        "mano_pose": [each.pose for each in hands],
        "mano_translation": [fit[1] for fit in fits],
        "mano_betas": [each.betas for each in hands],
        "mano_root": [each.turn.as_rotvec() for each in hands],
        "camera_from_hand": [each.placement for each in hands],
    }
    gone = np.nan if is_idle else 0
    return texts, {
        **{name: [left + gone, right] for name, (left, right) in both.items()},
        "hand_side": ["left", "right"],
        "intrinsics": INTRINSICS,
        "camera_from_world": world,
        "camera_from_object": [placed + gone],
        "object_box": [moved(placed, corners) + gone],
    }
