"""Time `hgn convert` against bare codecs and the standard library, all in one run.

    python benchmarks/convert.py SCRATCH_FOLDER [--rows 15000] [--only labels crops ...]

Our times are those of the whole command: start-up, listing, checks, writing, fsync and commit.
"""

import argparse
import json
import os
import re
import select
import shutil
import statistics
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from baselines import bare_codecs, zipfile_and_json
from inputs import CROPS_AND_MASKS, FULL_FRAMES, dexycb_subject, download

HGN = str(Path(sys.executable).with_name("hgn"))
# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Run(NamedTuple):
    """The peaks are those of the command's largest process, and of its largest worker."""

    seconds: float
    peak_mb: float
    worker_mb: float


def run(*arguments: object, cores: int | None = None) -> Run:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    launcher = psutil.Popen(
        [sys.executable, "-c", _LAUNCHER, HGN, *map(str, arguments)],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
    )
    worker_kb = 0
    while not select.select([launcher.stdout], [], [], 0.5)[0]:
        with suppress(psutil.Error, OSError):
            for worker in (each for command in launcher.children() for each in command.children()):
                peaks = re.findall(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text()
                )
                worker_kb = max([worker_kb, *map(int, peaks)])
    seconds, peak_kb = map(float, launcher.communicate()[0].split())
    return Run(seconds, peak_kb / 1000, worker_kb / 1000)


def convert(zips: Path, workers: int, cold: bool = False) -> Run:
    store = zips.with_name("store")
    shutil.rmtree(store, ignore_errors=True)
    os.sync()
    for path in zips.iterdir():
        with path.open("rb") as file:
            if cold:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while not cold and file.read(1 << 24):
                pass
    return run("convert", zips, "-o", store, "--workers", workers, "--quiet", cores=workers)


def line(measure: str, value: str) -> None:
    print(f"| {measure} | {value} |", flush=True)


def time_labels(scratch: Path, rows: int) -> None:
    for subjects in (1, 10):
        zips = download(scratch / f"labels-{rows}x{subjects}", rows, (), subjects)
        pairs = [(zipfile_and_json(zips), convert(zips, 1)) for _ in range(3)]
        theirs = statistics.median(seconds for seconds, _ in pairs)
        ours, two = statistics.median_low(each for _, each in pairs), convert(zips, 2)
        line(
            f"Labels alone, {subjects * rows:,} rows",
            f"zipfile + json {theirs:.2f} s; one core {ours.seconds:.2f} s "
            f"({theirs / ours.seconds:.2f}x, {ours.peak_mb:.0f} MB); "
            f"two workers {two.seconds:.2f} s ({theirs / two.seconds:.2f}x)",
        )


def time_pixels(title: str, zips: Path, rows: int) -> None:
    bare, one, two = bare_codecs(zips), convert(zips, 1), convert(zips, 2)
    shares = ", ".join(f"{step} {1000 * seconds / rows:.2f}" for step, seconds in bare.items())
    total, title = bare.total(), f"{title}, {rows:,} rows"
    line(f"{title}: bare codecs", f"{total:.1f} s; ms a row: {shares}")
    line(
        f"{title}: one core",
        f"{one.seconds:.1f} s, {one.seconds / total:.2f}x bare "
        f"({one.seconds / (total - bare['JPEG']):.2f}x if bare decodes no JPEG)",
    )
    line(f"{title}: two workers", f"{two.seconds:.1f} s, {one.seconds / two.seconds:.2f}x one core")
    line(f"{title}: two workers, cold cache", f"{convert(zips, 2, cold=True).seconds:.1f} s")
    line(
        f"{title}: peak memory",
        f"a worker {two.worker_mb:.0f} MB; the command {two.peak_mb:.0f} MB, "
        f"or {one.peak_mb:.0f} MB with no workers",
    )
    members = [each for path in zips.glob("*.zip") for each in zipfile.ZipFile(path).infolist()]
    stored = [path.stat().st_size for path in zips.with_name("store").rglob("*") if path.is_file()]
    ratio = sum(stored) / sum(member.file_size for member in members)
    line(
        f"{title}: store",
        f"{ratio:.2f}x the unpacked source; {len(stored)} files from {len(members):,}",
    )
    store = zips.with_name("store")
    again, verify = run("convert", zips, "-o", store, "-q"), run("verify", store, "-q")
    line(f"{title}: same command again; verify", f"{again.seconds:.2f} s; {verify.seconds:.2f} s")
    shutil.rmtree(store)


def time_crops(scratch: Path, rows: int) -> None:
    for count in (rows // 10, rows):
        zips = download(scratch / f"crops-{count}", count, CROPS_AND_MASKS)
        time_pixels("Crops and masks", zips, count)


def time_full_frames(scratch: Path, rows: int) -> None:
    count = rows // 10
    time_pixels("Full frames", download(scratch / f"full-{count}", count, FULL_FRAMES), count)


def time_dexycb(scratch: Path, rows: int) -> None:
    for count in (rows // 20, rows // 2):
        archive = dexycb_subject(scratch / f"dexycb-{count}", count)
        one, two = convert(archive, 1), convert(archive, 2)
        store = archive.with_name("store")
        converted = json.loads(subprocess.check_output([HGN, "info", store, "--json"]))
        with tarfile.open(next(archive.iterdir())) as source:
            unpacked = sum(member.size for member in source)
        line(
            f"DexYCB from tar.gz, {converted['rows']:,} rows",
            f"one core {one.seconds:.1f} s ({one.peak_mb:.0f} MB); two workers {two.seconds:.1f} s "
            f"({one.seconds / two.seconds:.2f}x); store {converted['bytes'] / unpacked:.2f}x",
        )
        shutil.rmtree(store)


def time_help(scratch: Path, rows: int) -> None:
    line("`hgn --help`", f"{statistics.median(run('--help').seconds for _ in range(9)):.2f} s")


BENCHMARKS: dict[str, Callable[[Path, int], None]] = {
    "help": time_help,
    "labels": time_labels,
    "crops": time_crops,
    "full": time_full_frames,
    "dexycb": time_dexycb,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path, help="keeps the inputs between runs; needs 25 GB")
    parser.add_argument("--rows", type=int, default=15_000, help="rows of one subject")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    options = parser.parse_args()
    print("| Measure | Result |\n|---|---|")
    for name in options.only:
        BENCHMARKS[name](options.scratch, options.rows)
