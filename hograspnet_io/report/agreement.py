"""How well a store's labels agree with its depth and masks, as a table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.progress import Progress
from hograspnet_io.report.rows import FIELDS, IMAGES, check_row
from hograspnet_io.report.shapes import Shape, thinned
from hograspnet_io.samples import PartSamples, Sample, Samples
from hograspnet_io.store.labels import Rows
from hograspnet_io.store.reader import Store
from hograspnet_io.workers import Workers

SAMPLE_ROWS = 2000

_FIGURES = (
    *("error_mm", "across_mm", "along_mm", "misfit_mm", "offset_x_px", "offset_y_px"),
    *("position_x_px", "position_y_px", "per_k1_x_px", "per_k1_y_px", "focal_px", "outline_share"),
)
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("key", "sequence", "camera", "body")),
        ("slot", pa.int8()),
        ("basis", pa.string()),
        *((name, pa.float32()) for name in _FIGURES),
    ]
)

# Each task opens the store again, which a short one would not repay.
_TASK_ROWS = (32, 2048)
_BATCH_ROWS = 8


class _Task(NamedTuple):
    samples: Samples
    rows: Rows
    objects: Mapping[int, Shape]


def measure_agreement(
    dataset: Dataset,
    rows: int | None = SAMPLE_ROWS,
    *,
    seed: int = 0,
    workers: Workers | None = None,
    progress: Progress | None = None,
) -> pa.Table:
    """Return a line for each hand and handled object of the rows checked. See docs/report.md.

    Args:
        rows: check at most this many, spread evenly over the view. None checks all.
        workers: with none, the work is done in this process.
    """
    if rows is not None and rows < 1:
        raise HgnError(f"Cannot check {rows} rows. Give 1 or more, or None for all.")
    workers, progress = workers or Workers(1), progress or Progress()
    chosen = spread(checkable_rows(dataset), rows, seed)
    size = int(np.clip(len(chosen) // (4 * workers.count), *_TASK_ROWS))
    shapes = ObjectShapes(dataset)
    blocks = (chosen[start : start + size] for start in range(0, len(chosen), size))
    tasks = [_Task(dataset.samples, block, shapes.of(block)) for block in blocks]
    with progress.stage("Checking labels", len(chosen), "rows") as stage:
        results = workers.map(_check, tasks, lambda result: stage.advance(result[0]))
    return pa.concat_tables([SCHEMA.empty_table(), *(table for _, table in results)])


def checkable_rows(dataset: Dataset) -> Rows:
    """Return the store's numbers of the view's rows that have a camera, and depth or a mask."""
    samples = dataset.samples
    usable = np.any([samples.present(name) for name in IMAGES], axis=0)
    usable &= samples.present("intrinsics")
    return np.asarray(dataset.store_rows[usable[dataset.store_rows]], np.int64)


def spread(rows: Rows, most: int | None, seed: int) -> Rows:
    """Draw one row from each of `most` equal runs. A fixed step could fall in with the cameras."""
    if most is None or most >= len(rows):
        return rows
    edges = np.arange(most + 1) * len(rows) // most
    return rows[np.random.default_rng(seed).integers(edges[:-1], edges[1:])]


def read_rows(samples: Samples, rows: Rows, names: Sequence[str]) -> Iterator[Sample]:
    """Yield each row with those of the fields that it has. Batches keep remote reads few."""

    def part_and_names(row: int) -> tuple[PartSamples, list[str]]:
        reader, own = samples.store.locate(row)
        part = samples.of(reader)
        having = part.label_names + [name for name in part.image_names if part.present(name, own)]
        return part, [name for name in names if name in having]

    # A batch that spanned many parts would join whole columns of the store.
    for (_, having), alike in groupby(rows.tolist(), part_and_names):
        while block := list(islice(alike, _BATCH_ROWS)):
            batch = samples.many(np.array(block), having)
            yield from ({name: batch[name][i] for name in batch} for i in range(len(block)))


class ObjectShapes:
    """Reads each mesh once, so that tasks carry a few vertices instead of reading textures."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._shape = cache(self._read)

    def of(self, rows: Rows) -> dict[int, Shape]:
        """Return the meshes of these rows' handled objects, by id."""
        store = self._dataset.store
        numbers: set[int] = set()
        for place, own in store.pick(rows).by_part() if store.manifest.objects else ():
            if "object_ids" in (part := store.parts[place]).label_groups:
                numbers.update(part.labels("object_ids").take(own)[:, 0].tolist())
        return {number: shape for number in numbers if (shape := self._shape(number))}

    def _read(self, number: int) -> Shape | None:
        if self._dataset.info.objects.get(number) not in self._dataset.store.manifest.objects:
            return None
        mesh = self._dataset.mesh(number)
        # A hinged object's shape changes from row to row.
        return thinned(mesh.vertices, mesh.faces) if mesh.hinge is None else None


def _check(task: _Task) -> tuple[int, pa.Table]:
    # A reader keeps each part that it has opened, so this one lasts for one task.
    store = Store(task.samples.store.files, task.samples.store.manifest)
    rows = read_rows(Samples(store, task.samples.stream), task.rows, FIELDS)
    lines = [line for row in rows for line in check_row(row, task.objects)]
    return len(task.rows), pa.Table.from_pylist(lines, SCHEMA)
