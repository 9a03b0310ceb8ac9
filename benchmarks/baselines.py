"""What conversion is compared with. Each returns seconds, in this process, with imports done."""

import io
import json
import os
import struct
import time
import zipfile
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import simplejpeg
from isal import igzip_lib
from PIL import Image

from hgn_schemas.fields import FIELDS
from hograspnet_io.store.image_codecs import encode_raster


def bare_codecs(zips: Path) -> Counter[str]:
    """Time only the calls into the codecs that conversion uses: no listing, checks or writing."""
    seconds: Counter[str] = Counter()
    clock = time.perf_counter
    for path in sorted(zips.glob("*.zip")):
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            for member in archive.infolist():
                lengths = struct.unpack(
                    "<HH", os.pread(file.fileno(), 4, member.header_offset + 26)
                )
                body = os.pread(
                    file.fileno(), member.compress_size, member.header_offset + 30 + sum(lengths)
                )
                started = clock()
                data = igzip_lib.decompress(
                    body, igzip_lib.DECOMP_DEFLATE, bufsize=member.file_size
                )
                inflated = clock()
                seconds["inflate"] += inflated - started
                if member.filename.endswith("json"):
                    msgspec.json.decode(memoryview(data)[3:])
                    seconds["JSON"] += clock() - inflated
                elif member.filename.endswith("jpg"):
                    simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1)
                    seconds["JPEG"] += clock() - inflated
                else:
                    pixels = np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))
                    decoded = clock()
                    encode_raster(FIELDS["depth" if pixels.itemsize == 2 else "hand_mask"], pixels)
                    seconds["PNG"] += decoded - inflated
                    seconds["encode"] += clock() - decoded
    return seconds


def zipfile_and_json(zips: Path) -> float:
    """Read every annotation with the standard library, and keep nothing."""
    started = time.perf_counter()
    for path in sorted(zips.glob("*Labeling_data.zip")):
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                json.loads(archive.read(name))
    return time.perf_counter() - started
