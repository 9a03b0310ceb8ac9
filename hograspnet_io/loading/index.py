"""Which rows of which store make up each sample, after mixing and balancing."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.store.labels import Array


class Index(Protocol):
    def __len__(self) -> int: ...

    def resolve(self, indices: Array, seed: int) -> tuple[Array, Array]:
        """Return each sample's source, and its row or rows there. -1 is a missing view."""


class Listed:
    """The samples of one source: a view's rows, or a table of groups of them."""

    def __init__(self, samples: Dataset | Array) -> None:
        self._samples = samples
        self._rows = samples.store_rows if isinstance(samples, Dataset) else samples

    def __reduce__(self) -> tuple[Any, ...]:
        return Listed, (self._samples,)

    def __len__(self) -> int:
        return len(self._rows)

    def resolve(self, indices: Array, seed: int) -> tuple[Array, Array]:
        return np.zeros(len(indices), np.int64), self._rows[indices].astype(np.int64)


class Joined:
    """Indexes end to end. Each has some number of sources, which are numbered on."""

    def __init__(self, indexes: Sequence[Index], source_counts: Sequence[int]) -> None:
        self._indexes = indexes
        self._starts = np.cumsum([0, *map(len, indexes)])
        self._first_sources = np.cumsum([0, *source_counts])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def resolve(self, indices: Array, seed: int) -> tuple[Array, Array]:
        owners = self._starts.searchsorted(indices, "right") - 1
        found = [
            index.resolve(indices[owners == place] - self._starts[place], seed)
            for place, index in enumerate(self._indexes)
        ]
        back = owners.argsort(kind="stable").argsort()
        sources, rows = (np.concatenate(pieces)[back] for pieces in zip(*found, strict=True))
        return sources + self._first_sources[owners], rows


class Resampled:
    """Groups of another index's samples, each repeated until it has its share.

    The shares are in the indices themselves, so they hold under any sampler, and every sample is
    still seen in every epoch.

    Args:
        members: the inner samples, group after group; None if they are in that order already.
    """

    def __init__(self, inner: Index, members: Array | None, sizes: Array, shares: Array) -> None:
        self._inner, self._members, self._sizes = inner, members, sizes
        self._quotas = np.maximum(np.round(shares * (sizes / shares).max()).astype(np.int64), sizes)
        self._starts = np.cumsum([0, *self._quotas])
        self._first_members = np.cumsum([0, *sizes])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def resolve(self, indices: Array, seed: int) -> tuple[Array, Array]:
        groups = self._starts.searchsorted(indices, "right") - 1
        places, sizes = indices - self._starts[groups], self._sizes[groups]
        # The last, partial round starts anywhere, or the same samples would always get it.
        is_partial = places >= self._quotas[groups] // sizes * sizes
        members = self._first_members[groups] + (places + is_partial * (seed >> 2)) % sizes
        return self._inner.resolve(
            members if self._members is None else self._members[members], seed
        )
