"""ICVL's and NYU's text files: a line for each frame, with (u, v, d) of each joint."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hgn_models.scoring.blocks import Predictions, checked
from hgn_models.scoring.formats.lines import number_lines
from hgn_models.scoring.formats.places import keys_in_order, require_count
from hgn_models.scoring.truth import NYU_JOINTS, FileTruth, StoreTruth
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import pinhole
from hograspnet_io.store.labels import Array


class _Layout(NamedTuple):
    joint_counts: tuple[int, ...]
    root: int
    intrinsics: Array


# The lenses are those of the community's tables, which round NYU's.
LAYOUTS = {
    "icvl": _Layout((16,), 0, pinhole(240.99, 240.96, 160, 120)),
    "nyu": _Layout((14, 36), 13, pinhole(588.03, 587.07, 320, 240)),
}
_NEAREST_MM = 100


def read_labels(path: Path, benchmark: str) -> FileTruth:
    layout = LAYOUTS[benchmark]
    joints = _joints(path, benchmark, layout.intrinsics)
    block = checked({"key": _frame_names(len(joints)), "native_joints_3d": joints})
    return FileTruth(path.name, block, layout.root)


def read_uvd(
    path: Path, benchmark: str, truth: FileTruth | StoreTruth, allow_missing: bool
) -> Predictions:
    if isinstance(truth, StoreTruth):
        joints = _joints(path, benchmark, truth.stored("intrinsics", np.arange(1))[0])
        keys = keys_in_order(str(path), truth.view, len(joints), allow_missing)
    else:
        joints = _joints(path, benchmark, LAYOUTS[benchmark].intrinsics)
        require_count(str(path), len(joints), len(truth.keys), allow_missing)
        keys = _frame_names(len(joints))
    return Predictions(str(path), [{"key": keys, "native_joints_3d": joints}])


def _frame_names(count: int) -> Array:
    return np.array([f"frame {n + 1}" for n in range(count)], object)


def _joints(path: Path, benchmark: str, intrinsics: Array) -> Array:
    counts = LAYOUTS[benchmark].joint_counts
    layout = f"(u, v, d) of {benchmark.upper()}'s {counts[0]} joints"
    lines = number_lines(path, [3 * count for count in counts], layout)
    uvd = lines.reshape(len(lines), -1, 3)
    uvd = uvd if uvd.shape[1] == counts[0] else uvd[:, NYU_JOINTS]
    known = uvd[np.isfinite(uvd).all(-1) & uvd.any(-1)]
    if len(known) and np.median(known[:, 2]) < _NEAREST_MM:
        raise HgnError(
            f"{path}: its median depth is {np.median(known[:, 2]):.3g}. Give (u, v, d) with d in "
            "millimetres."
        )
    if len(known) and (known[:, :2] <= 1).any(1).mean() > 0.25:
        raise HgnError(f"{path}: many joints are outside the image. Give u and v in pixels.")
    depth = uvd[..., 2:] / 1000
    with np.errstate(invalid="ignore"):
        plane = (uvd[..., :2] - intrinsics[:2, 2]) / intrinsics.diagonal()[:2] * depth
    return np.concatenate([plane, depth], axis=-1)
