"""Time our loaders against Lance, WebDataset, `datasets` and loose files, all in one run.

    python benchmarks/load.py SCRATCH_FOLDER [--rows 15000] [--only samples crops ...]

Prints Markdown, and leaves load.json and load.png in the scratch folder.
"""

import argparse
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

# Libraries read these when they are imported. Lance keeps the threads that wait on the disk.
os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    OPENCV_FOR_THREADS_NUM="1",
    LANCE_CPU_THREADS="1",
    HF_HUB_OFFLINE="1",
)

from loading import chart, corpus, image_races, label_races
from loading.corpus import Corpus
from loading.full_scale import full_scale
from loading.object_store import object_store
from loading.results import Fact, Finding, Race, markdown
from loading.tiled_store import tiled_store
from loading.timing import in_child

# The peers' images and labels are views of read-only buffers, and nothing writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")
# Its own workers are spawned. Those that are forked never touch it.
warnings.filterwarnings("ignore", "lance is not fork-safe")

_REAL_ROWS_OF_A_SUBJECT = 15_000
_PACKAGES = ("torch", "pylance", "webdataset", "datasets", "opencv-python-headless", "pillow")


class Measure(NamedTuple):
    """`source` takes the scratch folder and a subject's rows. The others take what it returns."""

    source: Callable[[Path, int], Any]
    build: Callable[[Any], object]
    run: Callable[[Any], list[Finding]]


def few_crops(scratch: Path, rows: int) -> Corpus:
    return corpus.crops(scratch, min(rows, 1500))


def every_subject(scratch: Path, rows: int) -> Path:
    return tiled_store(scratch, corpus.crops(scratch, rows).zips, rows / _REAL_ROWS_OF_A_SUBJECT)


MEASURES = {
    "samples": Measure(corpus.crops, Corpus.peers, image_races.whole_samples),
    "crops": Measure(corpus.crops, Corpus.peers, image_races.crops_from_originals),
    "cache": Measure(corpus.crops, Corpus.peers_on_the_crop_cache, image_races.crops_from_cache),
    "cache-cost": Measure(few_crops, Corpus.unpacked, image_races.cost_of_cache),
    "labels": Measure(corpus.crops, Corpus.store, label_races.label_batches),
    "labels-x10": Measure(corpus.ten_subjects, Corpus.store, label_races.label_batches),
    "dask": Measure(
        corpus.ten_subjects, label_races.contact_totals_of_loose_files, label_races.mean_contact
    ),
    "full-hd": Measure(corpus.full_frames, Corpus.peers, image_races.full_hd_samples),
    "s3": Measure(corpus.crops, Corpus.store, object_store),
    "cold": Measure(corpus.crops, Corpus.peers, image_races.cold_samples),
    "scale": Measure(every_subject, Path.exists, full_scale),
}


def report(findings: list[Finding], scratch: Path, rows: int) -> None:
    races = [each for each in findings if isinstance(each, Race)]
    facts = [each for each in findings if isinstance(each, Fact)]
    record = {
        "rows": rows,
        "versions": {package: version(package) for package in _PACKAGES},
        "races": [race._asdict() for race in races],
        "facts": [fact._asdict() for fact in facts],
    }
    (scratch / "load.json").write_text(json.dumps(record, indent=2))
    print(markdown(races, facts))
    if races:
        chart.draw(races, scratch / "load.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path, help="keeps the inputs between runs; needs 40 GB")
    parser.add_argument(
        "--rows", type=int, default=_REAL_ROWS_OF_A_SUBJECT, help="rows of one subject"
    )
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--build", action="store_true", help="build the inputs, and time nothing")
    options = parser.parse_args()
    sources = {}
    for name in options.only:
        sources[name] = in_child(MEASURES[name].source, options.scratch.resolve(), options.rows)
        in_child(MEASURES[name].build, sources[name])
    if options.build:
        return
    os.sync()
    findings: list[Finding] = []
    try:
        for name, source in sources.items():
            started = time.perf_counter()
            findings += in_child(MEASURES[name].run, source)
            print(f"Timed {name} in {time.perf_counter() - started:.0f} s", file=sys.stderr)
    finally:
        # A failure should not cost the minutes already spent.
        report(findings, options.scratch, options.rows)


if __name__ == "__main__":
    main()
