"""MP4 videos, whose frames become JPEGs."""

import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import simplejpeg
lazy import cv2

from hograspnet_io.errors import DamagedMemberError

JPEG_QUALITY = 95


def count_frames(data: bytes) -> int:
    return int(_capture(data)[0].get(cv2.CAP_PROP_FRAME_COUNT))


def jpeg_frames(data: bytes, wanted: Sequence[int]) -> Iterator[bytes | DamagedMemberError]:
    """Yield frames by their rising numbers. Seeking is not exact, so all before are decoded."""
    capture, _file = _capture(data)
    position, is_sound = 0, True
    for number in wanted:
        while is_sound and position <= number:
            position, is_sound = position + 1, capture.grab()
        if is_sound:
            yield simplejpeg.encode_jpeg(capture.retrieve()[1], JPEG_QUALITY, "BGR", "420")
        else:
            yield DamagedMemberError(f"the video cannot be decoded as far as frame {number}")


def _capture(data: bytes) -> tuple[Any, io.BytesIO]:
    """Return the decoder, and the file that must outlive it."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # FFmpeg also reads playlists, which could name any other file.
    if data[4:8] == b"ftyp":
        file = io.BytesIO(data)
        capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
        if capture.isOpened():
            return capture, file
    raise DamagedMemberError("not a sound MP4 video")
