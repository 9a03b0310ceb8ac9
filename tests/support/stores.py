"""Comparing stores by content."""

import hashlib
import warnings
from pathlib import Path

import msgspec
import numpy as np

import hograspnet_io
from hgn_schemas.manifest import files_in
from hograspnet_io.splits.membership import read_protocol


def opened(store):
    with warnings.catch_warnings(action="ignore"):
        return hograspnet_io.open(store)


def manifest_of(store):
    return opened(store).store.manifest


def keys_of(store):
    return opened(store).frames["key"].to_pylist()


def live_files(store):
    return {Path(store, file.path) for file in files_in(manifest_of(store))}


def snapshot(folder):
    """Digest every file below a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): _digest(path.read_bytes()) for path in files}


def content(store):
    """Everything that a reader can get, by key, with nothing of how the files are named."""
    dataset = opened(store)
    found = {
        "frames": dataset.frames.to_pylist(),
        "subjects": dataset.subjects.to_pylist(),
        "info": msgspec.to_builtins(dataset.info),
    }
    manifest = dataset.store.manifest
    found["splits"] = {name: read_protocol(dataset.store, name).sha256 for name in manifest.splits}
    found["meshes"] = {name: _digest(dataset.mesh(name).vertices) for name in manifest.objects}
    for part in dataset.store.parts:
        rows = np.arange(part.entry.rows)
        for name in part.label_groups:
            found[part.entry.name, name] = _digest(part.labels(name).take(rows))
        for column in part.image_columns:
            images = part.images(*column).encoded(rows.tolist())
            found[part.entry.name, column] = [image and _digest(image.data) for image in images]
    return found


def public_content(store):
    """The same, less what describes people."""
    found = content(store)
    return found | {"subjects": [row["subject"] for row in found["subjects"]]}


def _digest(data):
    return hashlib.sha256(data).hexdigest()
