"""Starting on a store of HOGraspNet's size, and the memory of an epoch over it."""

import json
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import hograspnet_io as hgn
from loading.corpus import command
from loading.records import LABEL_NAMES
from loading.results import Fact, Finding
from loading.timing import ROUNDS, cores_for, medians, seconds_of, warm

_MEMORY = {
    "RssAnon": "RssAnon, which counts pages still shared with the parent",
    "USS": "USS, which counts the store's mapped pages",
    "dirty": "the part of USS that cannot be dropped",
}


def full_scale(store: Path) -> list[Finding]:
    title = f"{len(hgn.open(store)):,} rows"
    warm(store)
    with cores_for(0):
        starts = [_probe("start", store) for _ in range(ROUNDS)]
        split = medians({"seconds": partial(seconds_of, partial(command, "split", store))}, 3)
    start = {step: statistics.median(each[step] for each in starts) for step in starts[0]}
    with cores_for(2):
        epoch = _probe("memory", store)
    findings: list[Finding] = [
        Fact(
            f"{title}: open, split and first batch",
            f"{start['open_and_split'] + start['first_batch']:.2f} s, of which the batch takes "
            f"{start['first_batch']:.2f} s; imports take {start['import']:.2f} s more",
            start,
        ),
        Fact(f"{title}: `hgn split`", f"{split['seconds']:.2f} s", split),
        Fact(
            f"{title}: an epoch of labels, two workers",
            f"{epoch['rows']:,} rows in {epoch['seconds']:.1f} s",
            {name: epoch[name] for name in ("rows", "seconds")},
        ),
    ]
    for kind, meaning in _MEMORY.items():
        sizes = {moment: epoch[f"{kind}_{moment}"] for moment in ("start", "middle", "end")}
        text = ", ".join(f"{moment} {size:.0f} MB" for moment, size in sizes.items())
        findings.append(Fact(f"{title}: larger worker, {meaning}", text, sizes))
    return findings


def _probe(measure: str, store: Path) -> dict[str, float]:
    script = Path(__file__).with_name("probe.py")
    output = subprocess.check_output([sys.executable, "-P", script, measure, store, *LABEL_NAMES])
    return dict(json.loads(output))
