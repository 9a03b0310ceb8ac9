"""What `hgn derive` needs to know about one kind of derived field."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar

from hograspnet_io.dataset import Dataset
from hograspnet_io.store.labels import Array, Rows


class Deriver(ABC):
    """Computes label arrays, a block of rows at a time. It is sent to every worker.

    Making one checks that the store can give `outputs`, and raises `HgnError` if not.

    Attributes:
        method: recorded in the store. Change the words whenever the results change.
        why_empty: how a row can have no result.
        meanings: for fields that each dataset defines in its own way, this definition.
        whole_takes: a block must hold all the rows of its takes.
        needs: the label fields that every part must have.
    """

    method: ClassVar[str]
    why_empty: ClassVar[str]
    meanings: ClassVar[Mapping[str, str]] = {}
    whole_takes: ClassVar[bool] = False

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        self.outputs = outputs
        self.needs: tuple[str, ...] = ()
        self.parameters: dict[str, str] = {}

    def inputs(self, part: Dataset) -> list[str]:
        """Name everything whose change would change this part's results."""
        return list(self.needs)

    def sizes(self, part: Dataset) -> dict[str, int]:
        """Give the size of each free axis of the outputs."""
        shapes = part.store.row_shapes
        return {"hand": (shapes.get("joints_3d") or shapes["hand_side"])[0]}

    @abstractmethod
    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        """Return at least `outputs` and their validity fields, for these rows."""
