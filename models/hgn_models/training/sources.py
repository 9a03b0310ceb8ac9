"""A store or a stream under one protocol, and the loaders of several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

import hograspnet_io
from hgn_models.estimator import Estimator
from hgn_models.record import Data, key_table
from hgn_models.rows import distinct, torch_rows, usable
from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.manifest import SplitManifest
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError, NotAStoreError
from hograspnet_io.hub.conditions import narrowed
from hograspnet_io.keys import keys_sha256
from hograspnet_io.locations import Location, is_url
from hograspnet_io.splits.membership import read_protocol
from hograspnet_io.torch import Loader
lazy from hgn_models.training.streams import StreamSource, is_export


class Keys(NamedTuple):
    """The rows of a split that an estimator can read, and how many more there are."""

    table: pa.Table
    left_out: int


@dataclass(frozen=True)
class StoreSource:
    name: str
    info: DatasetInfo
    converter: str
    protocol: SplitManifest
    where: tuple[str, ...]
    view: Dataset

    def rows(self, model: Estimator[Any], split: str) -> Dataset:
        return usable(model, self.view.split(self.protocol.name, split))

    def keys(self, model: Estimator[Any], split: str) -> Keys:
        table = key_table(self.converter, self.info, self.rows(model, split).frames)
        return Keys(table, len(self.view.split(self.protocol.name, split)) - len(table))


type Source = StoreSource | StreamSource


def source(
    store: Location | Dataset, protocol: str | None = None, where: Iterable[str] = ()
) -> Source:
    """Name what to train on: a store, a view of one, or an export to be streamed.

    Args:
        protocol: by default, the dataset's first.
        where: conditions such as `camera=mas`.
    """
    where = tuple(where)
    if not isinstance(store, Dataset):
        try:
            store = hograspnet_io.open(store)
        except NotAStoreError:
            assert not isinstance(store, Dataset)
            if not is_export(store):
                raise
            return StreamSource.at(store, protocol, where)
    view, name = narrowed(store, where), store.store.files.name
    found = read_protocol(view.store, protocol or next(iter(view.info.protocols), "default"))
    return StoreSource(name, view.info, view.store.manifest.converter, found, where, view)


def training_split(own: Source, asked: str) -> str:
    """Where `val` is the dataset's own, the official training set is `train`."""
    return asked if own.protocol.carved_val else "train"


def described(own: Source, split: str, keys: Keys) -> Data:
    if not len(keys.table):
        raise HgnError(
            f"{own.name}: {own.protocol.name} has no row in {split} that this model can read. "
            "`hgn split` counts each protocol's rows."
        )
    return Data(
        title=own.info.title,
        converter=own.converter,
        synthetic=own.info.synthetic,
        licence=own.info.licence,
        citation=own.info.citation,
        protocol=own.protocol.name,
        split=split,
        where=own.where,
        split_sha256=own.protocol.sha256,
        rows=len(keys.table),
        left_out=keys.left_out,
        keys_sha256=keys_sha256(keys.table["key"].to_pylist()),
    )


def training_loader(
    model: Estimator[Any],
    sources: Sequence[Source],
    data: Sequence[Data],
    batch_size: int,
    *,
    cache: bool,
    chunked: bool | None,
    **options: Any,
) -> Any:
    """`options` are those that both kinds of loader take."""
    stores = [own for own in sources if isinstance(own, StoreSource)]
    if not isinstance(first := sources[0], StoreSource) and len(sources) == 1:
        batches = max(data[0].rows // (batch_size * options["world_size"]), 1)
        return first.loader(
            model, data[0].split, batch_size, True, shuffle=True, batches=batches, **options
        )
    if len(stores) < len(sources):
        raise HgnError("A stream cannot be mixed. `hgn convert` makes a store of it.")
    views = [distinct(model, own.rows(model, d.split)) for own, d in zip(stores, data, strict=True)]
    dataset = torch_rows(model, views, augment=True, cache=cache)
    if len(dataset) < (needed := batch_size * options["world_size"]):
        raise HgnError(
            f"A batch takes {needed} samples, and there are {len(dataset)}. Lower batch_size."
        )
    is_chunked = any(is_url(own.name) for own in stores) if chunked is None else chunked
    return Loader(dataset, batch_size, shuffle=True, drop_last=True, chunked=is_chunked, **options)


def validation_loaders(
    model: Estimator[Any], sources: Sequence[Source], batch_size: int, most: int, **options: Any
) -> list[Any]:
    """Give each source's loader of `val`, thinned evenly to about its share of `most` rows."""
    loaders: list[Any] = []
    share, options = -(-most // len(sources)), options | {"rank": 0, "world_size": 1}
    for own in sources if most else ():
        if not isinstance(own, StoreSource):
            if batches := min(own.protocol.counts.get("val", 0), share) // batch_size:
                options |= {"num_workers": 0, "multiprocessing_context": None}
                loaders.append(
                    own.loader(model, "val", batch_size, False, batches=batches, **options)
                )
        elif len(view := distinct(model, own.rows(model, "val"))):
            dataset = torch_rows(model, [view[:: -(-len(view) // share)]])
            loaders.append(Loader(dataset, batch_size, **options))
    return loaders
