"""Random pictures, for table tops, walls, clutter and replaced backgrounds."""

import cv2
import numpy as np

from hgn_converters.synth.objects.paint import Bytes
from hograspnet_io.geometry import Floats

_WOOD_RGB = np.array([205, 160, 115])


def any_colour(rng: np.random.Generator) -> Floats:
    """Return a colour that is more often muted than vivid, and now and then like skin or wood."""
    if rng.random() < 0.3:
        colour: Floats = _WOOD_RGB * rng.uniform(0.4, 1.15) + rng.normal(0, 6, 3)
    else:
        colour = rng.uniform(40, 230) + rng.uniform(0.1, 1) * rng.normal(0, 55, 3)
    return colour.clip(10, 245)


def pattern(rng: np.random.Generator, size: tuple[int, int], shapes: int) -> Bytes:
    """Return (H, W, 3) grain, blotches or checks, with up to `shapes` things drawn on them."""
    base, other = any_colour(rng), any_colour(rng)
    kind = rng.integers(3)
    if kind == 2:
        count = int(rng.integers(6, 30))
        mix = np.indices((count, count)).sum(axis=0) % 2 * rng.uniform(0.2, 1)
    else:
        cells = rng.integers([60, 3], [160, 8]) if kind == 0 else rng.integers(5, 50, 2)
        mix = 0.6 * rng.random(cells.tolist())
    coarse = (base + mix[..., None] * (other - base)).clip(0, 255).astype(np.uint8)
    smoothing = cv2.INTER_NEAREST if kind == 2 else cv2.INTER_LINEAR
    picture = np.asarray(cv2.resize(coarse, size, interpolation=smoothing), np.uint8)
    for _ in range(rng.integers(shapes // 3, shapes + 1)):
        centre, extent = rng.random(2) * size, rng.uniform(0.01, 0.13, 2) * size
        degrees = float(rng.choice([0, 0, 20, 65]))
        corners = cv2.boxPoints((centre.tolist(), extent.tolist(), degrees))
        colour = any_colour(rng).tolist()
        if rng.random() < 0.3:
            cv2.circle(picture, centre.astype(int).tolist(), int(extent[0] / 2), colour, -1)
        else:
            cv2.fillConvexPoly(picture, corners.astype(np.int32), colour)
    return picture
