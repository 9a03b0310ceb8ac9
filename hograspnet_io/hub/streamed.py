"""Arrays for training from the Arrow tables that a `datasets` stream gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from hgn_schemas.export import Export
from hgn_schemas.fields import FIELDS, Field
from hograspnet_io.errors import HgnError
from hograspnet_io.hub import layout
from hograspnet_io.hub.features import stacked
from hograspnet_io.loading.finisher import Allocate, Fetched, Finisher, Offer
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.locations import Location
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.image_codecs import EncodedImage
from hograspnet_io.store.labels import Array, padded
from hograspnet_io.store.meshes import Mesh, MeshReader
from hograspnet_io.stored_images import StoredImage, as_objects


class StreamedRows(Finisher):
    """`features` are the stream's. An image's size is that of its row's `image_box`."""

    def __init__(
        self,
        features: Mapping[str, Any] | None,
        recipe: Recipe,
        selection: Sequence[str] | None,
        repository: Location | None,
    ) -> None:
        if not features or "key" not in features:
            raise HgnError(
                "This stream has no `key` among its features. After map, give features=."
            )
        if recipe.cache:
            raise HgnError("A stream has no crop cache. Leave out cache=True.")
        if isinstance(selection, str):
            selection = [selection]
        files, index = opened_export(repository) if repository else (None, None)
        if recipe.crop and recipe.around == "hand_object" and not index:
            raise HgnError(
                'A crop around the object needs its mesh. Give repository="hf://datasets/ORG/NAME".'
            )
        fields = FIELDS | (index.fields if index else {})
        available = [name for name in fields if name in features]
        offer = Offer(
            fields,
            available,
            selection,
            None,
            "distortion" in features,
            ExportedMeshes(files, index),
        )
        super().__init__(offer, recipe)
        self.needs |= {"key": "the seeds"}
        if any(map(self.is_image, self.needs)) or (recipe.augment and "image_box" in features):
            self.needs |= {"image_box": "the images' sizes"}
        for name, purpose in self.needs.items():
            if name not in features:
                raise HgnError(
                    f"The stream has no {name!r}, which {purpose} needs. "
                    f"It has: {', '.join(features)}."
                )
            if recipe.warps and name not in fields and _is_array(features[name]):
                raise HgnError(
                    f"Whether a crop moves {name!r} is unknown. Give repository=, or leave it out."
                )
        parts = index.parts if index else ()
        shapes = {name: [p.shapes[name] for p in parts if name in p.shapes] for name in self.needs}
        self._widths = {name: tuple(np.max(own, axis=0)) for name, own in shapes.items() if own}

    def batch(self, table: pa.Table, seeds: Array, allocate: Allocate) -> dict[str, Array]:
        labels = [name for name in self.needs if not self.is_image(name)]
        fetched = {name: self._label(table, name) for name in labels}
        for name in self.needs.keys() - labels:
            fetched[name] = _images(table, name, fetched)
        if not self.recipe.crop and "image_box" in fetched and (self.images or self.recipe.augment):
            sizes = np.unique(fetched["image_box"][:, 2:], axis=0)
            is_one = len(sizes) == 1 and np.isfinite(sizes).all()
            self.size = (int(sizes[0, 0]), int(sizes[0, 1])) if is_one else None
        self.require_size()
        return self.finish(fetched, seeds, allocate)

    def _label(self, table: pa.Table, name: str) -> Array:
        column, field = table[name].combine_chunks(), self._fields.get(name)
        if not pa.types.is_nested(column.type):
            return np.array(column.to_numpy(zero_copy_only=False))
        _require_present(table, name)
        try:
            values = stacked(column)
        except ValueError:
            if not field:
                raise HgnError(f"{name!r} differs in shape between rows. Leave it out.") from None
            values = _padded_rows(field, column)
        if not field:
            return values
        values = values.astype(field.dtype, copy=False)
        return padded(field, values, self._widths.get(name, values.shape[1:]))


def _is_array(feature: Any) -> bool:
    return hasattr(feature, "feature") or hasattr(feature, "shape")


def _padded_rows(field: Field, column: pa.Array) -> Array:
    """Subjects may have different numbers of hands or objects."""
    rows = [stacked(column.slice(row, 1)).astype(field.dtype) for row in range(len(column))]
    widest = np.max([row.shape[1:] for row in rows], axis=0).tolist()
    return np.concatenate([padded(field, row, widest) for row in rows])


def _images(table: pa.Table, name: str, fetched: Fetched) -> Array:
    _require_present(table, name)
    files = (file for chunk in table[name].chunks for file in chunk.field("bytes"))
    views = (memoryview(file.as_buffer()).cast("B") for file in files)
    sizes = fetched["image_box"][:, 2:].astype(int).tolist()
    return as_objects(
        [
            StoredImage(EncodedImage(view, *size), *size)
            for view, size in zip(views, sizes, strict=True)
        ]
    )


def _require_present(table: pa.Table, name: str) -> None:
    if table[name].null_count:
        key = table["key"].filter(table[name].is_null())[0]
        raise HgnError(
            f"{key} has no {name!r}. Leave it out with fields=, or filter such rows away."
        )


def opened_export(repository: Location) -> tuple[StoreFiles, Export]:
    files = StoreFiles(repository)
    try:
        return files, layout.decode_index(files.name, files.read_unchecked(layout.INDEX))
    except FileNotFoundError, NotADirectoryError:
        raise HgnError(
            f"{files.name}: no export is there. Give hf://datasets/ORG/NAME, or its folder."
        ) from None


class ExportedMeshes:
    def __init__(self, files: StoreFiles | None, index: Export | None) -> None:
        self._reader = files and MeshReader(files)
        self._names = index.dataset.objects if index else {}
        self._entries = index.objects if index else {}

    def __call__(self, number: int) -> Mesh:
        name = self._names.get(number, str(number))
        if not self._reader or name not in self._entries:
            raise HgnError(f'The export has no mesh of {name!r}. Crop with around="hand".')
        return self._reader.read(self._entries[name])
