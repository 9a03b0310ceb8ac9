"""A result's charts as PNG. Each names its data, so that it can be shown alone."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hgn_models.scoring.result import Confusion, Result, Summary
from hgn_models.scoring.text import label, title
from hograspnet_io.cli.output import plain

_BLUE, _ORANGE, _GREEN, _INK, _RULE = "#3b6fb6", "#d9730d", "#2b8a5e", "#1f2733", "#c9cfd8"
_MOST_BARS = 100
_LONGEST_LABEL = 36
_BARS = {
    "pa_mpjpe_mm": "PA-MPJPE, mm",
    "add_01d": "ADD-0.1D with the box's diagonal, %",
    "accuracy": "Grasp accuracy",
}
_CURVES = {
    "absolute": ("Absolute", "auc", _GREEN),
    "root": ("Root-relative", "auc_root", _ORANGE),
    "procrustes": ("Procrustes", "pa_auc", _BLUE),
}
# Names come from the store, and a dollar sign in one must not start a formula.
_STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "font.size": 9}


def charts(result: Result) -> list[tuple[str, bytes]]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return [(f"{name}.png", _png(figure)) for name, figure in _figures(result)]


def _figures(result: Result) -> Iterator[tuple[str, Figure]]:
    if len(result.pck) > 1:
        yield "pck", _pck(result)
    if result.confusion:
        yield "confusion", _confusion(result, result.confusion)
    for column, groups in result.breakdowns.items():
        for name in _BARS:
            having = {value: each for value, each in groups.items() if name in each.figures}
            if name in result.figures and 0 < len(having) <= _MOST_BARS:
                yield f"{name}_by_{column}", _bars(result, column, having, name)


def _pck(result: Result) -> Figure:
    figure, axes = _chart(result, 6.4, 4)
    for prefix, style in (("", "-"), ("native_", "--")):
        for alignment, (name, area, colour) in _CURVES.items():
            if shares := result.pck.get(prefix + alignment):
                text = name + ", own joints" * bool(prefix)
                if prefix + area in result.figures:
                    text += f" (AUC {result.figures[prefix + area]:.3f})"
                axes.plot(result.pck["thresholds_mm"], shares, style, color=colour, label=text)
    axes.set(xlabel="Threshold, mm", ylabel="Share of joints within it")
    axes.set(xlim=(0, 50), ylim=(0, 1.02))
    axes.grid(color=_RULE, linewidth=0.5)
    axes.legend(loc="best", edgecolor=_RULE)
    return figure


def _bars(result: Result, column: str, groups: dict[str, Summary], name: str) -> Figure:
    figure, axes = _chart(result, 6.4, 1.6 + 0.22 * len(groups))
    places = np.arange(len(groups))
    axes.barh(places, [each.figures[name] for each in groups.values()], 0.7, color=_BLUE)
    ends = [
        (n, *each.intervals[name])
        for n, each in enumerate(groups.values())
        if name in each.intervals
    ]
    if ends:
        axes.hlines(
            *np.transpose(ends), color=_INK, linewidth=1.2, label="95% interval, where there is one"
        )
    overall = result.figures[name]
    axes.axvline(overall, color=_ORANGE, linestyle="--", label=f"All rows: {overall:.2f}")
    axes.set_yticks(places, [_short(label(column, value)) for value in groups])
    axes.set(xlabel=_BARS[name], ylabel=column, ylim=(len(groups) - 0.4, -0.6))
    axes.set_xlim(0, {"add_01d": 101, "accuracy": 1.01}.get(name))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _confusion(result: Result, matrix: Confusion) -> Figure:
    side = max(0.24 * len(matrix.names), 2.6)
    figure, axes = _chart(result, side + 3.2, side + 1.1)
    counts = np.array(matrix.counts)
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for row, place in zip(*np.nonzero(shares >= 0.5), strict=True):
        colour = "white" if shares[row, place] > 55 else _INK
        text = f"{shares[row, place]:.0f}"
        axes.text(place, row, text, color=colour, ha="center", va="center", fontsize=7)
    ids = list(map(str, matrix.grasp_ids))
    axes.set_xticks(range(len(ids)), ids, fontsize=8)
    axes.set_yticks(range(len(ids)), [label("grasp_id", each) for each in ids], fontsize=8)
    axes.set(xlabel="Predicted grasp", ylabel="True grasp")
    figure.colorbar(image, label="% of the true grasp's rows", aspect=30)
    return figure


def _chart(result: Result, width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
    # Matplotlib's own wrapping reads formulas whatever the style says.
    heading = plain(title(result)) + ", incomplete" * (not result.complete)
    figure.suptitle(textwrap.fill(heading, int(11 * width)))
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_RULE)
    axes.tick_params(color=_RULE)
    return figure, axes


def _short(text: str) -> str:
    half = _LONGEST_LABEL // 2
    return plain(text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[-half:]}")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()
