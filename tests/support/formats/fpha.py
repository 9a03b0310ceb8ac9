"""FPHA: text tables in millimetres, in the depth camera, with the knuckles listed first."""

import numpy as np

from support import formats as f

COLOUR_K = np.array([[1395.749023, 0, 935.732544], [0, 1395.749268, 540.681030], [0, 0, 1]])
DEPTH_K = np.array([[475.065948, 0, 315.944855], [0, 475.065857, 245.287079], [0, 0, 1]])
COLOUR_FROM_DEPTH = np.array(
    [
        [0.999988496304, -0.00468848412856, 0.000982563360594, 0.0257],
        [0.00469115935266, 0.999985218048, -0.00273845880292, 0.00122],
        [-0.000969709653873, 0.00274303671904, 0.99999576807, 0.003902],
        [0, 0, 0, 1],
    ]
)
STORED = [0, 1, 5, 9, 13, 17, 2, 3, 4, 6, 7, 8, 10, 11, 12, 14, 15, 16, 18, 19, 20]
# The action's label, the object if it has poses, and the side of the action and subject protocols.
TAKES = {
    "Subject_1/put_salt/1": (15, "salt", "test", "trainval"),
    "Subject_2/open_juice_bottle/2": (0, "juice_bottle", "trainval", "test"),
    "Subject_4/high_five/1": (44, None, "trainval", "trainval"),
}


def build(size=1):
    rng = np.random.default_rng(0)
    colour = f.encoded(f.picture(rng, 1920, 1080), "JPEG")
    depth = f.picture(rng, 640, 480)[..., 0].astype(np.uint16) * 4
    depth_png, rgb = f.encoded(depth), f.decoded(colour)
    meshes = {name: rng.normal(0, 0.04, (4, 3)) for name in ("salt", "juice_bottle")}
    files, rows, splits = {}, {}, {"action": {}, "subjects": {}}
    lists = {"trainval": [], "test": []}
    for take, (label, thing, *sides) in TAKES.items():
        skeletons, poses = [], []
        lists[sides[0]].append(f"{take} {label}\n")
        for frame in range(3 * size):
            joints, placed = f.hand(rng).joints, f.any_pose(rng)
            in_mm = placed.copy()
            in_mm[:3, 3] *= 1000
            skeletons.append(line(frame, 1000 * joints[STORED]))
            poses.append(line(frame, in_mm.T))
            views = ("color", COLOUR_K, COLOUR_FROM_DEPTH), ("depth", DEPTH_K, np.eye(4))
            for camera, intrinsics, pose in views:
                key = f"{take}/{camera}/{frame}"
                rows[key] = {
                    "action": take.split("/")[1],
                    "action_id": label,
                    "object_name": thing,
                    "camera_from_world": pose,
                    "intrinsics": intrinsics,
                    "hand_side": ["right"],
                    "joints_3d": [f.moved(pose, joints)],
                    "joints_2d": [f.pixels_of(intrinsics, f.moved(pose, joints))],
                    "camera_from_object": [pose @ placed * (1 if thing else np.nan)],
                }
                for protocol, side in zip(splits.values(), sides, strict=True):
                    protocol[key] = side
            if frame % 3 == 1 and thing:
                files[f"Video_files/{take}/color/color_{frame:04}.jpeg"] = colour
                files[f"Video_files/{take}/depth/depth_{frame:04}.png"] = depth_png
                rows[f"{take}/color/{frame}"]["rgb"] = rgb
                rows[f"{take}/depth/{frame}"]["depth"] = depth
        files[f"Hand_pose_annotation_v1/{take}/skeleton.txt"] = b"".join(skeletons)
        files[f"action_sequences_normalized/{take}/skeleton.txt"] = line(0, np.zeros(63))
        if thing:
            files[f"Object_6D_pose_annotation_v1_1/{take}/object_pose.txt"] = b"".join(poses)
    files["Hand_pose_annotation_v1/Subject_2/close_milk/4/skeleton.txt"] = b""
    files["data_split_action_recognition.txt"] = "".join(
        ["Training 2\n", *lists["trainval"], "Test 1\n", *lists["test"]]
    ).encode()
    models = {
        f"Object_models/{name}_model/{name}_model.ply": ply(meshes[thing])
        for name, thing in (("salt", "salt"), ("juice", "juice_bottle"))
    }
    return f.Download(
        "fpha",
        {"": files, "Object_models.zip": models},
        rows,
        splits,
        label_file="Hand_pose_annotation_v1/Subject_1/put_salt/1/skeleton.txt",
        image_file="Video_files/Subject_1/put_salt/1/depth/depth_0001.png",
        meshes=meshes,
    )


def line(frame, values):
    return f"{frame:04} {' '.join(f'{value:.7f}' for value in values.flat)} \n".encode()


def ply(vertices):
    lines = [
        "ply\nformat ascii 1.0\ncomment TextureFile texture.jpg\nelement vertex 4",
        "property float x\nproperty float y\nproperty float z\nelement face 2",
        "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header",
        *(" ".join(map(str, vertex)) for vertex in vertices.tolist()),
        "3 0 1 2 6 0 0 1 0 1 1\n3 0 2 3 6 0 0 1 1 0 1\n",
    ]
    return "\n".join(lines).encode()
