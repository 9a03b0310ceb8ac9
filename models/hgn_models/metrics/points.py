"""Errors of joints and vertices. Inputs are (..., P, 3), and errors are (..., P)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hgn_models.metrics import alignment
from hgn_models.metrics.nearest import nearest_distances, neighbourly_order
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array

_FRAMES_AT_ONCE = 64


def point_errors(predicted: ArrayLike, true: ArrayLike) -> Array:
    """Return distances with no alignment. Their mean is MPJPE, or the vertex error."""
    return _distances(predicted, true)


def root_relative_errors(predicted: ArrayLike, true: ArrayLike, root: int = 0) -> Array:
    """Return distances after moving the predicted root onto the true one. Its own is 0."""
    return _distances(predicted, true, root)


def scale_translation_errors(
    predicted: ArrayLike, true: ArrayLike, root: int = 0, bone_end: int = 9
) -> Array:
    """HO3D's alignment: join the wrists, and match the length to the middle finger's base."""
    return _distances(predicted, true, root, bone_end)


def procrustes_aligned(predicted: ArrayLike, true: ArrayLike, reflections: bool = False) -> Array:
    """Return the prediction after the least-squares rotation, scale and translation.

    True points that are NaN take no part in the fit.

    Args:
        reflections: allow mirroring too, as the FreiHAND, HO3D and DexYCB scripts do. A left hand
            then matches a right one.
    """
    own, aim, shape = _pair(predicted, true)
    alignment.align(own, aim, bool(reflections), out := np.empty(own.shape))
    return out.reshape(shape)


def procrustes_errors(predicted: ArrayLike, true: ArrayLike, reflections: bool = False) -> Array:
    """Return distances after `procrustes_aligned`. Their mean is PA-MPJPE."""
    own, aim, shape = _pair(predicted, true)
    alignment.align(own, aim, bool(reflections), out := np.empty((*own.shape[:2], 1)))
    return out.reshape(shape[:-1])


def pck(errors: ArrayLike, thresholds: ArrayLike) -> Array:
    """Return the share of all errors that are at most each threshold. NaN counts as a miss."""
    ordered = np.sort(errors, axis=None)
    return np.asarray(ordered.searchsorted(np.asarray(thresholds), "right") / ordered.size)


def auc(errors: ArrayLike, limit: float = 0.05, steps: int = 100, axis: int | None = None) -> Array:
    """Return the trapezoid area under PCK at `linspace(0, limit, steps)`, from 0 to 1."""
    # An error adds the part of the area that lies past the first threshold that it meets.
    missed = np.divide(errors, limit, dtype=np.float64)
    np.ceil(np.multiply(missed, steps - 1, out=missed), out=missed)
    np.fmin(np.maximum(missed, 0.5, out=missed), steps - 0.5, out=missed)
    return np.asarray((steps - 0.5 - missed.mean(axis)) / (steps - 1))


def f_scores(
    predicted: ArrayLike, true: ArrayLike, thresholds: Sequence[float] = (0.005, 0.015)
) -> Array:
    """Return (..., thresholds) F-scores of clouds, which may differ in size. NaN stays NaN.

    Precision and recall are the shares of points whose nearest neighbour in the other cloud is
    nearer than the threshold.
    """
    own, aim = np.asarray(predicted), np.asarray(true)
    leading = own.shape[:-2]
    if not (_is_points(own) and _is_points(aim)) or leading != aim.shape[:-2]:
        raise HgnError(f"Give two arrays of (..., points, 3), not {own.shape} and {aim.shape}.")
    own, aim = own.reshape(-1, *own.shape[-2:]), aim.reshape(-1, *aim.shape[-2:])
    scores = np.full((len(own), len(thresholds)), np.nan)
    known = np.flatnonzero(np.isfinite(own).all((1, 2)) & np.isfinite(aim).all((1, 2)))
    if len(known):
        orders = neighbourly_order(own[known[0]]), neighbourly_order(aim[known[0]])
    limits = np.array(thresholds)[:, None]
    for start in range(0, len(known), _FRAMES_AT_ONCE):
        frames = known[start : start + _FRAMES_AT_ONCE]
        # Near the origin, single precision is good to 10 nm.
        origin = np.tile(aim[frames, 0], max(own.shape[1], aim.shape[1]))
        a, b = (
            np.subtract(flat, origin[:, : flat.shape[1]]).astype("f4").reshape(len(frames), -1, 3)
            for cloud, order in zip((own, aim), orders, strict=True)
            for flat in [cloud[frames].take(order, 1).reshape(len(frames), -1)]
        )
        precision = (nearest_distances(a, b)[:, None] < limits).mean(-1)
        recall = (nearest_distances(b, a)[:, None] < limits).mean(-1)
        scores[frames] = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    return scores.reshape(*leading, len(thresholds))


def _distances(predicted: ArrayLike, true: ArrayLike, *anchors: int) -> Array:
    own, aim, shape = _pair(predicted, true)
    if not all(0 <= anchor < shape[-2] for anchor in anchors):
        raise HgnError(f"The points are numbered 0 to {shape[-2] - 1}, so {anchors} is outside.")
    root, bone_end, *_ = *anchors, -1, -1
    alignment.distances(own, aim, root, bone_end, out := np.empty(own.shape[:2]))
    return out.reshape(shape[:-1])


def _is_points(values: Array) -> bool:
    return values.ndim >= 2 and values.shape[-1] == 3 and values.shape[-2] > 0


def _pair(predicted: ArrayLike, true: ArrayLike) -> tuple[Array, Array, tuple[int, ...]]:
    own, aim = (np.ascontiguousarray(each, np.float64) for each in (predicted, true))
    if own.shape != aim.shape or not _is_points(own):
        raise HgnError(f"Give two arrays of (..., points, 3), not {own.shape} and {aim.shape}.")
    return own.reshape(-1, *own.shape[-2:]), aim.reshape(-1, *own.shape[-2:]), own.shape
