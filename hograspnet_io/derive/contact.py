"""`hgn derive STORE contact`."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
lazy from scipy.spatial import KDTree

from hograspnet_io.contact import CUT_OFF_M, closeness, contactopt
from hograspnet_io.dataset import Dataset
from hograspnet_io.derive.vertices import Vertices
from hograspnet_io.grasping.handled import HandledObjects, mesh_inputs, object_needs
from hograspnet_io.grasping.instants import instant_numbers
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.surface import Surface
from hograspnet_io.surface.topology import vertex_normals

# The views of an instant differ by rounding, unless the source labelled each camera by itself.
_SAME_M = 1e-5
_CLOSENESS = (
    "HOGraspNet's contact of each {} vertex, computed by `hgn derive`: 1 - q / (the largest q "
    "under 10 cm²), where q is the squared distance to the {}; 0 past that. It measures "
    "closeness, not touch."
)


class Contact(Vertices):
    method = (
        "Exact distances between the hand's mesh and the handled object's, in the object's frame, "
        "with inside told by winding number. `contact` and `object_contact` follow HOGraspNet with "
        "a cut-off of 10 cm². ContactOpt's maps use capsules of radius 1 mm, from 0.5 mm above "
        "each object vertex to 1.5 mm below."
    )
    why_empty = f"the object has no pose or mesh, or {Vertices.why_empty}"
    meanings: ClassVar[Mapping[str, str]] = {
        "contact": _CLOSENESS.format("hand", "handled object"),
        "object_contact": _CLOSENESS.format("object", "nearest hand"),
    }

    def __init__(self, dataset: Dataset, outputs: Collection[str]) -> None:
        super().__init__(dataset, outputs)
        self.needs += object_needs(dataset)

    def inputs(self, part: Dataset) -> list[str]:
        return [*self.needs, *mesh_inputs(part)]

    def sizes(self, part: Dataset) -> dict[str, int]:
        # Only the handled object gets a map. Readers pad the other slots.
        sizes = super().sizes(part) | {"object": 1}
        if {"object_contact", "contactopt_object"}.isdisjoint(self.outputs):
            return sizes
        return sizes | {"object_vertex": HandledObjects(part).most_vertices()}

    def compute(self, part: Dataset, rows: Rows) -> Mapping[str, Array]:
        batch, objects = part.select(*self.needs).read(rows), HandledObjects(part)
        hands = objects.in_own_frame(batch, self.meshes.vertices(batch))
        valid = np.isfinite(hands[:, :, 0, 0])
        maps = _Maps(self, hands.shape[:3], objects.most_vertices(rows))
        first: dict[int, int] = {}
        for row, instant in enumerate(instant_numbers(part, rows).tolist()):
            twin = first.setdefault(instant, row)
            if twin != row and np.allclose(hands[row], hands[twin], 0, _SAME_M, equal_nan=True):
                maps.copy(twin, row)
            elif valid[row].any():
                sides = batch["hand_side"][row]
                maps.fill(row, objects.surface(batch, row), hands[row], sides, valid[row])
        return maps.arrays | {
            "distance_valid": valid,
            "contact_valid": valid,
            "penetration": np.maximum(-maps.arrays["contact_distance"].min(axis=-1), 0),
            **{
                f"{name}_valid": np.isfinite(maps.arrays[name])
                for name in maps.arrays.keys() & {"object_contact", "contactopt_object"}
            },
        }


class _Maps:
    """The wanted maps of one block."""

    def __init__(self, deriver: Contact, hand_shape: tuple[int, ...], object_vertices: int) -> None:
        self._faces = deriver.meshes.faces
        shapes = dict.fromkeys(("contact_distance", "contact", "contactopt_hand"), hand_shape)
        for name in ("object_contact", "contactopt_object"):
            shapes[name] = hand_shape[0], 1, object_vertices
        self.arrays: dict[str, Array] = {
            name: np.full(shape, np.nan, np.float32)
            for name, shape in shapes.items()
            if name in deriver.outputs or name == "contact_distance"
        }
        self._skins: dict[str, Surface] = {}
        self._object: tuple[Surface | None, Array, Any] = None, np.empty(0), None

    def copy(self, source: int, target: int) -> None:
        for values in self.arrays.values():
            values[target] = values[source]

    def fill(self, row: int, surface: Surface, hands: Array, sides: Array, valid: Array) -> None:
        arrays, hands, points = self.arrays, hands[valid], surface.vertices
        arrays["contact_distance"][row, valid] = distance = surface.signed_distance(hands)
        if "contact" in arrays:
            arrays["contact"][row, valid] = closeness(distance)
        if "object_contact" in arrays:
            pairs = zip(hands, sides[valid], strict=True)
            gaps = [self._skin(hand, side).distance(points, CUT_OFF_M) for hand, side in pairs]
            arrays["object_contact"][row, 0, : len(points)] = closeness(np.min(gaps, axis=0))
        if arrays.keys().isdisjoint({"contactopt_hand", "contactopt_object"}):
            return
        if self._object[0] is not surface:
            self._object = surface, vertex_normals(points, surface.faces), KDTree(points)
        _, normals, tree = self._object
        if "contactopt_hand" in arrays:
            nearest = tree.query(hands)[1]
            arrays["contactopt_hand"][row, valid] = contactopt(
                hands - points[nearest], normals[nearest]
            )
        if "contactopt_object" in arrays:
            skin = hands.reshape(-1, 3)
            offsets = skin[KDTree(skin).query(points)[1]] - points
            arrays["contactopt_object"][row, 0, : len(points)] = contactopt(offsets, normals)

    def _skin(self, hand: Array, side: str) -> Surface:
        self._skins[side] = Surface(hand, self._faces(side), like=self._skins.get(side))
        return self._skins[side]
