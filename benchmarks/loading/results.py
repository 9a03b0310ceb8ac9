"""What a run finds, and its Markdown tables."""

from collections.abc import Sequence
from typing import NamedTuple

OURS = "hgn"
LIBRARIES = ("Lance", "WebDataset", "datasets")
LOOSE = "loose files"
NAMES = (OURS, *LIBRARIES, LOOSE)


class Race(NamedTuple):
    work: str
    setting: str
    seconds_per_row: dict[str, float]

    def speed_up(self, over: Sequence[str]) -> float | None:
        """Compare us with the fastest of these that took part."""
        times = [self.seconds_per_row[name] for name in over if name in self.seconds_per_row]
        return min(times) / self.seconds_per_row[OURS] if times else None


class Fact(NamedTuple):
    measure: str
    text: str
    values: dict[str, float]


Finding = Race | Fact


def markdown(races: Sequence[Race], facts: Sequence[Fact]) -> str:
    tables = []
    if races:
        header = [
            "Work (ms a row)",
            "On",
            *NAMES,
            "Against the best library",
            "Against loose files",
        ]
        tables.append(_table(header, [_cells(race) for race in races]))
        tables.append("WebDataset has no random access: it reads in order, with a shuffle buffer.")
    if facts:
        tables.append(_table(["Measure", "Result"], [[each.measure, each.text] for each in facts]))
    return "\n\n".join(tables)


def _cells(race: Race) -> list[str]:
    times = [race.seconds_per_row.get(name) for name in NAMES]
    ratios = [race.speed_up(LIBRARIES), race.speed_up([LOOSE])]
    return [
        race.work,
        race.setting,
        *(f"{1000 * seconds:#.3g}" if seconds else "" for seconds in times),
        *(f"{ratio:.{2 if ratio < 10 else 0}f}x" if ratio else "" for ratio in ratios),
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
