"""3DPW: one or two people in world axes, seen by a moving camera that is not always aligned."""

import numpy as np
from scipy.spatial.transform import Rotation

from support.formats import (
    Download,
    any_pose,
    decoded,
    encoded,
    matrix,
    moved,
    pickled,
    picture,
    pixels_of,
)

GENDERS = {"fm": ["female", "male"], "m": ["male", "unknown"]}
SEQUENCES = (
    ("train", "train", "courtyard_arguing_00", "fm", (1920, 1080)),
    ("validation", "val", "outdoors_parcours_01", "m", (1080, 1920)),
    ("test", "test", "downtown_stairs_00", "m", (1080, 1920)),
)


def person(rng, cameras):
    """Return a person's labels in the camera, and as the pickle has them."""
    frames, worlds = len(cameras), np.linalg.inv(cameras)
    joints = rng.normal((0, 0, 4), 0.3, (frames, 24, 3))
    turn, pose = Rotation.random(frames, rng=rng), rng.normal(0, 0.2, (frames, 69))
    betas = rng.normal(size=300)
    in_world = np.array([moved(*each) for each in zip(worlds, joints, strict=True)])
    root = (Rotation.from_matrix(worlds[:, :3, :3]) * turn).as_rotvec()
    truth = {
        "native_joints_3d": joints,
        "smpl_pose": pose,
        "smpl_betas": np.tile(betas[:10], (frames, 1)),
        "smpl_root": turn.as_rotvec(),
        "camera_from_body": np.array([matrix(turn[n], joints[n, 0]) for n in range(frames)]),
    }
    found = rng.uniform(0.5, 1, (frames, 18, 3)) * (900, 900, 1)
    found[:, 16] = found[2] = np.nan
    truth |= {"detections_2d": found[..., :2], "detection_score": found[..., 2]}
    return truth, {
        "poses": np.hstack([root, pose]),
        "trans": in_world[:, 0] - (0, -0.22, 0.03),
        "betas": betas,
        "jointPositions": in_world.reshape(frames, 72),
        "poses2d": np.nan_to_num(found).transpose(0, 2, 1),
        "campose_valid": np.ones(frames),
    }


def build(size=1):
    rng = np.random.default_rng(0)
    labels, images, rows, sides = {}, {}, {}, {}
    for folder, side, name, genders, (width, height) in SEQUENCES:
        frames = 3 * size
        intrinsics = np.array([[1961.9, 0, width / 2], [0, 1969.2, height / 2], [0, 0, 1]])
        cameras = np.array([any_pose(rng) for _ in range(frames)])
        truths, people = zip(*(person(rng, cameras) for _ in genders), strict=True)
        people[-1]["campose_valid"][1] = 0
        for field, values in truths[-1].items():
            if not field.startswith("detection"):
                values[1] = np.nan
        labels[f"sequenceFiles/{folder}/{name}.pkl"] = pickled(
            {key: [each[key] for each in people] for key in people[0]}
            | {
                "sequence": name,
                "genders": list(genders),
                "cam_poses": cameras,
                "cam_intrinsics": intrinsics,
                "img_frame_ids": np.arange(frames) * 2,
                "texture_maps": [np.zeros((2, 2, 3)) for _ in genders],
            }
        )
        image = encoded(picture(rng, width, height), "JPEG")
        colour = decoded(image)
        for frame in range(frames):
            key = f"{name}/{frame}"
            row = {
                field: np.array([truths[0][field][frame], truths[-1][field][frame]])
                for field in truths[0]
            }
            for values in row.values():
                values[len(genders) :] = np.nan
            row["native_joints_2d"] = pixels_of(intrinsics, row["native_joints_3d"])
            rows[key] = row | {
                "frame": frame,
                "intrinsics": intrinsics,
                "smpl_gender": GENDERS[genders],
            }
            if frame != 1 or len(genders) > 1:
                sides[key] = side
            if frame % 3 == 0:
                images[f"imageFiles/{name}/image_{frame:05}.jpg"] = image
                rows[key] |= {"rgb": colour, "camera_from_world": cameras[frame]}
    return Download(
        "3dpw",
        {"sequenceFiles.zip": labels, "imageFiles.zip": images},
        rows,
        {"official": sides},
        label_file="sequenceFiles/test/downtown_stairs_00.pkl",
        image_file="imageFiles/courtyard_arguing_00/image_00000.jpg",
        pickles=tuple(labels),
    )
