"""How fast `hgn synth` is, and how sound and how varied its grasps are.

python benchmarks/synth.py [speed] [grasps]
"""

import json
import resource
import subprocess
import sys
import time
import zipfile
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hgn_converters.synth.objects.catalogue import object_model
from hograspnet_io.geometry import transform_points
from hograspnet_io.hands import load_model

RUNS = (
    "",
    "--no-full-frames",
    "--no-images --subjects 1 --sequences 90",
    "--no-images --subjects 1 --sequences 30 --max-frames 500",
)
SUBJECTS, KNOWN_SUBJECTS = 8, 5
TOUCH_CM = 0.2
DIGIT_OF_BONE = np.repeat([0, 2, 3, 5, 4, 0, 1], [1, 3, 3, 3, 3, 1, 2])


def synth(folder: Path, options: str) -> tuple[int, float, float]:
    """Run the command, start-up included. Return views, and seconds of wall and CPU time."""
    command = [Path(sys.executable).with_name("hgn"), "synth", folder, "--quiet", *options.split()]
    cpu, start = _children_cpu(), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, cpu = time.perf_counter() - start, _children_cpu() - cpu
    return sum(len(archive.namelist()) for archive in _label_zips(folder)), wall, cpu


def speed() -> None:
    print("| Options | Views | Wall, s | CPU, s | Views/s | MB |\n|---|---|---|---|---|---|")
    for options in RUNS:
        with TemporaryDirectory() as folder:
            views, wall, cpu = synth(Path(folder), options)
            size = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
        print(f"| {options} | {views} | {wall:.1f} | {cpu:.1f} | {views / wall:.0f} | {size:.0f} |")


def grasps() -> None:
    with TemporaryDirectory() as folder:
        synth(Path(folder), f"--no-images --subjects {SUBJECTS} --sequences 107 --max-frames 3")
        labels = [json.loads(z.read(name)) for z in _label_zips(folder) for name in z.namelist()]
    joints_px = np.array([label["hand"]["projected_2D_pose_per_cam"] for label in labels])
    radii = np.linalg.norm(joints_px.mean(axis=1) - (960, 540), axis=1)
    print(f"{len(labels)} views; {np.mean(radii > 400):.0%} are over 400 px from the centre")

    instants = list({label["images"]["id"]: label for label in labels}.values())
    holds = [label for label in instants if label["info"]["phase"] == "hold"]
    digits = DIGIT_OF_BONE[load_model("builtin").weights.argmax(axis=1)]
    depths_mm, counts = defaultdict(list), defaultdict(list)
    for label in instants:
        distances, phase = _distances_cm(label), label["info"]["phase"]
        depths_mm[phase].append(10 * max(-distances.min(), 0))
        if phase == "hold":
            counts[label["Mesh"][0]["class_id"]].append(len({*digits[distances < TOUCH_CM]} - {0}))
    for phase, depths in depths_mm.items():
        spread = np.percentile(depths, (50, 99, 100)).round(1).tolist()
        print(f"{phase}: {len(depths)} instants; deepest vertex, median, 99% and most: {spread} mm")
    print("digits touching:", {n: round(float(np.mean(counts[n])), 1) for n in sorted(counts)})
    print(f"holds with under two: {np.mean(np.concatenate(list(counts.values())) < 2):.2%}")

    poses = np.array([label["Mesh"][0]["mano_pose"][0] for label in holds])
    classes = np.array([label["Mesh"][0]["class_id"] for label in holds])
    known = np.unique([label["actor"]["id"] for label in holds], return_inverse=True)[1]
    known = known < KNOWN_SUBJECTS
    nearest = ((poses[known] ** 2).sum(axis=1) - 2 * poses[~known] @ poses[known].T).argmin(axis=1)
    accuracy = np.mean(classes[known][nearest] == classes[~known])
    commonest = np.bincount(classes).max() / len(classes)
    print(f"nearest pose, unseen subjects: {accuracy:.0%}; the commonest class is {commonest:.0%}")


def _distances_cm(label: dict) -> np.ndarray:
    mesh, hand = label["Mesh"][0], label["hand"]
    parameters = (np.array(mesh[name][0]) for name in ("mano_pose", "mano_betas", "mano_trans"))
    skin = 1000 * load_model("builtin")(*parameters).vertices / hand["mano_scale"]
    skin = transform_points(np.linalg.inv(mesh["object_mat"]), skin + hand["mano_xyz_root"])
    return object_model(int(label["object"]["id"])).surface.signed_distance(skin)


def _label_zips(folder: Path | str) -> list[zipfile.ZipFile]:
    return [zipfile.ZipFile(path) for path in sorted(Path(folder).glob("*Labeling_data.zip"))]


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "grasps"):
        {"speed": speed, "grasps": grasps}[part]()
