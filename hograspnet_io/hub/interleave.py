"""Batches drawn from several files at once, each read ahead of its use.

A file's rows were shuffled when it was written, so there is no need for a buffer of rows.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow as pa

Blocks = Iterator[pa.Table]


class _Reader:
    def __init__(self, blocks: Blocks, pool: Executor) -> None:
        self._blocks, self._pool = blocks, pool
        self._upcoming = pool.submit(next, blocks, None)
        self._left: pa.Table | None = None

    def take(self, most: int) -> pa.Table | None:
        """Return None at the file's end."""
        while not self._left:
            if (block := self._upcoming.result()) is None:
                return None
            self._left, self._upcoming = block, self._pool.submit(next, self._blocks, None)
        taken, self._left = self._left.slice(0, most), self._left.slice(most)
        return taken


def interleaved(files: Iterable[Blocks], at_once: int, batch_size: int, seed: int) -> Blocks:
    """The batches depend on the seed, and not on which file answers first."""
    draws = np.random.default_rng(seed)
    with ThreadPoolExecutor(at_once) as pool:
        unopened = (_Reader(blocks, pool) for blocks in files)
        readers, spare = list(islice(unopened, at_once)), deque(islice(unopened, 1))
        pieces: list[pa.Table] = []
        wanted = batch_size
        while readers:
            counts = np.bincount(draws.integers(len(readers), size=wanted)).tolist()
            for reader, count in zip(list(readers), counts, strict=False):
                if not count:
                    continue
                if (piece := reader.take(count)) is None:
                    readers.remove(reader)
                    readers += [spare.popleft()] if spare else []
                    spare += islice(unopened, 1)
                else:
                    pieces.append(piece)
                    wanted -= len(piece)
            if pieces and not (wanted and readers):
                yield pa.concat_tables(pieces, promote_options="permissive")
                pieces, wanted = [], batch_size


def shuffled_within(blocks: Blocks, seed: int) -> Blocks:
    """Give rows other neighbours in each epoch."""
    draws = np.random.default_rng(seed)
    return (block.take(draws.permutation(len(block))) for block in blocks)
