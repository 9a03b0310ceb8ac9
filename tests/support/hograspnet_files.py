"""HOGraspNet downloads whose truth is known, written without any of our own code."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

# The real rig on 23 October 2023: fx, fy, cx, cy, and world to camera in centimetres.
PINHOLES = {
    "mas": (942.9117, 931.7506, 964.8910, 550.0068),
    "sub1": (948.2420, 939.9777, 956.7450, 550.4572),
    "sub2": (948.9666, 940.9323, 960.4479, 548.9538),
    "sub3": (950.6047, 936.9163, 953.5284, 555.3741),
}
EXTRINSICS = {
    "mas": np.eye(4)[:3],
    "sub1": np.array(
        [
            [-0.4380, 0.6189, -0.6762, 52.8999],
            [-0.0247, 0.7047, 0.6687, -49.0752],
            [0.8843, 0.3320, -0.2926, 70.2550],
        ]
    ),
    "sub2": np.array(
        [
            [-0.9851, -0.1156, 0.0983, -7.0591],
            [0.0771, 0.2533, 0.9489, -67.3782],
            [-0.1508, 0.9872, -0.2867, 106.6635],
        ]
    ),
    "sub3": np.array(
        [
            [0.0452, -0.6785, 0.7568, -47.2408],
            [0.0781, 0.7439, 0.6433, -41.8339],
            [-0.9847, 0.0724, 0.0660, 63.7027],
        ]
    ),
}
OBJECT_NAMES = {
    2: "potted_meat_can",
    5: "wine_glass",
    11: "small_marker",
    13: "flat_screwdriver",
    16: "golf_ball",
    17: "credit_card",
    24: "Scrub_cleanser_bottle",
}
GRASP_NAMES = {
    1: "Large_Diameter",
    2: "Small_Diameter",
    7: "Prismatic_3_Finger",
    10: "Power_Disk",
    14: "Tripod",
    16: "Lateral",
}
ARCHIVE_NAMES = {1: "Source_data", 2: "Labeling_data", 3: "extra_data", 4: "Source_augmented"}
ARCHIVE_FOLDERS = {
    1: ("rgb", "depth"),
    2: ("annotation",),
    3: ("hand_mask", "obj_mask"),
    4: ("rgb_crop", "rgb_aug", "depth_crop"),
}
SUFFIXES = {"annotation": "json", "rgb": "jpg", "rgb_crop": "jpg", "rgb_aug": "jpg"}
TETRAHEDRON = np.array([[0.0, 0, 0], [4, 0, 0], [0, 6, 0], [0, 0, 9]])

# Stand-ins for a hand model's wrist-centred output, in metres.
MODEL_JOINTS = np.random.default_rng(0).uniform(-0.06, 0.06, (21, 3)) * (np.arange(21) > 0)[:, None]
MODEL_VERTICES = np.random.default_rng(1).uniform(-0.08, 0.08, (40, 3))


def apply(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def single(values):
    """Nested lists at the float32 precision of the authors' fit."""
    return np.asarray(values, np.float32).tolist()


def encode(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def encode_mask(mask, mode="L"):
    buffer = io.BytesIO()
    Image.fromarray(mask.astype(np.uint8) * 255).convert(mode).save(buffer, "PNG")
    return buffer.getvalue()


@dataclass(frozen=True)
class View:
    """One camera's look at one instant. Lengths are centimetres, as in the download."""

    camera: str = "sub1"
    frame: int = 12
    trial: int = 0
    subject: int = 3
    object_id: int = 5
    grasp: int = 7
    date: str = "231023"
    near: tuple = (3.0, 4.0, 68.0)
    mask_mode: str = "L"

    @property
    def take(self):
        sequence = f"{self.date}_S{self.subject:02}_obj_{self.object_id:02}_grasp_{self.grasp}"
        return f"{sequence}/trial_{self.trial}"

    @property
    def key(self):
        return f"{self.take}/{self.camera}/{self.frame}"

    def member(self, folder="annotation"):
        suffix = SUFFIXES.get(folder, "png")
        return f"{self.take}/{folder}/{self.camera}/{self.camera}_{self.frame}.{suffix}"

    @cached_property
    def fit(self):
        """What all cameras of this instant share."""
        random = np.random.default_rng(zlib.crc32(f"{self.take}/{self.frame}".encode()))
        wrist = np.add(self.near, random.uniform(-2, 2, 3))
        object_mat = np.eye(4)
        object_mat[:3, :3] = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
        object_mat[:3, :3] += random.uniform(-0.01, 0.01, (3, 3))
        object_mat[:3, 3] = wrist + random.uniform(-5, 5, 3)
        return {
            "wrist": wrist,
            "root": random.normal(size=3),
            "scale": random.uniform(7, 8),
            "pose": random.normal(0, 0.3, 45),
            "betas": random.normal(size=10),
            "contact": random.uniform(-1, 1, 778).clip(0),
            "object_mat": object_mat,
        }

    def hand_in_world(self, model_points):
        turned = Rotation.from_rotvec(self.fit["root"]).apply(model_points)
        return 1000 * turned / self.fit["scale"] + self.fit["wrist"]

    def in_camera(self, world_points):
        return apply(EXTRINSICS[self.camera], world_points)

    @property
    def intrinsics(self):
        fx, fy, cx, cy = PINHOLES[self.camera]
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])

    @property
    def joints(self):
        return self.in_camera(self.hand_in_world(MODEL_JOINTS))

    @property
    def pixels(self):
        projected = self.joints @ self.intrinsics.T
        return projected[:, :2] / projected[:, 2:]

    @property
    def crop_origin(self):
        centre = (self.pixels.min(0) + self.pixels.max(0)) / 2
        return np.floor(np.clip(centre - (320, 240), 0, (1280, 600))).astype(int)

    def crop(self, image):
        x, y = self.crop_origin
        return image[y : y + 480, x : x + 640]

    def annotation(self):
        fit, name = self.fit, OBJECT_NAMES[self.object_id]
        ids = {"id": "1", "image_id": "1"}
        grasp = {"class_id": self.grasp, "class_name": GRASP_NAMES[self.grasp]}
        in_millimetres = fit["object_mat"].copy()
        in_millimetres[:3, 3] *= 10
        extrinsic = EXTRINSICS[self.camera]
        stem = f"{self.camera}/{self.camera}_{self.frame}"
        return {
            "info": {"name": "손 동작", "description": "물체 파지", "url": "", "date_created": ""},
            "actor": {
                "id": f"S{self.subject}",
                "sex": "F",
                "age": "20대",
                "height": 163.0,
                "handsize": 17.5,
            },
            "kinect_camera": {"name": "", "time": 4.2, "id": 0, "height": 1080, "width": 1920},
            "infrared_camera": [{"name": "", "time": "", "id": 0, "resolution": 1.3}],
            "images": {
                "id": "1",
                "width": 1920,
                "height": 1080,
                "file_name": [f"rgb/{stem}.jpg", f"depth/{stem}.png"],
                "frame_num": self.frame,
                "date_created": "2023-10-23 10:00",
            },
            "object": {
                "id": f"{self.object_id:02}",
                "name": name,
                "marker_count": 2,
                "markers_data": [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]],
                "pose_data": in_millimetres.tolist(),
                "6D_pose_per_cam": single([*(extrinsic @ fit["object_mat"]), (0, 0, 0, 1)]),
            },
            "calibration": {
                "error": 0.6,
                "extrinsic": extrinsic.tolist(),
                "intrinsic": self.intrinsics.tolist(),
            },
            "annotations": [
                {**ids, "type": "K", **grasp, "data": single([self.hand_in_world(MODEL_JOINTS)])}
            ],
            "Mesh": [
                {
                    **ids,
                    **grasp,
                    "object_name": name,
                    "object_file": f"{self.object_id:02}_{name}.obj",
                    "object_mat": single(fit["object_mat"]),
                    "mano_side": "right",
                    "mano_trans": single([fit["root"]]),
                    "mano_pose": single([fit["pose"]]),
                    "mano_betas": single([fit["betas"]]),
                }
            ],
            "hand": {
                "mano_scale": fit["scale"],
                "mano_xyz_root": single(fit["wrist"]),
                "3D_pose_per_cam": single(self.joints),
                "projected_2D_pose_per_cam": self.pixels.tolist(),
            },
            "contact": single(fit["contact"]),
        }

    def _paint(self, image, value, radius):
        for u, v in self.pixels.round().astype(int).tolist():
            cv2.circle(image, (u, v), radius, value, -1)
        return image

    def colour(self, background=(200, 90, 20)):
        """The full frame in OpenCV's BGR: red joints on blue."""
        return self._paint(np.tile(np.uint8(background), (1080, 1920, 1)), (0, 0, 255), 9)

    def depth(self):
        rows, columns = np.ogrid[:1080, :1920]
        return self._paint((rows * 50 + columns + self.frame).astype(np.uint16), 0, 4)

    def hand_mask(self):
        return self.crop(self._paint(np.zeros((1080, 1920), np.uint8), 1, 12)).astype(bool)

    def object_mask(self):
        return np.roll(self.hand_mask(), (31, -57), (0, 1))

    @cached_property
    def _files(self):
        return {}

    def file(self, folder):
        writers = {
            "annotation": lambda: dump(self.annotation()),
            "rgb": lambda: encode(".jpg", self.colour()),
            "depth": lambda: encode(".png", self.depth()),
            "rgb_crop": lambda: encode(".jpg", self.crop(self.colour())),
            "rgb_aug": lambda: encode(".jpg", self.crop(self.colour((10, 160, 10)))),
            "depth_crop": lambda: encode(".png", self.crop(self.depth())),
            "hand_mask": lambda: encode_mask(self.hand_mask(), self.mask_mode),
            "obj_mask": lambda: encode_mask(self.object_mask(), self.mask_mode),
        }
        if folder not in self._files:
            self._files[folder] = writers[folder]()
        return self._files[folder]


def dump(annotation, encoding="utf-8"):
    return json.dumps(annotation, indent="\t", ensure_ascii=False).encode(encoding)


def write_zip(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def archive_name(subject, kind):
    return f"GraspNet_S{subject}_{kind}_{ARCHIVE_NAMES[kind]}.zip"


def write_download(folder, views, kinds=(2,), replace=None):
    """One zip per subject and kind. `replace` gives a member other bytes, or None to omit it."""
    for subject in {view.subject for view in views}:
        for kind in kinds:
            members = {
                view.member(name): (replace or {}).get(view.member(name), view.file(name))
                for view in views
                if view.subject == subject
                for name in ARCHIVE_FOLDERS[kind]
            }
            kept = {name: content for name, content in members.items() if content is not None}
            write_zip(folder / archive_name(subject, kind), kept)
    return folder


def write_models(folder):
    """Every object is the same textured tetrahedron."""
    lines = [f"v {x} {y} {z}" for x, y, z in TETRAHEDRON]
    lines += ["vt 0 0", "vt 1 0", "vt 0 1", "vt 1 1"]
    lines += ["f 1/1 3/3 2/2", "f 1/1 2/2 4/4", "f 1/1 4/4 3/3", "f 2/2 3/3 4/4"]
    members = {}
    for number, name in OBJECT_NAMES.items():
        stem = f"{number:02}_{name}"
        members[f"{stem}/{stem}.obj"] = "\n".join([f"mtllib {stem}.mtl", *lines])
        members[f"{stem}/{stem}.mtl"] = f"newmtl scan\nmap_Kd {stem}-TPO-T-DIFF.jpg\n"
        for ending, grey in (("DIFF", number), ("NORM", 128)):
            texture = encode(".jpg", np.full((8, 8, 3), grey, np.uint8))
            members[f"{stem}/{stem}-TPO-T-{ending}.jpg"] = texture
    return write_zip(folder / "HOGraspNet_obj_models.zip", members)
