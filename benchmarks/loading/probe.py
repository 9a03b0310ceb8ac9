"""Measures that need a process which has imported nothing else. Prints JSON.

python probe.py start|memory STORE FIELD...
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path

_BATCH_SIZE = 256


def start(store: str, fields: list[str]) -> dict[str, float]:
    started = time.perf_counter()
    import numpy as np

    import hograspnet_io as hgn

    # The package imports its reader late.
    assert hgn.Dataset
    imported = time.perf_counter()
    train = hgn.open(store).split("s0", "train").select(*fields)
    opened = time.perf_counter()
    train.read(np.random.default_rng(0).integers(len(train), size=_BATCH_SIZE))
    return {
        "import": imported - started,
        "open_and_split": opened - imported,
        "first_batch": time.perf_counter() - opened,
    }


def memory(store: str, fields: list[str]) -> dict[str, float]:
    from torch.utils.data import DataLoader

    import hograspnet_io as hgn

    train = hgn.open(store).split("s0", "train").select(*fields)
    loader = DataLoader(
        train.to_torch(), _BATCH_SIZE, shuffle=True, num_workers=2, persistent_workers=True
    )
    moments = {len(loader) // 100 + 1: "start", len(loader) // 2: "middle", len(loader) - 1: "end"}
    found: dict[str, float] = {"rows": len(train)}
    started = time.perf_counter()
    for number, _ in enumerate(loader):
        if moment := moments.get(number):
            workers = [Path(f"/proc/{each.pid}") for each in multiprocessing.active_children()]
            found[f"RssAnon_{moment}"] = max(_mb(each / "status", "RssAnon") for each in workers)
            for name, lines in (("USS", "Private_"), ("dirty", "Private_Dirty")):
                found[f"{name}_{moment}"] = max(_mb(w / "smaps_rollup", lines) for w in workers)
    return found | {"seconds": time.perf_counter() - started}


def _mb(path: Path, prefix: str) -> float:
    lines = path.read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(prefix)) * 1024 / 1e6


if __name__ == "__main__":
    measure, store, *fields = sys.argv[1:]
    print(json.dumps({"start": start, "memory": memory}[measure](store, fields)))
