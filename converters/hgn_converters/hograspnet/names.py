"""HOGraspNet's paths, and the keys made from them."""

import re
from functools import lru_cache
from typing import NamedTuple

from hgn_converters.hograspnet.facts import OBJECTS
from hgn_converters.interface import CONTEXT, LABELS, MESH, Claim

SUBJECT_TABLE = "subject_info"
SUFFIXES = {
    "annotation": "json",
    "rgb": "jpg",
    "depth": "png",
    "hand_mask": "png",
    "obj_mask": "png",
    "rgb_crop": "jpg",
    "rgb_aug": "jpg",
    "depth_crop": "png",
}

_VIEW_FOLDER = re.compile(
    r"(?:^|/)(\d{6})_s(\d{1,3})_obj_(\d{1,3})_grasp_(\d{1,3})/trial_(\d{1,6})"
    rf"/({'|'.join(SUFFIXES)})/(mas|sub[123])$",
    re.ASCII,
)
_VIEW_FILE = re.compile(r"(mas|sub[123])_(\d{1,9})\.(\w+)", re.ASCII)
_MESH_FILES = {
    f"{item.folder}{ending}".lower(): f"{item.name}/{role}"
    for item in OBJECTS.values()
    for ending, role in (
        (".obj", "obj"),
        ("-TPO-T-DIFF.jpg", "texture"),
        ("-TPO-T-NORM.jpg", "normal_map"),
    )
}
_ARCHIVE = re.compile(r"GraspNet_S(\d{1,3})_([1-4])_", re.IGNORECASE | re.ASCII)
_KINDS_BY_ARCHIVE = {
    "1": ("rgb", "depth"),
    "2": (LABELS,),
    "3": ("hand_mask", "obj_mask"),
    "4": ("rgb_crop", "rgb_aug", "depth_crop"),
}


class Take(NamedTuple):
    """One trial, as its folders name it."""

    name: str
    sequence_folder: str
    date: str
    subject: int
    object_id: int
    grasp_id: int
    trial: int


def subject_name(number: int) -> str:
    return f"S{number:02d}"


def claim(path: str) -> Claim | None:
    folder, _, name = path.lower().rpartition("/")
    if (view := _view_folder(folder)) and (file := _VIEW_FILE.fullmatch(name)):
        kind, head, part, camera, suffix = view
        if (file[1], file[3]) == (camera, suffix):
            return Claim(kind, f"{head}/{int(file[2])}", part)
    if name in _MESH_FILES:
        return Claim(MESH, _MESH_FILES[name])
    if SUBJECT_TABLE in name and name.endswith(".csv"):
        return Claim(CONTEXT, SUBJECT_TABLE)
    return None


@lru_cache(4096)
def _view_folder(folder: str) -> tuple[str, str, str, str, str] | None:
    if not (found := _VIEW_FOLDER.search(folder)):
        return None
    date, subject, item, grasp, trial, kind, camera = found.groups()
    head = f"{date}_S{subject}_obj_{item}_grasp_{grasp}/trial_{trial}/{camera}"
    claimed = LABELS if kind == "annotation" else kind
    return claimed, head, subject_name(int(subject)), camera, SUFFIXES[kind]


def path_of(kind: str, key: str) -> str:
    take, camera, frame = key.rsplit("/", 2)
    return f"{take}/{kind}/{camera}/{camera}_{frame}.{SUFFIXES[kind]}"


def part_of_archive(name: str) -> str | None:
    found = _ARCHIVE.search(name)
    return subject_name(int(found[1])) if found else None


def kinds_of_archive(name: str) -> tuple[str, ...]:
    found = _ARCHIVE.search(name)
    return _KINDS_BY_ARCHIVE[found[2]] if found else ()


@lru_cache(1024)
def parse_take(name: str) -> Take:
    date, *numbers = re.findall(r"\d+", name)
    day = f"20{date[:2]}-{date[2:4]}-{date[4:]}"
    return Take(name, name.partition("/")[0], day, *map(int, numbers))
