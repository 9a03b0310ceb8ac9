"""The fastest decoders that a peer's user could choose."""

import io
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from numcodecs import blosc
from PIL import Image

from loading.records import Array

# Takes the file and the colour image's (height, width).
DepthDecoder = Callable[[Any, tuple[int, ...]], Array]

blosc.use_threads = False


def png_by_pillow(data: Any, shape: tuple[int, ...]) -> Array:
    return np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))


def png_by_opencv(data: Any, shape: tuple[int, ...]) -> Array:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)


def blosc_frame(data: Any, shape: tuple[int, ...]) -> Array:
    depth = np.empty(shape, np.uint16)
    blosc.decompress(data, depth)
    return depth


def fastest_for_png(example: bytes) -> DepthDecoder:
    def best_time(decode: DepthDecoder) -> float:
        return min(timeit.repeat(partial(decode, example, ()), number=1, repeat=15))

    return min((png_by_pillow, png_by_opencv), key=best_time)
