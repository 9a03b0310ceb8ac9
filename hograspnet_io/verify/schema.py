"""Does a part hold what the manifest and the field declarations say?"""

from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

from hgn_schemas.dataset import DatasetInfo
from hgn_schemas.fields import DIMENSIONS, FIELDS
from hgn_schemas.manifest import ImageColumn, SplitManifest
from hograspnet_io.keys import key_order, keys_sha256
from hograspnet_io.splits import assignment
from hograspnet_io.splits.membership import row_codes
from hograspnet_io.store.frames import box_fields, presence_field
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.reader import Store
from hograspnet_io.store.tables import arrow_field


def schema_faults(info: DatasetInfo, part: PartReader) -> Iterator[str]:
    frames, entry = part.frames(), part.entry
    keys = frames["key"].to_pylist()
    if len(keys) != entry.rows or keys_sha256(keys) != entry.keys_sha256:
        yield f"{entry.frames.path} does not hold the keys that the manifest describes."
        return
    if any(first >= second for first, second in pairwise(map(key_order, keys))):
        yield f"{entry.frames.path}: the keys are out of order, or one is repeated."
    for name, field in part.fields.items():
        standard = FIELDS.get(name, field)
        if (field.dtype, field.dims, field.unit) != (standard.dtype, standard.dims, standard.unit):
            yield f"{name} is not declared as the format requires."
        if name in frames.column_names and frames[name].type != arrow_field(field).type:
            yield f"{entry.frames.path}: {name} is {frames[name].type}, not {field.dtype}."
    yield from _array_faults(part)
    for column in entry.images:
        yield from _image_faults(info, part, column)


def split_faults(store: Store, protocol: SplitManifest) -> Iterator[str]:
    pieces = np.split(row_codes(store, protocol), store.starts[1:-1])
    for part, codes in zip(store.parts, pieces, strict=True):
        stated, keys_hash = protocol.parts.get(part.entry.name), part.entry.keys_sha256
        if protocol.members and (stated is None or stated.keys_sha256 != keys_hash):
            continue  # rows came after the protocol was frozen
        found = assignment.describe_part(part.column("key"), codes, keys_hash)
        if stated is None or msgspec.structs.replace(stated, unsupported="") != found:
            yield f"Protocol {protocol.name}: its members in {part.entry.name} are not as stated."


def _array_faults(part: PartReader) -> Iterator[str]:
    by_group = {group.path: DIMENSIONS | {"row": part.entry.rows} for group in part.entry.labels}
    for name, group in part.label_groups.items():
        sizes = by_group[group.path]
        array, field = group.arrays[name], part.fields[name]
        dims = ["row", *field.dims]
        stated = msgspec.json.decode(part.files.read(array.metadata))
        expected = {"shape": list(array.shape), "data_type": field.dtype, "dimension_names": dims}
        if any(stated.get(fact) != value for fact, value in expected.items()):
            yield f"{array.metadata.path} disagrees with the manifest."
        elif [sizes.setdefault(*pair) for pair in zip(dims, array.shape, strict=True)] != list(
            array.shape
        ):
            yield f"{name} has the shape {array.shape}, which does not fit {tuple(dims)}."
        if field.valid and field.valid not in part.label_groups:
            yield f"{name} lacks its validity field {field.valid}."


def _image_faults(info: DatasetInfo, part: PartReader, column: ImageColumn) -> Iterator[str]:
    reader = part.images(column.stream, column.field)
    present = reader.lengths > 0
    flags = part.values(presence_field(column.stream, column.field).name, slice(None))
    if not np.array_equal(present, flags) or present.sum() != column.count:
        yield f"{column.index.path} disagrees with the frames table on which rows have an image."
        return
    stream = next(each for each in info.streams if each.name == column.stream)
    for side, sizes in zip(box_fields(stream)[2:], (reader.widths, reader.heights), strict=True):
        if (part.values(side.name, slice(None)) != sizes)[present].any():
            yield f"{column.index.path}: an image's size is not the frames table's {side.name}."
    # The checksums vouch for the rest: each image was decoded when it was converted.
    for image in reader.encoded(np.flatnonzero(present)[:: column.shard_rows].tolist()):
        assert image
        reader.decode(image)
