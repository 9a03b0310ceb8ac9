"""HOGraspNet's four cameras, how their calibration drifts, and the table they face."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hgn_converters.hograspnet.facts import CAMERAS
from hograspnet_io.geometry import Floats, affine, pinhole, rotation_from_axis_angle

# Recording dates, each with the reprojection error that its annotations report.
CALIBRATION_ERROR_PX = {"230905": 0.75, "230907": 0.875, "231023": 0.625}
DATES = tuple(CALIBRATION_ERROR_PX)

# Where the four optical axes nearly meet, and the direction square to all four image rows.
_STAGE_WORLD_CM = np.array([0.0, 0.0, 70.0])
_UP_WORLD = -np.array([0.0, 0.741, 0.6715]) / np.hypot(0.741, 0.6715)
_LEFT_WORLD = np.array([-1.0, 0.0, 0.0])
# The table's frame has x away from the person, y to their left and z up, from below the stage.
WORLD_FROM_TABLE = affine(
    np.stack([np.cross(_LEFT_WORLD, _UP_WORLD), _LEFT_WORLD, _UP_WORLD], axis=1),
    _STAGE_WORLD_CM - 16 * _UP_WORLD,
)
SHOULDER_TABLE_CM = np.array([-60.0, -19.0, 34.0])

# Measured on 231023. The 3x3 blocks are not rotations, and must not be made so.
_FX_FY_CX_CY = {
    "mas": (942.9117, 931.7506, 964.8910, 550.0068),
    "sub1": (948.2420, 939.9777, 956.7450, 550.4572),
    "sub2": (948.9666, 940.9323, 960.4479, 548.9538),
    "sub3": (950.6047, 936.9163, 953.5284, 555.3741),
}
_CAMERA_FROM_WORLD_CM = {
    "mas": ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0)),
    "sub1": (
        (-0.4380, 0.6189, -0.6762, 52.8999),
        (-0.0247, 0.7047, 0.6687, -49.0752),
        (0.8843, 0.3320, -0.2926, 70.2550),
    ),
    "sub2": (
        (-0.9851, -0.1156, 0.0983, -7.0591),
        (0.0771, 0.2533, 0.9489, -67.3782),
        (-0.1508, 0.9872, -0.2867, 106.6635),
    ),
    "sub3": (
        (0.0452, -0.6785, 0.7568, -47.2408),
        (0.0781, 0.7439, 0.6433, -41.8339),
        (-0.9847, 0.0724, 0.0660, 63.7027),
    ),
}


@dataclass(frozen=True)
class Calibration:
    """One calibration of the rig, as its difference from the measured one."""

    seed: int
    intrinsics_shift_px: float
    moved_cameras: tuple[str, ...]


_FIRST = Calibration(1, -0.65, CAMERAS[1:])
_SECOND = Calibration(2, 0.0, CAMERAS)
_MEASURED = Calibration(3, 0.0, ())


@dataclass(frozen=True, eq=False)
class Camera:
    """A (3, 3) pinhole for the full frame, and a (4, 4) affine map in centimetres."""

    name: str
    intrinsics: Floats
    camera_from_world: Floats


def as_stored(values: Floats) -> Floats:
    """Round to float32, as released labels are, but keep computing in float64."""
    return values.astype(np.float32).astype(np.float64)


def camera_for(name: str, date: str, trial: int) -> Camera:
    """Return a camera as calibrated for a trial. On 230907 that changes within a sequence."""
    if date == "231023":
        return _calibrated(name, _MEASURED)
    return _calibrated(name, _SECOND if date == "230907" and trial > 0 else _FIRST)


def camera_places_table_cm() -> Floats:
    """Return the (4, 3) positions of the cameras."""
    poses = [_calibrated(name, _MEASURED).camera_from_world for name in CAMERAS]
    places: Floats = np.linalg.inv(poses @ WORLD_FROM_TABLE)[:, :3, 3]
    return places


@cache
def _calibrated(name: str, calibration: Calibration) -> Camera:
    measured = np.array(_CAMERA_FROM_WORLD_CM[name])
    camera_from_world = affine(measured[:, :3], measured[:, 3])
    if name in calibration.moved_cameras:
        rng = np.random.default_rng([calibration.seed, CAMERAS.index(name)])
        turn = rotation_from_axis_angle(rng.uniform(-0.04, 0.04, 3))
        shear = rng.uniform(-0.005, 0.005, (3, 3))
        camera_from_world = affine(turn + shear, rng.uniform(-0.5, 0.5, 3)) @ camera_from_world
    intrinsics = pinhole(*np.add(_FX_FY_CX_CY[name], calibration.intrinsics_shift_px))
    return Camera(name, as_stored(intrinsics), as_stored(camera_from_world))
