"""Do a part's labels agree with one another?"""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import Field
from hgn_schemas.manifest import files_in
from hograspnet_io import geometry
from hograspnet_io.store.labels import Array
from hograspnet_io.store.part import PartReader

POSITION_TOLERANCE_M = 1e-4
_BLOCK_BYTES = 32 << 20


def geometry_faults(info: DatasetInfo, part: PartReader) -> Iterator[str]:
    counts: Counter[str] = Counter()
    first_rows: dict[str, int] = {}
    size = sum(file.size for file in files_in(part.entry.labels))
    step = max(part.entry.rows * _BLOCK_BYTES // max(size, 1), 1)
    for start in range(0, part.entry.rows, step):
        rows = np.arange(start, min(start + step, part.entry.rows))
        labels = {name: part.labels(name).take(rows) for name in part.label_groups}
        with np.errstate(invalid="ignore"):
            checks = [*_value_checks(part.fields, labels), *_agreement_checks(info, labels)]
        for problem, failed in checks:
            if len(bad := rows[failed.reshape(len(rows), -1).any(axis=1)]):
                counts[problem] += len(bad)
                first_rows.setdefault(problem, int(bad[0]))
    for problem, row in first_rows.items():
        yield f"{problem} in {counts[problem]:,} rows, first {part.values('key', row)}."


def _value_checks(
    fields: Mapping[str, Field], labels: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    for name, values in labels.items():
        field = fields[name]
        if field.categories:
            yield f"{name} is out of range", values >= len(field.categories)
        if values.dtype.kind != "f":
            continue
        valid = labels[field.valid] if field.valid else np.ones(len(values), bool)
        valid = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
        yield f"{name} is not finite where it is valid", valid & ~np.isfinite(values)
        yield f"{name} is not NaN where it is invalid", ~valid & ~np.isnan(values)
        if field.dims[-1:] == ("matrix_col",):
            yield f"{name} does not end with 0 0 0 1", abs(values[..., 3, :] - (0, 0, 0, 1)) > 1e-6
            yield f"{name} is singular or mirrored", np.linalg.det(values[..., :3, :3]) <= 0
        if name in ("contact", "object_contact", "contactopt_hand", "contactopt_object"):
            yield f"{name} is outside 0 to 1", (values < 0) | (values > 1)


def _agreement_checks(
    info: DatasetInfo, labels: Mapping[str, Array]
) -> Iterator[tuple[str, Array]]:
    for name in "joints", "native_joints":
        if {"intrinsics", f"{name}_3d", f"{name}_2d"} <= labels.keys():
            terms = labels.get("distortion") if info.distortion == "given" else None
            projected = geometry.pixels_of(labels[f"{name}_3d"], labels["intrinsics"], terms)
            misses = abs(projected - labels[f"{name}_2d"]) > geometry.PROJECTION_TOLERANCE_PX
            yield f"{name}_3d does not project to {name}_2d", misses
    if {"camera_from_hand", "joints_3d"} <= labels.keys():
        offsets = labels["camera_from_hand"][..., :3, 3] - labels["joints_3d"][..., 0, :]
        most = (info.hand_model and info.hand_model.tolerance_m) or POSITION_TOLERANCE_M
        yield "camera_from_hand is not at the wrist", abs(offsets) > most
    if {"camera_from_hand", "mano_root"} <= labels.keys():
        nearest = geometry.nearest_rotation(labels["camera_from_hand"][..., :3, :3])
        turned = abs(nearest - geometry.rotation_from_axis_angle(labels["mano_root"])) > 1e-5
        yield "mano_root is not the rotation of camera_from_hand", turned
