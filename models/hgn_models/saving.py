"""The files of a trained model. None is a pickle."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from safetensors import SafetensorError

from hgn_models.card import card
from hgn_models.downloads import fetched
from hgn_models.record import NO_KEYS, Record
from hgn_models.settings import Settings
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, local_path
from hograspnet_io.store.new_file import write_file

VERSION = 1
CONFIG, WEIGHTS, KEYS, CARD = (
    "config.json",
    "model.safetensors",
    "training_keys.parquet",
    "README.md",
)


class Config(msgspec.Struct, kw_only=True):
    format: Literal["hgn-model"] = "hgn-model"
    format_version: int = VERSION
    estimator: str
    model: dict[str, Any]
    record: Record | None


class _Version(msgspec.Struct):
    format: Literal["hgn-model"]
    format_version: int


def save(
    folder: Location,
    config: Config,
    summary: str,
    weights: Mapping[str, torch.Tensor],
    keys: pa.Table,
) -> None:
    root = Path(local_path(folder))
    if not (root / CONFIG).exists() and (root / CARD).exists():
        raise HgnError(f"{root} has a {CARD} of its own. Save into a new folder.")
    if (root / CONFIG).exists():
        Saved(root)
    pq.write_table(keys, packed := io.BytesIO(), compression="zstd")
    tensors = {name: each.cpu().contiguous() for name, each in weights.items()}
    write_file(root, KEYS, packed.getvalue())
    write_file(root, WEIGHTS, safetensors.torch.save(tensors))
    write_file(root, CONFIG, msgspec.json.format(msgspec.json.encode(config)) + b"\n")
    write_file(root, CARD, card(config.estimator, summary, config.record).encode())


class Saved:
    """A folder or a repository that `save` filled."""

    def __init__(self, place: Location, revision: str | None = None) -> None:
        self._place, self._revision = place, revision
        with self._file(CONFIG) as path:
            data = path.read_bytes()
            if (version := msgspec.json.decode(data, type=_Version).format_version) > VERSION:
                raise HgnError(f"{place} has format version {version}. Upgrade hograspnet-io.")
            self.config = msgspec.json.decode(data, type=Config)

    def model_config[Kind: Settings](self, estimator: str, kind: type[Kind]) -> Kind:
        if self.config.estimator != estimator:
            raise HgnError(f"{self._place} holds {self.config.estimator}, not {estimator}.")
        with self._file(CONFIG):
            return msgspec.convert(self.config.model, kind)

    def load_weights(self, model: torch.nn.Module) -> None:
        with self._file(WEIGHTS) as path:
            model.load_state_dict(safetensors.torch.load_file(path))

    def keys(self) -> pa.Table:
        with self._file(KEYS) as path:
            return pq.read_table(path, use_threads=False).cast(NO_KEYS.schema)

    @contextmanager
    def _file(self, name: str) -> Iterator[Path]:
        path = fetched(self._place, name, self._revision)
        try:
            yield path
        except (SafetensorError, RuntimeError, ValueError, OSError, pa.ArrowException) as error:
            cause = " ".join(str(error).split())[:200]
            raise HgnError(
                f"{self._place}: {name} is damaged, or not from `hgn train` ({cause})."
            ) from None
