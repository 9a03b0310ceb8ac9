"""Charts as PNG. They hold no text from a store: the page gives each its title."""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hograspnet_io.report.evidence import evenly
from hograspnet_io.report.lens import LensFit, Offsets
from hograspnet_io.store.labels import Array

_BLUE, _ORANGE, _INK, _RULE = "#3b6fb6", "#d9730d", "#1f2733", "#c9cfd8"
_MOST_POINTS = 1500
_LONGEST_MM = 60


def error_chart(errors_mm: Array) -> bytes:
    figure, axes = _chart(f"Disagreement, mm ({_LONGEST_MM} or more in the last bar)", "Labels")
    axes.hist(errors_mm.clip(0, _LONGEST_MM), range(0, _LONGEST_MM + 3, 2), color=_BLUE)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _png(figure)


def lens_chart(offsets: Offsets, fit: LensFit) -> bytes:
    figure, axes = _chart("Distance from the principal point, px", "Outward offset, px")
    radius = offsets.radius
    varying = offsets.offset - (fit.constant_px or 0)
    outward = (varying * offsets.position).sum(axis=1) / np.maximum(radius, 1)
    axes.axhline(0, color=_INK, linewidth=0.7)
    dots = evenly(np.column_stack([radius, outward]), _MOST_POINTS)
    axes.plot(*dots.T, "o", color=_BLUE, alpha=0.4, markersize=3.5, markeredgewidth=0)
    span = np.linspace(0, radius.max(), 50)
    if fit.k1 is not None and fit.k1_interval:
        per_k1 = span**3 / offsets.focal**2
        axes.fill_between(span, *np.outer(fit.k1_interval, per_k1), color=_ORANGE, alpha=0.2, lw=0)
        axes.plot(span, fit.k1 * per_k1, color=_ORANGE, label="k1")
        if fit.with_focal:
            k1, focal = fit.with_focal
            axes.plot(span, k1 * per_k1 + focal * span, "--", color=_INK, label="k1 and focal")
        axes.legend(frameon=False, loc="upper left", ncols=2)
    # A floor on the scale keeps noise from looking like a trend.
    height = max(1.3 * np.quantile(np.abs(outward), 0.97), 5)
    axes.set(xlim=(0, 1.03 * span[-1] + 1), ylim=(-height, height))
    return _png(figure)


def _chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, 2.9), dpi=190)
    axes = figure.add_axes((0.135, 0.17, 0.85, 0.8), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_RULE)
    axes.tick_params(color=_RULE, labelsize=9)
    return figure, axes


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi="figure", metadata={"Software": None})
    return buffer.getvalue()
