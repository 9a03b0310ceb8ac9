"""Time `hgn export` and `StreamLoader` against plain `datasets`, and count bytes, in one run.

    python benchmarks/hub.py SCRATCH_FOLDER [--rows 1500] [--only export stream ...]

Streams come from the tests' loopback Hub. It runs in another process, on the same machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader

import hograspnet_io as hgn
from convert import run
from hograspnet_io.hub import publish
from hograspnet_io.torch import StreamLoader
from loading import corpus
from loading.augment import SIZE, augmented
from loading.corpus import bytes_under
from loading.records import LABEL_NAMES, LABELS, SAMPLE_NAMES
from loading.tiled_store import tiled_store
from loading.timing import SETTINGS, cores_for, in_child, medians, seconds_of, warm
from support.hub import LoopbackHub

Rows = Iterator[tuple[str, str]]
_BATCH_SIZE = 32
_REPO = "lab/hands"


def export(scratch: Path, rows: int, hub: LoopbackHub) -> Rows:
    yield _export_race(scratch, rows, ("rgb", "depth"))
    yield _export_race(scratch, 10 * rows, ("rgb", "depth"))
    yield _export_race(scratch, 10 * rows, ("rgb",))


def _export_race(scratch: Path, rows: int, images: tuple[str, ...]) -> tuple[str, str]:
    """Both are whole commands, and write the same fields."""
    source, out, keys = corpus.crops(scratch, rows), scratch / "hub-out", scratch / "hub-keys.txt"
    store, loose, peaks, sizes = source.store(), source.unpacked(), [], {}
    keys.write_text("\n".join(hgn.open(store).frames["key"].to_pylist()))
    fields = ",".join([*images, *LABEL_NAMES])

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    def ours() -> float:
        clear()
        done = run("export", store, out, "--fields", fields, "--workers", 2, "-q", cores=2)
        peaks.append(done.peak_mb)
        sizes["ours"] = bytes_under(out)
        return done.seconds

    def theirs() -> float:
        clear()
        script = Path(__file__).with_name("datasets_export.py")
        command = [sys.executable, script, loose, keys, out, *images]
        with cores_for(2):
            seconds = seconds_of(partial(subprocess.run, command, check=True))
        sizes["theirs"] = bytes_under(out / "data")
        return seconds

    warm(store)
    warm(loose)
    times = medians({"ours": ours, "theirs": theirs}, 3, warm_up=False)
    clear()
    return (
        f"Export of {rows:,} rows with {' and '.join(images)}, two cores",
        f"{times['ours']:.1f} s against {times['theirs']:.1f} s: "
        f"{times['theirs'] / times['ours']:.2f}x; {sizes['ours'] / sizes['theirs']:.2f}x the "
        f"bytes; largest process {max(peaks):.0f} MB",
    )


def _stream(config: str = "s1", split: str = "trainval", repository: str = _REPO) -> Any:
    return datasets.load_dataset(repository, config, split=split, streaming=True)


def _plain_batch(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    labels = {
        name: np.array([row[name] for row in rows], LABELS[name].base) for name in LABEL_NAMES
    }
    images = ((np.asarray(row["rgb"]), np.asarray(row["depth"])) for row in rows)
    batch = augmented(images, labels, np.random.default_rng())
    return {name: torch.from_numpy(values) for name, values in batch.items()}


def stream(scratch: Path, rows: int, hub: LoopbackHub) -> Rows:
    publish(
        corpus.crops(scratch, 10 * rows).store(), _REPO, fields=SAMPLE_NAMES, where="split=s2/test"
    )
    for workers, setting in SETTINGS.items():
        ours, theirs = in_child(_stream_race, workers)
        yield (
            f"Augmented {SIZE} px batches from a shuffled stream, {setting}",
            f"{ours:.2f} ms a row against {theirs:.2f}: {theirs / ours:.2f}x",
        )


def _stream_race(workers: int) -> tuple[float, float]:
    """Time whole epochs. The peer gets the faster of its plain and NumPy formats."""
    rows = _stream("s2", "test")
    shuffled = rows.select_columns(list(SAMPLE_NAMES)).shuffle(seed=0)
    options: Any = {"batch_size": _BATCH_SIZE, "num_workers": workers}
    loaders = {
        "ours": StreamLoader(
            rows, crop=SIZE, fields=SAMPLE_NAMES, shuffle=True, augment=True, **options
        ),
        "plain": DataLoader(shuffled, collate_fn=_plain_batch, **options),
        "numpy": DataLoader(shuffled.with_format("numpy"), collate_fn=_plain_batch, **options),
    }
    count = rows.info.splits["test"].num_examples

    def epoch(loader: Any) -> None:
        assert sum(len(batch["depth"]) for batch in loader) == count

    with cores_for(workers):
        rounds = {name: partial(seconds_of, partial(epoch, each)) for name, each in loaders.items()}
        times = {name: 1000 * each / count for name, each in medians(rounds, 3, False).items()}
    return times["ours"], min(times["plain"], times["numpy"])


def traffic(scratch: Path, rows: int, hub: LoopbackHub) -> Rows:
    store = corpus.crops(scratch, 10 * rows).store()
    files = publish(store, _REPO).files
    for protocol, split in (("s0", "train"), ("s0", "val"), ("s2", "test")):
        own = sum(
            n
            for path, n in files.items()
            if path.startswith("images") and f".{protocol}-{split}." in path
        )
        moved = []
        for config in (protocol, f"{protocol}_labels"):
            hub.log.clear()
            tables = _stream(config, split).with_format("arrow").iter(100)
            assert sum(map(len, tables)) == len(hgn.open(store).split(protocol, split))
            moved.append(hub.bytes_served / own)
        yield (
            f"Bytes to stream {protocol} {split}",
            f"{moved[0]:.3f}x its files; labels alone {moved[1]:.1%}",
        )
    images = sum(n for path, n in files.items() if path.startswith("images"))
    yield "All files, over those of one protocol's config", f"{sum(files.values()) / images:.3f}x"


_PEAK = """
import sys
from datasets import load_dataset
from hograspnet_io.torch import StreamLoader
rows = load_dataset(sys.argv[1], "unsplit", split="rows", streaming=True)
peaks = [
    next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)
    for batch in StreamLoader(rows, 32, 256, shuffle=True, augment=True)
]
print(peaks[len(peaks) // 10], peaks[-1])
"""


def memory(scratch: Path, rows: int, hub: LoopbackHub) -> Rows:
    for count in (rows, 10 * rows):
        store, name, back = (
            corpus.crops(scratch, count).store(),
            f"lab/rows-{count}",
            scratch / "hub-back",
        )
        shutil.rmtree(back, ignore_errors=True)
        sent = run("publish", store, name, "--workers", 2, "-q")
        again = run("publish", store, name, "--workers", 2, "-q")
        fetched = run("convert", f"hf://datasets/{name}", "-o", back, "--workers", 2, "-q")
        shutil.rmtree(back)
        early, late = (int(kb) / 1000 for kb in hub.python(_PEAK, name, check=True).stdout.split())
        yield (
            f"{count:,} rows with masks: time and largest process",
            f"publish {sent.seconds:.1f} s, {sent.peak_mb:.0f} MB; again {again.seconds:.1f} s; "
            f"convert back {fetched.seconds:.1f} s, {fetched.peak_mb:.0f} MB; "
            f"shuffled stream {early:.0f} MB after a tenth of its rows, {late:.0f} MB at the end",
        )


def full_scale(scratch: Path, rows: int, hub: LoopbackHub) -> Rows:
    store = tiled_store(scratch, corpus.crops(scratch, 10 * rows).zips, rows / 1500)
    dry = run("publish", store, "lab/all", "--dry-run")
    sent = run("publish", store, "lab/all", "--workers", 2, "-q")
    repo = hub.repo("lab/all")
    yield (
        f"Labels of {len(hgn.open(store)):,} rows",
        f"dry run {dry.seconds:.1f} s; publish {sent.seconds:.0f} s, {sent.peak_mb:.0f} MB, "
        f"{len(repo.files()):,} files, {len(repo.commits)} commits, "
        f"a card of {repo.files()['README.md'] // 1000} kB",
    )
    hub.log.clear()
    seconds = seconds_of(lambda: next(iter(_stream("s1", "train", "lab/all"))))
    calls = sum(entry.kind == "api" for entry in hub.log)
    yield "Its first row through `load_dataset`", f"{seconds:.1f} s, {calls} API calls"
    splits = (datasets.load_dataset("lab/all", f"s{n}", streaming=True).values() for n in range(5))
    yield (
        "Fewest files in any split of s0 to s4",
        str(min(each.num_shards for own in splits for each in own)),
    )


def _measure(function: Callable[..., Rows], scratch: Path, rows: int) -> None:
    datasets.disable_progress_bars()
    folder = scratch / "hub-server"
    shutil.rmtree(folder, ignore_errors=True)
    with LoopbackHub(folder) as hub, hub.as_default():
        for measure, result in function(scratch, rows, hub):
            print(f"| {measure} | {result} |", flush=True)
    shutil.rmtree(folder)


def main() -> None:
    measures = {each.__name__: each for each in (export, stream, traffic, memory, full_scale)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scratch", type=Path, help="as for load.py, whose inputs this shares")
    parser.add_argument("--rows", type=int, default=1500, help="the smaller of two sizes")
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    options = parser.parse_args()
    print("| Measure | Result |\n|---|---|", flush=True)
    for name in options.only:
        in_child(_measure, measures[name], options.scratch.resolve(), options.rows)


if __name__ == "__main__":
    main()
