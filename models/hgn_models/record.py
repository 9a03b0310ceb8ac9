"""How a model was trained, and on which rows."""

import msgspec
import pyarrow as pa

from hgn_models.settings import Training
from hgn_schemas.dataset import DatasetInfo

KEY_COLUMNS = ("key", "sequence", "frame")
NO_KEYS = pa.schema(
    {"dataset": "string", "key": "string", "sequence": "string", "frame": "int32"}
).empty_table()


class Data(msgspec.Struct, frozen=True, kw_only=True):
    """One store's part in a run. `left_out` counts the rows that lack a required field."""

    title: str
    converter: str
    synthetic: bool
    licence: str
    citation: str
    protocol: str
    split: str
    where: tuple[str, ...]
    split_sha256: str
    rows: int
    left_out: int
    keys_sha256: str


class Record(msgspec.Struct, kw_only=True):
    """
    Attributes:
        preset: its name, or `custom` if any setting but the seed differs.
        samples: how many the steps so far have drawn.
        masked: how many of those had no label, for each loss.
        validation: the means on `val` after the latest epoch.
    """

    preset: str
    training: Training
    data: list[Data]
    total_steps: int
    steps: int = 0
    samples: int = 0
    masked: dict[str, int] = {}
    validation: dict[str, float] = {}

    @property
    def is_finished(self) -> bool:
        return self.steps >= self.total_steps

    def caveats(self) -> list[str]:
        found = [f"The run has taken only {self.steps:,} of {self.total_steps:,} steps."]
        found *= not self.is_finished
        if unused := [name for name, rows in self.masked.items() if rows == self.samples]:
            found.append(f"These losses had no label in all of training: {', '.join(unused)}.")
        return found


def key_table(converter: str, info: DatasetInfo, frames: pa.Table) -> pa.Table:
    """Name rows so that they are known in any store. A dataset's editions share their rows."""
    dataset = (
        info.title if converter == "written" else converter
    ) + " (synthetic)" * info.synthetic
    columns = [
        frames[name] if name in frames.column_names else pa.nulls(len(frames))
        for name in KEY_COLUMNS
    ]
    table = pa.table([pa.repeat(dataset, len(frames)), *columns], NO_KEYS.column_names)
    return table.cast(NO_KEYS.schema)
