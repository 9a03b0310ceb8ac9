"""The other ways to hold a dataset: how each is written, and how it is read.

Each imports its library late, so that a process pays only for the one that it times.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, ClassVar

import cv2
import numpy as np
import pyarrow as pa
import simplejpeg

from loading.decoders import DepthDecoder
from loading.records import (
    LABEL_NAMES,
    LABELS,
    Array,
    Fetched,
    Record,
    labels_of,
    read_annotation,
    source_file,
    stacked,
)

_LABELS = pa.struct(
    (name, pa.list_(pa.from_numpy_dtype(LABELS[name].base), math.prod(LABELS[name].shape)))
    for name in LABEL_NAMES
)
# Lance advises a packed struct for columns that are taken together.
_PACKED = {"packed": "true", "lance-encoding:packed": "true"}
_SCHEMA = pa.schema(
    [("rgb", pa.binary()), ("depth", pa.binary()), pa.field("labels", _LABELS, metadata=_PACKED)]
)
# As `datasets` chooses for images.
_ROWS_PER_WRITE = 100


class Peer(ABC):
    name: ClassVar[str]
    start_method: ClassVar[str] = "fork"
    folder: Path

    @abstractmethod
    def fetch(self, rows: Sequence[int]) -> Fetched: ...

    @abstractmethod
    def images(self, fetched: Fetched) -> Iterator[tuple[Array, Array]]:
        """Decode each row's colour and depth in turn."""


@dataclass
class LooseFiles(Peer):
    """The unpacked download, read with `json` and OpenCV, as the dataset's own loader does."""

    name = "loose files"
    folder: Path
    keys: Array
    image_kinds: tuple[str, ...]

    def fetch(self, rows: Sequence[int]) -> Fetched:
        keys = [self.keys[row].decode() for row in rows]
        cropped = "rgb_crop" in self.image_kinds
        labels = stacked(labels_of(read_annotation(self.folder, key), cropped) for key in keys)
        return Fetched(keys, keys, labels)

    def paths(self, key: str) -> tuple[str, str]:
        rgb, depth = self.image_kinds
        return source_file(self.folder, key, rgb, "jpg"), source_file(
            self.folder, key, depth, "png"
        )

    def images(self, fetched: Fetched) -> Iterator[tuple[Array, Array]]:
        for rgb, depth in map(self.paths, fetched.rgb):
            yield cv2.imread(rgb, cv2.IMREAD_COLOR_RGB), cv2.imread(depth, cv2.IMREAD_UNCHANGED)

    def records(self) -> Iterator[Record]:
        for row in range(len(self.keys)):
            (key,), _, labels = self.fetch([row])
            rgb, depth = (Path(path).read_bytes() for path in self.paths(key))
            yield Record(rgb, depth, {name: values[0] for name, values in labels.items()})


@dataclass
class Container(Peer):
    """A library that holds the files' own bytes beside labels that are already arrays."""

    folder: Path
    decode_depth: DepthDecoder

    @abstractmethod
    def write(self, records: Iterable[Record]) -> None: ...

    def images(self, fetched: Fetched) -> Iterator[tuple[Array, Array]]:
        for jpeg, depth in zip(fetched.rgb, fetched.depth, strict=True):
            rgb = simplejpeg.decode_jpeg(jpeg)
            yield rgb, self.decode_depth(depth, rgb.shape[:2])

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave what is open behind, so that each worker opens its own."""
        return type(self), (self.folder, self.decode_depth)


class Lance(Container):
    name = "Lance"
    # Lance's threads do not survive a fork.
    start_method = "spawn"

    def write(self, records: Iterable[Record]) -> None:
        import lance

        batches = pa.RecordBatchReader.from_batches(_SCHEMA, _arrow_batches(records))
        lance.write_dataset(batches, self.folder)

    @cached_property
    def _dataset(self) -> Any:
        import lance

        return lance.dataset(self.folder)

    def fetch(self, rows: Sequence[int]) -> Fetched:
        return _from_arrow(self._dataset.take(rows))


class HuggingFace(Container):
    name = "datasets"

    def write(self, records: Iterable[Record]) -> None:
        with pa.ipc.new_stream(self.folder / "data.arrow", _SCHEMA) as writer:
            for batch in _arrow_batches(records):
                writer.write_batch(batch)

    @cached_property
    def _dataset(self) -> Any:
        import datasets

        # The Arrow format is its fastest: nothing is turned into Python objects.
        return datasets.Dataset.from_file(str(self.folder / "data.arrow")).with_format("arrow")

    def fetch(self, rows: Sequence[int]) -> Fetched:
        return _from_arrow(self._dataset[rows])


class WebDataset(Container):
    """It has no random access: it reads shards in order, through a shuffle buffer."""

    name = "WebDataset"
    # A stream's speed does not depend on its length, so this much is enough.
    _MOST_ROWS = 3000
    _ROWS_PER_SHARD = 150
    _SHUFFLE_BUFFER = 1000

    def write(self, records: Iterable[Record]) -> None:
        import webdataset

        pattern = str(self.folder / "%04d.tar")
        with webdataset.ShardWriter(pattern, maxcount=self._ROWS_PER_SHARD, verbose=0) as writer:
            for row, (rgb, depth, labels) in enumerate(islice(records, self._MOST_ROWS)):
                # One packed member reads faster than an .npz, or an .npy for each label.
                packed = np.array(tuple(labels[name] for name in LABEL_NAMES), LABELS).tobytes()
                writer.write({"__key__": str(row), "jpg": rgb, "depth": depth, "labels": packed})

    def _in_order(self) -> Any:
        import webdataset

        shards = sorted(map(str, self.folder.glob("*.tar")))
        return webdataset.WebDataset(shards, shardshuffle=False)

    @cached_property
    def _endless(self) -> Iterator[dict[str, Any]]:
        import webdataset

        # Kept between rounds, so that filling the buffer is never timed.
        size = self._SHUFFLE_BUFFER
        shuffle = webdataset.shuffle(size, initial=size)
        return iter(shuffle(chain.from_iterable(repeat(self._in_order()))))

    def fetch(self, rows: Sequence[int]) -> Fetched:
        """Give as many rows as were asked for, but the stream's next ones."""
        return _from_members(list(islice(self._endless, len(rows))))

    def first(self, count: int) -> Fetched:
        return _from_members(list(islice(self._in_order(), count)))


CONTAINERS = (Lance, WebDataset, HuggingFace)


def _from_members(samples: Sequence[dict[str, Any]]) -> Fetched:
    packed = np.frombuffer(b"".join(sample["labels"] for sample in samples), LABELS)
    return Fetched(
        [sample["jpg"] for sample in samples],
        [sample["depth"] for sample in samples],
        {name: packed[name].copy() for name in LABEL_NAMES},
    )


def _arrow_batches(records: Iterable[Record]) -> Iterator[pa.RecordBatch]:
    remaining = iter(records)
    while some := list(islice(remaining, _ROWS_PER_WRITE)):
        rgb, depth, labels = zip(*some, strict=True)
        lists = [
            pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
            for values in stacked(labels).values()
        ]
        packed = pa.StructArray.from_arrays(lists, LABEL_NAMES)
        yield pa.record_batch([rgb, depth, packed], schema=_SCHEMA)


def _from_arrow(table: pa.Table) -> Fetched:
    rgb, depth = (
        [memoryview(file.as_buffer()).cast("B") for file in table[n]] for n in ("rgb", "depth")
    )
    packed = table["labels"].combine_chunks()
    labels = {
        name: packed.field(name).flatten().to_numpy().reshape(-1, *LABELS[name].shape)
        for name in LABEL_NAMES
    }
    return Fetched(rgb, depth, labels)
