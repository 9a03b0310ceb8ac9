"""One annotation file, in any revision of the code that wrote it, as one row of numbers."""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np
import simdjson

from hgn_converters.hograspnet.facts import EDITIONS_BY_MARK, HAND_VERTICES, OBJECTS
from hgn_converters.hograspnet.names import Take
from hograspnet_io.errors import DamagedMemberError

# Our name, the place in the file, and the shape. Values keep the source's units.
_VALUES = (
    ("extrinsic", "/calibration/extrinsic", (3, 4)),
    ("intrinsic", "/calibration/intrinsic", (3, 3)),
    ("joints_world", "/annotations/0/data", (21, 3)),
    ("joints_camera", "/hand/3D_pose_per_cam", (21, 3)),
    ("joints_2d", "/hand/projected_2D_pose_per_cam", (21, 2)),
    ("root_position", "/hand/mano_xyz_root", (3,)),
    ("root_rotation", "/Mesh/0/mano_trans", (3,)),
    ("pose", "/Mesh/0/mano_pose", (45,)),
    ("betas", "/Mesh/0/mano_betas", (10,)),
    ("scale", "/hand/mano_scale", (1,)),
    ("world_from_object", "/Mesh/0/object_mat", (4, 4)),
    ("camera_from_object", "/object/6D_pose_per_cam", (4, 4)),
    ("contact", "/contact", (HAND_VERTICES,)),
)
# A value that the file lacks is NaN.
NUMBERS = np.dtype([(name, "f8", shape) for name, _, shape in _VALUES])
_PLACES = [(pointer, shape, 8 * math.prod(shape)) for _, pointer, shape in _VALUES]
_NAN = struct.pack("d", math.nan)


class Annotation(NamedTuple):
    """`numbers` is one `NUMBERS` record. `actor` is that section's JSON."""

    numbers: bytes
    calibration_error: float | None
    actor: bytes
    edition: str


def read_annotation(data: bytes, take: Take, frame: int) -> Annotation:
    file = _parse(data)
    for section in ("/annotations", "/Mesh"):
        if type(listed := _at(file, section)) is not simdjson.Array or len(listed) != 1:
            raise DamagedMemberError(f"not an annotation ({section[1:]} is not a list of one item)")
    _check_ids(file, take, frame)
    if str(_at(file, "/Mesh/0/mano_side")).lower() == "left":
        raise DamagedMemberError("mano_side is left, and the dataset has only right hands")
    actor: Any = _at(file, "/actor")
    return Annotation(
        b"".join([_numbers(file, *place) for place in _PLACES]),
        number_in(_at(file, "/calibration/error")),
        actor.mini if type(actor) is simdjson.Object else b"{}",
        EDITIONS_BY_MARK.get(str(_at(file, "/info/name")), ""),
    )


def number_in(value: Any) -> float | None:
    """Read a number that some revisions wrote as a string."""
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return number if math.isfinite(number) else None


def _parse(data: bytes) -> Any:
    """simdjson copies arrays out with no Python floats between, but takes only strict JSON."""
    try:
        return simdjson.Parser().parse(data)
    except ValueError, RuntimeError:
        pass
    try:
        # Early revisions have cp949 prose, which we do not need, and Python's NaN tokens.
        text = data.decode("utf-8-sig", "replace")
        lenient = json.loads(text, parse_int=float, parse_constant=lambda token: [None])
        return simdjson.Parser().parse(json.dumps(lenient).encode())
    except (ValueError, RuntimeError) as error:
        raise DamagedMemberError(f"not valid JSON ({error})") from None


def _at(file: Any, pointer: str) -> Any:
    try:
        return file.at_pointer(pointer)
    except LookupError, TypeError, ValueError, AttributeError:
        return None


def _check_ids(file: Any, take: Take, frame: int) -> None:
    item = OBJECTS.get(take.object_id)
    if item is None or take.grasp_id not in item.grasps:
        raise DamagedMemberError(
            f"the dataset has no grasp {take.grasp_id} of object {take.object_id}"
        )
    for pointer, expected in (
        ("/object/id", take.object_id),
        ("/images/frame_num", frame),
        ("/annotations/0/class_id", take.grasp_id),
        ("/Mesh/0/class_id", take.grasp_id),
    ):
        stated = _at(file, pointer)
        if stated is None or stated == expected or number_in(stated) == expected:
            continue
        # The class is written with the fit, so an unfitted frame may still have the template's.
        if not (pointer.endswith("class_id") and _is_blank(_at(file, "/annotations/0/data"))):
            shown = f"{getattr(stated, 'mini', stated)!r:.40}"
            raise DamagedMemberError(f"{_key(pointer)} is {shown}, and the path says {expected}")


def _numbers(file: Any, pointer: str, shape: tuple[int, ...], size: int) -> Any:
    """Return the value's `size` bytes of doubles, however its lists are nested."""
    value = _at(file, pointer)
    if type(value) is simdjson.Array:
        try:
            numbers = value.as_buffer(of_type="d")
        except TypeError, ValueError:
            pass
        else:
            if numbers.size == size:
                return numbers
    elif size == len(_NAN) and type(value) in (int, float):
        return struct.pack("d", value)
    elif pointer == "/contact" and value is None:
        return _numbers(file, "/Mesh/0/contact", shape, size)
    elif pointer == "/calibration/intrinsic" and type(value) is str:
        return _pinhole(value)
    if not pointer.startswith("/calibration") and (value is None or _is_blank(value)):
        return _NAN * math.prod(shape)
    if value is None:
        raise DamagedMemberError(f"{_key(pointer)} is missing or null")
    if b"null" in getattr(value, "mini", b""):
        raise DamagedMemberError(f"{_key(pointer)} holds NaN, infinity or null")
    raise DamagedMemberError(f"{_key(pointer)} is not {' x '.join(map(str, shape))} numbers")


def _pinhole(text: str) -> bytes:
    numbers = [number_in(item) for item in text.split(",")]
    if len(numbers) != 4 or None in numbers:
        raise DamagedMemberError("calibration.intrinsic is neither a matrix nor fx,fy,cx,cy")
    fx, fy, cx, cy = numbers
    return struct.pack("9d", fx, 0, cx, 0, fy, cy, 0, 0, 1)


def _is_blank(value: Any) -> bool:
    """Tell a value that was never filled in: the template's text, or an empty list."""
    while type(value) is simdjson.Array and len(value) == 1:
        value = value[0]
    return type(value) is str or (type(value) is simdjson.Array and not len(value))


def _key(pointer: str) -> str:
    return pointer[1:].replace("/0/", "[0].").replace("/", ".")
