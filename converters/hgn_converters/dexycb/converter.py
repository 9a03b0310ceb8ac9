"""The converter of DexYCB, as one archive or as one for each subject."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from hgn_converters.decoding.images import as_mask
from hgn_converters.decoding.npz import read_npz
from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.dexycb import facts, labels, splits
from hgn_converters.dexycb.context import read_context
from hgn_converters.interface import (
    CONTEXT,
    LABELS,
    MESH,
    About,
    Claim,
    Converter,
    ImageKind,
    Labels,
    Row,
    Size,
    standard_fields,
)
from hgn_schemas.dataset import DatasetInfo, HandModel, Stream
from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.splits.assignment import Codes
from hograspnet_io.store.image_codecs import EncodedImage
from hograspnet_io.store.labels import Array
from hograspnet_io.store.meshes import Mesh

_INFO = DatasetInfo(
    title="DexYCB",
    licence="CC-BY-NC-4.0",
    redistributable=True,
    citation="Chao et al., DexYCB: A Benchmark for Capturing Hand Grasping of Objects, CVPR 2021",
    hand_model=HandModel(
        "mano",
        778,
        {"right": (745, 317, 444, 556, 673), "left": (745, 317, 445, 556, 673)},
        pca_adds_mean=True,
        left_shape_corrected=False,
    ),
    definitions={
        "segmentation": "0 is background, 1 to 21 an object's id, and 255 the hand. It is rendered "
        "from the fitted meshes, with no forearm, so an arm in front of an object has its id.",
        "hand_mask": "Where segmentation is 255. It is empty where hand_valid is false, even if a "
        "hand is in view.",
        "object_mask": "Where segmentation is the grasped object's id.",
        "camera_from_world": "The world is the master camera.",
    },
    objects=facts.OBJECTS,
    streams=(Stream("full", facts.IMAGE_SIZE),),
    protocols=splits.PROTOCOLS,
)

_SUBJECT = r"\d{8}-subject-(?:0[1-9]|10)"
_FRAME_FILES = {
    "color": "color_{:06d}.jpg",
    "depth": "aligned_depth_to_color_{:06d}.png",
    LABELS: "labels_{:06d}.npz",
}
_KINDS = {name.replace("{:06d}", ""): kind for kind, name in _FRAME_FILES.items()}
_IN_TAKE = re.compile(
    rf"/(({_SUBJECT})/\d{{8}}_\d{{6}})/(?:meta\.yml|(\d{{12}})/([a-z_]+)(\d{{6}})(\.\w+))$",
    re.ASCII,
)
_CALIBRATION = re.compile(
    r"/(?:(intrinsics)/(\d{12})_640x480|(extrinsics|mano)_([^/]+)/\3)\.yml$",
    re.ASCII | re.IGNORECASE,
)
_MESH_FILES = {
    (name, file): f"{name}/{role}"
    for name in facts.OBJECTS.values()
    for file, role in (("textured_simple.obj", "obj"), ("texture_map.png", "texture"))
}


class DexYCB(Converter):
    about = About(
        "https://dex-ycb.github.io",
        "dex-ycb-20210415.tar.gz, or the subjects' archives with calibration and models",
        "one clip's colour, depth and labels",
    )
    label_fields = standard_fields(
        "key subject sequence camera frame date object_id object_name depth_scale intrinsics "
        "camera_from_world camera_from_table hand_side hand_valid joints_3d joints_2d mano_valid "
        "mano_pca mano_betas mano_root mano_translation placement_valid hand_scale "
        "camera_from_hand object_ids object_valid camera_from_object"
    )
    image_kinds: ClassVar[Mapping[str, ImageKind]] = {
        "color": ImageKind("full", standard_fields("rgb")),
        "depth": ImageKind("full", standard_fields("depth")),
        LABELS: ImageKind(
            "full", standard_fields("hand_mask object_mask segmentation"), ("object_id",)
        ),
    }
    labels_every_image = True
    labels_use_shared_context = True

    def describe(self, edition: str = "") -> DatasetInfo:
        return _INFO

    def claim(self, path: str) -> Claim | None:
        lower = path.lower()
        if found := _IN_TAKE.search(lower):
            take, subject, camera, stem, frame, suffix = found.groups()
            if camera is None:
                return Claim(CONTEXT, take, subject)
            kind = _KINDS.get(stem + suffix)
            return Claim(kind, f"{take}/{camera}/{int(frame)}", subject) if kind else None
        if found := _CALIBRATION.search(path):
            sort, name = filter(None, found.groups())
            return Claim(CONTEXT, f"{sort.lower()}/{name}")
        folder, _, file = lower.rpartition("/")
        mesh = _MESH_FILES.get((folder.rpartition("/")[2], file))
        return Claim(MESH, mesh) if mesh else None

    def path_of(self, kind: str, key: str) -> str:
        clip, _, frame = key.rpartition("/")
        return f"{clip}/{_FRAME_FILES[kind].format(int(frame))}"

    def part_of_archive(self, name: str) -> str | None:
        found = re.match(_SUBJECT, name.lower(), re.ASCII)
        return found[0] if found else None

    def read_context(self, key: str, data: bytes) -> Any:
        return read_context(key, data)

    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        return labels.read_labels(files, context)

    def read_images(
        self, kind: str, data: bytes, size: Size, row: Row
    ) -> Mapping[str, EncodedImage | Array]:
        if kind != LABELS:
            return super().read_images(kind, data, size, row)
        classes = read_npz(data, ["seg"])["seg"]
        if classes.dtype != np.uint8 or classes.shape[::-1] != size:
            raise DamagedMemberError(
                f"seg is {classes.dtype} {classes.shape}, not uint8 (480, 640)"
            )
        return {
            "segmentation": classes,
            "hand_mask": as_mask(classes == facts.HAND_CLASS),
            "object_mask": as_mask(classes == row["object_id"]),
        }

    def splits(self, keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
        return splits.assign(keys, takes)

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        return read_textured_obj(name, files, metres_per_unit=1)
