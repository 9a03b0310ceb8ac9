"""Working on a store one part at a time."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from hgn_schemas.manifest import Manifest
from hograspnet_io.dataset import Dataset
from hograspnet_io.samples import Samples
from hograspnet_io.store.reader import Store


def one_part(store: Store, name: str, stream: str | None) -> Dataset | None:
    """Open one part as if it were the whole store, so that a task carries little."""
    own = tuple(each for each in store.manifest.parts if each.name == name)
    store = Store(store.files, msgspec.structs.replace(store.manifest, parts=own, sources=()))
    rows = np.arange(len(store), dtype=np.uint32)
    return Dataset(Samples(store, stream), rows) if len(rows) else None


def with_parts_changed(manifest: Manifest, changes: Mapping[str, Mapping[str, Any]]) -> Manifest:
    """Replace some attributes of the named parts."""
    parts = tuple(
        msgspec.structs.replace(part, **changes[part.name]) if part.name in changes else part
        for part in manifest.parts
    )
    return msgspec.structs.replace(manifest, parts=parts)
