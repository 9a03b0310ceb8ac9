"""One store's rows under a recipe, in two steps: fetching bytes, and making arrays of them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from hgn_schemas.fields import FIELDS, Field
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.loading import pixels
from hograspnet_io.loading.boxes import Boxes
from hograspnet_io.loading.crop_cache import PLACEMENT, CacheReader
from hograspnet_io.loading.moves import MOVED_WITH, UNMIRRORABLE, Move, draw_move, moved_label
from hograspnet_io.loading.points import sample_points
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.store.image_codecs import image_shape
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.stored_images import decode_stored

Fetched = dict[str, Array]
Allocate = Callable[[tuple[int, ...], Any], Array]

_BOXES = ("image_box", "mask_box")
_BYTES_OF_COLUMNS = 100
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


class Source:
    """`names` are the fields to return. Others are read as well where the recipe needs them."""

    def __init__(self, dataset: Dataset, recipe: Recipe) -> None:
        self.dataset, self.recipe = dataset, recipe
        self._samples = samples = dataset.samples
        self._fields = FIELDS | dataset.store.manifest.fields
        available = samples.common_names(dataset.store_rows.astype(np.int64))
        self.names = self._chosen_names(available)
        self.images = [name for name in self.names if samples.is_image(name)]
        self.colours = [name for name in self.images if self._fields[name].storage == "colour"]
        extras = {
            "image_from_stream": recipe.warps,
            "mirrored": recipe.augment,
            "mask_known": recipe.warps and samples.pasted_masks.intersection(self.images),
        }
        self.extras = frozenset(name for name, given in extras.items() if given)
        self._masks = ["hand_mask", *["object_mask"] * (recipe.around == "hand_object")]
        self._boxes = Boxes(dataset, recipe.around, recipe.padding) if recipe.crop else None
        needs = self._needs(available)
        for name in [name for name in needs if name not in available and len(dataset)]:
            if name not in dataset.store.column_names:
                dataset.select(name)
                raise HgnError(
                    f"Some of these rows have no {name!r}, which {needs[name]} needs. Keep those "
                    f"that do with .where(has_{name}=True)."
                )
        if self._boxes:
            self._boxes.require_meshes()
        self._fetched = list(needs)
        stored = [name for name in needs if samples.is_image(name)]
        self._cache = CacheReader(dataset, recipe, stored) if recipe.cache and stored else None
        stream = next((each for each in dataset.info.streams if each.name == samples.stream), None)
        self.size = (recipe.crop, recipe.crop) if recipe.crop else stream and stream.size
        if self.size is None and (self.images or recipe.augment):
            raise HgnError("These rows have no one size of image. Give crop= to make one.")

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
            most = max(most, sum(sizes.get(name, 0) for name in self._fetched))
        return most + _BYTES_OF_COLUMNS

    def fetch(self, rows: Rows) -> Fetched:
        if not self._cache:
            return self._samples.fetch(rows, self._fetched)
        labels = [name for name in self._fetched if not self._samples.is_image(name)]
        return self._samples.fetch(rows, labels) | self._cache.fetch(rows)

    def finish(
        self, fetched: Fetched, seeds: Array, allocate: Allocate = np.empty
    ) -> dict[str, Array]:
        """Decode, crop and augment. Floats become float32, and depth metres."""
        move = self._move(fetched, seeds) if self.recipe.warps else None
        images = self._images(fetched, move, seeds, allocate) if self.images else {}
        batch = {}
        for name in self.names:
            values, field = images.get(name), self._fields.get(name)
            if values is None:
                values = moved_label(field, fetched, move) if move and field else fetched[name]
                values = _for_training(name, values)
            batch[name] = values
        if move:
            batch["image_from_stream"] = move.new_from_old_pixels.astype(np.float32)
            if "mirrored" in self.extras:
                batch["mirrored"] = move.mirrored
            if "mask_known" in self.extras:
                batch["mask_known"] = self._known_masks(fetched["mask_box"], move)
        if self.recipe.points:
            batch |= self._points(fetched, move, seeds)
        return batch

    def _chosen_names(self, available: list[str]) -> list[str]:
        dataset, augment = self.dataset, self.recipe.augment
        names = (
            list(dict.fromkeys([*dataset.selection, *dataset.fields]))
            if dataset.selection
            else available
        )
        # A box says nothing once the image is turned, and `image_from_stream` takes its place.
        refused = {name: "a crop or augmentation" for name in _BOXES if self.recipe.warps}
        if augment and augment.flip:
            refused |= dict.fromkeys(UNMIRRORABLE, "a flip")
        for name in refused.keys() & set(dataset.selection or ()):
            raise HgnError(f"{name} has no meaning after {refused[name]}. Do not select it.")
        return [name for name in names if name not in refused]

    def _needs(self, available: list[str]) -> dict[str, str]:
        """Name every field to fetch, with what it is for."""
        recipe, augment = self.recipe, self.recipe.augment
        needs = dict.fromkeys(self.names, "the selection")
        wanted = {"the crop": list(self._boxes.needs) if self._boxes else []}
        if recipe.warps:
            wanted["moving the labels"] = [
                *(other for name in self.names for other in MOVED_WITH.get(name, ())),
                *(name for name in ("intrinsics", "image_box") if name in available),
                *["mask_box"] * ("mask_known" in self.extras),
            ]
        if augment and augment.background and self.images:
            wanted["replacing the background"] = ["hand_mask", "object_mask"]
        if recipe.points:
            wanted["the point cloud"] = ["depth", "depth_scale", "intrinsics", *self._masks]
            wanted["the point cloud"] += ["distortion"] * (self.dataset.info.distortion == "given")
        if any(self._fields[name].storage == "depth" for name in self.images):
            wanted["depth in metres"] = ["depth_scale"]
        return {name: purpose for purpose, names in wanted.items() for name in names} | needs

    def _move(self, fetched: Fetched, seeds: Array) -> Move:
        assert self.size
        sizes = (
            fetched["image_box"][:, 2:]
            if "image_box" in fetched
            else np.tile(self.size, (len(seeds), 1))
        )
        if self._boxes:
            centres, sides = self._boxes(fetched, sizes)
        else:
            centres, sides = (sizes - 1) / 2, sizes[:, 0]
        lens = fetched.get("intrinsics")
        aspects = np.ones(len(seeds)) if lens is None else lens[:, 1, 1] / lens[:, 0, 0]
        return draw_move(centres, sides, self.size, aspects, self.recipe.augment, seeds)

    def _images(
        self, fetched: Fetched, move: Move | None, seeds: Array, allocate: Allocate
    ) -> dict[str, Array]:
        assert self.size
        augment = self.recipe.augment
        matrices = move and move.new_from_old_pixels
        if matrices is not None and self._cache:
            matrices = matrices @ np.linalg.inv(fetched[PLACEMENT.name])
        lines = [] if matrices is None else pixels.rows_needed(matrices, self.size)

        def decoded(field: Field, new: Allocate) -> Array:
            assert self.size
            shape = image_shape(field, *self.size)
            is_depth = field.storage == "depth"
            out = new((len(seeds), *shape), np.float32 if is_depth else field.dtype)
            # Depth passes through one small buffer, which stays in the processor's cache.
            steps = np.empty(shape, field.dtype) if is_depth else None
            for row, image in enumerate(fetched[field.name]):
                target = out[row] if steps is None else steps
                if matrices is None:
                    decode_stored(field, image, target)
                else:
                    pixels.warp_stored(field, image, matrices[row], lines[row], target)
                if is_depth:
                    np.multiply(target, np.float32(fetched["depth_scale"][row]), out=out[row])
            return out

        images = {name: decoded(self._fields[name], allocate) for name in self.images}
        colours = self.colours
        if augment and augment.background and colours:
            hand, held = (
                images[name] if name in images else decoded(self._fields[name], np.empty)
                for name in ("hand_mask", "object_mask")
            )
            for name in colours:
                pixels.replace_backgrounds(images[name], (hand | held) > 127, augment, seeds)
        for name in colours:
            if augment and augment.colour:
                pixels.change_colours(images[name], pixels.colour_changes(augment.colour, seeds))
            if self.recipe.normalize:
                images[name] = _normalized(images[name], self.recipe.normalize, allocate)
        for name in images.keys() & {"hand_mask", "object_mask"}:
            images[name] = np.greater(images[name], 127, out=allocate(images[name].shape, bool))
        return images

    def _known_masks(self, boxes: Array, move: Move) -> Array:
        assert self.size
        known = np.empty((len(boxes), *self.size[::-1]), np.uint8)
        for out, box, matrix in zip(
            known, boxes.astype(int), move.new_from_old_pixels, strict=True
        ):
            placed = matrix @ [[1, 0, box[0]], [0, 1, box[1]], [0, 0, 1]]
            pixels.warp(np.ones((box[3], box[2]), np.uint8), placed, False, out)
        return known.view(bool)

    def _points(self, fetched: Fetched, move: Move | None, seeds: Array) -> Mapping[str, Array]:
        """Lift the stored pixels, not the crop's, which would repeat some and skip others."""
        lenses = fetched["intrinsics"]
        if self._cache:
            lenses = fetched[PLACEMENT.name] @ lenses
        points = np.empty((len(seeds), self.recipe.points, 3))
        for row, seed in enumerate(seeds.tolist()):
            depth, *masks = (
                decode_stored(self._fields[n], fetched[n][row]) for n in ("depth", *self._masks)
            )
            distortion = (
                fetched["distortion"][row] if self.dataset.info.distortion == "given" else None
            )
            mask = np.maximum.reduce(masks) > 127
            points[row] = sample_points(
                depth, mask, lenses[row], distortion, self.recipe.points, seed
            )
        points *= fetched["depth_scale"][:, None, None]
        if move:
            points = points @ move.new_from_old_camera.swapaxes(1, 2)
        return {"points": points.astype(np.float32), "points_valid": np.isfinite(points[:, 0, 0])}


def _for_training(name: str, values: Array) -> Array:
    if name == "depth_scale":
        # Depth is in metres now, and code that multiplies by this must still be right.
        return np.ones(len(values), np.float32)
    # Single precision cannot tell one frame's time from the next.
    if values.dtype == np.float64 and name != "timestamp":
        return values.astype(np.float32)
    return values.astype(np.int64) if values.dtype == np.int32 else values


def _normalized(images: Array, how: str, allocate: Allocate) -> Array:
    mean, deviation = _IMAGENET if how == "imagenet" else (np.zeros(3), np.ones(3))
    table = ((np.arange(256)[:, None] / 255 - mean) / deviation).astype(np.float32)
    out = allocate(images.shape, np.float32)
    for image, target in zip(images, out, strict=True):
        pixels.look_up(image, table, target)
    return out
