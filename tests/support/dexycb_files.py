"""DexYCB downloads whose truth is known, written without any of our own code."""

import io
import random
import tarfile
import zlib
from dataclasses import dataclass

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

SUBJECTS = [
    "20200709-subject-01",
    "20200813-subject-02",
    "20200820-subject-03",
    "20200903-subject-04",
    "20200908-subject-05",
    "20200918-subject-06",
    "20200928-subject-07",
    "20201002-subject-08",
    "20201015-subject-09",
    "20201022-subject-10",
]
SERIALS = [
    "836212060125",
    "839512060362",
    "840412060917",
    "841412060263",
    "932122060857",
    "932122060861",
    "932122061900",
    "932122062010",
]
MASTER = SERIALS[2]
OBJECT_NAMES = {
    2: "003_cracker_box",
    6: "007_tuna_fish_can",
    9: "010_potted_meat_can",
    17: "037_scissors",
    20: "052_extra_large_clamp",
    21: "061_foam_brick",
}
CLIP = f"20200908-subject-05/20200908_144908/{MASTER}"
# Fitted to the real clip's joints; its own YAML files are not among the samples.
CLIP_PINHOLE = (621.79700, 621.40289, 302.41370, 236.88434)
BETAS = [0.162527, -0.003442, -1.628098, -0.794859, 0.090652]
BETAS += [0.476178, -0.009392, 0.795454, -0.659232, 0.110822]
REST_WRIST = np.array([0.096276, 0.006411, 0.006329])
MODEL_JOINTS = np.random.default_rng(0).uniform(-0.06, 0.06, (21, 3)) * (np.arange(21) > 0)[:, None]
TETRAHEDRON = np.array([[0, 0, 0], [0.04, 0, 0], [0, 0.06, 0], [0, 0, 0.09]])


def pinhole(serial):
    return np.add(CLIP_PINHOLE, SERIALS.index(serial) - 2).tolist()


def intrinsics(serial):
    fx, fy, cx, cy = pinhole(serial)
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def rigid(rotation_vector, translation):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_vector).as_matrix()
    matrix[:3, 3] = translation
    return matrix


def master_from_camera(serial):
    """The cameras stand on an arc around a point 80 cm before the master."""
    step = SERIALS.index(serial) - 2
    turn = rigid((0.05 * step, 0.4 * step, 0), (0, 0, 0.8))
    return turn @ rigid((0, 0, 0), (0, 0, -0.8))


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def calibration_files(subjects=SUBJECTS):
    """Tuples come out with the `!!python/tuple` tag, as in the real files."""
    poses = {name: tuple(master_from_camera(name)[:3].ravel().tolist()) for name in SERIALS}
    poses["apriltag"] = tuple(rigid((2, 0, 0), (0, 0.3, 1))[:3].ravel().tolist())
    documents = {
        "extrinsics_20200702_151821/extrinsics.yml": {"extrinsics": poses, "master": MASTER}
    }
    for serial in SERIALS:
        documents[f"intrinsics/{serial}_640x480.yml"] = {
            "color": dict(zip(("fx", "fy", "ppx", "ppy"), pinhole(serial), strict=True)),
            "depth": {"fx": 380.0, "fy": 380.0, "ppx": 320.0, "ppy": 240.0},
            "extrinsics": tuple(np.eye(4)[:3].ravel().tolist()),
        }
    for subject in subjects:
        documents[f"mano_{mano_name(subject)}/mano.yml"] = {"betas": BETAS}
    return {f"calibration/{name}": yaml.dump(value).encode() for name, value in documents.items()}


def mano_name(subject):
    return f"{subject[:8]}_140042_{subject[9:]}_right"


def model_files():
    """Each object is a tetrahedron, larger for a higher id."""
    files = {}
    for number, name in OBJECT_NAMES.items():
        lines = [f"v {x} {y} {z}" for x, y, z in TETRAHEDRON * number]
        lines += ["f 1 3 2", "f 1 2 4", "f 1 4 3", "f 2 3 4"]
        files[f"models/{name}/textured_simple.obj"] = "\n".join(lines).encode()
        files[f"models/{name}/textured.obj"] = b"v 9 9 9\nv 8 9 9\nv 9 8 9\nf 1 2 3"
    return files


@dataclass(frozen=True)
class Take:
    subject: str = SUBJECTS[0]
    name: str = "20200709_141754"
    side: str = "right"
    ycb_ids: tuple = (2, 6, 9)
    grasped: int = 1
    frames: int = 2
    serials: tuple = (SERIALS[0], MASTER)
    unlabelled: tuple = ()

    @property
    def folder(self):
        return f"{self.subject}/{self.name}"

    def key(self, serial=MASTER, frame=0):
        return f"{self.folder}/{serial}/{frame}"

    def member(self, serial=MASTER, frame=0, pattern="labels_{:06}.npz"):
        return f"{self.folder}/{serial}/{pattern.format(frame)}"

    def meta(self):
        return {
            "serials": list(self.serials),
            "num_frames": self.frames,
            "extrinsics": "20200702_151821",
            "ycb_ids": list(self.ycb_ids),
            "ycb_grasp_ind": self.grasped,
            "mano_sides": [self.side],
            "mano_calib": [mano_name(self.subject)],
        }

    def world(self, frame):
        """The hand's pose and each object's pose in the master camera, and the PCA coefficients."""
        draw = np.random.default_rng(zlib.crc32(f"{self.folder}/{frame}".encode()))
        poses = [
            rigid(draw.normal(size=3), draw.normal((0, 0, 0.8), 0.04))
            for _ in range(1 + len(self.ycb_ids))
        ]
        return poses[0], np.array(poses[1:]), draw.normal(size=45)

    def labels(self, serial=MASTER, frame=0):
        hand, objects, coefficients = self.world(frame)
        camera_from_master = np.linalg.inv(master_from_camera(serial))
        hand = camera_from_master @ hand
        joints = apply(hand, MODEL_JOINTS)
        projected = joints @ intrinsics(serial).T
        root = Rotation.from_matrix(hand[:3, :3]).as_rotvec()
        seg = np.zeros((480, 640), np.uint8)
        for place, number in enumerate(self.ycb_ids):
            seg[100:150, 60 * place : 60 * place + 50] = number
        seg[200 + frame : 260, 300:340] = 255
        floats = {
            "pose_y": (camera_from_master @ objects)[:, :3],
            "pose_m": np.concatenate([root, coefficients, hand[:3, 3] - REST_WRIST])[None],
            "joint_3d": joints[None],
            "joint_2d": (projected[:, :2] / projected[:, 2:])[None],
        }
        if frame in self.unlabelled:
            floats["pose_m"][:], floats["joint_3d"][:], floats["joint_2d"][:] = 0, -1, -1
            seg[seg == 255] = 0
        return {"seg": seg} | {name: value.astype(np.float32) for name, value in floats.items()}

    def files(self, images=True):
        files = {f"{self.folder}/meta.yml": yaml.dump(self.meta()).encode()}
        for serial in self.serials:
            for frame in range(self.frames):
                files[self.member(serial, frame)] = npz(**self.labels(serial, frame))
                if images:
                    colour = cv2.imencode(".jpg", np.full((480, 640, 3), 9 * frame, np.uint8))[1]
                    depth = cv2.imencode(".png", np.full((480, 640), 800 + frame, np.uint16))[1]
                    files[self.member(serial, frame, "color_{:06}.jpg")] = colour.tobytes()
                    pattern = "aligned_depth_to_color_{:06}.png"
                    files[self.member(serial, frame, pattern)] = depth.tobytes()
        return files


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def write_tar(path, files, seed=0):
    """A tar.gz whose members come in no useful order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name in random.Random(seed).sample(sorted(files), len(files)):
            entry = tarfile.TarInfo(name)
            entry.size = len(files[name])
            archive.addfile(entry, io.BytesIO(files[name]))
    return path


def real_clip_files(samples, frames=74):
    """The first frames of the real clip, with stand-ins for the YAML that it lacks."""
    subject, name, serial = CLIP.split("/")
    take = Take(subject, name, "right", (2, 6, 9, 17, 20), 1, frames, (serial,))
    files = {
        f"{CLIP}/{path.name}": path.read_bytes()
        for path in sorted((samples / "dexycb" / CLIP).iterdir())
        if int(path.stem[-6:]) < frames
    }
    files[f"{take.folder}/meta.yml"] = yaml.dump(take.meta()).encode()
    return files | calibration_files([subject])


def write_real_clip(samples, folder, frames=74):
    """Lay out the real clip in `folder`, ready for `hgn convert`."""
    return write_folder(folder, real_clip_files(samples, frames))
