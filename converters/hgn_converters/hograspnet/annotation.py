"""One annotation file, in any revision of the code that wrote it, as one row of numbers."""

import codecs
import math
import re
import struct
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hgn_converters.hograspnet.facts import HAND_VERTICES, OBJECTS, SYNTHETIC_MARK
from hgn_converters.hograspnet.names import Take
from hograspnet_io.errors import DamagedMemberError

# The source's values in the source's units. A value that the file lacks is NaN.
_SHAPES = {
    "extrinsic": (3, 4),
    "intrinsic": (3, 3),
    "joints_world": (21, 3),
    "joints_camera": (21, 3),
    "joints_2d": (21, 2),
    "root_position": (3,),
    "root_rotation": (3,),
    "pose": (45,),
    "betas": (10,),
    "scale": (1,),
    "world_from_object": (4, 4),
    "camera_from_object": (4, 4),
    "contact": (HAND_VERTICES,),
}
NUMBERS = np.dtype([(name, "f8", shape) for name, shape in _SHAPES.items()])
_PACKERS = {name: struct.Struct(f"{math.prod(shape)}d") for name, shape in _SHAPES.items()}
_UNKNOWN = {name: np.full(shape, np.nan).tobytes() for name, shape in _SHAPES.items()}
_NOT_A_NUMBER = re.compile(rb"NaN|-?Infinity")
_REQUIRED = ("extrinsic", "intrinsic")
_NO_TEXT = msgspec.Raw(b"")


# Text stays raw, so that a file in cp949 is read without transcoding all of it.
class _Info(msgspec.Struct, gc=False):
    name: msgspec.Raw = _NO_TEXT


class _Images(msgspec.Struct, gc=False):
    frame_num: int | None = None


class _Object(msgspec.Struct, gc=False):
    id: int | str | None = None
    per_camera: Any = msgspec.field(default=None, name="6D_pose_per_cam")


class _Calibration(msgspec.Struct, gc=False):
    extrinsic: Any
    intrinsic: Any
    error: msgspec.Raw = _NO_TEXT


class _Joints(msgspec.Struct, gc=False):
    class_id: int | str | None = None
    data: Any = None


class _Fit(msgspec.Struct, gc=False):
    class_id: int | str | None = None
    mano_side: Any = None
    object_mat: Any = None
    mano_trans: Any = None
    mano_pose: Any = None
    mano_betas: Any = None
    contact: Any = None


class _Hand(msgspec.Struct, gc=False):
    mano_scale: Any = None
    mano_xyz_root: Any = None
    joints: Any = msgspec.field(default=None, name="3D_pose_per_cam")
    pixels: Any = msgspec.field(default=None, name="projected_2D_pose_per_cam")


class _File(msgspec.Struct, gc=False):
    calibration: _Calibration
    annotations: tuple[_Joints]
    fits: tuple[_Fit] = msgspec.field(name="Mesh")
    info: _Info = msgspec.field(default_factory=_Info)
    actor: msgspec.Raw = _NO_TEXT
    images: _Images = msgspec.field(default_factory=_Images)
    object: _Object = msgspec.field(default_factory=_Object)
    hand: _Hand | None = None
    contact: Any = None


_DECODER = msgspec.json.Decoder(_File, strict=False)


class Annotation(NamedTuple):
    """`numbers` is one `NUMBERS` record. `actor` is that section's JSON."""

    numbers: bytes
    calibration_error: float | None
    actor: bytes
    synthetic: bool


def read_annotation(data: bytes, take: Take, frame: int) -> Annotation:
    file = _decode(data)
    _check_ids(file, take, frame)
    (joints,), (fit,), hand = file.annotations, file.fits, file.hand or _Hand()
    if type(fit.mano_side) is str and fit.mano_side.lower() == "left":
        raise DamagedMemberError("mano_side is left, and the dataset has only right hands")
    values = (
        ("calibration.extrinsic", file.calibration.extrinsic),
        ("calibration.intrinsic", _intrinsic_matrix(file.calibration.intrinsic)),
        ("annotations[0].data", joints.data),
        ("hand.3D_pose_per_cam", hand.joints),
        ("hand.projected_2D_pose_per_cam", hand.pixels),
        ("hand.mano_xyz_root", hand.mano_xyz_root),
        ("Mesh[0].mano_trans", fit.mano_trans),
        ("Mesh[0].mano_pose", fit.mano_pose),
        ("Mesh[0].mano_betas", fit.mano_betas),
        ("hand.mano_scale", hand.mano_scale),
        ("Mesh[0].object_mat", fit.object_mat),
        ("object.6D_pose_per_cam", file.object.per_camera),
        ("contact", fit.contact if file.contact is None else file.contact),
    )
    return Annotation(
        b"".join([_pack(name, *value) for name, value in zip(_SHAPES, values, strict=True)]),
        number_in(bytes(file.calibration.error)),
        bytes(file.actor),
        SYNTHETIC_MARK.encode() in bytes(file.info.name),
    )


def number_in(text: bytes) -> float | None:
    """Read a JSON number that some revisions wrote as a string."""
    try:
        number = float(text.strip(b'"'))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def text_of(data: bytes) -> str:
    """Late revisions wrote UTF-8, and early ones cp949."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp949", "replace")


def _decode(data: bytes) -> _File:
    text = memoryview(data)[len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8) :]
    try:
        try:
            return _DECODER.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Python writes these tokens, and JSON has none. Inside a list, null is refused later.
            return _DECODER.decode(text_of(_NOT_A_NUMBER.sub(b"[null]", text)))
    except msgspec.ValidationError as error:
        raise DamagedMemberError(f"not an annotation ({error})") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedMemberError(f"not valid JSON ({error})") from None


def _check_ids(file: _File, take: Take, frame: int) -> None:
    item = OBJECTS.get(take.object_id)
    if item is None or take.grasp_id not in item.grasps:
        raise DamagedMemberError(
            f"the dataset has no grasp {take.grasp_id} of object {take.object_id}"
        )
    ids = [
        ("object.id", file.object.id, take.object_id),
        ("images.frame_num", file.images.frame_num, frame),
    ]
    # The class is written with the fit, so an unfitted frame may still have the template's.
    if not _is_blank(file.annotations[0].data):
        ids += [
            ("annotations[0].class_id", file.annotations[0].class_id, take.grasp_id),
            ("Mesh[0].class_id", file.fits[0].class_id, take.grasp_id),
        ]
    for name, stated, expected in ids:
        if stated not in (None, expected) and number_in(str(stated).encode()) != expected:
            raise DamagedMemberError(f"{name} is {stated!r:.40}, and the path says {expected}")


def _is_blank(value: Any) -> bool:
    """Tell a value that was never filled in: the template's text, or an empty list."""
    while type(value) is list and len(value) == 1:
        (value,) = value
    return type(value) is str or value == []


def _intrinsic_matrix(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    numbers = [number_in(item.encode()) for item in value.split(",")]
    if len(numbers) != 4:
        raise DamagedMemberError("calibration.intrinsic is neither a matrix nor fx,fy,cx,cy")
    fx, fy, cx, cy = numbers
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _pack(name: str, key: str, value: Any) -> bytes:
    if value is None and name not in _REQUIRED:
        return _UNKNOWN[name]
    try:
        flat = value if type(value) is list else [value]
        while type(flat[0]) is list:
            flat = list(chain.from_iterable(flat))
        return _PACKERS[name].pack(*flat)
    except (struct.error, TypeError, IndexError, OverflowError):
        if name not in _REQUIRED and _is_blank(value):
            return _UNKNOWN[name]
        if "None" in repr(value):
            raise DamagedMemberError(f"{key} holds NaN, infinity or null") from None
        shape = " x ".join(map(str, _SHAPES[name]))
        raise DamagedMemberError(f"{key} is not {shape} numbers") from None
