"""A skinned model of a hand or a body."""

import dataclasses
import hashlib
import math
from functools import cached_property
from typing import Any

import numpy as np

from hgn_schemas.skeletons import OPENPOSE_ORDER
from hograspnet_io.arrays import AnyArray, Constant, as_floats, full_precision, namespace
from hograspnet_io.errors import HgnError
from hograspnet_io.geometry import rotation_less_identity
from hograspnet_io.hands.skinning import Posed, Rig, skin
from hograspnet_io.surface.topology import close_holes

Array = np.typing.NDArray[Any]

_IDENTITY, _ZEROS = Constant(np.eye(3)), Constant(np.zeros(3))


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SkinnedModel:
    """A model of V vertices, K bones and S betas. Call it with NumPy arrays or torch tensors.

    Attributes:
        template, shape_dirs, pose_dirs: (V, 3), (V, 3, S) and (V, 3, 9 (K - 1)), in metres.
        joint_template, joint_shape_dirs: (K, 3) and (K, 3, S).
        weights: (V, K).
        parents: -1 for the root. A parent comes before its children.
        fingertips: the vertices that are the tips, from thumb to little finger. None for a body.
        pose_components, mean_pose: the PCA of poses, with one direction in each row.
    """

    name: str
    template: Array
    faces: Array
    shape_dirs: Array
    joint_template: Array
    joint_shape_dirs: Array
    weights: Array
    parents: tuple[int, ...]
    pose_dirs: Array | None = None
    fingertips: tuple[int, ...] = ()
    pose_components: Array | None = None
    mean_pose: Array | None = None
    _rigs: dict[Any, Rig] = dataclasses.field(default_factory=dict, init=False)

    def __call__(
        self,
        pose: AnyArray,
        betas: AnyArray | None = None,
        root: AnyArray | None = None,
        translation: AnyArray | None = None,
        *,
        centred: bool = True,
    ) -> Posed:
        """Pose the model. Leading axes broadcast, and gradients reach every argument.

        Args:
            pose: (..., 3 (K - 1)) axis-angles from the rest pose, which is the flat hand.
            betas: (..., S) or fewer.
            root: (..., 3) axis-angle of the turn about the root joint.
            translation: (..., 3), added last.
            centred: put the root joint at the origin. False leaves it where the file has it.
        """
        return self._from_angles(True, pose, betas, root, translation, centred)

    def joints(
        self,
        pose: AnyArray,
        betas: AnyArray | None = None,
        root: AnyArray | None = None,
        translation: AnyArray | None = None,
        *,
        centred: bool = True,
    ) -> AnyArray:
        """Return the joints alone, which is far quicker."""
        return self._from_angles(False, pose, betas, root, translation, centred).joints

    def from_rotations(
        self,
        rotations: AnyArray,
        betas: AnyArray | None = None,
        translation: AnyArray | None = None,
        *,
        centred: bool = True,
    ) -> Posed:
        """Pose the model with (..., K, 3, 3) matrices, the root's first."""
        rotations, betas, translation = as_floats(rotations, betas, translation)
        self._require("rotations", rotations, len(self.parents), 3, 3)
        turns = rotations - _IDENTITY.like(rotations)
        with full_precision(turns):
            return self._points(True, turns, betas, translation, centred)

    def pose_from_pca(self, weights: AnyArray, *, add_mean: bool = True) -> AnyArray:
        """Turn (..., N) weights of the first N components into axis-angles from the flat hand."""
        if self.pose_components is None or self.mean_pose is None:
            raise HgnError(f"The model {self.name} has no PCA of poses. Give it axis-angles.")
        (weights,) = as_floats(weights)
        self._require("PCA weights", weights, range(1, len(self.pose_components) + 1))
        components, mean = (each.like(weights) for each in self._pca)
        with full_precision(weights):
            pose = weights @ components[: weights.shape[-1]]
        return pose + mean if add_mean else pose

    @cached_property
    def _pca(self) -> tuple[Constant, Constant]:
        return Constant(self.pose_components), Constant(self.mean_pose)

    @cached_property
    def closed_faces(self) -> Array:
        """The faces, and more across the opening at the wrist."""
        return close_holes(self.faces)

    @cached_property
    def sha256(self) -> str:
        """A digest of all that the results depend on."""
        digest = hashlib.sha256()
        for name, value in self.__getstate__().items():
            if name != "name" and value is not None:
                digest.update(np.ascontiguousarray(value, "<f8").data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.template):,} vertices, {len(self.parents)} bones>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the copies on devices, which another process may not have."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _rigs={})

    def _from_angles(
        self,
        with_vertices: bool,
        pose: AnyArray,
        betas: AnyArray | None,
        root: AnyArray | None,
        translation: AnyArray | None,
        centred: bool,
    ) -> Posed:
        pose, betas, root, translation = as_floats(pose, betas, root, translation)
        root = _ZEROS.like(pose) if root is None else root
        self._require("pose", pose, 3 * len(self.parents) - 3)
        self._require("root", root, 3)
        angles = namespace(pose).concat(_broadcast((root, 1), (pose, 1)), axis=-1)
        with full_precision(pose):
            turns = rotation_less_identity(angles.reshape(*angles.shape[:-1], len(self.parents), 3))
            return self._points(with_vertices, turns, betas, translation, centred)

    def _points(
        self,
        with_vertices: bool,
        turns: AnyArray,
        betas: AnyArray | None,
        translation: AnyArray | None,
        centred: bool,
    ) -> Posed:
        betas = _ZEROS.like(turns)[:1] if betas is None else betas
        self._require("betas", betas, range(1, self.shape_dirs.shape[2] + 1))
        count = betas.shape[-1]
        key = with_vertices, count, centred, turns.dtype, turns.device
        if key not in self._rigs:
            values = self._rig(with_vertices, count, centred)
            rig = Rig(*(Constant(each).like(turns) for each in values))
            self._rigs[key] = rig._replace(ancestors=tuple(rig.ancestors))
        given = [(turns, 3), (betas, 1)]
        if translation is not None:
            self._require("translation", translation, 3)
            given.append((translation, 1))
        arrays = _broadcast(*given)
        rig, vertices = self._rigs[key], len(self.template) * with_vertices
        if len(leading := arrays[1].shape[:-1]) == 1:
            return skin(rig, vertices, *arrays)
        flat = (each.reshape(math.prod(leading), *each.shape[len(leading) :]) for each in arrays)
        return Posed(
            *(each.reshape(*leading, *each.shape[1:]) for each in skin(rig, vertices, *flat))
        )

    def _rig(self, with_vertices: bool, betas: int, centred: bool) -> Rig:
        """A joint is skinned as one more point, which follows its own bone alone."""
        vertices, bones = self.weights.shape
        chosen = np.array([*range(vertices, vertices + bones), *self.fingertips])
        chosen = chosen[list(OPENPOSE_ORDER)] if self.fingertips else chosen
        chosen = np.concatenate([np.arange(vertices * with_vertices), chosen])
        origin, origin_dirs = (
            centred * self.joint_template[0],
            centred * self.joint_shape_dirs[0, :, :betas],
        )
        points = np.concatenate([self.template, self.joint_template]) - origin
        dirs = np.concatenate([self.shape_dirs, self.joint_shape_dirs])[..., :betas] - origin_dirs
        to_origin_dirs = -dirs[vertices:].T.reshape(betas, -1)
        if self.pose_dirs is not None:
            correctives = np.pad(self.pose_dirs, ((0, bones), (0, 0), (0, 0)))
            dirs = np.concatenate([dirs, correctives], axis=-1)
        steps = [np.equal.outer(range(bones), self.parents).astype(float)]
        while (further := steps[-1] @ steps[-1]).any():
            steps.append(further)
        return Rig(
            points=points[chosen].T.ravel(),
            point_dirs=dirs[chosen].T.reshape(dirs.shape[-1], -1),
            to_origin=-points[vertices:].T.ravel(),
            to_origin_dirs=to_origin_dirs,
            weights=np.concatenate([self.weights, np.eye(bones)])[chosen].T,
            ancestors=tuple(steps),
            identity=np.eye(4, 3)[..., None, None],
            last_column=np.eye(4)[3].reshape(4, 1, 1, 1),
        )

    def _require(self, name: str, values: AnyArray, *sizes: int | range) -> None:
        last = values.shape[-len(sizes) :]
        if last != sizes and not (isinstance(sizes[0], range) and last and last[0] in sizes[0]):
            wanted = ", ".join(f"up to {n[-1]}" if isinstance(n, range) else str(n) for n in sizes)
            raise HgnError(
                f"The model {self.name} takes {name} of shape (..., {wanted}), "
                f"not {tuple(values.shape)}."
            )


def _broadcast(*arrays: tuple[AnyArray, int]) -> list[AnyArray]:
    """Give arrays the same leading axes. Each comes with the number of its own last axes."""
    shapes = {tuple(array.shape[:-own]) for array, own in arrays}
    if len(shapes) == 1:
        return [array for array, _ in arrays]
    try:
        leading = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, sorted(shapes)))
        raise HgnError(f"The arguments' leading axes differ: {listed}.") from None
    return [namespace(a).broadcast_to(a, (*leading, *a.shape[-own:])) for a, own in arrays]
