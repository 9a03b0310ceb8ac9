"""The npz lists that SPIN prepares of body datasets: a row for each person, and no camera."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from hgn_converters.datasets.common import RGB, carved, carved_protocol, known
from hgn_converters.decoding.npz import read_whole_npz
from hgn_converters.decoding.values import numbers
from hgn_converters.interface import LABELS, About, Claim
from hgn_converters.takes import Rows, Rule, Take, TakeConverter, declared
from hgn_schemas.dataset import DatasetInfo, Stream
from hgn_schemas.fields import array, column
from hgn_schemas.skeletons import skeleton
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.keys import key_order
from hograspnet_io.splits.assignment import TEST
from hograspnet_io.store.labels import Array

_TREE = (
    "right_ankle:right_knee right_knee:right_hip right_hip:pelvis left_hip:pelvis "
    "left_knee:left_hip left_ankle:left_knee right_wrist:right_elbow right_elbow:right_shoulder "
    "right_shoulder:neck left_shoulder:neck left_elbow:left_shoulder left_wrist:left_elbow "
    "neck:spine head_top:neck pelvis thorax:spine spine:pelvis jaw:neck head:jaw nose:neck "
    "left_eye:nose right_eye:nose left_ear:left_eye right_ear:right_eye"
)
# mmpose keeps 17 joints in each dataset's own order. These are their places among the 24.
_SLOTS_OF_17 = {
    "h36m": (14, 2, 1, 0, 3, 4, 5, 16, 12, 17, 18, 9, 10, 11, 8, 7, 6),
    "mpi": (18, 12, 8, 7, 6, 9, 10, 11, 2, 1, 0, 3, 4, 5, 14, 16, 17),
}
_PELVIS = 14
_BOX_PX = 200
_ARRAYS = "imgname center scale S part parts_openpose_s24 openpose pose shape gender has_smpl"
_MOST_BYTES = 2000 << 20
_ROWS_AT_ONCE = 4096
_LIST = r"(?P<name>(h36m|3dpw|mpi_inf_3dhp|coco|up_?3d|lsp|hr-lspet|mpii)\w*_(train|valid|test)\w*)"
# Crops follow their list row by row, and SPIN's own 3dpw_test.npz is in no fixed order.
_AMBIGUOUS = {"h36m-p2_amb3": "h36m_valid_protocol2", "3dpw_amb3": "3dpw_test_all"}
_MOST_STRAY_CROPS = 0.2
# As much of an image's path as makes it unique: frames of a video need their folders.
_IMAGE = re.compile(
    r"/((?:S\d+/Seq\d+/imageFrames/video_\d+/|TS\d+/imageSequence/|[^/]+/(?=image_\d{5}\.))?"
    r"[^/]+\.(?:jpe?g|png))$",
    re.IGNORECASE,
)
_WITHIN_TAKE = re.compile(r"(\.\d{8}|_Cam\d+)_\d+\.jpg$|/imageFrames/.*|/[^/]+$")


class Spin(TakeConverter):
    about = About(
        "https://github.com/nkolot/SPIN",
        "Lists such as h36m_train.npz, mpi_inf_3dhp_train.npz, coco_2014_train.npz or "
        "up_3d_lsp_test.npz, with their images. For AH36M and A3DPW, also 3D-Multibodies' "
        "h36m-p2_amb3.npz, 3dpw_amb3.npz and 3dpw_test_all.npz",
        checked="mmpose's four frames each of Human3.6M and MPI-INF-3DHP, with images",
        left_out="Silhouettes and part masks. The lists have no camera to keep.",
    )
    info = DatasetInfo(
        title="SPIN's prepared lists",
        licence="That of each list's own dataset",
        redistributable=False,
        citation="Kolotouros et al., Learning to Reconstruct 3D Human Pose and Shape via "
        "Model-fitting in the Loop, ICCV 2019; and each list's own dataset",
        native_skeleton=skeleton("spin", _TREE),
        definitions={
            "native_joints_3d": "In the camera's axes, from the pelvis where pelvis_centred is "
            "true. The usual 14 are numbers 0 to 12 and 18.",
            "native_joints_2d": "Labels, except in 3dpw_test_all, which has OpenPose's detections.",
            "detections_2d": "OpenPose's 25 joints.",
        },
        streams=(Stream("full"),),
        protocols={
            "official": carved_protocol(
                "Test is the lists named valid or test. Val is a tenth of the other lists' takes."
            )
        },
    )
    label_fields = declared(
        "benchmark_index crop_box native_joints_3d detections_2d detection_score smpl_pose "
        "smpl_betas smpl_gender smpl_root",
        column("list_name", "string", (), "The npz file that the row is from."),
        column("pelvis_centred", "bool", (), "The row's 3D joints are measured from the pelvis."),
        array("ambiguous_box_valid", "bool", (), "There is a fixed ambiguous crop."),
        array("ambiguous_box", "float64", ("box",), "The crop of AH36M or A3DPW: x, y, width, "
              "height.", "px", "image", "ambiguous_box_valid"),
    )  # fmt: skip
    image_kinds: ClassVar = {"rgb": RGB}
    rules = (
        Rule(rf"{_LIST}\.npz", LABELS, "{name}#list", "all"),
        *(Rule(rf"{own}\.npz", LABELS, f"{name}#boxes", "all") for own, name in _AMBIGUOUS.items()),
    )
    size_limits: ClassVar = {LABELS: _MOST_BYTES}

    def claims(self, path: str) -> Sequence[Claim]:
        if found := _IMAGE.search(path):
            return [Claim("rgb", _with_edition(found[1], path), "all", telling=False)]
        return super().claims(path)

    def image_of(self, kind: str, key: str) -> str:
        name, _, rest = key.partition("/")
        return _with_edition(rest.rpartition("/")[0], name)

    def read_take(self, take: Take) -> Iterator[Rows]:
        table = take.read("list", partial(_arrays, _ARRAYS), f"{take.name}.npz")
        images = list(map(_image_name, table["imgname"].astype(str).tolist()))
        if uneven := [name for name, values in table.items() if len(values) != len(images)]:
            raise DamagedMemberError(f"{uneven[0]} has not as many rows as imgname")
        table["crop_box"] = _boxes(table["center"], table["scale"])
        table |= take.optional("boxes", partial(_ambiguous_boxes, table["crop_box"])) or {}
        slots = _SLOTS_OF_17.get(take.name.partition("_")[0].lower())
        keys = [f"{take.name}/{image}/{row}" for row, image in enumerate(images)]
        order = sorted(range(len(keys)), key=lambda row: key_order(keys[row]))
        for start in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[start : start + _ROWS_AT_ONCE]
            codes = [carved(_WITHIN_TAKE.sub("", images[row])) for row in rows]
            yield Rows(
                [keys[row] for row in rows],
                {"official": codes if "_train" in take.name else TEST},
                list_name=take.name,
                benchmark_index=rows,
                **_values({name: values[rows] for name, values in table.items()}, slots),
            )


def _with_edition(image: str, place: str) -> str:
    """LSP's two downloads have the same names for images of different sizes."""
    return f"original/{image}" if "lsp_dataset_original" in place.lower() else image


def _arrays(names: str, data: bytes) -> dict[str, Array]:
    found = read_whole_npz(data, names.split(), _MOST_BYTES)
    return {name: np.asarray(values) for name, values in found.items()}


def _image_name(path: str) -> str:
    if not (found := _IMAGE.search("/" + path.replace("\\", "/"))) or not path.isprintable():
        raise DamagedMemberError(f"imgname has {path[:80]!r}, which is not a JPEG's or PNG's name")
    return found[1]


def _boxes(centres: Array, scales: Array) -> Array:
    sides = numbers(scales, -1, 1).repeat(2, axis=1) * _BOX_PX
    return np.hstack([numbers(centres, len(sides), 2) - sides / 2, sides])


def _ambiguous_boxes(whole: Array, data: bytes) -> dict[str, Array]:
    """The file names no images, so only the boxes of the whole people can vouch for its order."""
    table = _arrays("amb_center amb_scale", data)
    boxes = _boxes(table["amb_center"], table["amb_scale"])
    if len(boxes) != len(whole):
        raise DamagedMemberError(f"it has {len(boxes):,} crops for a list of {len(whole):,} rows")
    within = boxes[:, :2] + boxes[:, 2:] / 2 - whole[:, :2]
    if ((within < 0) | (within > whole[:, 2:])).any(axis=1).sum() > _MOST_STRAY_CROPS * len(whole):
        raise DamagedMemberError("its crops miss the list's people, so their orders differ")
    return {"ambiguous_box": boxes}


def _scored(values: Array, axes: int, slots: Sequence[int] | None = None) -> Array:
    """Give (rows, 1, joints, axes + 1), with NaN where the last value, a flag or score, is 0."""
    values = numbers(values, len(values), 1, values.shape[1], axes + 1)
    if slots and values.shape[2] == len(slots):
        given, values = values, np.zeros((len(values), 1, 24, axes + 1))
        values[:, :, slots] = given
    return known(values[..., -1] > 0, values)


def _values(table: Mapping[str, Array], slots: Sequence[int] | None) -> dict[str, Any]:
    count = len(table["imgname"])
    values: dict[str, Any] = {name: table.get(name) for name in ("crop_box", "ambiguous_box")}
    for name, axes in ("S", 3), ("part", 2), ("parts_openpose_s24", 2):
        if name in table:
            joints = _scored(table[name], axes, slots)[..., :-1]
            values[f"native_joints_{axes}d"] = numbers(joints, count, 1, 24, axes)
    if "S" in table:
        pelvises = values["native_joints_3d"][:, 0, _PELVIS]
        values["pelvis_centred"] = (pelvises == 0).all(axis=1)
    if "openpose" in table:
        found = _scored(table["openpose"], 2)
        values |= {"detections_2d": found[..., :2], "detection_score": found[..., 2]}
    if "pose" in table:
        fitted = numbers(table.get("has_smpl", np.ones(count)), count) > 0
        pose = known(fitted, numbers(table["pose"], count, 1, 72))
        genders = table.get("gender", np.full(count, "n")).astype("U1")
        values |= {
            "smpl_root": pose[..., :3],
            "smpl_pose": pose[..., 3:],
            "smpl_betas": numbers(table["shape"], count, 1, 10),
            "smpl_gender": np.select([genders == "f", genders == "m"], [1, 2], 3)[:, None],
        }
    return values
