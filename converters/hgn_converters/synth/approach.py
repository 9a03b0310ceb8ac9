"""The hand in the object's frame: coming, closing, trembling, opening and leaving."""

from typing import NamedTuple

import numpy as np

from hgn_converters.synth.grasps.anatomy import HIGHEST, LOWEST, RELAXED, mano_pose
from hgn_converters.synth.grasps.grip import Grip, steered_clear
from hgn_converters.synth.grasps.solver import Placement
from hgn_converters.synth.objects.catalogue import Model, object_model
from hgn_converters.synth.objects.solids import Indices
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.timeline import Timeline, ease
from hograspnet_io.contact import CUT_OFF_M
from hograspnet_io.geometry import (
    Floats,
    affine,
    axis_angle_from_rotation,
    rotation_from_axis_angle,
    transform_points,
)

_CLOSING_FRAMES = 3
_WAY_OUT_CM = 11.0
# Tremor repeats, so that a long hold needs few of the costly distance queries.
_TREMOR_FRAMES = 7
_TREMOR_CM, _TREMOR_RADIANS = 0.03, 0.004


class HandPath(NamedTuple):
    """(N, 22) angles and (N, 4, 4) poses of the hand in the object's frame."""

    angles: Floats
    object_from_hand: Floats


def distinct_frames(frames: Indices, timeline: Timeline) -> tuple[Indices, Indices]:
    """Return the frames that differ in the object's frame, and which of them each frame is like."""
    first_like = timeline.closed + (frames - timeline.closed) % _TREMOR_FRAMES
    is_held = timeline.from_hold(frames) == 0
    return np.unique(np.where(is_held, first_like, frames), return_inverse=True)


def hand_path(
    grip: Grip, frames: Indices, timeline: Timeline, rng: np.random.Generator
) -> HandPath:
    """The hand arrives open and then closes, so that no finger sweeps through the object."""
    held, opened = grip.held, grip.opened
    leaving = (frames > timeline.opening).astype(int)
    steps = timeline.from_hold(frames)[:, None]
    lengths = np.array([timeline.closed, timeline.end - timeline.opening])[leaving, None]
    openness = np.sin(np.minimum(steps / _CLOSING_FRAMES, 1) * np.pi / 2)
    away = ease((steps - _CLOSING_FRAMES + 1) / (lengths - _CLOSING_FRAMES + 2))
    # First straight out, and only once clear of the object, off towards the body.
    free = np.clip((away - 0.3) / 0.7, 0, 1) ** 1.5
    beyond = rng.uniform(8, 16, (2, 1)) * grip.backwards + rng.uniform(1, 7, (2, 1)) * grip.up
    beyond += rng.uniform(-6, 6, (2, 1)) * np.cross(grip.up, grip.backwards)
    loose_angles = RELAXED + rng.normal(0, 0.06, (2, len(RELAXED))) + rng.uniform(-0.1, 0.2, (2, 1))
    loose_turn = rng.normal(0, (0.35, 0.15, 0.15), (2, 3))

    beat = frames % _TREMOR_FRAMES
    angles = held.angles + openness * (opened.angles - held.angles)
    angles += free * (loose_angles[leaving] - angles)
    angles += rng.normal(0, _TREMOR_RADIANS, (_TREMOR_FRAMES, len(RELAXED)))[beat]
    wrist = held.wrist + openness * (opened.wrist - held.wrist)
    wrist += _WAY_OUT_CM * np.sin(away * np.pi / 2) * grip.way_out + free * beyond[leaving]
    wrist += rng.normal(0, _TREMOR_CM, (_TREMOR_FRAMES, 3)).clip(-0.05, 0.05)[beat]
    turn = openness * axis_angle_from_rotation(held.rotation.T @ opened.rotation)
    rotation = held.rotation @ rotation_from_axis_angle(turn + free * loose_turn[leaving])
    return HandPath(np.clip(angles, LOWEST, HIGHEST), affine(rotation, wrist))


def kept_clear(
    path: HandPath, trial: Trial, frames: Indices, table_from_object: Floats
) -> tuple[HandPath, Floats]:
    """Bend a path round the table and the object. Also return its (N, 778) distances in metres."""
    hand, model = trial.subject.hand, object_model(trial.object_id)
    angles, poses = path.angles.copy(), path.object_from_hand.copy()
    is_free = trial.timeline.from_hold(frames) > 0
    skin = hand.posed_cm(mano_pose(angles))[0]
    sunk = transform_points(table_from_object @ poses, skin)[..., 2].min(axis=1).clip(max=0)
    poses[:, :3, 3] -= np.outer(is_free * sunk, table_from_object[2, :3])
    distances_m = _distances_m(model, transform_points(poses, skin))
    for row in np.flatnonzero(is_free & (distances_m.min(axis=1) < 0)):
        passing = Placement(angles[row], poses[row, :3, :3], poses[row, :3, 3])
        clear = steered_clear(trial.object_id, trial.grasp_id, hand, passing)
        angles[row], poses[row] = clear.angles, affine(clear.rotation, clear.wrist)
        distances_m[row] = _distances_m(model, clear.points(hand)[: skin.shape[1]])
    return HandPath(angles, poses), distances_m


def _distances_m(model: Model, skin_object_cm: Floats) -> Floats:
    corners = model.solid.vertices.min(axis=0), model.solid.vertices.max(axis=0)
    # The distance to the bounding box serves wherever even that is past the cut-off.
    distance_m: Floats = (
        np.linalg.norm(skin_object_cm - skin_object_cm.clip(*corners), axis=-1) / 100
    )
    near = distance_m < CUT_OFF_M
    if near.any():
        distance_m[near] = model.surface.signed_distance(skin_object_cm[near]) / 100
    return distance_m
