"""Linear blend skinning, for NumPy and PyTorch alike.

Small batches cost what their count of operations does, and large ones what their temporary arrays
do. Both are kept low, which decides the layouts here.
"""

from typing import NamedTuple

from hograspnet_io.arrays import AnyArray, contiguous, in_pieces, namespace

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
        to_origin, to_origin_dirs: (3, 1, K) and (3, S, K), minus the joints at rest.
        weights: (K, P).
        ancestors: (steps, K, K). Step n picks each bone's 2 ** n-th ancestor, if it has one.
        identity, last_column: (4, 3, 1, 1) and (4, 1, 1, 1), by column and row.
    """

    points: AnyArray
    point_dirs: AnyArray
    to_origin: AnyArray
    to_origin_dirs: AnyArray
    weights: AnyArray
    ancestors: AnyArray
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
    rest = amounts @ rig.point_dirs
    rest += rig.points
    moves = _chained(rig, turns, betas)
    if shift is not None:
        moves = moves + shift.mT[..., None] * rig.last_column
    size = max(_PIECE_POINTS // count, 1)
    pieces = zip(in_pieces(moves, size, 2), in_pieces(rest, size, 0), strict=True)
    posed = [_split(_blended(rig.weights, *piece), vertices) for piece in pieces]
    return Posed(*map(xp.concat, zip(*posed, strict=True))) if len(posed) > 1 else posed[0]


def _chained(rig: Rig, turns: AnyArray, betas: AnyArray) -> AnyArray:
    """Return each bone's move from the rest pose, as (4 columns, 3 rows, B, K).

    Along the way they are differences from the identity, so that "no ancestor" is zero.
    """
    xp = namespace(turns)
    to_origin = betas @ rig.to_origin_dirs + rig.to_origin
    columns = xp.moveaxis(turns, (3, 2), (0, 1))
    moves = xp.concat([columns, (columns * to_origin[:, None]).sum(0, keepdims=True)])
    # Each step doubles the length of chain that a bone's move covers.
    for ancestors in rig.ancestors:
        above = _times(moves, ancestors)
        moves = (above[:3] * moves[:, :, None]).sum(1) + above + moves
    return moves + rig.identity


def _blended(weights: AnyArray, moves: AnyArray, rest: AnyArray) -> AnyArray:
    """Return (3, B, P) coordinates."""
    x, y, z, offset = _times(moves, weights)
    rest_x, rest_y, rest_z = rest.reshape(rest.shape[0], 3, weights.shape[1]).swapaxes(0, 1)
    return x * rest_x + y * rest_y + z * rest_z + offset


def _times(moves: AnyArray, matrix: AnyArray) -> AnyArray:
    """As one product, where torch's `@` might do twelve."""
    batch, bones = moves.shape[2:]
    return (moves.reshape(12 * batch, bones) @ matrix).reshape(4, 3, batch, matrix.shape[1])


def _split(coordinates: AnyArray, vertices: int) -> Posed:
    points = namespace(coordinates).moveaxis(coordinates, 0, 2)
    return Posed(contiguous(points[:, :vertices]), contiguous(points[:, vertices:]))
