"""Metrics as batched NumPy functions. Lengths are in metres, and the prediction comes first."""

from hgn_models.metrics.classes import (
    accuracy,
    binary_f1,
    confusion_matrix,
    contact_bins,
    f1_of_counts,
    macro_f1,
    micro_f1,
)
from hgn_models.metrics.intervals import bootstrap_interval, group_sums, interval_of_sums
lazy from hgn_models.metrics.points import (
    auc,
    f_scores,
    pck,
    point_errors,
    procrustes_aligned,
    procrustes_errors,
    root_relative_errors,
    scale_translation_errors,
)
lazy from hgn_models.metrics.poses import add, add_01d, add_s, box_diameter, vertex_diameter

__all__ = [
    "accuracy",
    "add",
    "add_01d",
    "add_s",
    "auc",
    "binary_f1",
    "bootstrap_interval",
    "box_diameter",
    "confusion_matrix",
    "contact_bins",
    "f1_of_counts",
    "f_scores",
    "group_sums",
    "interval_of_sums",
    "macro_f1",
    "micro_f1",
    "pck",
    "point_errors",
    "procrustes_aligned",
    "procrustes_errors",
    "root_relative_errors",
    "scale_translation_errors",
    "vertex_diameter",
]
