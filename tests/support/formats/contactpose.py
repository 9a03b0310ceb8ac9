"""ContactPose: zips within zips, cameras that lie on their sides, and colour as PNGs or a video."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import trimesh
from numpy.linalg import inv
from scipy.spatial.transform import Rotation

from support.formats import Download, any_pose, encoded, hand, matrix, moved, picture, pixels_of

FX, FY, CX, CY = 520.6, 521.3, 477.2, 275.5
LENS = {"fx": FX, "fy": FY, "cx": CX, "cy": CY, "skew": 0.0, "width": 960, "height": 540}
# The turn in degrees from the sensor to the stored image, and that image's fx, fy, cx and cy.
CAMERAS = {
    "kinect2_left": (90, FY, FX, 540 - CY, CX),
    "kinect2_middle": (180, FX, FY, 960 - CX, 540 - CY),
    "kinect2_right": (-90, FY, FX, CY, 960 - CX),
}
REST_WRISTS = (-0.0957, 0.0064, 0.0062), (0.0957, 0.0064, 0.0062)
HEAT = np.uint8([0, 20, 120, 220])


def build(size=1):
    rng = np.random.default_rng(4)
    archives, rows, meshes = {"grasps.zip": {}, "3Dmodels.zip": {}}, {}, {}
    splits = {"objects": {}, "participants": {}}
    for person, intent, name in (28, "use", "mug"), (5, "handoff", "light_bulb"):
        session = f"full{person}_{intent}"
        files, own = grasp(rng, 2 * size, person, intent, name)
        archives["grasps.zip"][f"{session}/{name}.zip"] = zipped(files)
        scan, model = meshes[f"{session}/{name}"], meshes[name] = rng.normal(0, 0.05, (2, 4, 3))
        archives[f"{session}.zip"] = {f"{session}/{name}/{name}.ply": ply(scan, HEAT)}
        archives["3Dmodels.zip"][f"{name}.ply"] = ply(model * 1000)
        rows |= own
        for protocol, is_test in ("objects", name == "mug"), ("participants", person == 5):
            splits[protocol] |= dict.fromkeys(own, "test" if is_test else "trainval")
    rgb = picture(rng, 540, 960)
    depth = rgb[..., 0].astype(np.uint16) * 5
    images, stills = {"color": encoded(rgb), "depth": encoded(depth)}, {}
    for frame in range(2 * size):
        stills |= {
            f"images_full/kinect2_left/{k}/frame{frame:03d}.png": v for k, v in images.items()
        }
        rows[f"full28_use/mug/kinect2_left/{frame}"] |= {"rgb": rgb, "depth": depth}
    archives["full28_use/mug_images.zip"] = {"kinect2_left.zip": zipped(stills)}
    shots = [picture(rng, 960, 540) for _ in range(2)] * size
    archives["full5_handoff/light_bulb_images.zip"] = {"kinect2_middle.mp4": filmed(shots)}
    for frame, shot in enumerate(shots):
        rows[f"full5_handoff/light_bulb/kinect2_middle/{frame}"]["rgb"] = shot
    label, image = "full28_use/mug.zip", "kinect2_middle.mp4"
    return Download("contactpose", archives, rows, splits, label, image, meshes, lossy=("rgb",))


def grasp(rng, count, person, intent, name):
    """Give a grasp's files and rows. A hand-over adds a moving left hand, and lacks a camera."""
    is_double = intent == "handoff"
    hands, weights = [hand(rng, side, 0) for side in ("left", "right")], rng.normal(size=(2, 15))
    gone, models = np.array([[0 if is_double else np.nan], [0]]), np.array([any_pose(rng)] * 2)
    notes = {"cameras": {}, "hands": [], "frames": []}
    fits, worlds, rows = [], {}, {}
    for slot, (each, valid) in enumerate(zip(hands, (is_double, True), strict=True)):
        models[slot, :3, 3] = each.joints[0] - models[slot, :3, :3] @ REST_WRISTS[slot]
        root = Rotation.from_matrix(models[slot, :3, :3]).inv() * each.turn
        fit = {"pose": np.r_[root.as_rotvec(), weights[slot]] * valid, "betas": each.betas * valid}
        fits.append(fit | {"valid": valid, "mTc": pose(inv(models[slot]) if valid else np.eye(4))})
        moving = valid and slot == 0
        notes["hands"].append({"valid": valid, "moving": moving, "joints": each.joints * valid})
    for camera, (degrees, *_) in CAMERAS.items():
        world, upright = any_pose(rng, 0.8), matrix(Rotation.from_euler("z", degrees, True), 0)
        valid = camera != "kinect2_right" or not is_double
        notes["cameras"][camera] = {"valid": valid, "K": LENS, "wTc": pose(inv(world) @ upright)}
        worlds |= {camera: world} if valid else {}
    for n in range(count):
        placed, slips = any_pose(rng, 0), np.array([any_pose(rng, 0), np.eye(4)])
        frame = {"oTw": pose(inv(placed)), "time": {}, "object_pose_optimized": n % 2 > 0}
        notes["frames"].append(frame)
        if is_double:
            frame["hTo"] = [pose(inv(slips[0])), pose(any_pose(rng))]
        for lag, (camera, world) in enumerate(worlds.items()):
            frame["time"][camera] = {"sec": 1565633795 + n, "nsec": 125_000_000 * lag}
            (_, fx, fy, cx, cy), seen = CAMERAS[camera], world @ placed @ slips
            joints = np.array([moved(seen[i], hands[i].joints) for i in (0, 1)]) + gone[..., None]
            turns = [Rotation.from_matrix(seen[i, :3, :3]) * hands[i].turn for i in (0, 1)]
            rows[f"full{person}_{intent}/{name}/{camera}/{n}"] = {
                "intent": intent,
                "object_name": name,
                "timestamp": 1565633795 + n + lag / 8,
                "pose_optimised": n % 2 > 0,
                "camera_from_world": world,
                "camera_from_object": [world @ placed],
                "joints_3d": joints,
                "joints_2d": pixels_of([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], joints),
                "mano_pca": weights + gone,
                "mano_betas": [each.betas for each in hands] + gone,
                "mano_root": [turn.as_rotvec() for turn in turns] + gone,
                "camera_from_model": seen @ models + gone[..., None],
            }
    files = {"annotations.json": notes, "mano_fits_15.json": fits, "mano_fits_10.json": []}
    return {f"{name}/{path}": json.dumps(own, default=list) for path, own in files.items()}, rows


def pose(matrix):
    turn = Rotation.from_matrix(matrix[:3, :3]).as_quat(scalar_first=True)
    return {"rotation": list(turn), "translation": list(matrix[:3, 3])}


def ply(vertices, heat=None):
    colours = None if heat is None else np.repeat(heat[:, None], 3, axis=1)
    mesh = trimesh.Trimesh(vertices, [(0, 1, 2), (1, 3, 2)], vertex_colors=colours, process=False)
    return mesh.export(file_type="ply")


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return out.getvalue()


def filmed(shots):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"mp4v"), 30, shots[0].shape[1::-1])
        for shot in shots:
            video.write(shot[..., ::-1].copy())
        video.release()
        return path.read_bytes()
