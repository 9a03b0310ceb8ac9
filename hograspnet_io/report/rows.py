"""One row's labels, set against its depth and masks."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hograspnet_io.geometry import transform_points
from hograspnet_io.report.alignment import Alignment, Drawing, align, floating, is_hidden
from hograspnet_io.report.evidence import Observation, gather_evidence
from hograspnet_io.report.shapes import Shape, hand_shape
from hograspnet_io.samples import Sample
from hograspnet_io.store.labels import Array

IMAGES = ("depth", "hand_mask", "object_mask")
FIELDS = (
    *IMAGES,
    *("key", "sequence", "camera", "intrinsics", "distortion", "depth_scale", "mask_box"),
    *("joints_3d", "object_ids", "camera_from_object"),
)


class Label(NamedTuple):
    """`hands` has every hand's joints, with this one's first. It is None for an object."""

    body: str
    slot: int
    shape: Shape
    hands: Array | None = None


def labels_of(row: Sample, objects: Mapping[int, Shape]) -> Iterator[Label]:
    """Yield each labelled hand, and the handled object if `objects` has its mesh."""
    joints = row.get("joints_3d", np.empty((0, 21, 3)))
    slots = np.flatnonzero(np.isfinite(joints).all(axis=(1, 2)))
    for place, slot in enumerate(slots.tolist()):
        yield Label("hand", slot, hand_shape(joints[slot]), joints[np.roll(slots, -place)])
    if "camera_from_object" in row and (mesh := objects.get(row["object_ids"][0])):
        vertices = transform_points(row["camera_from_object"][0], mesh.vertices)
        if np.isfinite(vertices).all():
            yield Label("object", 0, Shape(vertices, mesh.faces))


def observe(row: Sample) -> Observation:
    depth = None
    if "depth" in row and row.get("depth_scale", 0) > 0:
        depth = row["depth"] * np.float32(row["depth_scale"])
        depth[row["depth"] == 0] = np.nan
    distortion = np.nan_to_num(row["distortion"]) if "distortion" in row else None
    return Observation(row["intrinsics"], depth, row.get("mask_box"), distortion)


def check_row(row: Sample, objects: Mapping[int, Shape]) -> Iterator[dict[str, Any]]:
    """Yield a line of the agreement table for each label."""
    seen = observe(row)
    height, width = next(row[name].shape for name in IMAGES if name in row)
    for label in labels_of(row, objects):
        line = {name: row.get(name) for name in ("key", "sequence", "camera")}
        line |= {"body": label.body, "slot": label.slot, "basis": "nothing"}
        if Drawing.is_possible(label.shape) and np.isfinite(seen.intrinsics).all():
            line |= _figures(row, label, Drawing(label.shape, seen, (width, height)), seen)
        yield line


def _figures(row: Sample, label: Label, drawing: Drawing, seen: Observation) -> dict[str, Any]:
    own, other = row.get("hand_mask"), row.get("object_mask")
    if label.body == "object":
        own, other = other, own
    if own is not None:
        gather = partial(gather_evidence, seen, own, other, label.hands)
        found = align(drawing, gather(forearm=True), seen)
        # A label that is far off makes the true hand look like its forearm.
        if not found and label.body == "hand" and not is_hidden(drawing, seen, own, other):
            found = align(drawing, gather(forearm=False), seen)
        if found:
            return _aligned_figures(found) | {"focal_px": seen.intrinsics[0, 0]}
    if (distance := floating(drawing, seen)) is not None:
        return {"basis": "depth", "error_mm": 1000 * distance}
    return {}


def _aligned_figures(found: Alignment) -> dict[str, Any]:
    vectors = {"offset": found.offset, "position": found.position, "per_k1": found.per_k1}
    return {
        "basis": "mask" if found.along is None else "mask and depth",
        "error_mm": 1000 * math.hypot(found.across, found.along or 0, found.misfit),
        "across_mm": 1000 * found.across,
        "along_mm": found.along and 1000 * found.along,
        "misfit_mm": 1000 * found.misfit,
        "outline_share": found.outline_share,
        **{f"{name}_{'xy'[i]}_px": vector[i] for name, vector in vectors.items() for i in (0, 1)},
    }
