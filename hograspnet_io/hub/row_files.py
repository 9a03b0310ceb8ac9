"""Writing one Parquet file of rows."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy from PIL import Image

from hgn_schemas.manifest import File
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.features import IMAGE, Column, nested, schema_of
from hograspnet_io.hub.layout import UNCUT
from hograspnet_io.samples import Samples
from hograspnet_io.store import png
from hograspnet_io.store.image_codecs import without_jpeg_pixels
from hograspnet_io.store.labels import Array, Rows
from hograspnet_io.store.new_file import NewFile
from hograspnet_io.store.reader import Store

_ORIENTATION = 0x0112


@dataclass(frozen=True)
class RowFile:
    """`store` has one part, and `groups` are the rows of each row group.

    Attributes:
        absent: the `has_` columns of images that are not exported.
    """

    path: str
    store: Store
    stream: str | None
    columns: Sequence[Column]
    absent: frozenset[str]
    groups: Sequence[Rows]

    def __call__(self, root: Path) -> File:
        # A reader of its own, so that what it maps is let go with this file.
        samples = Samples(Store(self.store.files, self.store.manifest), self.stream)
        rows = np.concatenate(self.groups).astype(np.int64)
        labels = {
            c.field.name: self._label(samples, c, rows)
            for c in self.columns
            if not c.field.is_image
        }
        schema, start = schema_of(self.columns), 0
        with NewFile(root, self.path) as file:
            with pq.ParquetWriter(file, schema, **self._options()) as writer:
                for group in self.groups:
                    arrays = [
                        labels[name].slice(start, len(group))
                        if name in labels
                        else self._images(samples, name, group.tolist())
                        for name in schema.names
                    ]
                    writer.write_table(pa.table(arrays, schema=schema), len(group))
                    start += len(group)
            return file.finish()

    def _options(self) -> dict[str, Any]:
        scalars = [c.field.name for c in self.columns if not (c.shape or c.field.is_image)]
        compressed = (c for c in self.columns if not c.field.is_image)
        return {
            "compression": {
                c.field.name + ".list.element" * len(c.shape): "zstd" for c in compressed
            },
            "use_dictionary": [name for name in scalars if name != "key"],
            "write_statistics": scalars,
            "write_page_index": True,
            # Xet then stores again only the pages that a later version changes.
            "use_content_defined_chunking": True,
        }

    def _label(self, samples: Samples, column: Column, rows: Rows) -> pa.Array:
        name, part = column.field.name, samples.store.parts[0]
        if name in self.absent:
            return pa.array(np.zeros(len(rows), bool))
        if column.field.storage == "column":
            return part.column(name).take(rows).cast(column.arrow_type)
        values: Array
        if name == "mask_box":
            # Only masks of this very stream are here, and they cover it all.
            values = samples.fetch(rows, ["image_box"])["image_box"]
            values[:, :2] = 0
        elif name in part.label_groups or name == "image_box":
            values = samples.fetch(rows, [name])[name]
        else:
            values = part.labels(name.removeprefix(UNCUT)).take(rows)
        return nested(values.astype(np.int64) if column.classes else values)

    def _images(self, samples: Samples, name: str, rows: Sequence[int]) -> pa.Array:
        assert self.stream
        part = samples.store.parts[0]
        reader = part.images(self.stream, name)
        files: list[Any] = []
        for row, image in zip(rows, reader.encoded(rows), strict=True):
            if image and reader.field.storage != "colour":
                files.append(png.encode_plane(reader.decode(image)))
            elif image and _is_turned_by_exif(image.data):
                raise HgnError(
                    f"{part.values('key', row)}: `datasets` would turn its {name} as the EXIF tag "
                    f"says, away from its labels. Leave {name} out with --fields, or such rows "
                    "with --where."
                )
            else:
                files.append(image and image.data)
        data = pa.array(files, pa.binary())
        children = [data, pa.nulls(len(data), pa.string())]
        return pa.StructArray.from_arrays(children, fields=list(IMAGE), mask=data.is_null())


def _is_turned_by_exif(data: Any) -> bool:
    tags = without_jpeg_pixels(data)
    if not (b"Exif\0\0" in tags or b"eXIf" in tags or b"tiff:Orientation" in tags):
        return False
    return Image.open(io.BytesIO(data)).getexif().get(_ORIENTATION) in range(2, 9)
