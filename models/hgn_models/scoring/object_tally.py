"""Figures of the handled object's pose."""

from functools import lru_cache

import numpy as np

from hgn_models import metrics
from hgn_models.scoring.blocks import Block
from hgn_models.scoring.result import Result
from hgn_models.scoring.tally import Rules, Tally
from hgn_models.scoring.truth import NoLabelsError, StoreTruth, Truth
from hograspnet_io.cli.output import counted
from hograspnet_io.store.labels import Array

ADD_S_QUERIES = 2048
# Past this, meshes belong to single samples and are not classes.
_MOST_CLASSES = 100


class ObjectTally(Tally):
    field = "camera_from_object"
    noun = "object"

    def __init__(self, truth: Truth, rules: Rules) -> None:
        if not isinstance(truth, StoreTruth) or not truth.has("object_name"):
            raise NoLabelsError("ADD needs the objects' meshes, from a store that has them.")
        self._store = truth
        self._classes, self._objects = truth.groups("object_name")
        self._mesh = lru_cache(_MOST_CLASSES)(truth.view.mesh)
        self._diameters: dict[str, tuple[float, float]] = {}
        self._is_sampled = self._is_hinged = False
        super().__init__(truth, rules)

    def _labelled(self) -> Array:
        posed = super()._labelled()[:, :1]
        meshes = self._store.view.store.manifest.objects
        has_mesh = np.array([name in meshes for name in self._objects])[self._classes, None]
        self._meshless = int((posed & ~has_mesh).sum())
        if self._meshless and not (posed & has_mesh).any():
            raise NoLabelsError("ADD needs meshes. Convert the object models into the store.")
        return np.asarray(posed & has_mesh)

    def measure(self, own: Array, true: Array, rows: Array, block: Block, at: Array) -> Block:
        errors = {name: np.empty(len(rows)) for name in ("add", "add_s")[: 2 - self.rules.quick]}
        diameters, classes = np.empty((len(rows), 2)), self._classes[rows]
        for code in np.unique(classes):
            mesh, items = self._mesh(name := self._objects[code]), np.flatnonzero(classes == code)
            if name not in self._diameters:
                both = metrics.box_diameter(mesh.vertices), metrics.vertex_diameter(mesh.vertices)
                self._diameters[name] = both
            diameters[items] = self._diameters[name]
            self._is_sampled |= len(mesh.vertices) > ADD_S_QUERIES
            angles = np.zeros(len(items))
            if mesh.hinge is not None and self.truth.has("object_hinge"):
                self._is_hinged = True
                angles = np.nan_to_num(self.truth.read("object_hinge", rows[items])[:, 0])
            for angle in np.unique(angles):
                alike = items[angles == angle]
                poses = own[alike], true[alike], mesh.posed(angle)
                errors["add"][alike] = metrics.add(*poses)
                if "add_s" in errors:
                    errors["add_s"][alike] = metrics.add_s(*poses, ADD_S_QUERIES)
        values = {}
        for name, each in errors.items():
            passed = 100 * metrics.add_01d(each[:, None], diameters)
            values[f"{name}_mm"] = 1000 * each
            values[f"{name}_01d"], values[f"{name}_01d_vertex"] = passed.T
        return values

    def sums(self, items: Array, groups: Array, count: int) -> Block:
        """Add each class's own sums, as `figure/class`."""
        sums = super().sums(items, groups, count)
        present, classes = np.unique(self._classes[self.rows[items]], return_inverse=True)
        if len(present) <= _MOST_CLASSES:
            cells, size = classes * count + groups, len(present) * count
            each = super().sums(items, cells, size) | {"01d": np.bincount(cells, minlength=size)}
            for name in filter(lambda name: "01d" in name, each):
                sums |= {f"{name}/{n}": row for n, row in enumerate(each[name].reshape(-1, count))}
        return sums

    def figures(self, means: Block) -> Block:
        figures = {name: values for name, values in means.items() if "/" not in name}
        if shares := [values for name, values in means.items() if name.startswith("01d/")]:
            for name in [name for name in figures if "01d" in name]:
                rates = [means[f"{name}/{n}"] / share for n, share in enumerate(shares)]
                figures[f"{name}_class_mean"] = np.nanmean(rates, axis=0)
        return figures

    def describe(self, result: Result) -> None:
        text = (
            "`01d` is the percentage within a tenth of the diagonal of the mesh's box, as in "
            "HFL-Net. `01d_vertex` takes the largest distance between vertices instead. "
            "`class_mean` is the plain mean over objects."
        )
        if self._is_sampled and not self.rules.quick:
            text += f" ADD-S goes from {ADD_S_QUERIES:,} evenly spread vertices to all true ones."
        if self._is_hinged:
            text += " Both poses place the mesh with its hinge at the true angle."
        result.conventions["add"] = text
        if self._meshless:
            result.caveats.append(
                f"The store has no mesh for the object of {counted(self._meshless, 'row')}, which "
                "count as unlabelled."
            )
