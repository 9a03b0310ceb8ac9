"""Expected values, read from a capture's zips with none of our code."""

import io
import json
import zipfile
from functools import cache

import numpy as np
from PIL import Image


@cache
def members(capture):
    """Map each (kind, key) to the bytes of its file."""
    found = {}
    for path in capture.glob("GraspNet_S*.zip"):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                folder, trial, kind, camera, file = name.split("/")
                frame = file.partition(".")[0].rpartition("_")[2]
                found[kind, f"{folder}/{trial}/{camera}/{frame}"] = archive.read(name)
    return found


def source_keys(capture):
    """List the keys by subject, then by take and camera, then by frame."""
    keys = [key for kind, key in members(capture) if kind == "annotation"]
    return sorted(keys, key=lambda key: (facts(key)["subject"], key.rpartition("/")[0], frame(key)))


def frame(key):
    return int(key.rpartition("/")[2])


def facts(key):
    folder, trial, camera, _ = key.split("/")
    _, subject, _, object_id, _, grasp_id = folder.split("_")
    return {
        "subject": subject,
        "sequence": f"{folder}/{trial}",
        "camera": camera,
        "frame": frame(key),
        "object_id": int(object_id),
        "grasp_id": int(grasp_id),
    }


def annotation(capture, key):
    return json.loads(members(capture)["annotation", key])


def image(capture, kind, key):
    opened = Image.open(io.BytesIO(members(capture)[kind, key]))
    return np.asarray(opened.convert("L") if "mask" in kind else opened)


def archives(capture, subject, *kinds):
    """Pick a subject's zips: 1 full frames, 2 labels, 3 masks, 4 crops."""
    return [next(capture.glob(f"GraspNet_S{subject}_{kind}_*.zip")) for kind in kinds]


def keys_of(view):
    return view.frames["key"].to_pylist()
