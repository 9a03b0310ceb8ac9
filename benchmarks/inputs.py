"""Downloads of any size for benchmarks: real pixels, under synthetic labels.

The pixels are the frames of a real DexYCB clip, repeated as separate members. They have the size
of HOGraspNet's crops. Full frames are the same pixels tiled to 1920 x 1080, so their texture and
sensor noise stay real.
"""

import io
import os
import tarfile
import zipfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hgn_converters.synth import synthesise

SAMPLES = Path(os.environ.get("HGN_SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))
_GRASPED_OBJECT = 6
_SUBJECT = "20200908-subject-05"
_META = b"ycb_ids: [2, 6, 9, 17, 20]\nycb_grasp_ind: 1\nmano_sides: [right]\n"
_FOLDERS = {
    "1_Source_data": ("rgb", "depth"),
    "3_extra_data": ("hand_mask", "obj_mask"),
    "4_Source_augmented": ("rgb_crop", "rgb_aug", "depth_crop"),
}
CROPS_AND_MASKS = ("3_extra_data", "4_Source_augmented")
FULL_FRAMES = ("1_Source_data",)


def download(folder: Path, rows: int, kinds: tuple[str, ...], subjects: int = 1) -> Path:
    """Write zips with this many rows for each subject, unless an earlier run did."""
    if (folder / "done").exists():
        return folder / "zips"
    made = folder / "made"
    synthesise(made, subjects=subjects, sequences=90, max_frames=rows // 300 + 4, images=False)
    (folder / "zips").mkdir()
    frames = list(_real_frames(full=kinds == FULL_FRAMES)) if kinds else []
    for labels in made.glob("*Labeling_data.zip"):
        with zipfile.ZipFile(labels) as source, _new_zip(folder / "zips" / labels.name) as target:
            names = source.namelist()[:rows]
            assert len(names) == rows
            for name in names:
                target.writestr(name, source.read(name))
        for kind in kinds:
            with _new_zip(folder / "zips" / labels.name.replace("2_Labeling_data", kind)) as target:
                for name, frame in zip(names, cycle(frames), strict=False):
                    for image in _FOLDERS[kind]:
                        suffix = "jpg" if image.startswith("rgb") else "png"
                        member = name.replace("annotation", image).replace("json", suffix)
                        target.writestr(member, frame[image])
        labels.unlink()
    (folder / "done").touch()
    return folder / "zips"


def dexycb_subject(folder: Path, rows: int) -> Path:
    """Write a tar.gz in which the real clip is repeated as takes, with no calibration."""
    if not (folder / "done").exists():
        (folder / "archive").mkdir(parents=True)
        clip = {
            path.name: path.read_bytes()
            for path in (SAMPLES / "dexycb").rglob("*_0*.*")
            if path.is_file()
        }
        with tarfile.open(
            folder / "archive" / f"{_SUBJECT}.tar.gz", "w:gz", compresslevel=1
        ) as archive:
            for number in range(rows // (len(clip) // 3)):
                files = {f"840412060917/{name}": data for name, data in clip.items()}
                for name, data in (files | {"meta.yml": _META}).items():
                    member = tarfile.TarInfo(f"{_SUBJECT}/20200908_{number:06d}/{name}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
        (folder / "done").touch()
    return folder / "archive"


def _new_zip(path: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED)


def _real_frames(full: bool) -> Iterator[dict[str, bytes]]:
    colours = sorted((SAMPLES / "dexycb").rglob("color_*.jpg"))
    if not colours:
        raise SystemExit(f"No DexYCB clip under {SAMPLES}/dexycb. Set HGN_SAMPLES.")
    for colour in colours:
        number = colour.stem.removeprefix("color_")
        depth = colour.with_name(f"aligned_depth_to_color_{number}.png")
        if full:
            yield {"rgb": _tiled(colour), "depth": _tiled(depth)}
            continue
        classes = np.load(colour.with_name(f"labels_{number}.npz"))["seg"]
        yield {
            "rgb_crop": colour.read_bytes(),
            "rgb_aug": colour.read_bytes(),
            "depth_crop": depth.read_bytes(),
            "hand_mask": _encoded(".png", np.uint8(255) * (classes == 255)),
            "obj_mask": _encoded(".png", np.uint8(255) * (classes == _GRASPED_OBJECT)),
        }


def _tiled(path: Path) -> bytes:
    pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    # Shifted copies, or a compressor would find each line's repeats.
    wide = np.hstack([np.roll(pixels, 160 * copy, axis=0)[:, :: (-1) ** copy] for copy in range(3)])
    return _encoded(path.suffix, np.vstack([wide, wide[::-1, ::-1], wide])[:1080])


def _encoded(suffix: str, pixels: Any) -> bytes:
    return cv2.imencode(suffix, pixels)[1].tobytes()
