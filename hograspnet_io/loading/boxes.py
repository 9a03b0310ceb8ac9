"""The square that a crop shows."""

from collections.abc import Callable, Collection, Mapping
from itertools import product

import numpy as np

from hograspnet_io import geometry
from hograspnet_io.dataset import Dataset
from hograspnet_io.loading.recipe import Around
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

MeshOf = Callable[[int], Mesh]

# A crop is round the first of these that a row has. A source's box is the same whether or not
# the withheld joints were converted.
_EXTENTS = ("crop_box", "joints_2d", "native_joints_2d")
_SMALLEST_SIDE_PX = 8
_DIRECTIONS = np.array(
    [each for each in product((-2, -1, 0, 1, 2), repeat=3) if np.gcd.reduce(each) == 1], float
)


class Boxes:
    """Finds each row's square. A row with nothing labelled gets its whole image."""

    def __init__(
        self, mesh: MeshOf, around: Around, padding: float, available: Collection[str]
    ) -> None:
        self._mesh, self._padding = mesh, padding
        self._with_object = around == "hand_object"
        self._outlines: dict[int, Array] = {}
        self._extents = [name for name in _EXTENTS if name in available] or ["joints_2d"]
        self.needs = tuple(self._extents)
        if self._with_object:
            self.needs += ("intrinsics", "object_ids", "camera_from_object")

    def require_meshes(self, dataset: Dataset) -> None:
        """Fail now, and not in the middle of an epoch, if a handled object has no mesh."""
        if self._with_object and len(dataset):
            rows = dataset.store_rows.astype(np.int64)
            handled = dataset.samples.fetch(rows, ["object_ids"])["object_ids"][:, 0]
            for number in np.unique(handled[handled >= 0]).tolist():
                if dataset.info.objects.get(number) not in dataset.store.manifest.objects:
                    dataset.mesh(number)

    def __call__(self, batch: Mapping[str, Array], sizes: Array) -> tuple[Array, Array]:
        """Return (rows, 2) centres and (rows,) sides, given the images' (rows, 2) sizes."""
        points = np.full((len(sizes), 0, 2), np.nan)
        for name in self._extents:
            own = batch[name].reshape(len(sizes), -1, 2)
            own = own.cumsum(axis=1) if name == "crop_box" else own
            is_found = np.isfinite(points).any(axis=(1, 2), keepdims=True)
            points = np.concatenate([points, np.where(is_found, np.nan, own)], axis=1)
        # A joint near the camera's plane has a pixel at any distance.
        points = np.where(abs(points - sizes[:, None] / 2) > 3 * sizes[:, None], np.nan, points)
        if self._with_object:
            points = np.concatenate([points, self._object_pixels(batch)], axis=1)
        low, high = np.fmin.reduce(points, axis=1), np.fmax.reduce(points, axis=1)
        known = np.isfinite(low + high).all(axis=1)
        sides = np.maximum((high - low).max(axis=1) * self._padding, _SMALLEST_SIDE_PX)
        centres = np.where(known[:, None], (low + high) / 2, (sizes - 1) / 2)
        return centres, np.where(known, sides, sizes.max(axis=1))

    def _object_pixels(self, batch: Mapping[str, Array]) -> Array:
        outlines = np.array(
            [self._outline(number) for number in batch["object_ids"][:, 0].tolist()]
        )
        points = geometry.transform_points(batch["camera_from_object"][:, 0], outlines)
        return np.where(points[..., 2:] > 0, geometry.project(batch["intrinsics"], points), np.nan)

    def _outline(self, number: int) -> Array:
        """Stand in for a mesh by its farthest vertex in each of 98 directions."""
        if number < 0:
            return np.full(_DIRECTIONS.shape, np.nan)
        if number not in self._outlines:
            vertices = self._mesh(number).vertices
            self._outlines[number] = vertices[[(vertices @ way).argmax() for way in _DIRECTIONS]]
        return self._outlines[number]
