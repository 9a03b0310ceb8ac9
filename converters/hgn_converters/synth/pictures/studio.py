"""Takes the pictures of one sequence: what moves is drawn over a room that is drawn once."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hgn_converters.hograspnet.facts import CAMERAS, CROP_SIZE, FULL_SIZE
from hgn_converters.synth.motion import Motion
from hgn_converters.synth.objects.catalogue import object_model
from hgn_converters.synth.objects.paint import Bytes
from hgn_converters.synth.pictures.patterns import pattern
from hgn_converters.synth.pictures.person import arm, dress, skin_colours
from hgn_converters.synth.pictures.room import furnish, moved, stand
from hgn_converters.synth.pictures.sensor import (
    REACH_PX,
    Millimetres,
    Window,
    draw_sensor,
)
from hgn_converters.synth.plan import Trial
from hgn_converters.synth.rig import WORLD_FROM_TABLE, Camera
from hograspnet_io.geometry import Floats
from hograspnet_io.hands import load_model
from hograspnet_io.rendering import Body, Lens, Light, Rendering, render

# Each worker has one core.
cv2.setNumThreads(0)

OTHER, HAND, OBJECT = range(3)
WHOLE_FRAME: Window = np.s_[0 : FULL_SIZE[1], 0 : FULL_SIZE[0]]

# The room is drawn this many times smaller, and so is a little out of focus.
_ROOM_SHRINK = 4
_METRES_FROM_CM = np.diag([0.01, 0.01, 0.01, 1])
_FARTHEST_MM = 10_000


@dataclass(frozen=True)
class Picture:
    """(H, W, 3) colour, (H, W) depth, and (H, W) `HAND`, `OBJECT` or `OTHER` per pixel."""

    rgb: Bytes
    depth_mm: Millimetres
    owner: Bytes

    def cut(self, window: Window) -> Picture:
        return Picture(self.rgb[window], self.depth_mm[window], self.owner[window])

    def paste(self, other: Picture) -> None:
        self.rgb[:], self.depth_mm[:], self.owner[:] = other.rgb, other.depth_mm, other.owner

    def mask(self, owner: int) -> Bytes:
        mask: Bytes = (self.owner == owner) * np.uint8(255)
        return mask

    def on_another_background(self, rng: np.random.Generator) -> Bytes:
        rgb = pattern(rng, CROP_SIZE, 30)
        return np.asarray(cv2.copyTo(self.rgb, self.owner, rgb), np.uint8)


class _Room(NamedTuple):
    rgb: Bytes
    true_mm: Millimetres
    read_mm: Millimetres


def crop_window(left: int, top: int) -> Window:
    return np.s_[top : top + CROP_SIZE[1], left : left + CROP_SIZE[0]]


class Studio:
    """The room, light, clothes and camera settings that the trials of a sequence share.

    Args:
        trial: any of them.
        distortion: OpenCV's k1, with which every pixel is drawn.
    """

    def __init__(self, trial: Trial, distortion: float) -> None:
        _keep_freed_memory()
        rng = np.random.default_rng(trial.room_seed)
        self._distortion = np.array([distortion, 0, 0, 0])
        self._skin_rgb = skin_colours(trial.subject.looks_seed)
        self._clothes = dress(rng)
        self._furniture = furnish(rng, trial.place_table_cm, self._clothes, self._skin_rgb)
        self._to_light_world = WORLD_FROM_TABLE[:3, :3] @ rng.uniform((-1, -1, 0.3), (1, 1, 1.2))
        self._shading = rng.uniform((0.35, 0.03, 8), (0.7, 0.25, 40)).tolist()
        self._sensors = {name: draw_sensor(rng) for name in CAMERAS}
        self._rooms: dict[Camera, _Room] = {}

    def props(self, trial: Trial, motion: Motion) -> list[Body]:
        """Return what a trial adds to the room, in the world's frame."""
        solid, rng = object_model(trial.object_id).solid, np.random.default_rng(trial.room_seed)
        posts = stand(solid, trial.subject.hand, motion, rng)
        return [moved(post, WORLD_FROM_TABLE) for post in posts]

    def actors(self, trial: Trial, motion: Motion, instant: int) -> list[Body]:
        """Return the hand, the object and the arm, in the world's frame."""
        model, skin = object_model(trial.object_id), motion.vertices_world_cm[instant]
        uv, uv_faces = model.unwrapped
        thing = Body(*model.solid, uv=uv, uv_faces=uv_faces, texture=model.texture)
        return [
            Body(skin, load_model("builtin").faces, self._skin_rgb),
            moved(thing, motion.world_from_object[instant]),
            arm(skin, motion.root_axis_angle[instant], self._skin_rgb, self._clothes),
        ]

    def shoot(self, bodies: list[Body], camera: Camera, window: Window, seed: list[int]) -> Picture:
        """Record a window of the full frame. Its pixels do not depend on what else is recorded.

        Args:
            bodies: in the world's frame; the hand first, and then the object.
            seed: of the noise.
        """
        room = self._room(camera)
        depth_mm = room.read_mm[window].copy()
        picture = Picture(room.rgb[window].copy(), depth_mm, np.zeros(depth_mm.shape, np.uint8))
        seen = [moved(body, _METRES_FROM_CM @ camera.camera_from_world) for body in bodies]
        lens = Lens(camera.intrinsics, FULL_SIZE, self._distortion)
        pixels = lens.project(np.concatenate([body.vertices for body in seen]))
        rows, columns = changed = _overlap(_grown(_box(pixels), REACH_PX), window)
        if rows.start < rows.stop and columns.start < columns.stop:
            padded = _overlap(_grown(changed, REACH_PX), WHOLE_FRAME)
            patch = self._patch(seen, camera, padded).cut(_within(changed, padded))
            picture.cut(_within(changed, window)).paste(patch)
        sensor = self._sensors[camera.name]
        sensor.add_noise(picture.rgb, picture.depth_mm, window, np.random.default_rng(seed))
        return picture

    def _patch(self, seen: list[Body], camera: Camera, window: Window) -> Picture:
        """Draw bodies into a window of the room, as the sensor has it before its noise."""
        room, sensor, (rows, columns) = self._room(camera), self._sensors[camera.name], window
        intrinsics = camera.intrinsics - np.outer((columns.start, rows.start, 0), (0, 0, 1))
        size = columns.stop - columns.start, rows.stop - rows.start
        drawn = self._render(seen, camera, intrinsics, size)
        drawn_mm = _millimetres(drawn)
        in_front = drawn_mm <= room.true_mm[window]
        rgb = room.rgb[window].copy()
        cv2.copyTo(sensor.exposed(drawn.rgb), in_front.view(np.uint8), rgb)
        owner = (drawn.body + HAND).astype(np.uint8)
        owner *= in_front & (owner <= OBJECT)
        true_mm = np.minimum(drawn_mm, room.true_mm[window])
        return Picture(sensor.blurred(rgb), sensor.readable(true_mm, window), owner)

    def _room(self, camera: Camera) -> _Room:
        if camera not in self._rooms:
            camera_from_table = _METRES_FROM_CM @ camera.camera_from_world @ WORLD_FROM_TABLE
            seen = [moved(body, camera_from_table) for body in self._furniture]
            share, (width, height) = 1 / _ROOM_SHRINK, FULL_SIZE
            shrink = np.array([(share, 0, share / 2 - 0.5), (0, share, share / 2 - 0.5), (0, 0, 1)])
            size = width // _ROOM_SHRINK, height // _ROOM_SHRINK
            drawn = self._render(seen, camera, shrink @ camera.intrinsics, size)
            sensor = self._sensors[camera.name]
            softened = np.asarray(cv2.GaussianBlur(drawn.rgb, (3, 3), 0.55), np.uint8)
            rgb = np.asarray(cv2.resize(sensor.exposed(softened), FULL_SIZE), np.uint8)
            small_mm = np.minimum(_millimetres(drawn), _FARTHEST_MM - 1)
            true_mm = np.asarray(cv2.resize(small_mm, FULL_SIZE), np.uint16)
            self._rooms[camera] = _Room(rgb, true_mm, sensor.readable(true_mm, WHOLE_FRAME))
        return self._rooms[camera]

    def _render(
        self, bodies: list[Body], camera: Camera, intrinsics: Floats, size: tuple[int, int]
    ) -> Rendering:
        light = Light(camera.camera_from_world[:3, :3] @ self._to_light_world, *self._shading)
        return render(bodies, intrinsics, size, self._distortion, light)


def _keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones and stops unmapping them.

    Faulting fresh pages in for every image otherwise takes a third of the time.
    """
    np.empty(31 * 2**20, np.uint8)


def _millimetres(drawn: Rendering) -> Millimetres:
    return np.asarray(np.minimum(1000 * drawn.depth + 0.5, _FARTHEST_MM), np.uint16)


def _box(pixels: Floats) -> Window:
    """Bound (N, 2) pixels. A mesh that passes behind the camera may cover any of the frame."""
    if np.isnan(pixels).any():
        return WHOLE_FRAME
    (left, top), (right, bottom) = pixels.min(axis=0).astype(int), pixels.max(axis=0).astype(int)
    return _grown(np.s_[top:bottom, left:right], 2)


def _grown(window: Window, margin: int) -> Window:
    rows, columns = (slice(span.start - margin, span.stop + margin) for span in window)
    return rows, columns


def _overlap(one: Window, other: Window) -> Window:
    rows, columns = (
        slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True)
    )
    return rows, columns


def _within(inner: Window, outer: Window) -> Window:
    """Restate a window in the pixels of another."""
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )
    return rows, columns
