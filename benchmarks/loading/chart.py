"""One picture of a run: a panel for each kind of work, in rows a second."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from loading.results import NAMES, OURS, Race

_COLUMNS = 3
# Ours, then the others', for each setting.
_COLOURS = (("#8fbce6", "#cfcfcf"), ("#1b66ad", "#7d7d7d"))
_BAR = 0.4


def draw(races: Sequence[Race], path: Path) -> None:
    works = list(dict.fromkeys(race.work for race in races))
    settings = list(dict.fromkeys(race.setting for race in races))
    lines = -(-len(works) // _COLUMNS)
    figure = Figure(figsize=(11, 0.6 + 2.3 * lines), layout="constrained")
    for place, work in enumerate(works, 1):
        axes = figure.add_subplot(lines, _COLUMNS, place)
        _panel(axes, [race for race in races if race.work == work])
    figure.suptitle("Rows a second: longer is better", x=0.01, ha="left", fontweight="bold")
    keys = [
        Patch(color=ours, label=name) for name, (ours, _) in zip(settings, _COLOURS, strict=True)
    ]
    figure.legend(handles=keys, loc="upper right", ncols=len(keys), frameon=False, borderpad=0)
    figure.savefig(path, dpi=90)


def _panel(axes: Axes, races: Sequence[Race]) -> None:
    names = [name for name in NAMES if name in races[0].seconds_per_row]
    for number, (race, (ours, theirs)) in enumerate(zip(races, _COLOURS, strict=True)):
        bars = axes.barh(
            [place + (number - 0.5) * _BAR for place in range(len(names))],
            [1 / race.seconds_per_row[name] for name in names],
            _BAR,
            color=[ours if name == OURS else theirs for name in names],
        )
        axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=8)
    axes.set_title(races[0].work, fontsize=10, loc="left")
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.set_xticks([])
    axes.invert_yaxis()
    axes.margins(x=0.22)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
