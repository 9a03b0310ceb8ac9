"""Our readers of OBJ, npz, JPEG and PNG files, against other libraries and on damaged input."""

import contextlib
import io
import struct
import zipfile
import zlib

import cv2
import numpy as np
import pytest
import simplejpeg
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from hgn_converters.decoding.images import checked_colour, decode_plane
from hgn_converters.decoding.npz import MAX_ARRAY_BYTES, read_npz
from hgn_converters.decoding.wavefront import read_textured_obj
from hograspnet_io.errors import DamagedMemberError

NOISE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
DEPTH = NOISE[..., 0].astype(np.uint16) * 257
SIZE = (32, 24)
JPEG = cv2.imencode(".jpg", NOISE)[1].tobytes()
PNG = cv2.imencode(".png", DEPTH)[1].tobytes()
SQUARE = b"""# a square and a triangle\r
v 0 0 0 0.5 0.5 0.5\r
v 1 0 0 0.5 0.5 0.5\r
v 1 1 0 0.5 0.5 0.5\r
v\t0 1 1e-1 0.5 0.5 0.5\r
vt 0 0\r
vt 1 0 0\r
vt 0.25 1\r
vn 0 0 1\r
f 1/1/1 2/2/1 3/3/1 4/1/1 # a quad\r
f -1/-1/1 -2/-2/1 -4/-3/1\r
"""


def mutations(data):
    spans = st.tuples(st.integers(0, len(data)), st.binary(max_size=4), st.integers(0, 4))
    return spans.map(lambda span: data[: span[0]] + span[1] + data[span[0] + span[2] :])


def read_obj(data, **files):
    return read_textured_obj("thing", {"obj": data, **files}, metres_per_unit=0.01)


@pytest.mark.parametrize("normals", [False, True])
def test_obj_equals_trimesh(normals):
    sphere = trimesh.creation.icosphere(2)
    sphere.visual = trimesh.visual.TextureVisuals(uv=abs(sphere.vertices[:, :2]))
    data = trimesh.exchange.obj.export_obj(sphere, include_normals=normals).encode()
    theirs = trimesh.load_mesh(io.BytesIO(data), "obj", process=False, maintain_order=True)
    ours = read_obj(data)
    assert_allclose(ours.vertices, theirs.vertices * 0.01)
    assert_array_equal(ours.faces, theirs.faces)
    assert_allclose(ours.uv[ours.uv_faces], theirs.visual.uv[theirs.faces])


def test_obj_keeps_its_vertices_at_seams_and_splits_polygons():
    mesh = read_obj(SQUARE)
    assert_allclose(mesh.vertices * 100, [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.1]])
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [3, 2, 0]]
    assert mesh.uv_faces.tolist() == [[0, 1, 2], [0, 2, 0], [2, 1, 0]]


def test_obj_without_texture_coordinates_has_none():
    assert read_obj(b"v 0 0 0\nv 1 0 0\nv 0 1 0\nvn 0 0 1\nf 1//1 2//1 3//1").uv is None


@pytest.mark.parametrize(
    "line",
    ["f 1 2 5", "f 0 1 2", "f -5 1 2", "f 1/4 2/1 3/1", "f 1/-4 2/1 3/1", "f 1 2", "v 1 nan 1"],
)
def test_a_damaged_obj_is_refused(line):
    with pytest.raises(DamagedMemberError, match="not a sound OBJ"):
        read_obj(SQUARE + line.encode())


def test_a_damaged_texture_is_refused():
    with pytest.raises(DamagedMemberError, match="its texture is not a sound JPEG"):
        read_obj(SQUARE, texture=JPEG[:-50])


@settings(max_examples=200)
@given(mutations(SQUARE))
def test_any_changed_obj_is_refused_or_can_be_indexed(data):
    with contextlib.suppress(DamagedMemberError):
        mesh = read_obj(data)
        assert np.isfinite(mesh.vertices[mesh.faces]).all()


def npz(save=np.savez, **arrays):
    buffer = io.BytesIO()
    save(buffer, **arrays)
    return buffer.getvalue()


def npz_holding(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.npy"), content)
    return buffer.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_equals_numpy(save):
    arrays = {
        "bytes": NOISE,
        "columns": np.asfortranarray(NOISE / 7),
        "big_endian": DEPTH.astype(">f4"),
        "scalar": np.int64(-3),
        "empty": np.zeros((0, 3, 4), np.float32),
    }
    data = npz(save, **arrays)
    for name, found in read_npz(data, arrays).items():
        assert_array_equal(found, np.load(io.BytesIO(data))[name], strict=True)


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_pickle_is_refused_and_never_loaded(tmp_path):
    data = npz(a=np.array([Toucher(tmp_path / "loaded")]), b=[1])
    with pytest.raises(DamagedMemberError, match="not a whole array of numbers"):
        read_npz(data, ["a"])
    assert read_npz(data, ["b"])["b"].tolist() == [1]
    assert not (tmp_path / "loaded").exists()


def test_an_absent_or_oversized_array_is_refused():
    data = npz(np.savez_compressed, a=np.zeros(MAX_ARRAY_BYTES + 1, np.uint8))
    for name, cause in (("a", "over the limit"), ("b", "no array named b")):
        with pytest.raises(DamagedMemberError, match=cause):
            read_npz(data, [name])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_of_an_npz_is_refused_or_harmless(save):
    data = npz(save, a=np.arange(6.0))
    for place in range(len(data)):
        for bits in (0x01, 0x80, 0xFF):
            changed = data[:place] + bytes([data[place] ^ bits]) + data[place + 1 :]
            with contextlib.suppress(DamagedMemberError):
                assert read_npz(changed, ["a"])["a"].tolist() == [0, 1, 2, 3, 4, 5]


NPY = zipfile.ZipFile(io.BytesIO(npz(a=np.arange(2.0)))).read("a.npy")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(mutations(NPY))
def test_any_changed_array_header_is_read_or_refused(content):
    with contextlib.suppress(DamagedMemberError):
        assert read_npz(npz_holding(content), ["a"])["a"].dtype.kind in "fiu"


@pytest.mark.parametrize(
    ("old", "new"), [(b"'descr'", b"[1,2,3]"), (b"'descr'", b"b'desc'"), (b"'<f8'", b"',f8'")]
)
def test_a_header_that_is_python_but_not_numpys_is_refused(old, new):
    with pytest.raises(DamagedMemberError):
        read_npz(npz_holding(NPY.replace(old, new)), ["a"])


def test_depth_equals_opencv():
    assert_array_equal(decode_plane(PNG, SIZE, "uint16"), DEPTH, strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA"])
def test_a_mask_of_any_mode_gives_one_channel(mode):
    mask, buffer = (NOISE[..., 0] > 99) * np.uint8(255), io.BytesIO()
    Image.fromarray(mask).convert(mode).save(buffer, "PNG")
    assert_array_equal(decode_plane(buffer.getvalue(), SIZE, "uint8"), mask, strict=True)


@pytest.mark.parametrize(
    ("pixels", "dtype", "cause"),
    [
        (NOISE, "uint8", "has colours"),
        (DEPTH, "uint8", "8 bits"),
        (NOISE[..., 0], "uint16", "16-bit"),
        (DEPTH.T, "uint16", "24 x 32, not 32 x 24"),
    ],
)
def test_the_wrong_kind_of_png_is_refused(pixels, dtype, cause):
    with pytest.raises(DamagedMemberError, match=cause):
        decode_plane(cv2.imencode(".png", pixels)[1].tobytes(), SIZE, dtype)


@pytest.mark.parametrize("progressive", [0, 1])
def test_a_jpeg_is_kept_whole_and_refused_if_cut_anywhere(progressive):
    data = cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()
    assert checked_colour(data, SIZE).data == data
    for length in range(len(data) - 2):
        with pytest.raises(DamagedMemberError):
            checked_colour(data[:length], SIZE)


def test_a_png_that_is_cut_or_has_a_flipped_bit_is_refused():
    # The closing chunk's length and checksum say nothing about the pixels.
    for place in range(len(PNG) - 12):
        flipped = PNG[:place] + bytes([PNG[place] ^ 4]) + PNG[place + 1 :]
        for data in (PNG[:place], flipped):
            with pytest.raises(DamagedMemberError):
                decode_plane(data, SIZE, "uint16")


def png(*chunks):
    return PNG[:8] + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (*chunks, b"IEND")
    )


def header(width, height):
    return b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)


def test_a_vast_image_is_refused_by_its_header():
    with pytest.raises(DamagedMemberError, match="over the limit"):
        checked_colour(png(header(60_000, 60_000), b"IDAT" + zlib.compress(b"\0")), None)


@settings(max_examples=200)
@given(
    st.sampled_from([b"tRNS", b"gAMA", b"cHRM", b"iCCP", b"pHYs", b"zTXt", b"acTL", b"fcTL"]),
    st.binary(max_size=9),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore")
def test_any_extra_png_chunk_is_ignored_or_refused(name, content, first):
    chunks = [b"IDAT" + zlib.compress(b"\0\7"), name + content]
    data = png(header(1, 1), *(chunks[::-1] if first else chunks))
    with contextlib.suppress(DamagedMemberError):
        assert decode_plane(data, (1, 1), "uint8").tolist() == [[7]]


@settings(max_examples=200)
@given(mutations(JPEG))
def test_any_changed_jpeg_is_refused_or_decodes(data):
    with contextlib.suppress(DamagedMemberError):
        checked_colour(data, SIZE)
        assert simplejpeg.decode_jpeg(data).shape == NOISE.shape
