"""Our PNGs of depth and masks, against Pillow and OpenCV."""

import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from PIL import Image

from hograspnet_io.store import png

PLANES = arrays.arrays(
    st.sampled_from(["uint8", "uint16"]), st.tuples(st.integers(1, 80), st.integers(1, 9))
)


@given(PLANES, st.integers(1, 90))
def test_every_decoder_gets_the_same_values(pixels, rows):
    data = png.encode_plane(pixels)
    assert_array_equal(np.asarray(Image.open(io.BytesIO(data))), pixels, strict=True)
    assert_array_equal(cv2.imdecode(np.frombuffer(data, np.uint8), -1), pixels, strict=True)
    assert_array_equal(png.decode_plane(data, np.empty_like(pixels)), pixels)
    assert_array_equal(png.decode_plane(data, np.empty_like(pixels), rows), pixels[:rows])


def test_no_flipped_bit_gives_wrong_values():
    pixels = np.random.default_rng(0).integers(0, 1 << 16, (6, 5), np.uint16)
    data = png.encode_plane(pixels)
    for place in range(len(data) - 12):
        damaged = bytearray(data)
        damaged[place] ^= 4
        with pytest.raises(ValueError, match=r"PNG|checksum"):
            png.decode_plane(damaged, np.empty_like(pixels))


def test_another_encoders_filters_are_refused():
    pixels = np.arange(600, dtype=np.uint16).reshape(20, 30)
    with pytest.raises(ValueError, match="encoded it again"):
        png.decode_plane(cv2.imencode(".png", pixels)[1].tobytes(), np.empty_like(pixels))
