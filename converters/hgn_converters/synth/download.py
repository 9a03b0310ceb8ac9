"""Write a capture as the zips that HOGraspNet's download gives."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from hgn_converters.hograspnet.facts import OBJECTS
from hgn_converters.synth.annotation import subject_table
from hgn_converters.synth.members import CROPS, FULL_FRAMES, LABELS, MASKS, sequence_members
from hgn_converters.synth.objects.catalogue import model_files
from hgn_converters.synth.people import Subject, plan_subject
from hgn_converters.synth.plan import MOST_SEQUENCES, SUBJECT_ORDER, Trial, plan_sequences
from hgn_converters.synth.zips import ZipSet, renamed_when_whole, spool, unspool
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, local_path
from hograspnet_io.workers import Workers

_DISTORTIONS = (-0.2, 0.5)


@dataclass(frozen=True)
class SynthSummary:
    """What was written: the count of (frame, camera) views, subject ids, and files by name."""

    views: int
    subjects: tuple[int, ...]
    files: tuple[Path, ...]


@dataclass(frozen=True)
class _Request:
    folder: Path
    kinds: tuple[str, ...]
    distortion: float

    def zip_paths(self, subject: Subject) -> dict[str, Path]:
        return {kind: self.folder / f"GraspNet_S{subject.id}_{kind}.zip" for kind in self.kinds}


class _Task(NamedTuple):
    """The trials of one sequence, and where their files wait."""

    trials: list[Trial]
    spool_path: Path


def synthesise(
    folder: Location,
    *,
    subjects: int = 3,
    seed: int = 0,
    sequences: int = 4,
    max_frames: int = 6,
    full_frames: bool = True,
    images: bool = True,
    distortion: float = 0.0,
    workers: int = 1,
    on_progress: Callable[[int, int], None] | None = None,
) -> SynthSummary:
    """Write a synthetic capture. The same arguments give the same bytes, whatever `workers` is.

    Args:
        folder: where to write; it must be new or empty.
        subjects: how many. Ids start 1, 74, 10, so three fill every side of protocol S1.
        seed: with `sequences` and `max_frames`, all that a subject's data depends on.
        sequences: sequence folders per subject. Three fill both sides of S3 and S4, and
            107 have all 90 object-grasp pairs.
        max_frames: the most instants in one trial.
        full_frames: False leaves out the 1920 x 1080 images, as the default download does.
        images: False leaves out every image, and is far quicker.
        distortion: OpenCV's radial k1 for the pixels. The labels stay those of a pinhole.
        workers: processes, each making one sequence at a time.
        on_progress: called with (subjects done, subjects in all), first with none done.

    Raises:
        HgnError: an argument is out of range, or the folder is in use or cannot be written.
    """
    folder = Path(local_path(folder))
    _require("subjects", subjects, 1, len(SUBJECT_ORDER))
    _require("sequences", sequences, 1, MOST_SEQUENCES)
    _require("max_frames", max_frames, 1)
    _require("seed", seed, 0)
    _require("workers", workers, 0)
    if not _DISTORTIONS[0] <= distortion <= _DISTORTIONS[1]:
        allowed = " to ".join(map(str, _DISTORTIONS))
        raise HgnError(f"distortion cannot be {distortion}. Give a number from {allowed}.")

    kinds: tuple[str, ...] = (LABELS, MASKS, CROPS) if images else (LABELS,)
    if images and full_frames:
        kinds = (FULL_FRAMES, *kinds)
    request = _Request(folder, kinds, distortion)
    people = [plan_subject(seed, subject_id) for subject_id in SUBJECT_ORDER[:subjects]]
    planned = [
        trials
        for person in people
        for trials in plan_sequences(seed, person, sequences, max_frames)
    ]
    models_path = folder / "HOGraspNet_obj_models.zip"
    table_path = folder / "HOGraspNet_subject_info.csv"
    counts_done = iter(range(subjects + 1))

    def report() -> None:
        if on_progress:
            on_progress(next(counts_done), subjects)

    try:
        _claim(folder)
        report()
        _write_sequences(request, planned, workers, report)
        _write_models(models_path)
        with renamed_when_whole(table_path) as unfinished:
            unfinished.write_bytes(subject_table(people))
    except OSError as error:
        raise HgnError(
            f"{folder}: cannot write the capture ({error.strerror or error}). "
            "Choose an empty folder that you may write to, on a disk with room."
        ) from error

    zips = [path for subject in people for path in request.zip_paths(subject).values()]
    return SynthSummary(
        views=sum(trial.views for trials in planned for trial in trials),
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


def _write_sequences(
    request: _Request, sequences: list[list[Trial]], workers: int, report: Callable[[], None]
) -> None:
    """Make sequences in any order, and pack them in their own. Report each finished subject."""
    with (
        TemporaryDirectory(".partial", ".", request.folder) as spools,
        Workers(workers) as pool,
        ZipSet() as zips,
    ):
        tasks = [_Task(trials, Path(spools, str(n))) for n, trials in enumerate(sequences)]
        waiting, made = deque(tasks), set()
        zips.open(request.zip_paths(sequences[0][0].subject))

        def pack(spool_path: Path) -> None:
            made.add(spool_path)
            while waiting and waiting[0].spool_path in made:
                task = waiting.popleft()
                for member in unspool(task.spool_path):
                    zips.add(*member)
                following = waiting[0].trials[0].subject if waiting else None
                if following is not task.trials[0].subject:
                    zips.open(request.zip_paths(following) if following else {})
                    report()

        pool.map(partial(_make_sequence, request), tasks, pack)


def _make_sequence(request: _Request, task: _Task) -> Path:
    spool(task.spool_path, sequence_members(task.trials, request.kinds, request.distortion))
    return task.spool_path


def _write_models(path: Path) -> None:
    with ZipSet() as zips:
        zips.open({"models": path})
        for object_id in OBJECTS:
            for name, content in model_files(object_id).items():
                zips.add("models", name, content)
