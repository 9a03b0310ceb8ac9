"""Linear blend skinning, for NumPy and PyTorch alike.

A transform is kept as its (3, 4) difference from the identity, so that "no parent" is zero and
the chain needs no special case for the root.
"""

from typing import NamedTuple

from hograspnet_io.arrays import AnyArray, namespace


class Rig(NamedTuple):
    """A model's constants, laid out for P points, K bones and S betas, with the root at 0.

    Attributes:
        points: (3 P), all x, then all y, then all z.
        point_dirs: (S, 3 P), followed by 9 (K - 1) rows of pose correctives if there are any.
        pivots: (3 K) rest positions of the joints.
        pivot_dirs: (S, 3 K).
        weights: (K, P).
        ancestors: (steps, K, K). Step n picks each bone's 2 ** n-th ancestor, if it has one.
    """

    points: AnyArray
    point_dirs: AnyArray
    pivots: AnyArray
    pivot_dirs: AnyArray
    weights: AnyArray
    ancestors: AnyArray


def skin(rig: Rig, turns: AnyArray, betas: AnyArray) -> AnyArray:
    """Return (B, P, 3) points, for (B, K, 3, 3) rotations less the identity and (B, S) betas."""
    xp = namespace(turns)
    batch, (bones, count) = len(turns), rig.weights.shape
    pivots = (betas @ rig.pivot_dirs + rig.pivots).reshape(batch, bones, 3, 1)
    moves = xp.concat([turns, -(turns @ pivots)], axis=-1)
    # Each step doubles the length of chain that a bone's move covers.
    for step in range(len(rig.ancestors)):
        above = (rig.ancestors[step] @ moves.reshape(batch, bones, 12)).reshape(moves.shape)
        moves = above[..., :3] @ moves + above + moves

    amounts = betas
    if len(rig.point_dirs) > len(rig.pivot_dirs):
        amounts = xp.concat([betas, turns[:, 1:].reshape(batch, 9 * bones - 9)], axis=-1)
    rest = (amounts @ rig.point_dirs + rig.points).reshape(batch, 3, count)
    by_entry = moves.reshape(batch, bones, 12).mT.reshape(batch * 12, bones)
    blended = (by_entry @ rig.weights).reshape(batch, 3, 4, count)
    posed = (blended[:, :, :3] * rest[:, None]).sum(2) + blended[:, :, 3] + rest
    return posed.mT
