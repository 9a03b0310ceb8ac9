"""HOGraspNet as its label, mask and crop archives, with the object models."""

import tempfile
from pathlib import Path

import numpy as np

from support import hograspnet_files as source
from support.archives import files_of
from support.formats import Download
from support.hograspnet_files import View

MESH_SCALES = {5: 0.8296698468, 11: 0.1035083229, 13: 0.6706711338, 16: 0.43}
TAKES = [
    {"camera": "mas"},
    {"camera": "sub3"},
    {"camera": "sub1", "subject": 74, "object_id": 2, "grasp": 1},
    {"camera": "sub2", "subject": 74, "object_id": 17, "grasp": 16},
]
IS_TEST = {
    "s1": lambda view: view.subject == 74,
    "s2": lambda view: view.camera == "sub3",
    "s3": lambda view: view.object_id == 2,
    "s4": lambda view: view.grasp == 16,
}


def truth(view):
    camera = np.vstack([source.EXTRINSICS[view.camera], (0, 0, 0, 1)])
    placed = camera @ view.fit["object_mat"]
    camera[:3, 3] /= 100
    placed[:3, 3] /= 100
    shifted = view.intrinsics
    shifted[:2, 2] -= view.crop_origin
    return {
        "subject": f"S{view.subject:02}",
        "camera": view.camera,
        "frame": view.frame,
        "grasp_id": view.grasp,
        "object_name": source.OBJECT_NAMES[view.object_id],
        "intrinsics": shifted,
        "camera_from_world": camera,
        "hand_side": ["right"],
        "joints_3d": [view.joints / 100],
        "joints_2d": [view.pixels - view.crop_origin],
        "mano_pose": [view.fit["pose"]],
        "mano_betas": [view.fit["betas"]],
        "contact": [view.fit["contact"]],
        "camera_from_object": [placed],
    }


def build(size=1):
    views = [View(frame=3 * frame, **take) for take in TAKES for frame in range(size)]
    with tempfile.TemporaryDirectory() as folder:
        models = source.write_models(Path(folder))
        archives = {models.name: files_of(models)}
    first = views[0]
    pixels = {"depth": first.crop(first.depth()), "hand_mask": first.hand_mask() * 255}
    for view in views:
        for kind in (2, 3, 4):
            files = archives.setdefault(source.archive_name(view.subject, kind), {})
            for name in source.ARCHIVE_FOLDERS[kind]:
                files[view.member(name)] = (view if name == "annotation" else first).file(name)
    return Download(
        "hograspnet",
        archives,
        {view.key: truth(view) | pixels for view in views},
        {
            protocol: {view.key: "test" if is_test(view) else "trainval" for view in views}
            for protocol, is_test in IS_TEST.items()
        },
        label_file=first.member(),
        image_file=first.member("rgb_crop"),
        meshes={
            name: source.TETRAHEDRON * MESH_SCALES.get(number, 1) / 100
            for number, name in source.OBJECT_NAMES.items()
        },
    )
