"""Reading the crops that `hgn derive STORE crops` made."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hgn_schemas.fields import array
from hgn_schemas.manifest import CropCache, Manifest
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.recipe import DEFAULT_ROOM, Recipe
from hograspnet_io.store.image_reader import ImageReader
from hograspnet_io.store.labels import Array, LabelReader, Rows
from hograspnet_io.stored_images import StoredImage, as_objects

PLACEMENT = array(
    "cache_from_image",
    "float64",
    ("k_row", "k_col"),
    "From the stream's pixels to the cut's.",
    "px",
)


def meshes_digest(manifest: Manifest, around: str) -> str:
    """Identify the meshes, if a crop depends on them."""
    if around == "hand":
        return ""
    digests = (f"{name} {entry.source_sha256}" for name, entry in sorted(manifest.objects.items()))
    return hashlib.sha256("\n".join(digests).encode()).hexdigest()


class CacheReader:
    """The cached images of a view. A cache that cannot serve the recipe is an error."""

    def __init__(self, dataset: Dataset, recipe: Recipe, names: Sequence[str]) -> None:
        self._store, self._names = dataset.store, names
        self._opened: dict[int, tuple[LabelReader, list[ImageReader]]] = {}
        for place in sorted(self._store.pick(dataset.store_rows.astype(np.int64)).touched):
            part = self._store.parts[place].entry
            if problem := self._mismatch(part.crop_cache, dataset.samples.stream, recipe):
                room = max(recipe.augment.room if recipe.augment else 1, DEFAULT_ROOM)
                room = math.ceil(room * 100 - 1e-7) / 100
                raise HgnError(
                    f"{self._store.files.name}: the crop cache of {part.name} {problem}. Run `hgn "
                    f"derive STORE crops --size {recipe.crop} --around {recipe.around} --padding "
                    f"{recipe.padding} --room {room:g} --stream {dataset.samples.stream}`, "
                    "or leave out cache=True."
                )

    def fetch(self, rows: Rows) -> dict[str, Array]:
        picks = self._store.pick(rows)
        pieces = []
        for place, own in picks.by_part():
            placement, columns = self._open(place)
            encoded: list[list[Any]] = [column.encoded(own.tolist()) for column in columns]
            images = (
                [StoredImage(each, each.width, each.height) for each in one] for one in encoded
            )
            pieces.append([placement.take(own), *map(as_objects, images)])
        columns_in_order = map(picks.in_order, zip(*pieces, strict=True))
        return dict(zip((PLACEMENT.name, *self._names), columns_in_order, strict=True))

    def _mismatch(self, cache: CropCache | None, stream: str | None, recipe: Recipe) -> str:
        if cache is None:
            return "was never made, or the subject has changed since"
        if (cache.stream, cache.around, cache.padding) != (stream, recipe.around, recipe.padding):
            return f"is of {cache.stream}, around {cache.around}, padded by {cache.padding:g}"
        if cache.size < (recipe.crop or 0):
            return f"is for crops of up to {cache.size} pixels"
        if recipe.augment and cache.room < recipe.augment.room - 1e-9:
            return f"has a room of {cache.room:g}, too little for this augmentation"
        if cache.meshes_sha256 != meshes_digest(self._store.manifest, recipe.around):
            return "was cut around other meshes than the store has now"
        if absent := set(self._names) - {column.field for column in cache.images}:
            return f"has no {min(absent)}"
        return ""

    def _open(self, place: int) -> tuple[LabelReader, list[ImageReader]]:
        if place not in self._opened:
            store = self._store
            cache = store.parts[place].entry.crop_cache
            assert cache
            columns = {column.field: column for column in cache.images}
            self._opened[place] = (
                LabelReader(store.files, PLACEMENT, cache.placement.arrays[PLACEMENT.name]),
                [
                    ImageReader(store.files, store.manifest.fields[n], columns[n])
                    for n in self._names
                ],
            )
        return self._opened[place]


def cached_files(
    dataset: Dataset,
) -> Iterator[tuple[str, dict[str, bytes], tuple[int, int], Array]]:
    """Yield each row's key, cached colour and depth, their size, and `cache_from_frame`."""
    cache = dataset.store.parts[0].entry.crop_cache
    assert cache
    recipe = Recipe(cache.size, cache.around, cache.padding)  # type: ignore[arg-type]
    reader = CacheReader(dataset, recipe, ("rgb", "depth"))
    for row in dataset.store_rows.astype(np.int64)[:, None]:
        key, box = dataset.samples.fetch(row, ("key", "image_box")).values()
        placement, colour, depth = (values[0] for values in reader.fetch(row).values())
        files = {"rgb": bytes(colour.encoded.data), "depth": bytes(depth.encoded.data)}
        from_frame = [[1, 0, -box[0, 0]], [0, 1, -box[0, 1]], [0, 0, 1]]
        yield key[0], files, (colour.width, colour.height), placement @ from_frame
