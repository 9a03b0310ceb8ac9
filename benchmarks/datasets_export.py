"""The peer's export: `python datasets_export.py LOOSE_FILES KEYS OUT IMAGE...`, on two cores.

Each half of the rows goes through `from_generator` and `to_parquet` in a process of its own. Images
are given as bytes, which is the quickest way to have them embedded.
"""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import datasets

from loading.records import LABEL_NAMES, LABELS, labels_of, read_annotation, source_file

_IMAGES = {"rgb": ("rgb_crop", "jpg"), "depth": ("depth_crop", "png")}


def _feature(name: str) -> Any:
    """`datasets` takes NumPy values into these several times faster than into nested lists."""
    shape, dtype = LABELS[name].shape, LABELS[name].base.name
    kinds = {2: datasets.Array2D, 3: datasets.Array3D}
    return kinds[len(shape)](shape, dtype) if shape else datasets.Value(dtype)


def _rows(root: Path, keys: Sequence[str], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    for key in keys:
        images = {
            name: {"bytes": Path(source_file(root, key, *_IMAGES[name])).read_bytes(), "path": None}
            for name in names
        }
        labels = labels_of(read_annotation(root, key), cropped=True)
        yield {"key": key, **images, **labels, "grasp_id": int(labels["grasp_id"])}


def _export(root: Path, keys: Sequence[str], images: Sequence[str], out: Path, number: int) -> None:
    datasets.disable_progress_bars()
    features = {"key": datasets.Value("string"), **{name: datasets.Image() for name in images}}
    rows = datasets.Dataset.from_generator(
        _rows,
        datasets.Features(features | {name: _feature(name) for name in LABEL_NAMES}),
        cache_dir=str(out / f"cache-{number}"),
        # A list would be taken for shards.
        gen_kwargs={"root": root, "keys": tuple(keys), "names": tuple(images)},
    )
    rows.to_parquet(out / "data" / f"{number}.parquet")


if __name__ == "__main__":
    root, listed, out = map(Path, sys.argv[1:4])
    keys = listed.read_text().splitlines()
    (out / "data").mkdir(parents=True)
    with ProcessPoolExecutor(2) as pool:
        for done in [
            pool.submit(_export, root, keys[n::2], sys.argv[4:], out, n) for n in range(2)
        ]:
            done.result()
