"""The skinning layer against `smplx`, and contact against `trimesh.proximity`, on one core.

    python benchmarks/hands.py [--device cuda] [MESH.obj ...]

Contestants take turns, and each figure is the median of its turns.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import smplx
import torch

from hograspnet_io.hands import load_model
from hograspnet_io.hands.files import model_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_files import TIPS, mano_arrays, smpl_arrays, smplx_layer

TURNS, TURN_S = 7, 0.15


def race(contestants: Mapping[str, Callable[[], object]], device: str = "cpu") -> dict[str, float]:
    """Return milliseconds for one call of each."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(TURNS + 1):
        for name, work in contestants.items():
            start, calls = time.perf_counter(), 0
            while time.perf_counter() - start < TURN_S:
                work()
                calls += 1
                if device == "cuda":
                    torch.cuda.synchronize()
            times[name].append(1000 * (time.perf_counter() - start) / calls)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def race_layers(kind: str, batch: int, backward: bool, device: str) -> None:
    if kind == "MANO":
        ours = model_of("mano", mano_arrays(), tuple(TIPS["right"]))
        theirs = smplx_layer(smplx.MANO, mano_arrays(), use_pca=False, flat_hand_mean=True)
    else:
        ours, theirs = model_of("smpl", smpl_arrays(), ()), smplx_layer(smplx.SMPL, smpl_arrays())
    theirs.to(device)
    sizes = 3 * len(ours.parents) - 3, 10, 3, 3
    given = [torch.randn(batch, n, device=device, requires_grad=backward) for n in sizes]
    names = ("hand_pose" if kind == "MANO" else "body_pose"), "betas", "global_orient", "transl"
    forwards = {
        "ours": lambda: ours(*given, centred=False).vertices,
        "smplx": lambda: theirs(**dict(zip(names, given, strict=True))).vertices,
    }
    weights = torch.randn_like(forwards["ours"]())

    def step(forward: Callable[[], torch.Tensor]) -> Callable[[], object]:
        return lambda: torch.autograd.grad(forward(), given, weights) if backward else forward()

    with torch.set_grad_enabled(backward):
        gap = (forwards["ours"]() - forwards["smplx"]()).abs().max().item()
        ms = race({name: step(each) for name, each in forwards.items()}, device)
    work = "with gradients" if backward else "forward"
    print(
        f"| {kind}, {batch}, {work} | {ms['ours']:.2f} | {ms['smplx']:.2f} "
        f"| {ms['smplx'] / ms['ours']:.1f}x | {gap:.0e} m |"
    )


def race_contact(path: str | None) -> None:
    """A half-closed hand lies on the object, a little inside it."""
    import trimesh

    from hograspnet_io.surface import Surface

    mesh = (
        trimesh.load_mesh(path, process=False)
        if path
        else trimesh.creation.torus(0.04, 0.015, 100, 80)
    )
    mesh.apply_translation((-0.1, -0.05, 0) - mesh.centroid)
    hand = load_model("builtin")(np.tile([0, 0, 0.5], 15)).vertices
    surface = Surface(mesh.vertices, mesh.faces)
    ms = race(
        {
            "ours": lambda: surface.signed_distance(hand),
            "unsigned": lambda: trimesh.proximity.closest_point(mesh, hand),
            "signed": lambda: trimesh.proximity.signed_distance(mesh, hand),
        }
    )
    gap = abs(surface.distance(hand) - trimesh.proximity.closest_point(mesh, hand)[1]).max()
    peers = " | ".join(f"{ms[n]:.0f} ({ms[n] / ms['ours']:.0f}x)" for n in ("unsigned", "signed"))
    name = Path(path).stem if path else "ring"
    print(f"| {name}, {len(mesh.faces):,} faces | {ms['ours']:.1f} | {peers} | {gap:.0e} m |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", nargs="*", help="scanned objects, in metres")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Model, batch | Ours, ms | smplx, ms | Ratio | Largest difference |")
    for kind in ("MANO", "SMPL"):
        for batch in (1, 256):
            for backward in (False, True):
                race_layers(kind, batch, backward, options.device)
    if options.device == "cpu":
        print("\n| Object | Ours, signed, ms | closest_point | signed_distance | Difference |")
        for path in (None, *options.meshes):
            race_contact(path)


if __name__ == "__main__":
    main()
