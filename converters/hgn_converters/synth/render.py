"""Ray-cast one view: colour, depth and the two masks, all from the same hits."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
import numpy.typing as npt
from PIL import Image

from hgn_converters.hograspnet.facts import CROP_SIZE, FULL_SIZE
from hgn_converters.synth import hand
from hgn_converters.synth.motion import Motion
from hgn_converters.synth.objects import SHAPES_CM, end_colours
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.rig import DOWN_WORLD, STAGE_WORLD_CM, Camera
from hgn_converters.synth.shapes import Shape
from hograspnet_io.geometry import Floats, project, transform_points

Bytes = npt.NDArray[np.uint8]
Window = tuple[slice, slice]

BACKGROUND, HAND, OBJECT = range(3)

_TABLE_BELOW_STAGE_CM = 30.0
_TABLE_HALF_WIDTH_CM = 75.0
_TABLE_TILE_CM = 12.0
_TABLE_RGB = np.array([(128, 130, 126), (104, 108, 108)], dtype=np.uint8)
_WALL_DEPTH_MM = 2500
# The depth sensor sees a narrower field than the colour one.
_NO_DEPTH_MARGIN_PX = 240
_SKIN_RGB = np.array([(238, 196, 168), (150, 100, 72)])
_TO_LIGHT_CAMERA = np.array([0.3, -0.5, -0.81])
_BOX_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))


@dataclass(frozen=True)
class Picture:
    """(H, W, 3) colour, (H, W) depth, and (H, W) `BACKGROUND`, `HAND` or `OBJECT` per pixel."""

    rgb: Bytes
    depth_mm: npt.NDArray[np.uint16]
    owner: Bytes

    def crop(self, left: int, top: int) -> "Picture":
        window = np.s_[top : top + CROP_SIZE[1], left : left + CROP_SIZE[0]]
        return Picture(self.rgb[window], self.depth_mm[window], self.owner[window])

    def mask(self, owner: int) -> Bytes:
        mask: Bytes = (self.owner == owner) * np.uint8(255)
        return mask


def render(trial: Trial, motion: Motion, instant: int, camera: Camera) -> Picture:
    """Draw the full frame that `camera` sees at row `instant` of `motion`."""
    room = _empty_room(camera)
    picture = Picture(room.rgb.copy(), room.depth_mm.copy(), np.zeros_like(room.owner))
    tone = trial.subject.id * 0.618 % 1
    skin_rgb = np.tile((1 - tone, tone) @ _SKIN_RGB, (2, 1))
    for capsule, placed in zip(hand.CAPSULES, motion.world_from_capsule[instant], strict=True):
        _draw(picture, camera, capsule, placed, skin_rgb, HAND)
    shape, object_rgb = SHAPES_CM[trial.object_id], end_colours(trial.object_id)
    _draw(picture, camera, shape, motion.world_from_object[instant], object_rgb, OBJECT)
    return picture


def replace_background(picture: Picture, rng: np.random.Generator) -> Bytes:
    """Return (H, W, 3) colour with random blotches wherever there is no hand or object."""
    height, width = picture.owner.shape
    rgb = _blotches(rng.integers(0, 256, (6, 8, 3), dtype=np.uint8), (width, height))
    foreground = picture.owner != BACKGROUND
    rgb[foreground] = picture.rgb[foreground]
    return rgb


def _draw(
    picture: Picture,
    camera: Camera,
    shape: Shape,
    world_from_shape: Floats,
    end_rgb: Floats,
    owner: int,
) -> None:
    camera_from_shape = camera.camera_from_world @ world_from_shape
    corners_cm = transform_points(camera_from_shape, _BOX_CORNERS * shape.half_extents)
    corners_px = project(camera.intrinsics, corners_cm)
    left, top = np.clip(np.floor(corners_px.min(axis=0)), 0, FULL_SIZE).astype(int)
    right, bottom = np.clip(np.ceil(corners_px.max(axis=0)) + 1, 0, FULL_SIZE).astype(int)
    window = np.s_[top:bottom, left:right]

    origin, directions = _rays(camera, camera_from_shape, window)
    depth_cm = shape.first_hit(origin, directions)
    drawn_mm = picture.depth_mm[window]
    in_front = (10 * depth_cm < drawn_mm) | (np.isfinite(depth_cm) & (drawn_mm == 0))
    depth_cm = depth_cm[in_front]

    points = origin[:, None] + depth_cm * np.stack([axis[in_front] for axis in directions])
    to_light = np.linalg.solve(camera_from_shape[:3, :3], _TO_LIGHT_CAMERA)
    facing = (to_light / np.linalg.norm(to_light)) @ shape.normals(points)
    height = np.clip(0.5 + 0.5 * points[2] / shape.half_extents[2], 0, 1)
    weights = np.stack([1 - height, height]) * (0.4 + 0.6 * np.clip(facing, 0, 1))

    picture.rgb[window][in_front] = weights.T @ end_rgb
    picture.owner[window][in_front] = owner
    drawn_mm[in_front] = np.rint(10 * depth_cm)


def _rays(camera: Camera, camera_from_frame: Floats, window: Window) -> tuple[Floats, Floats]:
    """Return the (3,) origin and (3, H, W) directions of a window's rays, in another frame.

    The map is inverted as a general affine one, and a direction is not normalised: one step
    along it is one centimetre of the camera's z, however sheared the extrinsics are.
    """
    frame_from_camera = np.linalg.inv(camera_from_frame)
    frame_from_pixel = frame_from_camera[:3, :3] @ np.linalg.inv(camera.intrinsics)
    per_column, per_row, offset = frame_from_pixel.T[..., None, None].astype(np.float32)
    rows, columns = (np.arange(span.start, span.stop, dtype=np.float32) for span in window)
    directions = (per_column * columns + offset) + per_row * rows[:, None]
    return frame_from_camera[:3, 3].astype(np.float32), directions


@cache
def _empty_room(camera: Camera) -> Picture:
    """Draw a chequered table before a mottled wall."""
    right = np.array([1.0, 0.0, 0.0])
    world_from_table = np.eye(4)
    world_from_table[:3, :3] = np.stack([right, np.cross(DOWN_WORLD, right), DOWN_WORLD], axis=1)
    world_from_table[:3, 3] = STAGE_WORLD_CM + _TABLE_BELOW_STAGE_CM * DOWN_WORLD
    width, height = FULL_SIZE
    origin, directions = _rays(
        camera, camera.camera_from_world @ world_from_table, np.s_[0:height, 0:width]
    )
    # Rays at or above the horizon land far beyond the table's edge.
    depth_cm = -origin[2] / np.maximum(directions[2], 1e-6)
    x_cm, y_cm = origin[:2, None, None] + depth_cm * directions[:2]
    on_table = np.maximum(abs(x_cm), abs(y_cm)) < _TABLE_HALF_WIDTH_CM

    rng = np.random.default_rng(list(camera.name.encode()))
    wall = rng.integers(130, 200, (18, 32, 1)) + rng.integers(0, 20, (18, 32, 3))
    tile = (np.floor(x_cm / _TABLE_TILE_CM) + np.floor(y_cm / _TABLE_TILE_CM)).astype(np.int32) & 1
    rgb = _blotches(wall.astype(np.uint8), FULL_SIZE)
    np.copyto(rgb, _TABLE_RGB.take(tile, axis=0), where=on_table[..., None])
    depth_mm = np.where(on_table, np.rint(10 * depth_cm), _WALL_DEPTH_MM).astype(np.uint16)
    depth_mm[:, :_NO_DEPTH_MARGIN_PX] = depth_mm[:, -_NO_DEPTH_MARGIN_PX:] = 0
    return Picture(rgb, depth_mm, np.zeros((height, width), dtype=np.uint8))


def _blotches(coarse_rgb: Bytes, size: tuple[int, int]) -> Bytes:
    return np.array(Image.fromarray(coarse_rgb).resize(size, Image.Resampling.BILINEAR))
