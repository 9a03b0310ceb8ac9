"""Whether the offset from labels to masks grows with the distance from the principal point."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from hograspnet_io.store.labels import Array

CONFIDENCE = 0.99
FEWEST_TAKES = 5
# Stand-in shapes and whole pixels leave offsets of this order, so less is not called distortion.
NOTABLE_PX = 1.0
# With no distortion found, this much may still be hiding.
NEGLIGIBLE_PX = 2.0

_LEAST_OUTLINE = 0.3
_MOST_FOLDS = 30
_FINEST_NOISE_PX = 0.1

Verdict = Literal["distorted", "none found", "inconclusive", "too few takes"]


@dataclass(frozen=True)
class LensFit:
    """One camera's offsets, fitted as a constant plus OpenCV's first radial term.

    Attributes:
        labels: the hands and objects that showed enough of their outline to be used.
        reach_px: the radius within which 95% of them lie.
        k1_interval: holds for all of the store's cameras at once, with probability `CONFIDENCE`.
        reach_offset_px: the outward offset that `k1` causes at `reach_px`.
        constant_px: the offset in x and y that does not depend on the place in the image.
        with_focal: `k1` and the focal length's relative error when both are fitted. It is given
            only if `k1` alone does not explain the offsets.
    """

    camera: str | None
    verdict: Verdict
    labels: int
    takes: int
    reach_px: float
    k1: float | None = None
    k1_interval: tuple[float, float] | None = None
    reach_offset_px: float | None = None
    reach_offset_interval_px: tuple[float, float] | None = None
    constant_px: tuple[float, float] | None = None
    with_focal: tuple[float, float] | None = None


@dataclass(frozen=True)
class Offsets:
    """One camera's usable labels. Vectors are (labels, 2), in pixels from the principal point."""

    position: Array
    offset: Array
    per_k1: Array
    focal: float
    take: Array
    is_hand: Array

    @property
    def radius(self) -> Array:
        return np.asarray(np.linalg.norm(self.position, axis=1))


def offsets_by_camera(agreement: pa.Table) -> dict[str | None, Offsets]:
    usable = pc.field("outline_share") >= _LEAST_OUTLINE
    found = {}
    for camera in sorted(agreement["camera"].unique().to_pylist(), key=str):
        named = pc.field("camera").is_null() if camera is None else pc.field("camera") == camera
        if len(own := agreement.filter(usable & named)):
            takes = own["sequence"].combine_chunks().dictionary_encode(null_encoding="encode")
            found[camera] = Offsets(
                position=_vectors(own, "position"),
                offset=_vectors(own, "offset"),
                per_k1=_vectors(own, "per_k1"),
                focal=float(np.median(own["focal_px"].to_numpy())),
                take=takes.indices.to_numpy(),
                is_hand=pc.equal(own["body"], "hand").to_numpy(),
            )
    return found


def _vectors(table: pa.Table, name: str) -> Array:
    return np.stack([table[f"{name}_{axis}_px"].to_numpy() for axis in "xy"], 1, dtype=float)


def fit_lenses(agreement: pa.Table) -> list[LensFit]:
    """Fit each camera of a table that `measure_agreement` returned."""
    cameras = offsets_by_camera(agreement)
    risk = (1 - CONFIDENCE) / max(len(cameras), 1)
    return [_fit_lens(name, offsets, risk) for name, offsets in cameras.items()]


def _fit_lens(camera: str | None, offsets: Offsets, risk: float) -> LensFit:
    labels, takes = len(offsets.take), int(offsets.take.max()) + 1
    reach = float(np.quantile(offsets.radius, 0.95))
    if takes < FEWEST_TAKES:
        return LensFit(camera, "too few takes", labels, takes, reach)
    constant = np.broadcast_to(np.eye(2), (labels, 2, 2))
    design = np.dstack([constant, offsets.per_k1, offsets.position])
    (x, y, k1), (*_, margin) = _fit_with_margins(design[..., :3], offsets, risk)
    (*_, joint_k1, focal), (*_, focal_margin) = _fit_with_margins(design, offsets, risk)

    px_per_k1 = reach**3 / offsets.focal**2
    verdict: Verdict = "inconclusive"
    if (abs(k1) - margin) * px_per_k1 > NOTABLE_PX:
        verdict = "distorted"
    elif (abs(k1) + margin) * px_per_k1 < NEGLIGIBLE_PX:
        verdict = "none found"
    # A wrong focal length can cancel k1 at the edge and leave an offset half way there.
    needs_focal = (abs(focal) - focal_margin) * reach > 2 * NEGLIGIBLE_PX
    return LensFit(
        camera,
        "distorted" if needs_focal else verdict,
        labels,
        takes,
        reach,
        k1=k1,
        k1_interval=(k1 - margin, k1 + margin),
        reach_offset_px=k1 * px_per_k1,
        reach_offset_interval_px=((k1 - margin) * px_per_k1, (k1 + margin) * px_per_k1),
        constant_px=(x, y),
        with_focal=(joint_k1, focal) if needs_focal else None,
    )


def _fit_with_margins(
    design: Array, offsets: Offsets, risk: float
) -> tuple[list[float], list[float]]:
    """The frames of a take share their errors, so the jackknife leaves out whole takes."""
    fold = offsets.take % _MOST_FOLDS
    folds = int(fold.max()) + 1
    others = [fold != each for each in range(folds)]
    refits = [_robust_fit(design[k], offsets.offset[k], offsets.is_hand[k]) for k in others]
    spread = np.std(refits, axis=0) * np.sqrt(folds - 1)
    margins = spread * stdtrit(folds - 1, 1 - risk / 2)
    return _robust_fit(design, offsets.offset, offsets.is_hand).tolist(), margins.tolist()


def _robust_fit(design: Array, offset: Array, is_hand: Array) -> Array:
    """Cauchy regression, so that wrong labels do not pass for a lens."""
    weights = np.ones(len(offset))
    for _ in range(10):
        weighted = (design * weights[:, None, None]).reshape(-1, design.shape[-1]).T
        normal = weighted @ design.reshape(-1, design.shape[-1])
        terms: Array = np.linalg.lstsq(normal, weighted @ offset.ravel())[0]
        misses = np.linalg.norm(offset - design @ terms, axis=1)
        # An object has its own mesh, so its offsets are finer than a hand's.
        for kind in filter(np.any, (is_hand, ~is_hand)):
            noise = max(np.median(misses[kind]), _FINEST_NOISE_PX)
            weights[kind] = 1 / ((2 * noise) ** 2 + misses[kind] ** 2)
    return terms
