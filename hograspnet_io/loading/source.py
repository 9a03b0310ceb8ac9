"""One store's rows under a recipe, in two steps: fetching bytes, and making arrays of them."""

from functools import cached_property
from typing import Any

import numpy as np

from hgn_schemas.fields import FIELDS
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.crop_cache import CacheReader
from hograspnet_io.loading.finisher import Fetched, Finisher, Offer
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.store.labels import Rows

_BYTES_OF_COLUMNS = 100


class Source(Finisher):
    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        self.dataset, self._samples = dataset, dataset.samples
        super().__init__(offer := _offer_of(dataset), recipe)
        for name, purpose in self.needs.items():
            if len(dataset) and name not in (*offer.available, *dataset.store.column_names):
                dataset.select(name)
                raise HgnError(
                    f"Some of these rows have no {name!r}, which {purpose} needs. Keep those "
                    f"that do with .where(has_{name}=True)."
                )
        if self._boxes:
            self._boxes.require_meshes(dataset)
        stored = list(filter(self.is_image, self.needs))
        self._cache = CacheReader(dataset, recipe, stored) if recipe.cache and stored else None
        self.require_size()

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.dataset, self.recipe)

    @cached_property
    def bytes_per_row(self) -> float:
        """Estimate, from the manifest, the most that `fetch` reads for a row of any part."""
        store, stream = self.dataset.store, self._samples.stream
        larger = next((each.within for each in store.info.streams if each.name == stream), None)
        most = 0.0
        for place in store.pick(self.dataset.store_rows.astype(np.int64)).touched:
            part = store.parts[place].entry
            columns = part.crop_cache.images if self._cache and part.crop_cache else part.images
            # The stream that is read comes last, and so replaces the others.
            columns = tuple(sorted(columns, key=lambda c: (c.stream == stream, c.stream == larger)))
            sizes = {c.field: sum(s.size for s in c.shards) / max(c.count, 1) for c in columns}
            for group in part.labels:
                sizes |= {name: each.shard.size / part.rows for name, each in group.arrays.items()}
            most = max(most, sum(sizes.get(name, 0) for name in self.needs))
        return most + _BYTES_OF_COLUMNS

    def fetch(self, rows: Rows) -> Fetched:
        if not self._cache:
            return self._samples.fetch(rows, list(self.needs))
        labels = [name for name in self.needs if not self.is_image(name)]
        return self._samples.fetch(rows, labels) | self._cache.fetch(rows)


def _offer_of(dataset: Dataset) -> Offer:
    samples = dataset.samples
    return Offer(
        fields=FIELDS | dataset.store.manifest.fields,
        available=samples.common_names(dataset.store_rows.astype(np.int64)),
        selection=dataset.selection,
        companions=list(dataset.fields),
        size=next((s.size for s in dataset.info.streams if s.name == samples.stream), None),
        is_distorted=dataset.info.distortion == "given",
        mesh=dataset.mesh,
        pasted_masks=samples.pasted_masks,
    )
