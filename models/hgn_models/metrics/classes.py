"""Scores of classifiers. Classes are whole numbers from 0."""

import numpy as np
from numpy.typing import ArrayLike

from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array
lazy from hgn_models.metrics.counting import count_pairs

CONTACT_BINS = 10


def contact_bins(contact: ArrayLike) -> Array:
    """Return ContactOpt's ten classes, min(floor(10 c), 9), as uint8. NaN is class 0."""
    scaled = np.multiply(contact, CONTACT_BINS)
    return np.asarray(np.fmin(np.fmax(scaled, 0), CONTACT_BINS - 1), np.uint8)


def accuracy(predicted: ArrayLike, true: ArrayLike) -> float:
    return float(np.equal(*_pair(predicted, true)).mean())


def confusion_matrix(predicted: ArrayLike, true: ArrayLike, classes: int | None = None) -> Array:
    """Return counts, with a row for each true class and a column for each predicted one."""
    own, aim = _pair(predicted, true)
    highest = int(max(own.max(initial=0), aim.max(initial=0)))
    classes = classes or highest + 1
    are_whole = {own.dtype.kind, aim.dtype.kind} <= set("iub")
    if not are_whole or highest >= classes or min(own.min(initial=0), aim.min(initial=0)) < 0:
        raise HgnError(f"Classes must be integers from 0 to {classes - 1}.")
    return np.asarray(count_pairs(own, aim, classes).sum(0).reshape(classes, classes))


def f1_of_counts(hits: ArrayLike, predicted: ArrayLike, true: ArrayLike) -> Array:
    """Return F1 from how often a class was right, predicted and true. NaN if it never occurs."""
    with np.errstate(invalid="ignore"):
        return np.asarray(2 * np.asarray(hits) / np.add(predicted, true))


def micro_f1(predicted: ArrayLike, true: ArrayLike) -> float:
    """With one class for each item, this is the accuracy."""
    return accuracy(predicted, true)


def macro_f1(predicted: ArrayLike, true: ArrayLike) -> float:
    """Return the plain mean of F1 over the classes that occur on either side."""
    counts = confusion_matrix(predicted, true)
    return float(np.nanmean(f1_of_counts(counts.diagonal(), counts.sum(0), counts.sum(1))))


def binary_f1(predicted: ArrayLike, true: ArrayLike) -> float:
    """Return the F1 of the items that are true, or NaN if neither side has one."""
    own, aim = (each.astype(bool, copy=False) for each in _pair(predicted, true))
    return float(f1_of_counts(*map(np.count_nonzero, (own & aim, own, aim))))


def _pair(predicted: ArrayLike, true: ArrayLike) -> tuple[Array, Array]:
    own, aim = np.asarray(predicted), np.asarray(true)
    if own.shape != aim.shape:
        raise HgnError(f"Give two arrays of one shape, not {own.shape} and {aim.shape}.")
    return own.ravel(), aim.ravel()
