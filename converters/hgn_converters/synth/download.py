"""Write a capture as the zips that HOGraspNet's download gives."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hgn_converters.hograspnet.facts import OBJECTS, crop_origin
from hgn_converters.synth.annotation import View, annotation_json, subject_table, views_of
from hgn_converters.synth.encoding import encode_jpeg, encode_png
from hgn_converters.synth.motion import Motion, animate
from hgn_converters.synth.objects import model_files
from hgn_converters.synth.plan import (
    PAIRS,
    SUBJECT_ORDER,
    Subject,
    Trial,
    plan_subject,
    plan_trials,
)
from hgn_converters.synth.render import HAND, OBJECT, render, replace_background
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, local_path
from hograspnet_io.workers import Workers

_FULL_FRAMES = "1_Source_data"
_LABELS = "2_Labeling_data"
_MASKS = "3_extra_data"
_CROPS = "4_Source_augmented"

_MEMBER_TIME = (2024, 1, 1, 0, 0, 0)
_UNIX = 3


@dataclass(frozen=True)
class SynthSummary:
    """What was written: the count of (frame, camera) views, subject ids, and files by name."""

    views: int
    subjects: tuple[int, ...]
    files: tuple[Path, ...]


@dataclass(frozen=True)
class _Request:
    folder: Path
    seed: int
    sequences: int
    max_frames: int
    kinds: tuple[str, ...]

    def zip_path(self, subject: Subject, kind: str) -> Path:
        return self.folder / f"GraspNet_S{subject.id}_{kind}.zip"


def synthesise(
    folder: Location,
    *,
    subjects: int = 3,
    seed: int = 0,
    sequences: int = 4,
    max_frames: int = 6,
    full_frames: bool = True,
    images: bool = True,
    workers: int = 1,
    on_progress: Callable[[int, int], None] | None = None,
) -> SynthSummary:
    """Write a synthetic capture. The same arguments give the same bytes, whatever `workers` is.

    Args:
        folder: where to write; it must be new or empty.
        subjects: how many. Ids start 1, 74, 10, so three fill every side of protocol S1.
        seed: with `sequences` and `max_frames`, all that a subject's data depends on.
        sequences: sequence folders per subject. Three fill both sides of S3 and S4.
        max_frames: the most instants in one trial.
        full_frames: False leaves out the 1920 x 1080 images, as the default download does.
        images: False leaves out every image, and is far quicker.
        workers: processes, each writing one subject at a time.
        on_progress: called with (subjects done, subjects in all), first with none done.

    Raises:
        HgnError: an argument is out of range, or the folder is in use or cannot be written.
    """
    folder = Path(local_path(folder))
    _require("subjects", subjects, 1, len(SUBJECT_ORDER))
    _require("sequences", sequences, 1, len(PAIRS))
    _require("max_frames", max_frames, 1)
    _require("seed", seed, 0)
    _require("workers", workers, 0)

    kinds: tuple[str, ...] = (_LABELS, _MASKS, _CROPS) if images else (_LABELS,)
    if images and full_frames:
        kinds = (_FULL_FRAMES, *kinds)
    request = _Request(folder, seed, sequences, max_frames, kinds)
    people = [plan_subject(seed, subject_id) for subject_id in SUBJECT_ORDER[:subjects]]
    models_path = folder / "HOGraspNet_obj_models.zip"
    table_path = folder / "HOGraspNet_subject_info.csv"
    counts_done = iter(range(subjects + 1))

    def report(_views: int = 0) -> None:
        if on_progress:
            on_progress(next(counts_done), subjects)

    try:
        _claim(folder)
        report()
        with Workers(workers) as pool:
            views = pool.map(partial(_write_subject, request), people, report)
        _write_models(models_path)
        with _renamed_when_whole(table_path) as unfinished:
            unfinished.write_bytes(subject_table(people))
    except OSError as error:
        raise HgnError(
            f"{folder}: cannot write the capture ({error.strerror or error}). "
            "Choose an empty folder that you may write to, on a disk with room."
        ) from error

    zips = [request.zip_path(subject, kind) for subject in people for kind in kinds]
    return SynthSummary(
        views=sum(views),
        subjects=tuple(subject.id for subject in people),
        files=tuple(sorted([*zips, models_path, table_path])),
    )


def _require(name: str, value: int, lowest: int, highest: int | None = None) -> None:
    if value < lowest or (highest is not None and value > highest):
        allowed = f"of {lowest} or more" if highest is None else f"from {lowest} to {highest}"
        raise HgnError(f"{name} cannot be {value}. Give a whole number {allowed}.")


def _claim(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise HgnError(f"{folder}: this is a file. Choose a new or empty folder.")
    if folder.exists() and any(folder.iterdir()):
        raise HgnError(f"{folder}: the folder is not empty. Choose a new or empty one.")
    folder.mkdir(parents=True, exist_ok=True)


def _write_subject(request: _Request, subject: Subject) -> int:
    """Write one subject's zips, and return how many views they hold."""
    count = 0
    with ExitStack() as stack:
        archives = {
            kind: stack.enter_context(_new_zip(request.zip_path(subject, kind)))
            for kind in request.kinds
        }
        for trial in plan_trials(request.seed, subject, request.sequences, request.max_frames):
            motion = animate(trial)
            for view in views_of(trial, motion):
                for kind, name, content in _view_files(trial, motion, view, request.kinds):
                    _add(archives[kind], f"{trial.folder}/{name}", content)
                count += 1
    return count


def _view_files(
    trial: Trial, motion: Motion, view: View, kinds: tuple[str, ...]
) -> Iterator[tuple[str, str, bytes]]:
    """Yield the kind of zip, name within the trial and content of each file of a view."""
    yield _LABELS, view.file("annotation", "json"), annotation_json(trial, motion, view)
    if kinds == (_LABELS,):
        return

    full = render(trial, motion, view.instant, view.camera)
    if _FULL_FRAMES in kinds:
        yield _FULL_FRAMES, view.file("rgb", "jpg"), encode_jpeg(full.rgb)
        yield _FULL_FRAMES, view.file("depth", "png"), encode_png(full.depth_mm)

    crop = full.crop(*crop_origin(view.joints_px.astype(np.float64)))
    rng = np.random.default_rng([trial.motion_seed, view.frame, *view.camera.name.encode()])
    yield _MASKS, view.file("hand_mask", "png"), encode_png(crop.mask(HAND))
    yield _MASKS, view.file("obj_mask", "png"), encode_png(crop.mask(OBJECT))
    yield _CROPS, view.file("rgb_crop", "jpg"), encode_jpeg(crop.rgb)
    yield _CROPS, view.file("rgb_aug", "jpg"), encode_jpeg(replace_background(crop, rng))
    yield _CROPS, view.file("depth_crop", "png"), encode_png(crop.depth_mm)


def _write_models(path: Path) -> None:
    with _new_zip(path) as archive:
        for item in OBJECTS.values():
            for name, content in model_files(item).items():
                _add(archive, name, content)


@contextmanager
def _renamed_when_whole(path: Path) -> Iterator[Path]:
    unfinished = path.with_name(f".{path.stem}.partial")
    try:
        yield unfinished
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def _new_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with _renamed_when_whole(path) as unfinished, zipfile.ZipFile(unfinished, "w") as archive:
        yield archive


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    member = zipfile.ZipInfo(name, _MEMBER_TIME)
    member.create_system = _UNIX
    member.external_attr = 0o100644 << 16
    archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)
