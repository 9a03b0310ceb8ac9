"""What the trainer, `hgn eval` and `hgn predict` need of a model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import pyarrow as pa
import torch

from hgn_models import saving
from hgn_models.record import NO_KEYS, Record
from hgn_models.settings import Settings, Training
from hgn_schemas.dataset import DatasetInfo
from hograspnet_io.loading.boxes import MeshOf
from hograspnet_io.loading.recipe import Options
from hograspnet_io.locations import Location
from hograspnet_io.store.labels import Array
from hograspnet_io.torch.tensors import Tensors
lazy from hgn_models.pushing import push
lazy from hgn_models.user_files import Hints


class Contents(NamedTuple):
    """Rows that all have the same fields. `mesh` is None for a dataset with no meshes."""

    info: DatasetInfo
    names: Collection[str]
    mesh: MeshOf | None


class Reading(NamedTuple):
    """The arguments of `select` and `to_torch`. Every dataset's transform gives the same names."""

    fields: Sequence[str]
    crop: int | None
    options: Options


class Term(NamedTuple):
    """A finite value for each row, and which rows have its label. Weight 0 is only logged."""

    values: torch.Tensor
    known: torch.Tensor
    weight: float = 0


class Estimator[Config: Settings](torch.nn.Module, ABC):
    """Making one takes its config alone: no data and no network.

    Attributes:
        optional: fields that only some rows may have.
        root_relative: its points are measured from the wrist.
        flags: entries of `predict` that mark rows, each with what a result says of their count.
        record, training_keys: how it was trained, and on which rows.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    presets: ClassVar[Mapping[str, tuple[Any, Training]]]
    optional: ClassVar[Sequence[str]] = ()
    flags: ClassVar[Mapping[str, str]] = {}
    root_relative: ClassVar[bool] = False
    sees_pixels: ClassVar[bool] = True

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.record: Record | None = None
        self.training_keys: pa.Table = NO_KEYS

    @classmethod
    def suited(cls, config: Config, infos: Sequence[DatasetInfo]) -> Config:
        """Settle what the config leaves to the datasets."""
        return config

    @abstractmethod
    def required(self, info: DatasetInfo) -> Sequence[str]:
        """Name the fields without which a row is left out."""

    def caveats(self) -> list[str]:
        """Say what a reader of this model's scores must know."""
        return []

    @abstractmethod
    def initialise(self, batches: Iterable[Tensors]) -> None:
        """Before the first step, take pretrained weights or statistics of the training set."""

    @abstractmethod
    def reading(self, contents: Contents, *, augment: bool) -> Reading: ...

    @abstractmethod
    def forward(self, batch: Tensors) -> dict[str, Term]: ...

    @abstractmethod
    def predict(self, batch: Tensors) -> dict[str, Array]:
        """Return fields as a store has them, with `key`. The hand axis may be shorter."""

    @abstractmethod
    def predict_file(self, path: Path, hints: Hints) -> tuple[dict[str, Any], Array]:
        """Return the results for a user's own file, and a picture of them."""

    @property
    def hand_model(self) -> str | None:
        return getattr(self.config, "hand", None)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def moved(self, batch: Tensors) -> Tensors:
        device = self.device
        return {
            name: each.to(device, non_blocking=True) if torch.is_tensor(each) else each
            for name, each in batch.items()
        }

    def save_pretrained(self, folder: Location) -> None:
        """Write the weights, the config, the training keys and a card."""
        config = saving.Config(
            estimator=self.name, model=msgspec.to_builtins(self.config), record=self.record
        )
        saving.save(folder, config, self.summary, self.state_dict(), self.training_keys)

    @classmethod
    def from_pretrained(cls, place: Location, *, revision: str | None = None) -> Self:
        """Load from a folder or the Hub, onto the CPU and ready to predict."""
        saved = saving.Saved(place, revision)
        model = cls(saved.model_config(cls.name, type(cls.presets["tiny"][0])))
        saved.load_weights(model)
        model.record, model.training_keys = saved.config.record, saved.keys()
        return model.eval()

    def push_to_hub(self, name: str, *, private: bool = True, token: str | None = None) -> str:
        """Send what `save_pretrained` writes, and return the repository's address."""
        return push(self.save_pretrained, name, private, token)
