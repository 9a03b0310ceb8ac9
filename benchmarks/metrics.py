"""Each metric against the per-frame NumPy loop of the usual evaluation scripts, on one core.

    python benchmarks/metrics.py [--frames 100000] [--seconds 2]

The frames are a pool of distinct ones, repeated where meshes would not fit in memory. Ours runs
over all of them. A loop runs for `--seconds`, and its time is scaled to the same number of frames.
Times are CPU seconds, with compiling left out. Each loop's answers are compared with ours.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.spatial import KDTree

from hgn_models import metrics
from hograspnet_io.geometry import rigid
from hograspnet_io.hands import load_model

MESH_POOL = 2000
THRESHOLDS = np.linspace(0, 0.05, 100)
Metric = Callable[..., Any]


class Race(NamedTuple):
    """`total` turns the loop's answers into what ours returns."""

    name: str
    ours: Metric
    one_frame: Metric
    inputs: tuple[Any, ...]
    total: Metric = np.array


def distances(own: Any, true: Any) -> Any:
    return np.linalg.norm(own - true, axis=1)


def rooted(own: Any, true: Any) -> Any:
    return distances(own - own[0], true - true[0])


def scaled(own: Any, true: Any) -> Any:
    scale = np.linalg.norm(true[9] - true[0]) / np.linalg.norm(own[9] - own[0])
    return distances((own - own[0]) * scale, true - true[0])


def aligned(own: Any, true: Any) -> Any:
    own, true = own - own.mean(0), true - true.mean(0)
    turn, agreement = orthogonal_procrustes(own, true)
    return distances(own @ turn * agreement / np.sum(own**2), true)


def within(errors: Any) -> Any:
    return (errors[:, None] <= THRESHOLDS).mean(0)


def area(errors: Any) -> Any:
    return np.trapezoid(within(errors), THRESHOLDS) / 0.05


def f_scores(own: Any, true: Any) -> Any:
    there, back = KDTree(true).query(own)[0], KDTree(own).query(true)[0]
    shares = [((there < limit).mean(), (back < limit).mean()) for limit in (0.005, 0.015)]
    return [2 * a * b / (a + b) if a + b else 0 for a, b in shares]


def add(own: Any, true: Any, vertices: Any) -> Any:
    return distances(*(vertices @ m[:3, :3].T + m[:3, 3] for m in (own, true))).mean()


def add_s(own: Any, true: Any, vertices: Any) -> Any:
    queries, targets = (vertices @ m[:3, :3].T + m[:3, 3] for m in (own, true))
    return KDTree(targets).query(queries)[0].mean()


def contact_counts(own: Any, true: Any) -> Any:
    return np.bincount(10 * true + own, minlength=100).reshape(10, 10)


def races(frames: int) -> Iterator[Race]:
    rng, pool = np.random.default_rng(0), min(frames, MESH_POOL)
    hand = load_model("builtin", "right")
    truth = [rng.normal(0, spread, (pool, n)) for spread, n in ((0.2, 45), (1, 10), (1, 3), (1, 3))]
    guess = [
        each + rng.normal(0, s, each.shape)
        for each, s in zip(truth, (0.1, 0.5, 0.05, 0.005), strict=True)
    ]
    meshes, joints = zip(hand(*guess), hand(*truth), strict=True)
    joints = tuple(
        np.resize(each, (frames, 21, 3)) + rng.normal(0, 0.002, (frames, 21, 3)) for each in joints
    )
    errors = (metrics.point_errors(*joints),)
    mean, total = partial(np.mean, axis=0), partial(np.sum, axis=0)
    mirroring = partial(metrics.procrustes_errors, reflections=True)
    yield Race("MPJPE", metrics.point_errors, distances, joints)
    yield Race("MPJPE, root-relative", metrics.root_relative_errors, rooted, joints)
    yield Race("MPJPE, scale and translation", metrics.scale_translation_errors, scaled, joints)
    yield Race("PA-MPJPE", mirroring, aligned, joints)
    yield Race("PCK", partial(metrics.pck, thresholds=THRESHOLDS), within, errors, mean)
    yield Race("AUC", metrics.auc, area, errors, mean)
    yield Race("Vertex error", metrics.point_errors, distances, meshes)
    yield Race("Vertex error, Procrustes", mirroring, aligned, meshes)
    yield Race("F-scores", metrics.f_scores, f_scores, meshes)

    # The surface of a box of YCB's usual size, with as many points as its points.xyz files.
    box = rng.uniform(-1, 1, (2620, 3))
    box *= (0.03, 0.05, 0.09) / np.abs(box).max(1, keepdims=True)
    true = rigid(rng.normal(0, 1, (pool, 3)), rng.normal(0, 0.3, (pool, 3)))
    poses = true @ rigid(rng.normal(0, 0.1, (pool, 3)), rng.normal(0, 0.008, (pool, 3))), true
    yield Race("ADD", partial(metrics.add, vertices=box), partial(add, vertices=box), poses)
    yield Race("ADD-S", partial(metrics.add_s, vertices=box), partial(add_s, vertices=box), poses)

    grasps = tuple(rng.integers(28, size=(2, frames)))
    bins = tuple(metrics.contact_bins(rng.random((2, pool, 778)) ** 6))
    yield Race("Accuracy", metrics.accuracy, lambda own, true: own == true, grasps, mean)
    yield Race(
        "Contact F1", partial(metrics.confusion_matrix, classes=10), contact_counts, bins, total
    )


def run(race: Race, frames: int, seconds: float) -> tuple[float, float]:
    """Return the seconds of ours and of the loop."""
    pool, answers, start = len(race.inputs[0]), [], time.process_time()
    while not answers or time.process_time() - start < seconds:
        answers += [
            race.one_frame(*frame)
            for frame in zip(
                *(each[len(answers) % pool :][:500] for each in race.inputs), strict=True
            )
        ]
    loop_s = (time.process_time() - start) / len(answers) * frames
    first = race.ours(*(each[:500] for each in race.inputs))
    # One of 778 vertices may fall on the other side of an F-score's threshold.
    tolerance = 2e-3 if race.name == "F-scores" else 1e-7
    np.testing.assert_allclose(first, race.total(answers[: min(pool, 500)]), atol=tolerance)
    calls, start = 0, time.process_time()
    while not calls or time.process_time() - start < seconds / 4:
        for done in range(0, frames, pool):
            race.ours(*(each[: frames - done] for each in race.inputs))
        calls += 1
    return (time.process_time() - start) / calls, loop_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    print("| Metric | Ours, s | Loop, s | Ratio |\n|---|---|---|---|")
    for race in races(options.frames):
        ours, loop = run(race, options.frames, options.seconds)
        print(f"| {race.name} | {ours:.2g} | {loop:.3g} | {loop / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
