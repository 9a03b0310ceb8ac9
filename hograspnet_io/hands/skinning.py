"""Linear blend skinning, for NumPy and PyTorch alike.

Small batches cost what their count of operations does, and large ones what their temporary arrays
do. Both are kept low, which decides the layouts here.
"""

from typing import NamedTuple

from hograspnet_io.arrays import (
    AnyArray,
    contiguous,
    in_pieces,
    namespace,
    plus_matmul,
    plus_product,
    unstack,
)

# A piece of a batch has about this many points, so that its temporary arrays stay in the cache.
_PIECE_POINTS = 30_000


class Posed(NamedTuple):
    """(..., V, 3) and (..., J, 3), in metres. A hand has 21 joints, in OpenPose order."""

    vertices: AnyArray
    joints: AnyArray


class Rig(NamedTuple):
    """A model's constants, laid out for P points, K bones and S betas.

    Attributes:
        points: (3 P), all x, then all y, then all z.
        point_dirs: (S, 3 P), followed by 9 (K - 1) rows of pose correctives if there are any.
        to_origin, to_origin_dirs: (3 K) and (S, 3 K), minus the joints at rest.
        weights: (K, P).
        ancestors: (K, K) for each step. Step n picks each bone's 2 ** n-th ancestor, if it has one.
        identity, last_column: (4, 3, 1, 1) and (4, 1, 1, 1), by column and row.
    """

    points: AnyArray
    point_dirs: AnyArray
    to_origin: AnyArray
    to_origin_dirs: AnyArray
    weights: AnyArray
    ancestors: tuple[AnyArray, ...]
    identity: AnyArray
    last_column: AnyArray


def skin(
    rig: Rig, vertices: int, turns: AnyArray, betas: AnyArray, shift: AnyArray | None = None
) -> Posed:
    """Pose the points, of which the first `vertices` are the mesh and the others the joints.

    Args:
        turns: (B, K, 3, 3) rotations less the identity.
        betas: (B, S).
        shift: (B, 3), added last.
    """
    xp = namespace(turns)
    batch, (bones, count) = turns.shape[0], rig.weights.shape
    amounts = betas
    if rig.point_dirs.shape[0] > betas.shape[1]:
        amounts = xp.concat([betas, turns[:, 1:].reshape(batch, 9 * bones - 9)], axis=1)
    rest = plus_matmul(rig.points, amounts, rig.point_dirs)
    moves = _chained(rig, turns, betas)
    if shift is not None:
        moves = plus_product(moves, shift.mT[..., None], rig.last_column)
    size = max(_PIECE_POINTS // count, 1)
    pieces = zip(in_pieces(moves, size, 2), in_pieces(rest, size, 0), strict=True)
    posed = [xp.moveaxis(_blended(rig.weights, *piece), 0, 2) for piece in pieces]
    return Posed(*(_joined(posed, span) for span in (slice(vertices), slice(vertices, None))))


def _chained(rig: Rig, turns: AnyArray, betas: AnyArray) -> AnyArray:
    """Return each bone's move from the rest pose, as (4 columns, 3 rows, B, K).

    Along the way they are differences from the identity, so that "no ancestor" is zero.
    """
    xp = namespace(turns)
    to_origin = plus_matmul(rig.to_origin, betas, rig.to_origin_dirs)
    to_origin = to_origin.reshape(betas.shape[0], 1, 3, turns.shape[1]).swapaxes(0, 2)
    columns = contiguous(xp.moveaxis(turns, (3, 2), (0, 1)))
    moves = xp.concat([columns, (columns * to_origin).sum(0, keepdims=True)])
    # Each step doubles the length of chain that a bone's move covers.
    for ancestors in rig.ancestors:
        above = _times(moves, ancestors)
        moves = (above[:3] * moves[:, :, None]).sum(1) + above + moves
    return moves + rig.identity


def _blended(weights: AnyArray, moves: AnyArray, rest: AnyArray) -> AnyArray:
    """Return (3, B, P) coordinates."""
    x, y, z, offset = unstack(_times(moves, weights), 0)
    rest_x, rest_y, rest_z = unstack(rest.reshape(rest.shape[0], 3, weights.shape[1]), 1)
    return plus_product(plus_product(plus_product(offset, x, rest_x), y, rest_y), z, rest_z)


def _times(moves: AnyArray, matrix: AnyArray) -> AnyArray:
    """As one product, where torch's `@` might do twelve."""
    batch, bones = moves.shape[2:]
    return (moves.reshape(12 * batch, bones) @ matrix).reshape(4, 3, batch, matrix.shape[1])


def _joined(pieces: list[AnyArray], span: slice) -> AnyArray:
    own = [points[:, span] for points in pieces]
    return contiguous(namespace(*own).concat(own) if len(own) > 1 else own[0])
