"""The chunked loader on an S3 server with added latency, against the same store on disk.

The server and its proxy run on this machine, so with two workers they compete for the cores.
"""

import sys
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import hograspnet_io as hgn
from hograspnet_io.torch import Loader
from loading.contestants import training_set
from loading.corpus import Corpus
from loading.results import Fact, Finding
from loading.timing import SETTINGS, cores_for, in_child, medians, seconds_per_row, warm

_LATENCY = 0.02
_BATCH_SIZE = 32
# Enough that what was read ahead of the first batch is a small part.
_BATCHES_PER_WORKER = 120
_ROUNDS = 3


def object_store(corpus: Corpus) -> list[Finding]:
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    from support.s3 import proxy, s3_server

    store = corpus.store()
    warm(store)
    findings: list[Finding] = []
    with s3_server(store) as server, proxy(server, latency=_LATENCY) as slow:
        for workers, setting in SETTINGS.items():
            round_of = partial(in_child, _round, workers)
            batches = _BATCHES_PER_WORKER * max(workers, 1)
            rounds = {
                "remote": partial(round_of, slow.url, slow.storage_options, True, batches),
                "local": partial(round_of, store, None, True, batches),
                # This one reads nothing ahead but its batches, so a short run is enough.
                "local_map_style": partial(round_of, store, None, False, batches // 6),
            }
            times = medians(rounds, _ROUNDS, warm_up=False)
            text = (
                f"{1 / times['remote']:,.0f} rows a second: "
                f"{times['local'] / times['remote']:.0%} of the local iterable, "
                f"{times['local_map_style'] / times['remote']:.0%} of the local map-style loader"
            )
            title = f"Augmented batches from S3 with {1000 * _LATENCY:.0f} ms added, {setting}"
            findings.append(Fact(title, text, times))
    return findings


def _round(
    workers: int, location: Any, options: Mapping[str, Any] | None, chunked: bool, batches: int
) -> float:

    with cores_for(workers):
        dataset = training_set(hgn.open(location, storage_options=options))
        loader = Loader(
            dataset, batch_size=_BATCH_SIZE, shuffle=True, chunked=chunked, num_workers=workers
        )
        return seconds_per_row(islice(loader, batches), _BATCH_SIZE, workers)
