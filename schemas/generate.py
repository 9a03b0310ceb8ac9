"""Write schemas/*.json and docs/fields.md from `hgn_schemas`: `python schemas/generate.py`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from hgn_schemas.export import Export
from hgn_schemas.fields import DIMENSIONS, FIELDS, MESH_FIELDS, SECTIONS, SUBJECT_FIELDS, Field
from hgn_schemas.manifest import FORMAT_VERSION, Manifest, SplitManifest
from hgn_schemas.skeletons import OPENPOSE_HAND
from hgn_schemas.taxonomy import GRASP_CLASSES, GRASPS

ROOT = Path(__file__).resolve().parents[1]

_INTRODUCTION = """\
<!-- Written by schemas/generate.py. Edit schemas/hgn_schemas and run it again. -->

# Fields

Every field that the format defines. A store holds those that its dataset has, and may add its own:
`hgn info` lists them. [format.md](format.md) says how they are stored, and
[fields.json](../schemas/fields.json) has the same declarations for programs.

- Units are metres, radians and pixels. Camera axes are OpenCV's: x right, y down, z forward.
- The frame `camera` is the row's own camera. `image` is the pixels of the stream being read.
- A transform `a_from_b` multiplies column vectors.
- The shape is that of one row. A named axis, such as `hand`, has the size of the store's widest
  row, and spare slots hold the [fill value](format.md#label-groups).
- Where the field under "Known if" is false, the value is NaN.
"""


def generated_files() -> dict[str, str]:
    """Return the text of each file, by its path from the repository's root."""
    documents = {
        "manifest.schema": _manifest_schema(),
        "split.schema": _json_schema(SplitManifest),
        "export.schema": _json_schema(Export),
        "fields": {
            "format_version": FORMAT_VERSION,
            "dimensions": DIMENSIONS,
            "row": FIELDS,
            "subject": {field.name: field for field in SUBJECT_FIELDS},
            "mesh": {field.name: field for field in MESH_FIELDS},
        },
        "taxonomy": {"grasps": list(GRASPS.values()), "classes": GRASP_CLASSES},
        "skeleton": OPENPOSE_HAND,
    }
    files = {
        f"schemas/{name}.json": json.dumps(msgspec.to_builtins(document), indent=2) + "\n"
        for name, document in documents.items()
    }
    return files | {"docs/fields.md": _field_reference()}


def _json_schema(kind: type) -> dict[str, Any]:
    schema = msgspec.json.schema(kind)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _manifest_schema() -> dict[str, Any]:
    """Add the checksum line, which belongs to the file and not to the type."""
    schema = _json_schema(Manifest)
    manifest = schema["$defs"]["Manifest"]
    checksum = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
    manifest["properties"] = {"sha256": checksum, **manifest["properties"]}
    manifest["required"] = ["sha256", *manifest["required"]]
    return schema


def _field_reference() -> str:
    sections = {**SECTIONS, "Subject table": SUBJECT_FIELDS, "Meshes": MESH_FIELDS}
    blocks = [f"## {title}\n\n{_field_table(fields)}" for title, fields in sections.items()]
    return "\n".join([_INTRODUCTION, *blocks, _joint_section(), _grasp_section()])


def _field_table(fields: Iterable[Field]) -> str:
    headings = ("Field", "Type", "Shape", "Unit", "Frame", "Known if", "Meaning")
    rows = [
        (
            f"`{field.name}`",
            field.dtype,
            " x ".join(str(DIMENSIONS.get(name, name)) for name in field.dims),
            field.unit,
            field.frame,
            field.valid and f"`{field.valid}`",
            field.description + _categories(field),
        )
        for field in fields
    ]
    used = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    return _table([[row[place] for place in used] for row in (headings, *rows)])


def _categories(field: Field) -> str:
    codes = ", ".join(f"{code} `{name}`" for code, name in enumerate(field.categories))
    return codes and f" Stored as {codes}, and returned as the name."


def _joint_section() -> str:
    joints = zip(OPENPOSE_HAND.joints, OPENPOSE_HAND.parents, strict=True)
    rows = [
        (n, f"`{name}`", parent if parent >= 0 else "") for n, (name, parent) in enumerate(joints)
    ]
    return (
        "## Joints\n\nThe 21 joints in stored order, as in "
        "[skeleton.json](../schemas/skeleton.json).\n\n"
        + _table([("Index", "Joint", "Parent"), *rows])
    )


def _grasp_section() -> str:
    classes = {grasp: index for index, grasp in enumerate(GRASP_CLASSES)}
    rows = [(*msgspec.structs.astuple(each), classes.get(each.id, "")) for each in GRASPS.values()]
    return (
        f"## Grasps\n\nThe {len(GRASPS)} grasp types of Feix et al. (2016), as in "
        f"[taxonomy.json](../schemas/taxonomy.json). HOGraspNet uses the {len(classes)} that have "
        "a class index.\n\n"
        + _table([("`grasp_id`", "Name", "Type", "Opposition", "Thumb", "Class index"), *rows])
    )


def _table(rows: Sequence[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in rows]
    return "".join([lines[0], "|---" * len(rows[0]) + "|\n", *lines[1:]])


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text, encoding="utf-8")
