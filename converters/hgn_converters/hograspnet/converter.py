"""The converter of HOGraspNet's four kinds of archive, its meshes and its subject table."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import msgspec

from hgn_converters.decoding.wavefront import read_textured_obj
from hgn_converters.hograspnet import facts, labels, names, splits
from hgn_converters.hograspnet.subjects import read_subject_table
from hgn_converters.interface import (
    About,
    Claim,
    Converter,
    ImageKind,
    Labels,
    Row,
    standard_fields,
)
from hgn_schemas.dataset import DatasetInfo, HandModel, Stream
from hograspnet_io.splits.assignment import Codes
from hograspnet_io.store.meshes import Mesh

_RELEASED = DatasetInfo(
    title="HOGraspNet",
    licence="Non-commercial academic research only. No redistribution without permission.",
    redistributable=False,
    citation="Cho et al., Dense Hand-Object(HO) GraspNet with Full Grasping Taxonomy and "
    "Dynamics, ECCV 2024",
    frame_rate_hz=10,
    distortion="unverified",
    distortion_note="The labels follow a pinhole model, but the released pixels may still be "
    "distorted, which would offset labels by up to 9 px within 400 px of the centre.",
    hand_model=HandModel("mano", facts.HAND_VERTICES, {"right": (745, 317, 444, 556, 673)}),
    definitions={
        "contact": "1 - q / (the frame's largest q under the cut-off), where q is the squared "
        "distance from the vertex to the object; 0 past the cut-off of about 3 cm. It measures "
        "closeness, not touch.",
        "camera_from_world": "Not rigid: the labels were fitted through this very matrix. The "
        "world is nominally the camera mas, and is not aligned with gravity.",
        "hand_mask": "The output of a segmentation network.",
        "object_mask": "The output of a segmentation network.",
        "mano_betas": "Fitted for each frame, not for each subject.",
    },
    objects={item.id: item.name for item in facts.OBJECTS.values()},
    streams=(Stream("crop", facts.CROP_SIZE, within="full"), Stream("full", facts.FULL_SIZE)),
    protocols=splits.PROTOCOLS,
)
_SYNTHETIC = msgspec.structs.replace(
    _RELEASED,
    title="synthetic HOGraspNet",
    edition=facts.SYNTHETIC_EDITION,
    synthetic=True,
    licence="CC0-1.0",
    redistributable=True,
    citation="Made by hgn synth, in the layout of HOGraspNet (Cho et al., ECCV 2024)",
    distortion_note="The labels follow a pinhole model, and so do the pixels unless hgn synth was "
    "given --distortion. HOGraspNet's own may be distorted.",
    hand_model=HandModel("builtin", facts.HAND_VERTICES),
    definitions={name: _RELEASED.definitions[name] for name in ("contact", "camera_from_world")},
)
_CAPSULES = msgspec.structs.replace(
    _SYNTHETIC,
    title="synthetic HOGraspNet with a hand of capsules",
    edition=facts.CAPSULE_EDITION,
    distortion_note="These pixels were rendered with none. HOGraspNet's own may be distorted.",
    hand_model=HandModel("capsule", facts.HAND_VERTICES),
)
_EDITIONS = {info.edition: info for info in (_SYNTHETIC, _CAPSULES)}


class HOGraspNet(Converter):
    about = About(
        "https://github.com/kaist-uvr-lab/HOGraspNet",
        "Each subject's label, crop, mask and full-frame zips; the object models and subject table",
        "the calibrations, the subject table and one subject's index; no annotation or image",
    )
    label_fields = standard_fields(
        "key subject sequence camera frame date trial grasp_id object_id object_name depth_scale "
        "calibration_error intrinsics camera_from_world hand_side hand_valid joints_3d joints_2d "
        "mano_valid mano_pose mano_betas mano_root placement_valid hand_scale camera_from_hand "
        "contact_valid contact object_ids object_valid camera_from_object"
    )
    image_kinds: ClassVar[Mapping[str, ImageKind]] = {
        "rgb": ImageKind("full", standard_fields("rgb")),
        "depth": ImageKind("full", standard_fields("depth")),
        "rgb_crop": ImageKind("crop", standard_fields("rgb")),
        "rgb_aug": ImageKind("crop", standard_fields("rgb_augmented")),
        "depth_crop": ImageKind("crop", standard_fields("depth")),
        "hand_mask": ImageKind("crop", standard_fields("hand_mask")),
        "obj_mask": ImageKind("crop", standard_fields("object_mask")),
    }

    def describe(self, edition: str = "") -> DatasetInfo:
        return _EDITIONS.get(edition, _RELEASED)

    def claim(self, path: str) -> Claim | None:
        return names.claim(path)

    def path_of(self, kind: str, key: str) -> str:
        return names.path_of(kind, key)

    def part_of_archive(self, name: str) -> str | None:
        return names.part_of_archive(name)

    def kinds_of_archive(self, name: str) -> tuple[str, ...]:
        return names.kinds_of_archive(name)

    def read_labels(self, files: Iterable[tuple[str, bytes]], context: Mapping[str, Any]) -> Labels:
        return labels.read_labels(files)

    def splits(self, keys: Sequence[str], takes: Collection[str]) -> dict[str, Codes | str]:
        return splits.assign(keys, takes)

    def read_context(self, key: str, data: bytes) -> Any:
        return read_subject_table(data)

    def subjects(self, context: Mapping[str, Any]) -> Mapping[str, Row]:
        table: Mapping[str, Row] = context.get(names.SUBJECT_TABLE, {})
        return table

    def read_mesh(self, name: str, files: Mapping[str, bytes]) -> Mesh:
        scale = next(item.mesh_scale for item in facts.OBJECTS.values() if item.name == name)
        return read_textured_obj(name, files, metres_per_unit=scale / 100)
