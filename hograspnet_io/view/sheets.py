"""One instant on one page: each camera's images and meshes, and the contact maps."""

import math
from collections.abc import Sequence

import numpy as np

from hgn_schemas.taxonomy import GRASPS
from hograspnet_io.errors import HgnError
from hograspnet_io.store.labels import Array
from hograspnet_io.view import panels
from hograspnet_io.view.layout import Column, Heading, Tile, arranged, page
from hograspnet_io.view.shapes import contact_colours
from hograspnet_io.view.shots import Shot
from hograspnet_io.view.take import Take

TILE_PX = 320
SIZES_PX = range(128, 1025)

_PANELS: dict[str, panels.Panel] = {
    "Colour": panels.colour_panel,
    "Depth": panels.depth_panel,
    "Fit": panels.overlay_panel,
    "Meshes": panels.mesh_panel,
}


def check_size(size: int) -> None:
    if size not in SIZES_PX:
        raise HgnError(f"A panel's size must be {SIZES_PX[0]} to {SIZES_PX[-1]}, not {size}.")


def sheet(take: Take, size: int = TILE_PX) -> Array:
    """Draw the take's chosen instant as an RGB image, with panels of `size` pixels a side."""
    check_size(size)
    shots = take.shots(take.chosen)
    ordered = sorted(shots, key=lambda shot: shot.camera)
    squares = [panels.square_of(shot, size) for shot in ordered]
    drawn = {}
    for label, panel in _PANELS.items():
        tiles = [Tile(panel(*each)) for each in zip(ordered, squares, strict=True)]
        if any(tile.image is not None for tile in tiles):
            drawn[label] = tiles
    if not drawn:
        raise nothing_to_draw(take.key)
    columns, row_labels = arranged(drawn, [shot.camera for shot in ordered])
    columns += _contact_columns(shots[0], len(row_labels), size)
    return page(heading(take, shots[0], take.chosen.frame), columns, row_labels, size)


def heading(take: Take, shot: Shot, frame: int) -> Heading:
    """Say what is held and how, and where the row is from."""
    grasps = [grasp.name for grasp in GRASPS.values() if grasp.id == shot.sample.get("grasp_id")]
    title = ", ".join(filter(None, [shot.sample.get("object_name"), *grasps])).replace("_", " ")
    dataset = take.dataset.info.title
    return Heading(
        title or dataset, f"{dataset}   |   " * bool(title) + take.name, f"frame {frame}"
    )


def nothing_to_draw(name: str) -> HgnError:
    return HgnError(f"{name} has no images and no labelled hand or object. Choose another key.")


def _contact_columns(shot: Shot, height: int, size: int) -> Sequence[Column]:
    """Every hand and object gets a tile, and more views of the hands fill the last column."""
    hands = [(hand, hand.flat) for hand in shot.hands if hand.flat]
    tiles = [Tile(panels.hand_panel(flat, 0, size), f"{flat.side} palm") for _, flat in hands]
    objects = [
        Tile(panels.object_panel(item, item.contact, size), "object")
        for item in shot.items
        if item.contact is not None and (item.is_handled or np.nanmax(item.contact) > 0)
    ]
    spare = [(hand, 0.0, "posed") for hand, _ in hands]
    spare += [(flat, math.pi, "back") for _, flat in hands]
    spare += [(hand, (-1) ** (hand.side == "left") * 1.2, "thumb side") for hand, _ in hands]
    for hand, turn, caption in spare[: -(len(tiles) + len(objects)) % height]:
        tiles.append(Tile(panels.hand_panel(hand, turn, size), caption))
    tiles += objects
    scale = contact_colours(np.linspace(0, 1, 64))
    return [
        Column("Contact", tiles[start : start + height], scale)
        for start in range(0, len(tiles), height)
    ]
