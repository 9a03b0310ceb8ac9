"""Making the crop cache: the region around each row's hand, no larger than training needs."""

import hashlib
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import simplejpeg

from hgn_schemas.dataset import Stream
from hgn_schemas.fields import Field
from hgn_schemas.manifest import CropCache, Manifest, Part
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.parts import one_part, with_parts_changed
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.boxes import Boxes
from hograspnet_io.loading.crop_cache import PLACEMENT, meshes_digest
from hograspnet_io.loading.pixels import rows_needed, warp_stored
from hograspnet_io.loading.recipe import Recipe
from hograspnet_io.locations import Location
from hograspnet_io.progress import Progress
from hograspnet_io.store.image_codecs import EncodedImage, encode_raster, image_shape
from hograspnet_io.store.image_writer import (
    ColumnLayout,
    ImageShardWriter,
    Shard,
    finish_column,
    shard_rows_for,
)
from hograspnet_io.store.labels import Array, write_label_group
from hograspnet_io.store.reader import Store
from hograspnet_io.store.writer import StoreWriter
from hograspnet_io.workers import Workers

JPEG_QUALITY = 90


@dataclass(frozen=True)
class CacheRequest:
    """`recipe` gives the crop to serve. No `fields` stands for every image of the stream."""

    recipe: Recipe
    room: float
    stream: str | None = None
    fields: Sequence[str] = ()


def derive_crops(
    location: Location, request: CacheRequest, workers: Workers, progress: Progress
) -> list[str]:
    """Cache each part that lacks such a cache, committing one at a time. Returns their names."""
    if not 1 <= request.room <= 10:
        raise HgnError("--room must be from 1 to 10.")
    made = []
    with StoreWriter(location) as writer:
        whole = _view(Store(writer.files), request)
    with progress.stage("Cropping", len(whole), "rows") as stage:
        for name, rows in [(part.entry.name, part.entry.rows) for part in whole.store.parts]:
            with StoreWriter(location) as writer:
                writer.claim(f"part-{name}", partial(progress.say, f"Waiting for a job on {name}."))
                # Opened again, now that no other job can change this part.
                view = one_part(Store(writer.files), name, whole.samples.stream)
                cache = _cache_part(writer.root, view, request, workers) if view else None
                if cache:
                    writer.commit(partial(_with_caches, {name: cache}))
                    made.append(name)
            stage.advance(rows, needed_work=bool(cache))
    return made


def delete_crops(location: Location) -> None:
    with StoreWriter(location) as writer:
        writer.commit(lambda now: _with_caches({part.name: None for part in now.parts}, now))


def _with_caches(caches: dict[str, CropCache | None], manifest: Manifest) -> Manifest:
    return with_parts_changed(
        manifest, {name: {"crop_cache": cache} for name, cache in caches.items()}
    )


def _view(store: Store, request: CacheRequest) -> Dataset:
    view = Dataset.of(store)
    view = view.stream(request.stream) if request.stream else view
    if not any(map(view.samples.is_image, view.fields)):
        raise HgnError(f"{store.files.name}: there are no images to crop. Convert some first.")
    boxes = Boxes(view.mesh, request.recipe.around, 1, view.samples.names)
    view.select(*boxes.needs, *request.fields)
    boxes.require_meshes(view)
    if others := [name for name in request.fields if not view.samples.is_image(name)]:
        raise HgnError(f"--fields takes images, and {others[0]} is not one.")
    return view


def _cache_part(
    root: Path, view: Dataset, request: CacheRequest, workers: Workers
) -> CropCache | None:
    (reader,), recipe, manifest = view.store.parts, request.recipe, view.store.manifest
    part: Part = reader.entry
    names = [n for n in view.samples.of(reader).image_names if n in (request.fields or (n,))]
    assert recipe.crop
    assert view.samples.stream
    facts = (view.samples.stream, recipe.crop, recipe.around, recipe.padding, request.room)
    meshes = meshes_digest(manifest, recipe.around)
    old = part.crop_cache
    if not names or (
        old
        and (old.stream, old.size, old.around, old.padding, old.room) == facts
        and (old.meshes_sha256, [column.field for column in old.images]) == (meshes, names)
    ):
        return None
    digest = hashlib.sha256(msgspec.msgpack.encode((part, facts, meshes, names))).hexdigest()[:12]
    stem, size = f"parts/{part.name}/cache-{digest}", shard_rows_for(part.rows)
    layouts = [
        ColumnLayout(Stream("cache"), manifest.fields[n], f"{stem}/{n}", size) for n in names
    ]
    write = partial(_write_shards, root, view, request, layouts)
    written = workers.map(write, range(math.ceil(part.rows / size)))
    keys = reader.column("key").to_pylist()
    blocks = ({PLACEMENT.name: placements} for placements, _ in written)
    return CropCache(
        stream=view.samples.stream,
        size=recipe.crop,
        around=recipe.around,
        padding=recipe.padding,
        room=request.room,
        meshes_sha256=meshes,
        placement=write_label_group(
            root, f"{stem}/placement.zarr", keys, {PLACEMENT: (3, 3)}, blocks
        ),
        images=tuple(
            finish_column(root, layout, keys, [shards[place] for _, shards in written])
            for place, layout in enumerate(layouts)
        ),
    )


def _write_shards(
    root: Path, view: Dataset, request: CacheRequest, layouts: Sequence[ColumnLayout], number: int
) -> tuple[Array, list[Shard]]:
    size, recipe = layouts[0].shard_rows, request.recipe
    rows = np.arange(number * size, min((number + 1) * size, len(view)))
    boxes = Boxes(view.mesh, recipe.around, recipe.padding, view.samples.names)
    labels = view.samples.fetch(rows, ("key", "image_box", *boxes.needs))
    sizes = np.nan_to_num(labels["image_box"][:, 2:], nan=1)
    placements, cut_sizes = _cuts(*boxes(labels, sizes), sizes, recipe.crop or 0, request.room)
    part, shards = view.samples.of(view.store.parts[0]), []
    with ExitStack() as stack:
        for layout in layouts:
            writer = stack.enter_context(ImageShardWriter(root, layout, number))
            field = layout.field
            for place, (row, present) in enumerate(
                zip(rows.tolist(), part.present(field.name, rows), strict=True)
            ):
                image = None
                if present:
                    matrix, cut = placements[place], tuple(cut_sizes[place].tolist())
                    pixels = np.empty(image_shape(field, *cut), field.dtype)
                    (lines,) = rows_needed(matrix[None], cut)
                    warp_stored(field, part.stored(field.name, [row])[0], matrix, lines, pixels)
                    image = _encoded(field, pixels)
                writer.append(labels["key"][place], image)
            shards.append(writer.seal())
    return placements, shards


def _cuts(
    centres: Array, sides: Array, sizes: Array, crop: int, room: float
) -> tuple[Array, Array]:
    """Cut at whole pixels, inside the image. Shrink to the crop's resolution, and never enlarge."""
    scales = np.minimum(crop / sides, 1)[:, None]
    reach = (sides * room / 2)[:, None] + 1 / scales
    low = np.clip(np.floor(centres - reach), 0, sizes - 1)
    high = np.clip(np.ceil(centres + reach) + 1, low + 1, sizes)
    placements = np.tile(np.eye(3), (len(sides), 1, 1))
    placements[:, (0, 1), (0, 1)] = scales
    placements[:, :2, 2] = (0.5 - low) * scales - 0.5
    return placements, np.maximum(np.floor((high - low) * scales), 1).astype(int)


def _encoded(field: Field, pixels: Array) -> EncodedImage:
    if field.storage != "colour":
        return encode_raster(field, pixels)
    data = simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, colorsubsampling="420", fastdct=False)
    return EncodedImage(data, pixels.shape[1], pixels.shape[0])
