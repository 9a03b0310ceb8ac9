"""A take as a looping GIF or WebP."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from hograspnet_io.progress import Progress
from hograspnet_io.store.labels import Array
from hograspnet_io.view import panels
from hograspnet_io.view.choice import Instant, spaced
from hograspnet_io.view.drawing import Square
from hograspnet_io.view.layout import Tile, arranged, page
from hograspnet_io.view.sheets import heading, nothing_to_draw
from hograspnet_io.view.take import Take

TILE_PX = 224
# Pillow holds every frame in memory.
MOST_FRAMES = 240

_STEADY_FRAMES = 3
# Browsers slow anything quicker down to a tenth of a second, and a long gap would look stuck.
_DURATIONS_MS = (20, 500)


def animation(take: Take, file_format: str, size: int, progress: Progress) -> bytes:
    instants = [take.instants[place] for place in spaced(len(take.instants), MOST_FRAMES)]
    shown = _panels_to_show(take)
    corners = _steady_corners(take, instants)
    frames = []
    with progress.stage("Drawing", len(instants), "frames", minor=True) as stage:
        for place, instant in enumerate(instants):
            shots = take.shots(instant)
            tiles = {label: [Tile(None)] * len(take.cameras) for label in shown}
            for shot in shots:
                pixels = corners[shot.camera][place] - shot.origin
                square = Square.around(pixels, shot.image_size or (size, size), size, padding=1.2)
                for label, panel in shown.items():
                    tiles[label][take.cameras.index(shot.camera)] = Tile(panel(shot, square))
            columns, row_labels = arranged(tiles, take.cameras)
            image = page(heading(take, shots[0], instant.frame), columns, row_labels, size)
            frames.append(Image.fromarray(image))
            stage.advance(1)
    gaps = np.diff([instant.frame for instant in instants])
    durations = np.append(gaps, gaps[-1] if len(gaps) else 1) * 1000 / take.frame_rate_hz
    out = io.BytesIO()
    frames[0].save(
        out,
        file_format,
        save_all=True,
        append_images=frames[1:],
        duration=durations.clip(*_DURATIONS_MS).round().astype(int).tolist(),
        loop=0,
    )
    return out.getvalue()


def _panels_to_show(take: Take) -> dict[str, panels.Panel]:
    names = take.dataset.samples.names
    shown: dict[str, panels.Panel] = {}
    if "rgb" in names:
        shown["Colour"] = panels.colour_panel
    if "depth" in names and not shown:
        shown["Depth"] = panels.depth_panel
    if "joints_3d" in names or "camera_from_object" in names:
        shown["Meshes"] = panels.mesh_panel
    if not shown:
        raise nothing_to_draw(take.name)
    return shown


def _steady_corners(take: Take, instants: Sequence[Instant]) -> dict[str, Array]:
    """Give each camera's (instants, 2, 2) box in the full frame, which glides with the subject."""
    bounds = {camera: np.full((len(instants), 2, 2), np.nan) for camera in take.cameras}
    for place, instant in enumerate(instants):
        for shot in take.shots(instant, images=False):
            if len(pixels := shot.subject_pixels + shot.origin):
                bounds[shot.camera][place] = np.fmin.reduce([pixels, -pixels], axis=1)
    # Widening before averaging keeps each instant's own box inside the result.
    widened = {name: np.fmin.reduce(_nearby(own), axis=-1) for name, own in bounds.items()}
    return {
        name: np.ma.masked_invalid(_nearby(own)).mean(axis=-1).filled(np.nan) * [[1], [-1]]
        for name, own in widened.items()
    }


def _nearby(values: Array) -> Array:
    padded = np.pad(values, [(_STEADY_FRAMES,) * 2, (0, 0), (0, 0)], "edge")
    return sliding_window_view(padded, 2 * _STEADY_FRAMES + 1, axis=0)
