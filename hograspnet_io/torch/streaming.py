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
lazy from datasets import IterableDataset
lazy from datasets.distributed import split_dataset_by_node

from hograspnet_io.errors import HgnError
from hograspnet_io.hub.features import plain
from hograspnet_io.hub.interleave import Blocks, interleaved, shuffled_within
from hograspnet_io.hub.stream_checks import is_shuffled, require_sound
from hograspnet_io.hub.streamed import StreamedRows
from hograspnet_io.keys import key_seeds
from hograspnet_io.loading.draws import joined_seed, mixed, permutation
from hograspnet_io.loading.recipe import Options, Recipe
from hograspnet_io.locations import Location
from hograspnet_io.torch.loader import unchanged
from hograspnet_io.torch.ranks import place
from hograspnet_io.torch.tensors import Tensors, as_tensors

_BLOCK_ROWS = 64


class StreamLoader(data.DataLoader[Tensors]):
    """Gives the batches that `to_torch` would. Each pass is the next epoch.

    Args:
        stream: from `load_dataset(..., streaming=True)`.
        shuffle: take the files in a new order each epoch, and draw from `open_files` at once.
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
        shuffle: bool = False,
        open_files: int = 8,
        seed: int = 0,
        drop_last: bool = False,
        batches: int | None = None,
        uneven: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(stream, IterableDataset):
            raise HgnError("StreamLoader takes one split of load_dataset(..., streaming=True).")
        rank, world_size = place(rank, world_size)
        if (
            min(batch_size, open_files, 1 if batches is None else batches) < 1
            or not 0 <= rank < world_size
        ):
            raise HgnError(
                "batch_size, open_files and batches must be 1 or more, and rank below world_size."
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
        images = list(filter(rows.is_image, rows.needs))
        require_sound(stream, images, shuffle, max(world_size, options.get("num_workers", 0)) > 1)
        stream = stream.select_columns(list(rows.needs)).with_format("arrow")
        self._next_epoch, self._batches = 0, batches
        # In shared memory, so that persistent workers see each new epoch.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        feed = _Feed(
            stream=stream,
            rows=rows,
            batch_size=batch_size,
            open_files=open_files if shuffle else 0,
            drop_last=drop_last or batches is not None,
            batches=batches,
            seed=seed,
            epoch=self._epoch,
            rank=rank,
            world_size=world_size,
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


@dataclass(eq=False)
class _Feed(data.IterableDataset[Tensors]):
    """With `open_files` at 0, rows come in the stream's own order."""

    stream: Any
    rows: StreamedRows
    batch_size: int
    open_files: int
    drop_last: bool
    batches: int | None
    seed: int
    epoch: torch.Tensor
    rank: int
    world_size: int

    def __iter__(self) -> Iterator[Tensors]:
        info = data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        # Workers past the last file stay idle.
        workers = min(workers, self.stream.num_shards // self.world_size)
        if worker >= workers:
            return
        share = slice(worker * self.world_size + self.rank, None, workers * self.world_size)
        if self.batches is None:
            yield from self._one_pass(share, 0)
        else:
            yield from itertools.islice(
                self._endless(share), len(range(worker, self.batches, workers))
            )

    def _files(self, share: slice, seed: int) -> Iterator[Blocks]:
        """Every process deals the files out alike, and a repeat keeps to the same ones."""
        epoch, count = int(self.epoch), self.stream.num_shards
        if self.open_files:
            for file in permutation(joined_seed(self.seed, epoch), count)[share].tolist():
                blocks = map(plain, self.stream.shard(count, file).iter(_BLOCK_ROWS))
                yield shuffled_within(blocks, joined_seed(seed, file))
        else:
            own = split_dataset_by_node(self.stream, share.start, share.step, "shards")
            # A later epoch would reorder the files of a stream that nobody shuffled.
            own.set_epoch(epoch if is_shuffled(self.stream) else 0)
            yield map(plain, own.iter(_BLOCK_ROWS))

    def _one_pass(self, share: slice, repeat: int) -> Iterator[Tensors]:
        seed = joined_seed(self.seed, int(self.epoch), repeat)
        files = self._files(share, seed)
        for table in interleaved(files, self.open_files or 1, self.batch_size, seed):
            if len(table) == self.batch_size or not self.drop_last:
                seeds = mixed(seed, np.array(key_seeds(table["key"].to_pylist()), np.uint64))
                yield as_tensors(partial(self.rows.batch, table, seeds), self.rows)

    def _endless(self, share: slice) -> Iterator[Tensors]:
        for repeat in itertools.count():
            batches = self._one_pass(share, repeat)
            if (first := next(batches, None)) is None:
                raise HgnError(
                    f"A worker's share of the stream has fewer than {self.batch_size} rows. Use "
                    "fewer workers or a smaller batch."
                )
            yield first
            del first
            yield from batches
