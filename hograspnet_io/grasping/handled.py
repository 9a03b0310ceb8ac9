"""The handled object of each row, which is always object 0."""

from collections.abc import Mapping

import numpy as np

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import transform_points
from hograspnet_io.store.derived import MESH
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.surface import Surface


def object_needs(dataset: Dataset) -> tuple[str, ...]:
    """Name the fields that `HandledObjects` reads from a batch."""
    if not dataset.store.manifest.objects:
        raise HgnError(
            f"{dataset.store.files.name}: there is no mesh of any object. Convert the dataset's "
            "archive of object models into the store."
        )
    return (
        "object_ids",
        "camera_from_object",
        *["object_hinge"] * ("object_hinge" in dataset.samples.names),
    )


def mesh_inputs(dataset: Dataset) -> list[str]:
    names = (dataset.info.objects.get(number) for number in _numbers(dataset, slice(None)))
    return [MESH + name for name in names if name]


class HandledObjects:
    """Meshes and their search trees, each made once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        stored = dataset.store.manifest.objects
        self._having = [number for number, name in dataset.info.objects.items() if name in stored]
        self._made: dict[int, tuple[Mesh, Surface]] = {}

    def most_vertices(self, rows: Rows | slice = slice(None)) -> int:
        numbers = set(_numbers(self._dataset, rows)).intersection(self._having)
        return max((len(self._dataset.mesh(number).vertices) for number in numbers), default=1)

    def object_from_camera(self, batch: Mapping[str, Array]) -> Array:
        """Return (rows, 4, 4), with NaN where the object has no pose or no mesh."""
        poses = batch["camera_from_object"][:, 0]
        known = np.isfinite(poses).all(axis=(1, 2)) & np.isin(
            batch["object_ids"][:, 0], self._having
        )
        inverses = np.full(poses.shape, np.nan)
        # As general matrices, which also undoes a camera's shear.
        inverses[known] = np.linalg.inv(poses[known])
        return inverses

    def in_own_frame(self, batch: Mapping[str, Array], points: Array) -> Array:
        """Move (rows, hands, N, 3) points from each row's camera to its object."""
        return transform_points(self.object_from_camera(batch)[:, None], points)

    def surface(self, batch: Mapping[str, Array], row: int) -> Surface:
        number = int(batch["object_ids"][row, 0])
        if number not in self._made:
            mesh = self._dataset.mesh(number)
            self._made[number] = mesh, Surface(mesh.vertices, mesh.faces)
        mesh, at_rest = self._made[number]
        if mesh.hinge is None or "object_hinge" not in batch:
            return at_rest
        return Surface(mesh.posed(batch["object_hinge"][row, 0]), mesh.faces, like=at_rest)


def _numbers(dataset: Dataset, rows: Rows | slice) -> list[int]:
    numbers: list[int] = np.unique(
        dataset.select("object_ids").read(rows)["object_ids"][:, 0]
    ).tolist()
    return numbers
