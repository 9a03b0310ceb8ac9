"""DexYCB as its per-subject archives, with a left hand and an unlabelled frame."""

import numpy as np

from support import dexycb_files as source
from support.dexycb_files import MASTER, SERIALS, SUBJECTS, Take
from support.formats import Download, encoded, pixels_of

HELD_OUT = {
    "s1": {SUBJECTS[6]: "val", SUBJECTS[7]: "test"},
    "s2": {SERIALS[6]: "val", SERIALS[7]: "test"},
}


def truth(take, serial, frame):
    hand, objects, weights = take.world(frame)
    camera = np.linalg.inv(source.master_from_camera(serial))
    order = [take.grasped, *(n for n in range(len(objects)) if n != take.grasped)]
    known = np.nan if frame in take.unlabelled else 1
    joints = source.apply(camera @ hand, source.MODEL_JOINTS) * known
    return {
        "subject": take.subject,
        "camera": serial,
        "frame": frame,
        "object_name": source.OBJECT_NAMES[take.ycb_ids[take.grasped]],
        "intrinsics": source.intrinsics(serial),
        "camera_from_world": camera,
        "hand_side": [take.side],
        "joints_3d": [joints],
        "joints_2d": [pixels_of(source.intrinsics(serial), joints)],
        "mano_pca": [weights * known],
        "camera_from_hand": [camera @ hand * known],
        "object_ids": np.take(take.ycb_ids, order),
        "camera_from_object": camera @ objects[order],
    }


def build(size=1):
    takes = [
        Take(frames=2 * size, serials=(MASTER, SERIALS[7]), unlabelled=(0,)),
        Take(SUBJECTS[6], "20200928_150000", "left", (9, 2, 17), 1, size, (SERIALS[6],)),
        Take(SUBJECTS[7], "20201002_110000", frames=size, serials=(MASTER,)),
    ]
    depth = np.full((480, 640), 800, np.uint16)
    images = {
        "color_{:06}.jpg": encoded(np.full((480, 640, 3), 90, np.uint8), "JPEG"),
        "aligned_depth_to_color_{:06}.png": encoded(depth),
    }
    archives = {
        "calibration.tar.gz": source.calibration_files(),
        "models.tar.gz": source.model_files(),
    }
    rows, splits = {}, {protocol: {} for protocol in HELD_OUT}
    for take in takes:
        files = archives[f"{take.subject}.tar.gz"] = take.files(images=False)
        for serial in take.serials:
            for frame in range(take.frames):
                files |= {take.member(serial, frame, name): data for name, data in images.items()}
                key = take.key(serial, frame)
                rows[key] = truth(take, serial, frame) | {"depth": depth}
                splits["s1"][key] = HELD_OUT["s1"].get(take.subject, "train")
                splits["s2"][key] = HELD_OUT["s2"].get(serial, "train")
    return Download(
        "dexycb",
        archives,
        rows,
        splits,
        label_file=takes[0].member(frame=1),
        image_file=takes[0].member(pattern="color_{:06}.jpg"),
        meshes={name: source.TETRAHEDRON * n for n, name in source.OBJECT_NAMES.items()},
    )
