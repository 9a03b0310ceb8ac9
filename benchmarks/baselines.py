"""A run against the plainest estimates from its own training rows, on the same test rows.

python benchmarks/baselines.py RUN STORE [SPLIT]
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.neighbors import NearestCentroid

import hograspnet_io as hgn
from hgn_models import Estimator, evaluate, from_pretrained
from hgn_models.hflnet.pnp import filling
from hgn_models.rows import torch_rows
from hgn_models.scoring import Scorer
from hgn_schemas.taxonomy import GRASP_CLASSES
from hograspnet_io.geometry import nearest_rotation
from hograspnet_io.torch import Loader

SHOWN = (
    "accuracy contact_f1_micro contact_f1_macro contact_f1_binary "
    "mpjpe_root_mm pa_mpjpe_mm add_mm add_s_mm add_01d"
).split()
Blocks = Iterator[tuple[str, dict[str, Any]]]


def nearest_centroids(model: Estimator[Any], train: hgn.Dataset, test: hgn.Dataset) -> Blocks:
    seen, new = (next(iter(Loader(torch_rows(model, [v]), len(v)))) for v in (train, test))
    for names in ["vertices"], ["contact"], ["vertices", "contact"]:
        known, asked = (np.hstack([rows[n].flatten(1) for n in names]) for rows in (seen, new))
        spread = known.std(axis=0) + 1e-3
        found = NearestCentroid().fit(known / spread, seen["grasp"]).predict(asked / spread)
        block = {"key": np.array(new["key"]), "grasp_id": np.take(GRASP_CLASSES, found)}
        yield f"Nearest centroid of {' and '.join(names)}", block


def mean_poses(model: Estimator[Any], train: hgn.Dataset, test: hgn.Dataset) -> Blocks:
    names = "key", "joints_3d", "camera_from_object", "object_name"
    seen, new = (view.select(*names).read(slice(None)) for view in (train, test))
    hand = np.nanmean(seen["joints_3d"] - seen["joints_3d"][:, :, :1], axis=0)
    poses = np.empty_like(new["camera_from_object"])
    for name in set(new["object_name"]):
        mean = np.nanmean(seen["camera_from_object"][seen["object_name"] == name], axis=0)
        mean[:, :3, :3] = nearest_rotation(mean[:, :3, :3])
        poses[new["object_name"] == name] = mean
    joints = np.broadcast_to(hand, new["joints_3d"].shape)
    block = {"key": new["key"], "joints_3d": joints, "camera_from_object": poses}
    yield "The mean hand, and each object's mean pose", block
    given = next(iter(Loader(torch_rows(model, [test]), len(test))))
    boxes = given["given_object_box"].reshape(-1, 2, 2)
    rows = (
        np.asarray(n) for n in (boxes, poses[:, 0], given["control_points"], given["intrinsics"])
    )
    fitted = np.array(list(map(filling, *rows, strict=True)))
    block = {"key": new["key"], "camera_from_object": fitted[:, None]}
    yield "Each object's mean rotation, shifted to fill its box", block


def main(run: str, store: str, split: str = "test") -> None:
    model, ds = from_pretrained(run), hgn.open(store)
    assert model.record
    data = model.record.data[0]
    train, test = ds.split(data.protocol, data.split), ds.split(data.protocol, split)
    lines = {model.name: evaluate(model, ds, split=split).figures}
    baselines = nearest_centroids if model.name == "grasp" else mean_poses
    for title, block in baselines(model, train, test):
        scorer = Scorer(test, root_relative=model.root_relative)
        scorer.add(block)
        lines[title] = scorer.result().figures
    for title, figures in lines.items():
        print(f"{title}: {', '.join(f'{n} {figures[n]:.4g}' for n in SHOWN if n in figures)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
