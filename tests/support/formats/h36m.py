"""Human3.6M: 32 joints in millimetres in CDF files, distorted pixels, and videos that end early."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from cdflib.cdfwrite import CDF

from support.formats import Download, any_pose, moved

# Height, then fx, fy, cx, cy, then OpenCV's k1, k2, p1, p2, k3.
CAMERAS = {
    "55011271": (
        1000,
        (1149.67569987, 1147.59161667, 508.84862165, 508.06491709),
        (-0.19421363, 0.24040854, -0.00274089, -0.00161903, 0.00681998),
    ),
    "60457274": (
        1002,
        (1145.51133842, 1144.77392808, 514.96819732, 501.88201854),
        (-0.19838409, 0.21832368, -0.00181336, -0.00058721, -0.00894781),
    ),
}
STILL = np.zeros(3)


def cdf(poses):
    """Write (frames, joints, axes) as one record of frames x numbers."""
    table = np.reshape(poses, (1, len(poses), -1))
    spec = {"Variable": "Pose", "Data_Type": CDF.CDF_DOUBLE, "Num_Elements": 1, "Rec_Vary": True}
    with tempfile.TemporaryDirectory() as folder:
        with CDF(Path(folder, "pose.cdf"), {"Majority": "row_major"}) as out:
            out.write_var(spec | {"Dim_Sizes": table.shape[1:], "Compress": 0}, var_data=table)
        return Path(folder, "pose.cdf").read_bytes()


def colour(frame, height):
    """Each frame's colour tells its number."""
    return np.broadcast_to(np.uint8([30 + 20 * (frame % 10), 120, 40]), (height, 1000, 3))


def mp4(frames, height):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        out = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 50, (1000, height))
        for frame in range(frames):
            out.write(cv2.cvtColor(colour(frame, height).copy(), cv2.COLOR_RGB2BGR))
        out.release()
        return path.read_bytes()


def build(size=1):
    rng = np.random.default_rng(0)
    archives, rows, splits = {}, {}, {"protocol1": {}, "protocol2": {}, "all_frames": {}}
    for subject, take, action, filmed in (
        ("S1", "TakingPhoto 1", "Photo", {"55011271": 0}),
        ("S1", "_ALL", None, {"55011271": 0}),
        ("S9", "WalkDog", "WalkDog", {"55011271": 0, "60457274": 2 * size}),
    ):
        world = rng.normal(0, 0.4, (6 * size, 32, 3))
        tables = {f"D3_Positions/{take}": world * 1000}
        for camera, count in filmed.items():
            height, (fx, fy, cx, cy), lens = CAMERAS[camera]
            intrinsics, pose = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), any_pose(rng, 5)
            joints, name = moved(pose, world), f"{take}.{camera}"
            flat = cv2.projectPoints(joints.reshape(-1, 3), STILL, STILL, intrinsics, lens)[0]
            flat = flat.reshape(-1, 32, 2)
            tables[f"D3_Positions_mono/{name}"] = joints * 1000
            tables[f"D3_Positions_mono_universal/{name}"] = joints * 1100
            tables[f"D2_Positions/{name}"] = flat
            if count:
                video = {f"{subject}/Videos/{name}.mp4": mp4(count, height)}
                archives[f"Videos_{subject}.tgz"] = video
            for frame in range(len(joints)) if action else ():
                key = f"{subject}/{take}/{camera}/{frame}"
                rows[key] = {
                    "subject": subject,
                    "action": action,
                    "camera": camera,
                    "frame": frame,
                    "intrinsics": intrinsics,
                    "distortion": [*lens, 0, 0, 0],
                    "camera_from_world": pose,
                    "native_joints_3d": [joints[frame]],
                    "native_joints_2d": [flat[frame]],
                } | ({"rgb": colour(frame, height)} if frame < count else {})
                side = splits["all_frames"][key] = "trainval" if subject == "S1" else "test"
                if frame % 5 == 0:
                    splits["protocol1"][key] = side
                    if side != "test" or camera == "60457274":
                        splits["protocol2"][key] = side
        for path, poses in tables.items():
            files = archives.setdefault(f"Poses_{path.partition('/')[0]}_{subject}.tgz", {})
            files[f"{subject}/MyPoseFeatures/{path}.cdf"] = cdf(poses)
    return Download(
        "h36m",
        archives,
        rows,
        splits,
        label_file="S1/MyPoseFeatures/D3_Positions_mono/TakingPhoto 1.55011271.cdf",
        image_file="S9/Videos/WalkDog.60457274.mp4",
        lossy=("rgb",),
    )
