"""Assembling a batch from the rows of one or more sources."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hograspnet_io.loading.draws import Draws, mixed
from hograspnet_io.loading.finisher import Allocate, Fetched
from hograspnet_io.loading.index import Index, Listed
from hograspnet_io.loading.source import Source
from hograspnet_io.row_groups import blank, spread
from hograspnet_io.store.labels import Array, Rows

Fetch = Callable[[int, Rows], Fetched]

_HASHED_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Batches:
    """Samples by index.

    Attributes:
        members: the rows in each sample, or 0 where a sample is one row with no such axis.
        valid: the name of the mask of missing members, if any can be missing.
        slots: in a mixture, the widest shape of one row of each label array.
    """

    sources: Sequence[Source]
    index: Index
    members: int = 0
    valid: str = ""
    slots: Mapping[str, tuple[int, ...]] | None = None

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def fingerprint(self) -> str:
        """Tell datasets apart by their rows and recipes, wherever their files lie."""
        digest = hashlib.sha256()
        for source in self.sources:
            recipe, parts = source.recipe, source.dataset.store.manifest.parts
            augment = recipe.augment and vars(recipe.augment) | {"backgrounds": None}
            options = {name: own for name, own in vars(recipe).items() if name != "transform"}
            facts = options | {"augment": augment}, [part.keys_sha256 for part in parts]
            digest.update(json.dumps(facts, default=float).encode())
        for start in range(0, len(self), _HASHED_AT_ONCE):
            indices = np.arange(start, min(start + _HASHED_AT_ONCE, len(self)))
            for values in self.index.resolve(indices, 0):
                digest.update(values.tobytes())
        return digest.hexdigest()[:12]

    @property
    def is_random(self) -> bool:
        return not isinstance(self.index, Listed) or any(
            each.recipe.augment for each in self.sources
        )

    def fetch(self, source: int, rows: Rows) -> Fetched:
        return self.sources[source].fetch(rows)

    def read(
        self, draws: Draws, allocate: Allocate = np.empty, fetch: Fetch | None = None
    ) -> dict[str, Array]:
        if not len(draws.indices):
            example = self.read(Draws(np.zeros(1, np.int64), 0))
            return {name: values[:0] for name, values in example.items()}
        owners, rows = self.index.resolve(draws.indices, draws.seed)
        seeds = mixed(draws.seed, np.arange(len(rows)) if draws.by_position else draws.indices)
        if self.slots is None:
            return self._from_source(0, rows, seeds, allocate, fetch or self.fetch)
        batch: dict[str, Array] = {}
        lead = rows.shape
        extras = sorted({n for s in self.sources if not s.recipe.transform for n in s.extras})
        for source in np.unique(owners).tolist():
            own = np.flatnonzero(owners == source)
            piece = self._from_source(source, rows[own], seeds[own], np.empty, fetch or self.fetch)
            piece = self._with_extras(piece, extras, rows[own] >= 0, source)
            for name, values in piece.items():
                if name not in batch:
                    shape = self.slots.get(name, values.shape[len(lead) :])
                    batch[name] = blank((*lead, *shape), values.dtype, name)
                place: Any = (own, *map(slice, values.shape[1:]))
                batch[name][place] = values
        return batch | {"source": owners}

    def _with_extras(
        self, piece: dict[str, Array], extras: Sequence[str], valid: Array, source: int
    ) -> dict[str, Array]:
        """Give a source that moves nothing the fields by which the others say that they did."""
        size, count = self.sources[source].size or (0, 0), int(valid.sum())
        unmoved = {
            "image_from_stream": np.eye(3, dtype=np.float32),
            "mirrored": np.array(False),
            "mask_known": np.ones(size[::-1], bool),
        }
        for name in extras:
            # Taken out and put back, so that every batch has its fields in one order.
            if (values := piece.pop(name, None)) is None:
                values = spread({name: np.repeat(unmoved[name][None], count, 0)}, valid)[name]
            piece[name] = values
        return piece

    def _from_source(
        self, number: int, rows: Array, seeds: Array, allocate: Allocate, fetch: Fetch
    ) -> dict[str, Array]:
        source = self.sources[number]
        if self.members:
            valid = rows >= 0
            rows, seeds = rows[valid], np.repeat(seeds, valid.sum(axis=1))
        if not self.members:
            return source.finish(fetch(number, rows), seeds, allocate)
        batch = spread(source.finish(fetch(number, rows), seeds), valid)
        return batch | ({self.valid: valid} if self.valid else {})
