"""The Zarr v3 pieces that a store uses: sharded arrays in consolidated groups.

They are written here, not by `zarr`, so that a shard can be streamed from chunks that are
already encoded.
"""

import math
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import msgspec
import numpy as np
lazy from numcodecs import VLenUTF8, Zstd

from hgn_schemas.fields import Field
from hgn_schemas.manifest import File
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.new_file import NewFile, write_file

Metadata = dict[str, Any]

CRC_BYTES = 4
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_CRC32C = {"name": "crc32c"}
_ABSENT = 2**64 - 1


class ShardWriter:
    """Appends encoded chunks to a shard, each followed by its CRC32C."""

    def __init__(self, file: NewFile, chunks: int) -> None:
        self._file = file
        self._index = np.full((chunks, 2), _ABSENT, "<u8")

    def put(self, position: int, chunk: Any, crc32c: int) -> int:
        """Write the chunk at this position of the shard, and return its offset."""
        offset = self._file.tell()
        self._file.write(chunk)
        self._file.write(struct.pack("<I", crc32c))
        self._index[position] = offset, self._file.tell() - offset
        return offset

    def finish(self) -> File:
        self._file.write(_with_crc(self._index.tobytes()))
        return self._file.finish()


def crc_matches(checked: Any) -> bool:
    """Test bytes that end with their own CRC32C."""
    # The CRC32C of any message followed by its CRC32C is this constant.
    return bool(google_crc32c.value(checked) == 0x48674BC7)


def check_shard_index(files: StoreFiles, shard: File, chunks: int) -> None:
    length = 16 * chunks + CRC_BYTES
    if length > shard.size or not crc_matches(
        files.read_ranges(shard, [(shard.size - length, length)])[0]
    ):
        raise files.damaged(shard, "the checksum of its index is wrong")


def shard_path(group: str, field: Field, number: int) -> str:
    return f"{group}/{field.name}/c/{number}" + "/0" * len(field.dims)


def array_metadata(
    field: Field,
    shape: Sequence[int],
    *,
    shard_rows: int,
    chunk_rows: int,
    fill: float,
    compressors: Sequence[Metadata] = (),
) -> Metadata:
    attributes = {
        "description": field.description,
        "units": field.unit,
        "frame": field.frame,
        "valid": field.valid,
        "flag_values": list(range(len(field.categories))),
        "flag_meanings": " ".join(field.categories),
        "coordinates": "key",
    }
    sharding = {
        "chunk_shape": [chunk_rows, *shape[1:]],
        "codecs": [_LITTLE_ENDIAN, *compressors, _CRC32C],
        "index_codecs": [_LITTLE_ENDIAN, _CRC32C],
        "index_location": "end",
    }
    return _array(
        field.dtype,
        shape,
        [shard_rows, *shape[1:]],
        "NaN" if math.isnan(fill) else fill,
        [{"name": "sharding_indexed", "configuration": sharding}],
        ["row", *field.dims],
        {name: value for name, value in attributes.items() if value},
    )


def write_group(
    root: Path,
    group: str,
    keys: Sequence[str],
    arrays: Mapping[str, Metadata],
    attributes: Metadata,
) -> dict[str, File]:
    """Write a group's metadata and its `key` coordinate. Returns the files by relative path."""
    codecs: list[Mapping[str, Any]] = [
        {"name": "vlen-utf8", "configuration": {}},
        {"name": "zstd", "configuration": {"level": 3, "checksum": False}},
        _CRC32C,
    ]
    members = {**arrays, "key": _array("string", [len(keys)], [len(keys)], "", codecs, ["row"], {})}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": members}
    contents = {f"{name}/zarr.json": msgspec.json.encode(array) for name, array in members.items()}
    contents["key/c/0"] = _with_crc(Zstd(3).encode(VLenUTF8().encode(np.array(keys, object))))
    contents["zarr.json"] = msgspec.json.encode(
        {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": attributes,
            "consolidated_metadata": consolidated,
        }
    )
    return {name: write_file(root, f"{group}/{name}", data) for name, data in contents.items()}


def _array(
    dtype: str,
    shape: Sequence[int],
    chunk_shape: Sequence[int],
    fill: object,
    codecs: Sequence[Mapping[str, Any]],
    dims: Sequence[str],
    attributes: Metadata,
) -> Metadata:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": fill,
        "codecs": codecs,
        "dimension_names": dims,
        "attributes": attributes,
    }


def _with_crc(data: bytes) -> bytes:
    return data + struct.pack("<I", google_crc32c.value(data))
