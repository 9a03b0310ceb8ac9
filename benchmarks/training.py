"""Waiting for data beside a simulated GPU, and each model's real step.

python benchmarks/training.py SCRATCH [--device cuda]
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path

import torch

import hograspnet_io as hgn
from hgn_converters import convert
from hgn_models.grasp import GraspClassifier
from hgn_models.hflnet import HFLNet
from hgn_models.rows import torch_rows
from hgn_models.training.means import total_loss
from hgn_models.training.read_ahead import read_ahead
from hgn_models.training.stopping import worker_options
from hograspnet_io.derive.crops import CacheRequest, derive_crops
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.progress import Progress
from hograspnet_io.torch import Loader
from hograspnet_io.workers import Workers
from inputs import CROPS_AND_MASKS, download

ROWS, BATCH, STEP_S, ROOM = 15_000, 64, 0.05, 1.4


def waiting(ds: hgn.Dataset, kind: type, cache: bool) -> str:
    """Time a whole epoch, with the workers' start and without it."""
    model = kind(kind.suited(kind.presets["paper"][0], [ds.info]))
    dataset = torch_rows(model, [ds], augment=True, cache=cache)
    loader = Loader(dataset, BATCH, shuffle=True, drop_last=True, **worker_options(2))
    waits, asked = [], time.perf_counter()
    for _ in read_ahead(loader):
        waits.append(time.perf_counter() - asked)
        time.sleep(STEP_S)
        asked = time.perf_counter()
    shares = (sum(own) / (sum(own) + STEP_S * len(own)) for own in (waits, waits[1:]))
    return " | ".join(f"{share:.1%}" for share in shares)


def step_ms(ds: hgn.Dataset, kind: type, preset: str, device: str) -> str:
    config, training = kind.presets[preset]
    model = kind(kind.suited(config, [ds.info]))
    size = 4 if (kind, preset, device) == (HFLNet, "paper", "cpu") else training.batch_size
    loader = Loader(torch_rows(model, [ds], augment=True), size, shuffle=True)
    model.initialise(loader)
    adam, times = torch.optim.Adam(model.to(device).parameters(), 1e-4, fused=True), []
    for batch in list(itertools.islice(loader, 7)):
        began = time.perf_counter()
        loss = total_loss(model(model.moved(batch)))
        loss.backward()
        adam.step()
        adam.zero_grad()
        loss.item()
        times.append(time.perf_counter() - began)
    return f"{size} | {1000 * statistics.median(times[2:]):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    zips = download(options.scratch / f"crops-{ROWS}", ROWS, CROPS_AND_MASKS)
    convert([zips, *zips.parent.glob("made/*models.zip")], store := options.scratch / "training")
    request = CacheRequest(Recipe(256, "hand_object"), ROOM, None, ["rgb", "object_mask"])
    with Workers() as workers:
        derive_crops(store, request, workers, Progress())
    ds = hgn.open(store)
    for kind, cache in (HFLNet, True), (HFLNet, False), (GraspClassifier, False):
        print(f"| {kind.name}{', crop cache' * cache} | {waiting(ds, kind, cache)} |", flush=True)
    for kind, preset in itertools.product((GraspClassifier, HFLNet), ("tiny", "paper")):
        print(
            f"| {kind.name}, {preset} | {step_ms(ds, kind, preset, options.device)} |", flush=True
        )


if __name__ == "__main__":
    main()
