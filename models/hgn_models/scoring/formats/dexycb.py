"""The DexYCB toolkit's files of hand poses and of object poses, in millimetres."""

from collections import Counter
from pathlib import Path

import numpy as np

from hgn_models.scoring.blocks import Predictions
from hgn_models.scoring.formats.lines import number_lines
from hgn_models.scoring.formats.output import new_file
from hgn_models.scoring.formats.places import column, keys_by_place
from hgn_models.scoring.slips import median_span
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

SPLIT_ROWS = {
    "s0": {"train": 465_504, "val": 23_200, "test": 93_264},
    "s1": {"train": 407_088, "val": 58_592, "test": 116_288},
    "s2": {"train": 436_476, "val": 72_746, "test": 72_746},
    "s3": {"train": 436_416, "val": 58_192, "test": 87_360},
}


def toolkit_places(view: Dataset, protocol: str, split: str) -> tuple[Array, Array]:
    """Return the sample index and the BOP scene of each row of one whole split.

    The toolkit loops over subjects, takes, cameras and frames, each in the order of their names.
    """
    if not (expected := SPLIT_ROWS.get(protocol.lower(), {}).get(split)):
        raise HgnError(
            f"DexYCB's toolkit has no {protocol} {split}. Use s0 to s3, and train, val or test."
        )
    if len(view) != expected:
        raise HgnError(
            f"{view.store.files.name}: {protocol} {split} has {len(view):,} of its {expected:,} "
            "rows, and the toolkit numbers a frame by counting all those before it. Convert every "
            "subject of this split, with no row skipped."
        )
    clips = [key.rpartition("/")[0] for key in column(view, "key")]
    scenes = np.unique(clips, return_inverse=True)[1]
    return np.argsort(np.lexsort((column(view, "frame").astype(int), scenes))), scenes


def read_hand_poses(path: Path, view: Dataset, protocol: str, split: str) -> Predictions:
    lines = number_lines(path, [64], "the sample index and 21 joints' x, y, z")
    indices, joints = lines[:, 0], lines[:, 1:].reshape(-1, 21, 3)
    if len(wrong := indices[~((indices >= 0) & (indices < 2**31) & (indices == indices.round()))]):
        raise HgnError(f"{path}: {wrong[0]:g} is not a sample index. Start each line with one.")
    ((index, count),) = Counter(indices.tolist()).most_common(1)
    if count > 1:
        raise HgnError(f"{path}: the sample index {index:.0f} occurs twice. Give each once.")
    if 0 < (span := median_span(joints)) < 50:
        raise HgnError(f"{path}: its hands are {span:.3g} across. DexYCB's files take millimetres.")
    keys = keys_by_place(view, toolkit_places(view, protocol, split)[0], indices.astype(int))
    return Predictions(str(path), [{"key": keys, "joints_3d": joints / 1000}])


def write_hand_poses(path: Path, indices: Array, joints: Array) -> None:
    pattern = "%d" + ",%.4f" * 63 + "\n"
    with new_file(path) as file:
        for row in np.argsort(indices):
            file.write((pattern % (indices[row], *(1000 * joints[row]).ravel().tolist())).encode())


def write_object_poses(path: Path, images: Array, poses: Array) -> None:
    """Write (N, 3) scenes, frames and object ids with poses of DexYCB's own meshes.

    The toolkit moves these to BOP's meshes itself.
    """
    pattern = "%d,%d,%d,1," + " ".join(["%.8f"] * 9) + ",%.4f %.4f %.4f,-1\n"
    with new_file(path) as file:
        file.write(b"scene_id,im_id,obj_id,score,R,t,time\n")
        for row in np.lexsort(images.T[::-1]):
            values = *images[row], *poses[row, :3, :3].ravel(), *1000 * poses[row, :3, 3]
            file.write((pattern % values).encode())
