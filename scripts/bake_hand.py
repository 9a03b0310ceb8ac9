"""Make the built-in hand from the CC0 MakeHuman data in the `anny` package.

    pip install anny==0.6.2 safetensors
    python scripts/bake_hand.py hand.npz

Stores hold parameters of the shipped file, so another result needs another model name.
"""

import dataclasses
import sys

import anny
import numpy as np
import torch
from numpy.typing import NDArray

from hograspnet_io.hands import SkinnedModel, inverse_kinematics
from hograspnet_io.hands.model import OPENPOSE_ORDER
from hograspnet_io.surface.topology import directed_edges

Array = NDArray[np.generic]

VERTICES, WRIST_EDGES, BETAS, PEOPLE = 778, 16, 10, 600
# MANO's order: the wrist, then index, middle, little, ring and thumb.
BONES = ["wrist.R", *(f"finger{f}-{k}.R" for f in (2, 3, 5, 4, 1) for k in (1, 2, 3))]
PARENTS = (-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 0, 10, 11, 0, 13, 14)
TIPS = (782, 29, 247, 413, 631)
BODY_SLIDERS = {
    "gender": (0, 1),
    "age": (0.65, 1),
    "muscle": (0.1, 0.9),
    "weight": (0.1, 0.9),
    "height": (0.3, 0.5),
    "proportions": (0.1, 0.9),
}
HAND_SLIDERS = {
    "r-hand-fingers-length-incr": (-0.5, 0.5),
    "r-hand-fingers-diameter-incr": (-0.5, 0.7),
    "r-hand-fingers-distance-incr": (-0.5, 0.5),
    "r-hand-scale-incr": (-0.15, 0.15),
    "measure-wrist-circ-incr": (-0.5, 0.5),
}
# Weight of an edge's length against the change of shape, which keeps the vertices evenly spread.
EVENNESS = 0.05


def sample_hands(source: anny.Anny, rng: np.random.Generator) -> Array:
    """Return (people, vertices + 16, 3), each with the wrist at 0 and the fingers along -x."""

    def draw(sliders: dict[str, tuple[float, float]]) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(rng.uniform(*ends, PEOPLE)) for name, ends in sliders.items()}

    made = source(phenotype_kwargs=draw(BODY_SLIDERS), local_changes_kwargs=draw(HAND_SLIDERS))
    joints = made["rest_bone_heads"].numpy()[:, [source.bone_labels.index(b) for b in BONES]]
    points = np.concatenate([made["rest_vertices"].numpy(), joints], axis=1) - joints[:, :1]
    middle, index = (joints[:, base] - joints[:, 0] for base in (4, 1))
    x, y = -middle, np.cross(middle, index)
    axes = np.stack([x, y, np.cross(x, y)], axis=-1)
    return points @ (axes / np.linalg.norm(axes, axis=1, keepdims=True))


def skinning_weights(source: anny.Anny) -> Array:
    """Give the weights of the root and the metacarpals to the wrist."""
    bone = np.array([BONES.index(name) if name in BONES else 0 for name in source.bone_labels])
    bones = bone[source.vertex_bone_indices.numpy()]
    weights = np.zeros((len(bones), len(BONES)))
    np.add.at(weights, (np.arange(len(bones))[:, None], bones), source.vertex_bone_weights.numpy())
    return weights / weights.sum(axis=1, keepdims=True)


def flattened(hand: SkinnedModel) -> SkinnedModel:
    """Straighten the four fingers, so that a pose of zero is flat, as MANO's is."""
    joints = hand.joints(np.zeros(45))
    fingers = joints[5:].reshape(4, 4, 3)
    reach = np.linalg.norm(np.diff(fingers, axis=1), axis=-1).cumsum(axis=1)
    along = (fingers[:, 3] - fingers[:, 0]) * (1, 0, 1)
    along /= np.linalg.norm(along, axis=-1, keepdims=True)
    fingers[:, 1:] = fingers[:, :1] + reach[..., None] * along[:, None]
    # In a fixed pose, every point is linear in the betas.
    vertices, joints = hand(inverse_kinematics(hand, joints).pose, np.eye(BETAS + 1)[:, 1:])
    joints = joints[:, np.argsort(OPENPOSE_ORDER)[:16]]
    return dataclasses.replace(
        hand,
        template=vertices[0],
        shape_dirs=np.moveaxis(vertices[1:] - vertices[0], 0, -1),
        joint_template=joints[0],
        joint_shape_dirs=np.moveaxis(joints[1:] - joints[0], 0, -1),
    )


def reduced_faces(poses: Array, faces: Array) -> Array:
    """Merge vertices into neighbours, first those whose loss shows least in any of the poses."""
    normals = _normals(poses, faces)
    planes = np.concatenate([normals, -(normals * poses[:, faces[:, 0]]).sum(-1)[..., None]], -1)
    quadrics = np.zeros((poses.shape[1], len(poses), 4, 4))
    for corner in faces.T:
        np.add.at(quadrics, corner, np.einsum("pfi,pfj->fpij", planes, planes))
    points = np.concatenate([poses, np.ones_like(poses[..., :1])], -1).swapaxes(0, 1)

    while len(np.unique(faces)) > VERTICES:
        directed = directed_edges(faces)
        rim = {edge for edge in directed if edge[::-1] not in directed}
        fixed = {*TIPS, *(start for start, _ in rim)}
        edges = rim if len(rim) > WRIST_EDGES else {e for e in directed if e[0] not in fixed}
        lost, kept = np.array(sorted(edges)).T
        costs = np.einsum("epi,epij,epj->e", points[kept], quadrics[lost], points[kept])
        costs += EVENNESS * 6 * ((points[lost] - points[kept]) ** 2).sum(axis=(1, 2))
        for edge in costs.argsort(kind="stable"):
            if (merged := _merged(poses[:1], faces, lost[edge], kept[edge])) is not None:
                quadrics[kept[edge]] += quadrics[lost[edge]]
                faces = merged
                break
    return faces


def _merged(rest: Array, faces: Array, lost: int, kept: int) -> Array | None:
    """Return the new faces, unless that would pinch the surface or fold a triangle."""
    has_lost, has_kept = (faces == lost).any(axis=1), (faces == kept).any(axis=1)
    shared = np.intersect1d(faces[has_lost], faces[has_kept])
    moved, changed = np.where(faces == lost, kept, faces), has_lost & ~has_kept
    turns = (_normals(rest, faces[changed]) * _normals(rest, moved[changed])).sum(axis=-1)
    is_sound = len(shared) == 2 + (has_lost & has_kept).sum() and (turns > 0.6).all()
    return moved[~(has_lost & has_kept)] if is_sound else None


def _normals(poses: Array, faces: Array) -> Array:
    a, b, c = (poses[:, corner] for corner in faces.T)
    normals = np.cross(b - a, c - a)
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True)


def main(output: str) -> None:
    source = anny.Anny(
        rig="anny-hand.R", topology="hand.R", local_changes="default", skinning_method="lbs"
    ).double()
    hands = sample_hands(source, np.random.default_rng(0))
    mean = hands.mean(axis=0)
    _, spreads, directions = np.linalg.svd((hands - mean).reshape(PEOPLE, -1), full_matrices=False)
    # A positive beta lengthens the hand.
    signs = -np.sign(directions[:BETAS, 3 * TIPS[2]])
    directions = (directions[:BETAS].T * signs * spreads[:BETAS] / PEOPLE**0.5).reshape(
        -1, 3, BETAS
    )
    relaxed = SkinnedModel(
        name="dense",
        template=mean[:-16],
        shape_dirs=directions[:-16],
        joint_template=mean[-16:],
        joint_shape_dirs=directions[-16:],
        weights=skinning_weights(source),
        faces=source.faces.numpy(),
        parents=PARENTS,
        fingertips=TIPS,
    )
    dense = flattened(relaxed)
    curls = np.zeros((3, 15, 3))
    curls[:, :12, 2] = np.array([0, 0.5, 1.0])[:, None]
    curls[:, 13:, 1] = np.array([0, -0.4, -0.8])[:, None]
    faces = reduced_faces(dense(curls.reshape(3, 45)).vertices, dense.faces)
    kept, faces = np.unique(faces, return_inverse=True)
    floats = {name: getattr(dense, name) for name in ("joint_template", "joint_shape_dirs")}
    floats |= {name: getattr(dense, name)[kept] for name in ("template", "shape_dirs", "weights")}
    np.savez_compressed(
        output,
        faces=faces.reshape(-1, 3).astype(np.int16),
        parents=np.array(PARENTS, np.int16),
        fingertips=kept.searchsorted(TIPS).astype(np.int16),
        **{name: values.astype(np.float32) for name, values in floats.items()},
    )


if __name__ == "__main__":
    main(sys.argv[1])
