"""The frames table: the converter's columns, and those that the store adds."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from hgn_schemas.dataset import Stream
from hgn_schemas.fields import Field, column
from hograspnet_io.store.tables import arrow_schema


def box_fields(stream: Stream) -> tuple[Field, ...]:
    """Declare where a stream's image lies in the full frame: x, y, width, height."""
    meanings = {"x": "First column", "y": "First row", "width": "Width", "height": "Height"}
    return tuple(
        column(f"{stream.name}_{side}", "int32", (), f"{meaning} of this stream's image.", "px")
        for side, meaning in meanings.items()
    )


def presence_field(stream: str, image: str) -> Field:
    return column(f"has_{stream}_{image}", "bool", (), f"The row has `{image}` in this stream.")


def split_field(protocol: str) -> Field:
    return column(f"split_{protocol}", "string", (), "`train`, `val`, `test`, or null for none.")


def frames_table(columns: Mapping[Field, Sequence[object] | pa.Array]) -> pa.Table:
    return pa.table(list(columns.values()), schema=arrow_schema(columns))
