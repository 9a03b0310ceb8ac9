"""Writing a part's frames table, label arrays and list of skipped rows."""

from collections.abc import Collection, Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_converters.pipeline.job import Job
from hgn_converters.pipeline.rows import RowPool
from hgn_schemas.dataset import Stream
from hgn_schemas.fields import Field
from hgn_schemas.manifest import Fault, File, ImageColumn, LabelGroup, Part, PartSplit
from hograspnet_io.keys import keys_sha256
from hograspnet_io.splits import assignment
from hograspnet_io.store.frames import box_fields, frames_table, presence_field, split_field
from hograspnet_io.store.image_reader import ImageReader
from hograspnet_io.store.labels import write_label_group
from hograspnet_io.store.part import PartReader
from hograspnet_io.store.tables import read_table, write_table


def write_labels(job: Job, group: str, pool: RowPool, keys: Sequence[str]) -> LabelGroup:
    shapes = pool.row_shapes(keys)
    return write_label_group(job.root, group, keys, shapes, pool.blocks(keys, shapes))


def write_frames(
    job: Job,
    part: str,
    pool: RowPool,
    keys: Sequence[str],
    images: Sequence[ImageColumn],
    takes: Collection[str],
) -> tuple[File, dict[str, PartSplit]]:
    """Write the table with its built-in splits, so that they commit with their rows."""
    path = f"parts/{part}/frames.parquet"
    if not keys:
        return write_table(job.root, path, pa.table({"key": pa.array([], pa.string())})), {}
    converter, table = job.converter, pool.frames(keys)
    columns = {f: table[f.name] for f in converter.label_fields if f.name in table.column_names}
    for stream in converter.describe().streams:
        columns |= _stream_columns(job, stream, table, images)
    splits, digest, names = {}, keys_sha256(keys), table["key"].combine_chunks()
    for protocol, codes in (converter.splits(keys, takes) or pool.splits(keys, table)).items():
        unsupported = ""
        if isinstance(codes, str):
            unsupported, codes = codes, np.full(len(keys), assignment.UNASSIGNED, np.int8)
        columns[split_field(protocol)] = assignment.names_of(codes)
        splits[protocol] = assignment.describe_part(names, codes, digest, unsupported)
    return write_table(job.root, path, frames_table(columns)), splits


def _stream_columns(
    job: Job, stream: Stream, table: pa.Table, images: Sequence[ImageColumn]
) -> dict[Field, pa.Array]:
    own = {column.field: column for column in images if column.stream == stream.name}
    kinds = [kind for kind in job.converter.image_kinds.values() if kind.stream == stream.name]
    sizes = np.tile(np.array(stream.size or (0, 0), np.int32), (len(table), 1))
    flags = {}
    for image in (image for kind in kinds for image in kind.fields):
        present = np.zeros(len(table), bool)
        if image.name in own:
            reader = ImageReader(job.files, image, own[image.name])
            present = reader.lengths > 0
            sizes[present] = np.stack([reader.widths, reader.heights], axis=1)[present]
        flags[presence_field(stream.name, image.name)] = pa.array(present)
    x, y, width, height = box_fields(stream)
    lengths = [pa.array(side, mask=side == 0) for side in sizes.T]
    return {x: table[x.name], y: table[y.name], width: lengths[0], height: lengths[1], **flags}


def write_skipped(job: Job, part: str, faults: Collection[Fault]) -> File | None:
    if not faults:
        return None
    table = pa.Table.from_pylist(msgspec.to_builtins(sorted(faults)))
    return write_table(job.root, f"parts/{part}/skipped.parquet", table)


def moved_rows(job: Job, base: PartReader, part: Part) -> dict[str, int]:
    """Count the stored rows that a take's late arrival puts into another split."""
    if not (base.entry.rows and part.rows):
        return {}
    before, after = base.frames(), read_table(job.files, part.frames)
    after = after.take(pc.index_in(before["key"], after["key"]))
    columns = {protocol: split_field(protocol).name for protocol in part.splits}
    moved = {
        p: pc.sum(pc.not_equal(before[name], after[name])).as_py() for p, name in columns.items()
    }
    return {protocol: rows for protocol, rows in moved.items() if rows}
