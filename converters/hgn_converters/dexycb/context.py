"""DexYCB's YAML files: each take's `meta.yml`, and the calibration that they name."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import yaml

from hgn_converters.dexycb.facts import OBJECTS
from hograspnet_io import geometry
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array

# The bounds also refuse NaN.
_Number = Annotated[float, msgspec.Meta(gt=-1e6, lt=1e6)]
_Focal = Annotated[float, msgspec.Meta(gt=0, lt=1e6)]
_ObjectId = Annotated[int, msgspec.Meta(ge=min(OBJECTS), le=max(OBJECTS))]


class Meta(msgspec.Struct):
    ycb_ids: list[_ObjectId]
    ycb_grasp_ind: int
    mano_sides: tuple[Literal["left", "right"]]
    mano_calib: list[str] = []
    extrinsics: str = ""
    num_frames: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.ycb_grasp_ind < len(self.ycb_ids):
            raise ValueError("ycb_grasp_ind is not a position in ycb_ids")

    @property
    def slots(self) -> list[int]:
        """Positions in `ycb_ids`, with the grasped object's first."""
        return sorted(range(len(self.ycb_ids)), key=lambda place: place != self.ycb_grasp_ind)


class _Lens(msgspec.Struct):
    fx: _Focal
    fy: _Focal
    ppx: _Number
    ppy: _Number


class _Intrinsics(msgspec.Struct):
    color: _Lens


class _Extrinsics(msgspec.Struct):
    extrinsics: dict[str, Annotated[list[_Number], msgspec.Meta(min_length=12, max_length=12)]]


class _Shape(msgspec.Struct):
    betas: Annotated[list[_Number], msgspec.Meta(min_length=10, max_length=10)]


def read_context(key: str, data: bytes) -> Any:
    """Read a take's `Meta`, or a calibration file by its key `<sort>/<name>`."""
    try:
        # This loader builds only strings, lists and dicts: tags do nothing, and serials stay text.
        content = yaml.load(data, yaml.BaseLoader)
        match key.partition("/")[0]:
            case "intrinsics":
                lens = msgspec.convert(content, _Intrinsics, strict=False).color
                return geometry.pinhole(lens.fx, lens.fy, lens.ppx, lens.ppy)
            case "extrinsics":
                poses = msgspec.convert(content, _Extrinsics, strict=False).extrinsics
                return {name: _world_from(name, numbers) for name, numbers in poses.items()}
            case "mano":
                return np.array(msgspec.convert(content, _Shape, strict=False).betas)
            case _:
                return msgspec.convert(content, Meta, strict=False)
    # PyYAML lets the error of an impossible \U escape through.
    except (
        yaml.YAMLError,
        ValueError,
        OverflowError,
        msgspec.ValidationError,
        RecursionError,
    ) as error:
        raise DamagedMemberError(
            f"not the expected YAML ({' '.join(str(error).split())})"
        ) from None


def _world_from(name: str, numbers: list[float]) -> Array:
    matrix = np.reshape(numbers, (3, 4))
    if abs(np.linalg.det(matrix[:, :3]) - 1) > 0.1:
        raise DamagedMemberError(f"the pose of {name} is far from rigid")
    return geometry.affine(matrix[:, :3], matrix[:, 3])


def calibration(context: Mapping[str, Any], sort: str, name: str) -> Any:
    """Return a calibration file, or None if none of its sort was supplied."""
    if (found := context.get(f"{sort}/{name}")) is not None:
        return found
    if any(key.startswith(f"{sort}/") for key in context):
        raise DamagedMemberError(f"the calibration has no {sort} file for {name!r}")
    return None
