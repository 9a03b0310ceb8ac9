"""Making arrays for training of rows that have been fetched, wherever they came from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hgn_schemas.fields import Field
from hograspnet_io.errors import HgnError
from hograspnet_io.keys import key_seeds
from hograspnet_io.loading import pixels
from hograspnet_io.loading.boxes import Boxes, MeshOf
from hograspnet_io.loading.crop_cache import PLACEMENT
from hograspnet_io.loading.moves import MOVED_WITH, UNMIRRORABLE, Move, draw_move, moved_label
from hograspnet_io.loading.points import sample_points
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.store.image_codecs import image_shape
from hograspnet_io.store.labels import Array
from hograspnet_io.stored_images import decode_stored

Fetched = dict[str, Array]
Allocate = Callable[[tuple[int, ...], Any], Array]

_BOXES = ("image_box", "mask_box")
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


class Offer(NamedTuple):
    """What some rows hold.

    Attributes:
        available: the fields that every row has.
        selection: those that the user chose, if any.
        companions: those that must come with them.
        size: of every image, if they have one.
        pasted_masks: the masks that cover only part of the image.
    """

    fields: Mapping[str, Field]
    available: Sequence[str]
    selection: Sequence[str] | None
    size: tuple[int, int] | None
    is_distorted: bool
    mesh: MeshOf
    companions: Sequence[str] = ()
    pasted_masks: Collection[str] = ()


class Finisher:
    """`names` are the fields to return. `needs` are those to fetch, each with what it is for."""

    def __init__(self, offer: Offer, recipe: Recipe) -> None:
        self.recipe, self._offer, self._fields = recipe, offer, offer.fields
        self.names = self._chosen_names()
        self.images = list(filter(self.is_image, self.names))
        self.colours = [name for name in self.images if self._fields[name].storage == "colour"]
        extras = {
            "image_from_stream": recipe.warps,
            "mirrored": recipe.augment,
            "mask_known": recipe.warps and set(offer.pasted_masks).intersection(self.images),
        }
        self.extras = frozenset(name for name, given in extras.items() if given)
        self._masks = ["hand_mask", *["object_mask"] * (recipe.around == "hand_object")]
        boxes = Boxes(offer.mesh, recipe.around, recipe.padding, offer.available)
        self._boxes = boxes if recipe.crop else None
        self.needs = self._needs(offer.available)
        self.size = (recipe.crop, recipe.crop) if recipe.crop else offer.size

    def is_image(self, name: str) -> bool:
        return name in self._fields and self._fields[name].is_image

    def require_size(self) -> None:
        if self.size is None and (self.images or self.recipe.augment):
            raise HgnError("These rows have no one size of image. Give crop= to make one.")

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
        return self.recipe.transform(batch) if self.recipe.transform else batch

    def _chosen_names(self) -> list[str]:
        selection, augment = self._offer.selection, self.recipe.augment
        # A box says nothing once the image is turned, and `image_from_stream` takes its place.
        refused = {name: "a crop or augmentation" for name in _BOXES if self.recipe.warps}
        if augment and augment.flip:
            refused |= dict.fromkeys(UNMIRRORABLE, "a flip")
        for name in refused.keys() & set(selection or ()):
            raise HgnError(f"{name} has no meaning after {refused[name]}. Do not select it.")
        names = [*selection, *self._offer.companions] if selection else self._offer.available
        return [name for name in dict.fromkeys(names) if name not in refused]

    def _needs(self, available: Sequence[str]) -> dict[str, str]:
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
            wanted["the point cloud"] += ["key", *["distortion"] * self._offer.is_distorted]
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
        if matrices is not None and PLACEMENT.name in fetched:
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
        if PLACEMENT.name in fetched:
            lenses = fetched[PLACEMENT.name] @ lenses
        if not self.recipe.augment:
            # Evaluation must get the same point cloud every time, and from any copy of the row.
            seeds = np.array(key_seeds(fetched["key"].tolist()), np.uint64)
        points = np.empty((len(seeds), self.recipe.points, 3))
        for row, seed in enumerate(seeds.tolist()):
            depth, *masks = (
                decode_stored(self._fields[n], fetched[n][row]) for n in ("depth", *self._masks)
            )
            distortion = fetched["distortion"][row] if self._offer.is_distorted else None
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
