"""Parquet tables whose Arrow types come from the field declarations."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hgn_schemas.fields import DIMENSIONS, Field
from hgn_schemas.manifest import File
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.new_file import NewFile


def arrow_field(field: Field) -> pa.Field:
    kind = pa.type_for_alias(field.dtype)
    for dimension in reversed(field.dims):
        kind = pa.list_(kind, DIMENSIONS.get(dimension, -1))
    facts = {"description": field.description, "unit": field.unit, "frame": field.frame}
    return pa.field(field.name, kind, metadata={name: fact for name, fact in facts.items() if fact})


def arrow_schema(fields: Iterable[Field]) -> pa.Schema:
    return pa.schema(map(arrow_field, fields))


def write_row_groups(root: Path, path: str, schema: pa.Schema, groups: Iterable[pa.Table]) -> File:
    """Write one row group for each table, under a name that ends with the content's digest."""
    with NewFile(root, path) as file:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for group in groups:
                writer.write_table(group, row_group_size=max(len(group), 1))
        return file.finish(name_by_content=True)


def write_table(root: Path, path: str, table: pa.Table) -> File:
    return write_row_groups(root, path, table.schema, [table])


def open_table(files: StoreFiles, file: File, **options: object) -> pq.ParquetFile:
    return pq.ParquetFile(files.read(file), **options)


def read_table(files: StoreFiles, file: File) -> pa.Table:
    # Arrow's threads gain nothing on tables this small, and do not survive a fork.
    return open_table(files, file).read(use_threads=False)
