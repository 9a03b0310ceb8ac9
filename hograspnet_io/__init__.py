"""Read hand-object datasets from one checked, split store.

import hograspnet_io as hgn

train = hgn.open("store").split("s0", "train").select("rgb", "joints_3d")
"""

from collections.abc import Mapping
from typing import Any

from hograspnet_io.errors import CorruptStoreError, HgnError
from hograspnet_io.locations import Location
from hograspnet_io.remote.faults import RemoteError
lazy from hograspnet_io.dataset import Dataset
lazy from hograspnet_io.store.files import StoreFiles
lazy from hograspnet_io.store.reader import Store

__all__ = ["CorruptStoreError", "Dataset", "HgnError", "RemoteError", "open"]


def open(
    location: Location,
    *,
    storage_options: Mapping[str, Any] | None = None,
    cache: Location | None = None,
) -> Dataset:
    """Open a store from a path or an fsspec URL. Only the manifest is read.

    Args:
        storage_options: for the URL's file system, such as credentials.
        cache: a local folder that keeps what is read from a URL. A local store ignores it.
    """
    return Dataset.of(Store(StoreFiles(location, storage_options, cache)))
