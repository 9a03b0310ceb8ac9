"""Each converter against its bare codecs on one core, and its memory at ten times the input.

    python benchmarks/formats.py [NAME ...]

The downloads are those of the conformance tests, with a real clip's pixels in their images.
"""

import io
import json
import pickle
import subprocess
import sys
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import simplejpeg
from isal import isal_zlib
from PIL import Image
from scipy.io import loadmat

from hgn_converters.decoding.scientific import read_cdf
from hgn_converters.decoding.video import count_frames, jpeg_frames
from hgn_converters.interface import Converter
from hgn_converters.pipeline.detect import converter_named
from hograspnet_io.store.image_codecs import encode_raster
from inputs import SAMPLES

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.formats import Download, builds

BARE_SECONDS = 4
# The places in RGB of the high and the low byte of depth.
PACKED = {"ho3d": (1, 0), "rhd": (0, 1), "nyu": (1, 2)}
TIMED = """
import re, sys, time
from hgn_converters import convert
convert(sys.argv[1], sys.argv[3] + "-warm", workers=1)
start = time.perf_counter()
rows = convert(sys.argv[2], sys.argv[3], workers=1).rows
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(rows, time.perf_counter() - start, int(peak) / 1000)
"""
DECODERS: dict[str, Callable[[bytes], object]] = {
    "jpg": lambda data: simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1),
    "png": lambda data: np.asarray(Image.open(io.BytesIO(data), formats=["PNG"])),
    "mp4": lambda data: list(jpeg_frames(data, range(count_frames(data)))),
    "pkl": lambda data: pickle.loads(data, encoding="latin1"),
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=True, encoding="latin1"),
    "npz": lambda data: dict(np.load(io.BytesIO(data), allow_pickle=True)),
    "json": json.loads,
    "mat": lambda data: loadmat(io.BytesIO(data)),
    "cdf": lambda data: read_cdf(data, "Pose"),
    "txt": lambda data: [
        float(word) for word in data.split() if word[-1:].isdigit() and b"/" not in word
    ],
}
DECODERS |= {"jpeg": DECODERS["jpg"], "pickle": DECODERS["pkl"]}


def real_plane(pattern: str, size: tuple[int, int]) -> np.ndarray:
    """Tile, which keeps the texture and the sensor's noise."""
    pixels = cv2.imread(sorted(SAMPLES.glob(f"dexycb/**/{pattern}"))[30], cv2.IMREAD_UNCHANGED)
    return np.tile(pixels, (6, 6, 1)[: pixels.ndim])[: size[1], : size[0]]


def with_real_pixels(download: Download, converter: Converter) -> Download:
    made: dict[tuple[bytes, str], bytes] = {}

    def real(data: bytes, storage: str) -> bytes:
        old = Image.open(io.BytesIO(data))
        if storage == "colour":
            pixels = real_plane("color_*", old.size)[..., ::-1]
        else:
            pixels = real_plane("aligned_*", old.size)
        if storage == "depth" and old.mode == "RGB":
            depth, pixels = pixels, np.zeros((*pixels.shape, 3), np.uint8)
            pixels[..., PACKED[download.format]] = np.dstack([depth >> 8, depth & 255])
        Image.fromarray(pixels).save(out := io.BytesIO(), old.format, quality=90)
        return out.getvalue()

    for archive, files in download.archives.items():
        for path, data in files.items():
            kind = image_kind(converter, f"/{archive.partition('.')[0]}/{path}")
            storage = converter.image_kinds[kind].fields[0].storage if kind else "mask"
            if storage != "mask" and path.endswith(("jpg", "jpeg", "png")):
                if (data, storage) not in made:
                    made[data, storage] = real(data, storage)
                files[path] = made[data, storage]
    return download


def image_kind(converter: Converter, path: str) -> str | None:
    return next((c.kind for c in converter.claims(path) if c.kind in converter.image_kinds), None)


def members(prefix: str, files: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for path, data in files.items():
        if path.endswith(".zip"):
            inner = zipfile.ZipFile(io.BytesIO(data))
            yield from members(
                f"{prefix}/{path[:-4]}", {n: inner.read(n) for n in inner.namelist()}
            )
        else:
            yield f"{prefix}/{path}", data


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def bare_seconds(download: Download, converter: Converter) -> float:
    """Inflate, decode with the usual library, and encode. Equal files are timed three times."""
    counts: Counter[tuple[bytes, str, str | None, bool]] = Counter()
    for archive, files in download.archives.items():
        for path, data in members("/" + archive.partition(".")[0], files):
            if converter.claims(path):
                counts[
                    data, path.rpartition(".")[2], image_kind(converter, path), bool(archive)
                ] += 1
    total = 0.0
    for (data, suffix, kind, is_packed), count in counts.items():
        steps = [(isal_zlib.decompress, zlib.compress(data))] * is_packed
        steps += [(DECODERS[suffix], data)] if suffix in DECODERS else []
        fields = converter.image_kinds[kind].fields if kind else ()
        if fields and fields[0].storage != "colour":
            row = {"object_id": 2, "camera": "kinect2_left"}
            planes = converter.read_images(kind, data, stream_size(converter, kind), row)
            steps += [(encode_raster, field, planes[field.name]) for field in fields]
        turns = [sum(seconds(*step) for step in steps) for _ in range(min(count, 3))]
        total += count * min(turns)
    return total


def stream_size(converter: Converter, kind: str) -> tuple[int, int] | None:
    name = converter.image_kinds[kind].stream
    return next(each.size for each in converter.describe().streams if each.name == name)


def measure(name: str, build: Callable[[int], Download]) -> None:
    converter = converter_named(build(1).format)

    def sized(size: int) -> Download:
        return with_real_pixels(build(size), converter)

    bare_seconds(sized(1), converter)
    size = max(round(BARE_SECONDS / bare_seconds(sized(10), converter)), 1)
    with TemporaryDirectory() as folder:
        warm, peaks = build(1).packed(Path(folder, "warm")), []
        for scale in 1, 10:
            download = sized(size * scale)
            paths = warm, download.packed(Path(folder, f"in{scale}")), Path(folder, f"out{scale}")
            done = subprocess.run(
                [sys.executable, "-c", TIMED, *paths], stdout=subprocess.PIPE, check=True
            )
            rows, ours, peak = map(float, done.stdout.split())
            peaks.append(f"{peak:.0f}")
    bare = bare_seconds(download, converter)
    cells = f"`{name}`", f"{rows:,.0f}", f"{bare:.1f}", f"{ours:.1f}", f"{ours / bare:.2f}x", *peaks
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Format | Rows | Bare, s | Ours, s | Ratio | MB at a tenth | MB |")
    for each in sys.argv[1:] or sorted(builds().keys() - {"hograspnet", "dexycb"}):
        measure(each, builds()[each])
