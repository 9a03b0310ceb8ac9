"""A part's images as one stream sees them, cut from or pasted into another where need be."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hgn_schemas.dataset import Stream
from hgn_schemas.fields import Field
from hograspnet_io.store.frames import box_fields, presence_field
from hograspnet_io.store.labels import Array
from hograspnet_io.store.part import PartReader
from hograspnet_io.stored_images import StoredImage


class PartImages:
    """Images of one part in one stream. Methods take one row or an array of rows."""

    def __init__(self, part: PartReader, streams: Sequence[Stream], stream: Stream) -> None:
        self._part = part
        self._stream = stream
        self._streams = {each.name: each for each in streams}
        self._boxes: dict[str, Array] = {}
        self._suppliers: dict[str, Array] = {}
        self._candidates = {
            name: candidates
            for name, field in part.fields.items()
            if field.is_image and (candidates := self._streams_that_supply(field))
        }
        self.names = list(self._candidates)

    def box(self, rows: Any) -> Array:
        """Return x, y, width and height in the full frame. An unknown place is NaN."""
        return np.array(self._box_of(self._stream.name)[rows], np.float64)

    def mask_box(self, rows: Any) -> Array:
        """Return the box, in this stream's pixels, outside which the masks are unknown."""
        own = self.box(rows)
        box = own.copy()
        box[..., :2] = 0
        for name, candidates in self._candidates.items():
            for position, other in enumerate(candidates):
                if self._streams[other].within == self._stream.name:
                    inner = self._box_of(other)[rows] - own * (1, 1, 0, 0)
                    box = np.where((self._supplier(name)[rows] == position)[..., None], inner, box)
        return np.asarray(box)

    def present(self, name: str, rows: Any) -> Any:
        if name not in self._candidates:
            return np.zeros(np.shape(rows), bool)
        return self._supplier(name)[rows] >= 0

    def stored(self, name: str, rows: Sequence[int]) -> list[StoredImage] | None:
        """Fetch the rows' images, or return None if a row has none."""
        if name not in self._candidates:
            return None
        supplier = self._supplier(name)
        chosen = [supplier.item(row) for row in rows]
        if -1 in chosen:
            return None
        fetched = {}
        for position in set(chosen):
            own = [row for row, each in zip(rows, chosen, strict=True) if each == position]
            fetched[position] = iter(self._from_stream(self._candidates[name][position], name, own))
        return [next(fetched[position]) for position in chosen]

    def _from_stream(self, stream: str, name: str, rows: Sequence[int]) -> list[StoredImage]:
        images: list[Any] = self._part.images(stream, name).encoded(rows)
        if stream == self._stream.name:
            return [StoredImage(image, image.width, image.height) for image in images]
        own, other = (self._box_of(each)[rows].astype(int) for each in (self._stream.name, stream))
        places = zip(images, own[:, 2:].tolist(), (other - own)[:, :2].tolist(), strict=True)
        return [
            StoredImage(image, width, height, (x, y)) for image, (width, height), (x, y) in places
        ]

    def _streams_that_supply(self, field: Field) -> list[str]:
        """Own pixels come first, then a larger stream's; only a mask may come from a smaller."""
        smaller = [name for name, each in self._streams.items() if each.within == self._stream.name]
        order = [
            self._stream.name,
            self._stream.within,
            *(smaller if field.storage == "mask" else ()),
        ]
        return [name for name in order if name and (name, field.name) in self._part.image_columns]

    def _supplier(self, name: str) -> Array:
        """For each row, which candidate stream gives this image, or -1."""
        if name not in self._suppliers:
            supplier = np.full(self._part.entry.rows, -1, np.int8)
            for position, stream in reversed(list(enumerate(self._candidates[name]))):
                usable = self._part.values(presence_field(stream, name).name, slice(None))
                if stream != self._stream.name:
                    own, other = self._box_of(self._stream.name), self._box_of(stream)
                    is_cut = self._stream.within == stream
                    usable = usable & (_is_inside(own, other) if is_cut else _is_inside(other, own))
                supplier[usable] = position
            self._suppliers[name] = supplier
        return self._suppliers[name]

    def _box_of(self, stream: str) -> Array:
        if stream not in self._boxes:
            sides = [
                self._part.values(f.name, slice(None)) for f in box_fields(self._streams[stream])
            ]
            # Exact for any image size, and half the memory of float64.
            self._boxes[stream] = np.stack(sides, axis=1, dtype=np.float32, casting="unsafe")
        return self._boxes[stream]


def _is_inside(inner: Array, outer: Array) -> Array:
    """Compare (rows, 4) boxes. An unknown box is inside nothing, and holds nothing."""
    start = inner[:, :2] - outer[:, :2]
    return np.asarray(((start >= 0) & (start + inner[:, 2:] <= outer[:, 2:])).all(axis=1))
