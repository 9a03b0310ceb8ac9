"""Training batches from a `datasets` stream of what `hgn publish` wrote."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils import data

from hograspnet_io.errors import HgnError
from hograspnet_io.hub.streamed import StreamedRows
from hograspnet_io.keys import key_seeds
from hograspnet_io.loading.draws import joined_seed, mixed
from hograspnet_io.loading.recipe import Options, Recipe
from hograspnet_io.locations import Location
from hograspnet_io.torch.loader import unchanged
from hograspnet_io.torch.ranks import place
from hograspnet_io.torch.tensors import Tensors, as_tensors


class StreamLoader(data.DataLoader[Tensors]):
    """Gives the batches that `to_torch` would. Each pass is the next epoch.

    Args:
        stream: from `load_dataset(..., streaming=True)`, shuffled as you like.
        fields: those to return. By default, all that `to_torch` returns.
        repository: the URL or folder of the export, for its meshes and its own kinds of field.
        batches: end an epoch after this many, and start the stream again if it has too few.
        uneven: let ranks get different numbers of batches, so that each row comes once.
        options: those of `to_torch`, and those of `DataLoader` such as `num_workers`.
    """

    def __init__(
        self,
        stream: Any,
        batch_size: int,
        crop: int | None = None,
        *,
        fields: Sequence[str] | None = None,
        repository: Location | None = None,
        seed: int = 0,
        drop_last: bool = False,
        batches: int | None = None,
        uneven: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        from datasets import IterableDataset

        if not isinstance(stream, IterableDataset):
            raise HgnError("StreamLoader takes one split of load_dataset(..., streaming=True).")
        if stream._distributed:
            raise HgnError(
                "StreamLoader shares the files among ranks. Leave out split_dataset_by_node."
            )
        rank, world_size = place(rank, world_size)
        if batch_size < 1 or not 0 <= rank < world_size or (batches is not None and batches < 1):
            raise HgnError(
                "batch_size and batches must be 1 or more, and rank from 0 to world_size - 1."
            )
        if stream.num_shards < world_size:
            raise HgnError(
                f"The stream has {stream.num_shards} files for {world_size} ranks. Call its "
                "reshard() first, which makes a shard of each row group."
            )
        if world_size > 1 and batches is None and not uneven:
            raise HgnError(
                "Ranks would get different numbers of batches, and training would hang. Give "
                "batches= for an epoch's length, or uneven=True to evaluate each row once."
            )
        ours: Any = {name: options.pop(name) for name in Options.__annotations__ if name in options}
        rows = StreamedRows(stream.features, Recipe.of(crop, ours), fields, repository)
        if _decodes(stream._ex_iterable, list(filter(rows.is_image, rows.needs))):
            raise HgnError(
                "This stream's filter or map decodes its images, and `datasets` would compress "
                "them again with loss. Call decode(False) first, or give load_dataset filters=."
            )
        stream = stream.select_columns(list(rows.needs)).with_format("arrow")
        self._next_epoch, self._batches = 0, batches
        # In shared memory, so that persistent workers see each new epoch.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        is_full = drop_last or batches is not None
        feed = _Feed(
            stream, rows, batch_size, is_full, batches, seed, self._epoch, rank, world_size
        )
        options.setdefault("generator", torch.Generator().manual_seed(seed))
        super().__init__(feed, batch_size=None, collate_fn=unchanged, **options)

    def __len__(self) -> int:
        if self._batches is None:
            raise TypeError("A stream's length is not known. Give batches= to fix it.")
        return self._batches

    def __iter__(self) -> Iterator[Tensors]:  # type: ignore[override]
        self._epoch.fill_(self._next_epoch)
        self._next_epoch += 1
        return super().__iter__()

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's epoch."""
        self._next_epoch = operator.index(epoch)


def _decodes(step: Any, images: Sequence[str]) -> bool:
    """Say whether some step of a stream leaves Arrow for rows whose images are decoded."""
    features = step.features or {}
    if not step.iter_arrow and any(getattr(features.get(n), "decode", False) for n in images):
        return True
    earlier = [step.ex_iterable] if hasattr(step, "ex_iterable") else []
    return any(_decodes(each, images) for each in getattr(step, "ex_iterables", earlier))


@dataclass(eq=False)
class _Feed(data.IterableDataset[Tensors]):
    stream: Any
    rows: StreamedRows
    batch_size: int
    drop_last: bool
    batches: int | None
    seed: int
    epoch: torch.Tensor
    rank: int
    world_size: int

    def __iter__(self) -> Iterator[Tensors]:
        from datasets.distributed import split_dataset_by_node

        info = data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        # Workers past the last file stay idle.
        workers = min(workers, self.stream.num_shards // self.world_size)
        if worker >= workers:
            return
        own = split_dataset_by_node(
            self.stream, worker * self.world_size + self.rank, workers * self.world_size, "shards"
        )
        if self.batches is None:
            yield from self._one_pass(own, 0)
        else:
            yield from itertools.islice(
                self._endless(own), len(range(worker, self.batches, workers))
            )

    def _one_pass(self, stream: Any, repeat: int) -> Iterator[Tensors]:
        # Every process must deal the files out alike, so a repeat changes only the augmentation.
        stream.set_epoch(int(self.epoch))
        seed = joined_seed(self.seed, int(self.epoch), repeat)
        for table in stream.iter(self.batch_size, self.drop_last):
            seeds = mixed(seed, np.array(key_seeds(table["key"].to_pylist()), np.uint64))
            yield as_tensors(partial(self.rows.batch, table, seeds), self.rows)

    def _endless(self, stream: Any) -> Iterator[Tensors]:
        for repeat in itertools.count():
            batches = self._one_pass(stream, repeat)
            if (first := next(batches, None)) is None:
                raise HgnError(
                    f"A worker's share of the stream has fewer than {self.batch_size} rows. Use "
                    "fewer workers or a smaller batch."
                )
            yield first
            del first
            yield from batches
