"""Naming a view's data, so that Dask shares results exactly when they are the same."""

import hashlib

import msgspec
import numpy as np

from hograspnet_io.dataset import Dataset


def view_token(dataset: Dataset) -> str:
    """Digest the store's place and files, the stream and the rows, but not the selection."""
    store = dataset.store
    # The manifest holds every file's checksum.
    facts = msgspec.json.encode([store.files.name, store.manifest, dataset.samples.stream])
    digest = hashlib.sha256(facts)
    digest.update(np.ascontiguousarray(dataset.store_rows, np.uint32).data)
    return digest.hexdigest()[:32]
