"""Repacking a capture as users might have it."""

import io
import tarfile
import zipfile
from pathlib import Path

FULL, LABELS, MASKS, CROPS = (
    "1_Source_data",
    "2_Labeling_data",
    "3_extra_data",
    "4_Source_augmented",
)


def zip_of(capture, subject, kind):
    return Path(capture, f"GraspNet_S{subject}_{kind}.zip")


def files_of(*zips):
    files = {}
    for path in zips:
        with zipfile.ZipFile(path) as archive:
            files |= {name: archive.read(name) for name in archive.namelist()}
    return files


def write_zip(path, files, method=zipfile.ZIP_DEFLATED):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return path


def write_tar(path, files):
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def write_folder(folder, files):
    for name, data in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)
    return folder


def key_of(member):
    sequence, trial, _, camera, name = member.split("/")
    return f"{sequence}/{trial}/{camera}/{Path(name).stem.partition('_')[2]}"
