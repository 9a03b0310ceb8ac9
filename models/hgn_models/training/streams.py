"""Training from what `hgn publish` or `hgn export` wrote, with nothing downloaded first."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import pyarrow as pa
lazy from datasets import load_dataset

from hgn_models.estimator import Contents, Estimator
from hgn_models.record import KEY_COLUMNS, key_table
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.export import Export
from hgn_schemas.manifest import SplitManifest
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.layout import LABELS
from hograspnet_io.hub.streamed import ExportedMeshes, opened_export
from hograspnet_io.locations import Location, is_url, local_path
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.torch import StreamLoader
lazy from hgn_models.training.sources import Keys

_DATASETS = "hf://datasets/"


def is_export(location: Location) -> bool:
    try:
        return bool(opened_export(location))
    except HgnError:
        return False


@dataclass(frozen=True)
class StreamSource:
    name: str
    info: DatasetInfo
    converter: str
    protocol: SplitManifest
    files: StoreFiles
    index: Export
    where = ()

    @classmethod
    def at(cls, location: Location, protocol: str | None, where: tuple[str, ...]) -> Self:
        files, index = opened_export(location)
        name = str(location).rstrip("/") if is_url(location) else local_path(location)
        known = list(index.dataset.protocols)
        protocol = (protocol or next(iter(known), "")).lower()
        if where or protocol not in known or (is_url(name) and not name.startswith(_DATASETS)):
            raise HgnError(
                f"{files.name} is an export. It is streamed from a folder or the Hub, whole, under "
                f"one of {', '.join(known)}. For more, `hgn convert` makes a store of it."
            )
        found = msgspec.json.decode(files.read(index.splits[protocol]), type=SplitManifest)
        return cls(name, index.dataset, index.converter, found, files, index)

    def keys(self, model: Estimator[Any], split: str) -> Keys:
        tables = [key_table(self.converter, self.info, pa.table({"key": pa.array([], "string")}))]
        if split == "trainval" or self.protocol.counts.get(split):
            stream = self._stream(split, images=False)
            stream = stream.select_columns([n for n in KEY_COLUMNS if n in stream.features])
            blocks = stream.with_format("arrow").iter(1 << 16)
            tables += (key_table(self.converter, self.info, block) for block in blocks)
        return Keys(pa.concat_tables(tables), 0)

    def loader(
        self, model: Estimator[Any], split: str, batch_size: int, augment: bool, **options: Any
    ) -> StreamLoader:
        stream = self._stream(split, images=model.sees_pixels)
        if absent := [name for name in model.required(self.info) if name not in stream.features]:
            raise HgnError(f"{self.name}: {model.name} needs {absent[0]}, which was not exported.")
        mesh = ExportedMeshes(self.files, self.index) if self.index.objects else None
        contents = Contents(self.info, set(stream.features), mesh)
        fields, crop, own = model.reading(contents, augment=augment)
        return StreamLoader(
            stream, batch_size, crop, fields=fields, repository=self.name, **own, **options
        )

    def _stream(self, split: str, images: bool) -> Any:
        path, _, revision = self.name.removeprefix(_DATASETS).partition("@")
        if not is_url(self.name):
            path, revision = self.name, ""
        config = self.protocol.name + ("" if images else f"_{LABELS}")
        return load_dataset(path, config, split=split, streaming=True, revision=revision or None)
