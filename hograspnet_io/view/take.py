"""One take of a store, read an instant at a time."""

import dataclasses
import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np

from hgn_schemas.skeletons import OPENPOSE_HAND
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hands import HandMeshes, ModelMissingError
from hograspnet_io.rendering import Body
from hograspnet_io.samples import Sample
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh
from hograspnet_io.view.choice import Instant, choose, read_row
from hograspnet_io.view.shapes import (
    HAND_COLOUR,
    axes_body,
    contact_colours,
    object_body,
    with_texture_within,
)
from hograspnet_io.view.shots import Hand, Item, Shot

# The dataset's own map comes first.
_HAND_CONTACTS = ("contact", "contactopt_hand")
_OBJECT_CONTACTS = ("object_contact", "contactopt_object")
_LABELS = (
    *("key", "sequence", "grasp_id", "object_name", "depth_scale", "image_box"),
    *("intrinsics", "distortion", "camera_from_world"),
    *("hand_side", "joints_3d", "joints_2d", "native_joints_3d", "native_joints_2d", "crop_box"),
    *("object_ids", "camera_from_object", "object_hinge"),
    *_HAND_CONTACTS,
    *_OBJECT_CONTACTS,
)
_USUAL_RATE_HZ = 10.0
_TEXTURE_PX = 1024
_NO_MODEL = "Hands are drawn as skeletons."


class Take:
    """The take that `key` names or belongs to, with only the rows that `dataset` has.

    Without a row's key, the instant is one with many cameras and much contact.

    Args:
        on_note: is told, once each, what cannot be drawn and how to get it.

    Attributes:
        instants: every frame, in order.
        chosen: the instant that a sheet or a mesh file shows.
    """

    def __init__(
        self,
        dataset: Dataset,
        key: str | None = None,
        *,
        on_note: Callable[[str], object] = warnings.warn,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise HgnError("Take needs what hgn.open returns, or a view of it: not its groups.")
        self.dataset = dataset
        self.instants, self.chosen = choose(dataset, key)
        self.name = self.chosen.take
        self.cameras = sorted({camera for instant in self.instants for camera in instant.rows})
        self.frame_rate_hz = dataset.info.frame_rate_hz or _USUAL_RATE_HZ
        native = dataset.info.native_skeleton
        self._is_native = bool(native) and "joints_3d" not in dataset.samples.names
        self.skeleton = native if native and self._is_native else OPENPOSE_HAND
        self._on_note = on_note
        self._noted: set[str] = set()
        self._objects: dict[str, tuple[Mesh, Body]] = {}
        self._sides_without_model: set[str] = set()
        pictured = {c.stream for part in dataset.store.manifest.parts for c in part.images}
        if pictured and {"rgb", "depth"}.isdisjoint(dataset.samples.names):
            self._note(f"This stream has no colour or depth. Try: {', '.join(sorted(pictured))}.")

    @property
    def key(self) -> str:
        """The key of the chosen instant's first row."""
        row = next(iter(self.chosen.rows.values()))
        return str(read_row(self.dataset, row, ["key"])["key"])

    def shots(self, instant: Instant, *, images: bool = True) -> list[Shot]:
        wanted = {*_LABELS, *("rgb", "depth") * images}
        wanted.update(self._hand_meshes.needs if self._hand_meshes else ())
        shots = []
        for camera, row in instant.rows.items():
            sample = read_row(self.dataset, row, wanted)
            if self._is_native:
                sample = {name.removeprefix("native_"): value for name, value in sample.items()}
            hands, items = self._hands(sample), self._items(sample)
            shots.append(Shot(camera, row, sample, hands, items, self.skeleton))
        return shots

    def encoded_rgb(self, shot: Shot) -> bytes | None:
        """Return the source's file, unless the shot's image is cut from a larger one."""
        part, row = self.dataset.store.locate(shot.row)
        (image,) = self.dataset.samples.of(part).stored("rgb", [row])
        return bytes(image.encoded.data) if image.corner is None else None

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.instants):,} instants of {', '.join(self.cameras)}>"

    def _note(self, text: str, detail: object = "") -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._on_note(f"{text} {detail}".rstrip())

    @cached_property
    def _hand_meshes(self) -> HandMeshes | None:
        try:
            return None if self._is_native else HandMeshes(self.dataset)
        except ModelMissingError as error:
            self._note(_NO_MODEL, error)
            return None

    def _hands(self, sample: Sample) -> list[Hand]:
        hands = []
        for slot, joints in enumerate(sample.get("joints_3d", ())):
            if np.isfinite(joints).any():
                side = str(sample["hand_side"][slot]) if "hand_side" in sample else "none"
                name = f"{'figure' if self._is_native else 'hand'}_{slot}_{side}"
                hand = Hand(name.removesuffix("_none"), side, joints, skeleton=self.skeleton)
                hands.append(self._with_mesh(hand, sample, slot))
        return hands

    def _with_mesh(self, hand: Hand, sample: Sample, slot: int) -> Hand:
        meshes = self._hand_meshes
        if not meshes or hand.side in self._sides_without_model:
            return hand
        vertices = np.array(np.nan)
        try:
            if sample.keys() >= set(meshes.needs):
                batch = {name: sample[name][None, slot : slot + 1] for name in meshes.needs}
                vertices = meshes.vertices(batch)[0, 0]
        except ModelMissingError as error:
            self._sides_without_model.add(hand.side)
            self._note(_NO_MODEL, error)
            return hand
        if not np.isfinite(vertices).all():
            self._note("A hand whose parameters are absent or miss its joints is a skeleton.")
            return hand
        model = meshes.model(hand.side)
        if (contact := _contact(sample, _HAND_CONTACTS, slot, len(vertices))) is None:
            return dataclasses.replace(hand, mesh=Body(vertices, model.closed_faces, HAND_COLOUR))
        colours = contact_colours(contact)
        flat = model(np.zeros(45))
        return dataclasses.replace(
            hand,
            mesh=Body(vertices, model.closed_faces, colours),
            flat=Hand(
                hand.name, hand.side, flat.joints, Body(flat.vertices, model.closed_faces, colours)
            ),
        )

    def _items(self, sample: Sample) -> list[Item]:
        items = []
        for slot, pose in enumerate(sample.get("camera_from_object", ())):
            if not np.isfinite(pose).all():
                continue
            number = int(sample["object_ids"][slot]) if "object_ids" in sample else -1
            name = self.dataset.info.objects.get(number, "unnamed")
            label = f"object_{slot}_{name}"
            # A mesh that is named for the take carries that grasp's contact.
            if not slot and sample.get("sequence") in self.dataset.store.manifest.objects:
                name = sample["sequence"]
            if name not in self.dataset.store.manifest.objects:
                self._note(
                    "Objects with no mesh are drawn as axes. Convert the dataset's archive of "
                    "object models into the store to see them."
                )
                items.append(Item(label, axes_body(), pose, None, slot == 0))
                continue
            if name not in self._objects:
                mesh = self.dataset.mesh(name)
                self._objects[name] = mesh, with_texture_within(object_body(mesh), _TEXTURE_PX)
            mesh, shape = self._objects[name]
            if "object_hinge" in sample and np.isfinite(angle := sample["object_hinge"][slot]):
                shape = dataclasses.replace(shape, vertices=mesh.posed(angle))
            contact = _contact(sample, _OBJECT_CONTACTS, slot, len(mesh.vertices))
            contact = mesh.contact if contact is None else contact
            items.append(Item(label, shape, pose, mesh, slot == 0, contact))
        return items


def _contact(sample: Sample, names: tuple[str, ...], slot: int, vertices: int) -> Array | None:
    """Return the first map that is known. Slots are as wide as the store's largest mesh."""
    maps = (sample[name][slot, :vertices] for name in names if name in sample)
    return next((own for own in maps if len(own) == vertices and np.isfinite(own).any()), None)
