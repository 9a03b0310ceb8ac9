"""Object meshes: one Parquet row group each, so that many objects take one file."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hgn_schemas.fields import DIMENSIONS, MESH_FIELDS, Field
from hgn_schemas.manifest import File, MeshEntry
from hograspnet_io.geometry import rotation_from_axis_angle
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.labels import Array
from hograspnet_io.store.tables import arrow_schema, open_table, write_row_groups


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    """An object in its own frame, in metres. `hgn_schemas.fields.MESH_FIELDS` has the shapes."""

    name: str
    vertices: Array
    faces: Array
    uv: Array | None = None
    uv_faces: Array | None = None
    texture: bytes | None = dataclasses.field(default=None, repr=False)
    normal_map: bytes | None = dataclasses.field(default=None, repr=False)
    parts: Array | None = None
    hinge: Array | None = None
    contact: Array | None = None

    def posed(self, angle: float) -> Array:
        """Return the vertices with part 1 turned about the hinge. A rigid mesh ignores `angle`."""
        if self.parts is None or self.hinge is None:
            return self.vertices
        start, end = self.hinge
        turn = rotation_from_axis_angle(angle * (end - start) / np.linalg.norm(end - start))
        turned = (self.vertices - start) @ turn.T + start
        return np.where(self.parts[:, None] == 1, turned, self.vertices)


def write_meshes(root: Path, meshes: Iterable[Mesh]) -> File:
    schema = arrow_schema(MESH_FIELDS)
    groups = (
        pa.table([_to_arrow(f, getattr(mesh, f.name)) for f in MESH_FIELDS], schema=schema)
        for mesh in meshes
    )
    return write_row_groups(root, "shared/objects.parquet", schema, groups)


class MeshReader:
    """Reads meshes, checking each file once."""

    def __init__(self, files: StoreFiles) -> None:
        self._files = files
        self._tables: dict[File, Any] = {}

    def read(self, entry: MeshEntry) -> Mesh:
        if entry.file not in self._tables:
            self._tables[entry.file] = open_table(self._files, entry.file)
        row = self._tables[entry.file].read_row_group(entry.row_group, use_threads=False)
        held = (field for field in MESH_FIELDS if field.name in row.column_names)
        return Mesh(**{field.name: _from_arrow(field, row[field.name][0]) for field in held})


def _to_arrow(field: Field, value: Any) -> Any:
    if value is None or not field.dims:
        return [value]
    items = pa.array(np.ravel(value).astype(field.dtype))
    if len(field.dims) == 2:
        items = pa.FixedSizeListArray.from_arrays(items, DIMENSIONS[field.dims[1]])
    return pa.ListArray.from_arrays([0, len(items)], items)


def _from_arrow(field: Field, value: pa.Scalar) -> Any:
    if not value.is_valid or not field.dims:
        return value.as_py()
    if len(field.dims) == 2:
        return np.array(value.values.flatten()).reshape(len(value), -1)
    return np.array(value.values)
