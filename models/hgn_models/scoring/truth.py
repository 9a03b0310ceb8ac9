"""The labels that predictions are rated against: those of a view, or of a file."""

import abc
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hgn_models.scoring.blocks import Block, is_whole
from hgn_schemas.fields import fill_value
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.groups import Groups, group_rows
from hograspnet_io.store.labels import Array
lazy from hograspnet_io.hands import HandMeshes

NYU_JOINTS = (0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32)


class NoLabelsError(HgnError):
    """A predicted field cannot be scored. The message says why."""


class NativeJoints(NamedTuple):
    """Which of a dataset's own joints are scored, and the root's place among those."""

    root: int = 0
    chosen: tuple[int, ...] | None = None


class Truth(abc.ABC):
    """Rows are numbered as `keys` lists them."""

    keys: list[str]
    native = NativeJoints()

    @abc.abstractmethod
    def has(self, name: str) -> bool:
        """Tell whether there is such a field or column."""

    @abc.abstractmethod
    def labelled(self, name: str) -> Array:
        """Return (rows, slots) flags, or raise `NoLabelsError`."""

    @abc.abstractmethod
    def read(self, name: str, rows: Array) -> Array:
        """Return (rows, slots, ...) labels, with NaN where there are none."""

    @abc.abstractmethod
    def groups(self, name: str) -> Groups:
        """Group the rows by a column, or the (rows, slots) by `hand_side`."""


class FileTruth(Truth):
    def __init__(self, name: str, block: Block, root: int = 0) -> None:
        self.name, self._block, self.native = name, block, NativeJoints(root)
        self.keys = block["key"].tolist()

    def has(self, name: str) -> bool:
        return name in self._block

    def labelled(self, name: str) -> Array:
        if not self.has(name):
            raise NoLabelsError(f"{self.name} has no `{name}`.")
        return is_whole(self._block[name])

    def read(self, name: str, rows: Array) -> Array:
        return self._block[name][rows]

    def groups(self, name: str) -> Groups:
        if name != "grasp_id" or not self.has(name):
            raise HgnError(f"{self.name} has no column {name!r}. Give a store as the truth.")
        values, codes = np.unique(np.nan_to_num(self._block[name][:, 0]), return_inverse=True)
        return Groups(codes, [int(value) or None for value in values])


class StoreTruth(Truth):
    def __init__(self, view: Dataset) -> None:
        self.view = view
        self.keys = view.store.column("key").take(view.store_rows).to_pylist()
        self._present: dict[str, Array] = {}
        if skeleton := view.info.native_skeleton:
            root = skeleton.parents.index(-1) if -1 in skeleton.parents else 0
            self.native = NativeJoints(root)
            if skeleton.name == "nyu":
                self.native = NativeJoints(NYU_JOINTS.index(root), NYU_JOINTS)

    def has(self, name: str) -> bool:
        return name in self.view.store.row_shapes or name in self.view.store.column_names

    def labelled(self, name: str) -> Array:
        if name == "hand_vertices":
            return self._with_mesh()
        if not self.has(name):
            raise NoLabelsError(f"The store has no `{name}`.")
        if name == "grasp_id":
            return self._grasps[:, None] > 0
        valid = self.stored(self.view.store.manifest.fields[name].valid)
        return np.asarray(valid.any(-1) if valid.ndim > 2 else valid)

    def read(self, name: str, rows: Array) -> Array:
        if name == "grasp_id":
            return self._grasps[rows, None]
        if name != "hand_vertices":
            values = self.stored(name, rows)
            chosen = self.native.chosen if name == "native_joints_3d" else None
            return values[:, :, chosen] if chosen else values
        stored = self.stored(name, rows) if self.has(name) else None
        if stored is not None and (is_whole(stored).all() or isinstance(self._meshes, str)):
            return stored
        assert not isinstance(self._meshes, str)
        posed = self._meshes.vertices(
            {each: self.stored(each, rows) for each in self._meshes.needs}
        )
        return posed if stored is None else np.where(np.isnan(stored), posed, stored)

    def groups(self, name: str) -> Groups:
        if name == "hand_side" and self.has(name):
            values, codes = np.unique((sides := self.stored(name)).astype(str), return_inverse=True)
            return Groups(codes.reshape(sides.shape), values.tolist())
        codes, named = group_rows(self.view.store, name)
        return Groups(codes[self.view.store_rows], named)

    def stored(self, name: str, rows: Array | None = None) -> Array:
        """Read a label array, which some parts of the store may lack."""
        view = self.view
        rows = np.arange(len(view)) if rows is None else rows
        if name not in self._present:
            self._present[name] = view.samples.present(name)[view.store_rows]
        present = self._present[name][rows]
        if len(rows) and present.all():
            return np.asarray(view.select(name).read(rows)[name])
        field, shape = view.store.manifest.fields[name], (len(rows), *view.store.row_shapes[name])
        if field.categories:
            values = np.full(shape, field.categories[0], np.array(field.categories).dtype)
        else:
            values = np.full(shape, fill_value(field), field.dtype)
        if present.any():
            values[present] = view.select(name).read(rows[present])[name]
        return values

    @cached_property
    def _grasps(self) -> Array:
        codes, values = self.groups("grasp_id")
        return np.array([value or np.nan for value in values])[codes]

    @cached_property
    def _meshes(self) -> HandMeshes | str:
        """The store's hand model, or why it cannot be posed."""
        try:
            meshes = HandMeshes(self.view)
            meshes.load_all()
        except HgnError as error:
            return str(error)
        return meshes

    def _with_mesh(self) -> Array:
        flags = [self.stored("vertices_valid")] if self.has("hand_vertices") else []
        if not isinstance(self._meshes, str):
            needed = ("hand_valid", "mano_valid", "placement_valid")
            flags.append(np.all([self.stored(name) for name in needed], axis=0))
        elif not np.any(flags):
            raise NoLabelsError(f"These rows have no `hand_vertices`. {self._meshes}")
        return np.asarray(np.any(flags, axis=0))
