"""Writing what a model makes of a user's own files."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image

from hgn_models.estimator import Estimator
from hgn_models.user_files import Hints
from hograspnet_io.errors import HgnError
from hograspnet_io.store.new_file import write_file


def predict_files(
    model: Estimator[Any], paths: Sequence[Path], hints: Hints, folder: Path
) -> Iterator[str]:
    """Write a JSON and a PNG for each file, and yield a line about it."""
    named: dict[str, Path] = {}
    for path in paths:
        if (other := named.setdefault(path.name, path)) != path:
            raise HgnError(f"{path} and {other} would share their results. Give one at a time.")
    is_synthetic = bool(model.record and any(each.synthetic for each in model.record.data))
    if is_synthetic:
        yield "This model was trained on synthetic data."
    for name, path in named.items():
        results, picture = model.predict_file(path, hints)
        results = {"file": name, "model": model.name, "synthetic_training": is_synthetic} | results
        Image.fromarray(picture).save(packed := io.BytesIO(), "PNG")
        # The whole name is kept, so that no result takes an input's place.
        write_file(folder, f"{name}.json", msgspec.json.encode(results, enc_hook=_listed))
        write_file(folder, f"{name}.png", packed.getvalue())
        found = f" {results['grasp']}." if "grasp" in results else ""
        yield f"{path}:{found} Wrote {folder / name}.json and .png."


def _listed(values: Any) -> Any:
    return values.tolist()
