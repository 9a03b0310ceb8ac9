"""Rows and meshes as the members of a tar, which the pipeline then converts like any other."""

import io
import re
import tarfile
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import msgspec
import numpy as np
from PIL import Image

from hgn_converters.decoding.npz import read_npy
from hgn_converters.interface import LABELS, Row
from hgn_schemas.fields import Field
from hgn_schemas.manifest import SPLITS
from hograspnet_io.errors import HgnError

SPLIT_PREFIX = "split_"
SLOT_AXES = ("hand", "object", "figure")
_NO_SUBJECT = "all"
_COARSEST_DEPTH_M = 0.1


def packed(values: Mapping[str, Any]) -> bytes:
    return msgspec.msgpack.encode(values, enc_hook=_pack_array, order="sorted")


def unpacked(data: bytes) -> Any:
    return msgspec.msgpack.decode(data, ext_hook=_unpack_array)


def add_member(archive: tarfile.TarFile, part: str, kind: str, key: str, data: bytes) -> None:
    member = tarfile.TarInfo(f"{part or '_'}/{kind}/{quote(key, safe='')}.spooled")
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))
    archive.members.clear()  # type: ignore[attr-defined]


def members_of(
    row: Row, fields: Mapping[str, Field], protocols: Mapping[str, object]
) -> Iterator[tuple[str, str, str, bytes]]:
    """Yield the part, kind, key and content of a row's labels and of each of its images."""
    key = row.get("key")
    if not (isinstance(key, str) and key and key.isprintable()):
        raise HgnError(f"Every row needs a `key` of printable text, and one has {key!r}.")
    row = {name: value for name, value in row.items() if not _is_unknown(value)}
    part = re.sub(r"[^A-Za-z0-9_-]", "_", str(row.get("subject") or "")).strip("_-") or _NO_SUBJECT
    labels = {}
    for name, value in row.items():
        try:
            if name.startswith(SPLIT_PREFIX) and name[len(SPLIT_PREFIX) :] in protocols:
                if value not in SPLITS:
                    raise ValueError(f"it must be one of {', '.join(SPLITS)}")
                labels[name] = value
            elif name == "object_names":
                labels[name] = np.array(value, object, ndmin=1).tolist()
                if not all(isinstance(each, str | None) for each in labels[name]):
                    raise ValueError("each must be text")
            elif name not in fields or fields[name].storage == "computed":
                raise ValueError("no such field is standard, or among `fields` or the protocols")
            elif fields[name].is_image:
                yield part[:100], name, key, _image(fields[name], value)
            else:
                labels[name] = _label(fields[name], value)
        except (ValueError, TypeError, OverflowError) as error:
            raise HgnError(f"{key}: cannot write {name}: {error}. Nothing was written.") from None
    _require_agreement(key, row, labels, fields)
    yield part[:100], LABELS, key, packed(labels)


def _is_unknown(value: Any) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _require_agreement(key: str, row: Row, labels: Row, fields: Mapping[str, Field]) -> None:
    if "depth" in row and not 0 < labels.get("depth_scale", 0) <= _COARSEST_DEPTH_M:
        raise HgnError(f"{key}: depth needs depth_scale in metres, such as 0.001 for millimetres.")
    if "object_names" in labels and "camera_from_object" not in labels:
        raise HgnError(f"{key}: object_names needs camera_from_object, which may be NaN.")
    axes = {name: fields[name].dims[:1] for name in labels if name in fields}
    for axis in SLOT_AXES:
        slots = {name: len(labels[name]) for name, own in axes.items() if own == (axis,)}
        if axis == "object" and "object_names" in labels:
            slots["object_names"] = len(labels["object_names"])
        if len(set(slots.values())) > 1:
            counts = ", ".join(f"{name} has {count}" for name, count in slots.items())
            raise HgnError(f"{key}: give each field one value for each {axis}: {counts}.")


def _label(field: Field, value: Any) -> Any:
    if field.dtype == "string":
        return str(value)
    values = np.asarray(value)
    if field.categories and values.dtype.kind == "U":
        if not set(values.flat) <= set(field.categories):
            raise ValueError(f"it must be among {', '.join(field.categories)}")
        values = np.vectorize(field.categories.index)(values)
    if values.ndim != len(field.dims):
        raise ValueError(f"its shape is {values.shape}, and its axes must be {field.dims}")
    cast = values.astype(field.dtype)
    if cast.dtype.kind != "f" and not np.array_equal(cast, values):
        raise ValueError(f"{field.dtype} cannot hold it")
    return cast if field.storage == "array" else cast.item()


def _image(field: Field, value: Any) -> bytes:
    if field.storage == "colour" and isinstance(value, bytes):
        return value
    pixels = np.asarray(value)
    if field.name.endswith("_mask") and pixels.dtype in (bool, np.uint8):
        pixels = (pixels > 0) * np.uint8(255)
    is_colour = field.storage == "colour"
    if pixels.dtype != field.dtype or pixels.shape[2:] != (3,) * is_colour or pixels.ndim < 2:
        raise ValueError(f"it is {pixels.dtype} {pixels.shape}, not {field.dtype} {field.dims}")
    if not is_colour:
        return packed({field.name: pixels})
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "PNG", compress_level=3)
    return out.getvalue()


def _pack_array(value: Any) -> Any:
    out = io.BytesIO()
    np.save(out, value, allow_pickle=False)
    return msgspec.msgpack.Ext(0, out.getvalue())


def _unpack_array(code: int, data: memoryview) -> Any:
    return read_npy(bytes(data))
