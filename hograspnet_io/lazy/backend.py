"""`xarray.open_dataset(store, engine="hgn")`.

xarray imports this module whatever it opens, so the readers are imported late.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from xarray.backends import BackendEntrypoint
lazy import xarray as xr

import hograspnet_io
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import is_url, local_path
lazy from hograspnet_io.lazy.backend_arrays import lazily_indexed


class HgnBackend(BackendEntrypoint):
    """Opens a store, or one split of it."""

    description = "Open a hand-object store written by `hgn convert`"

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        protocol: str | None = None,
        split: str | None = None,
        stream: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache: str | os.PathLike[str] | None = None,
    ) -> xr.Dataset:
        if (protocol is None) != (split is None):
            raise HgnError("Give `protocol` and `split` together: protocol='s0', split='train'.")
        dataset = hograspnet_io.open(
            filename_or_obj, storage_options=storage_options, cache=disk_cache
        )
        if protocol is not None and split is not None:
            dataset = dataset.split(protocol, split)
        if stream is not None:
            dataset = dataset.stream(stream)
        dropped = {drop_variables} if isinstance(drop_variables, str) else set(drop_variables or ())
        return lazily_indexed(dataset, dropped)

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        """Recognise a local store. A guess must not touch the network, so a URL needs `engine`."""
        if not isinstance(filename_or_obj, str | os.PathLike) or is_url(filename_or_obj):
            return False
        try:
            with open(os.path.join(local_path(filename_or_obj), "manifest.json"), "rb") as manifest:
                return b'"hgn-store"' in manifest.read(200)
        except OSError, ValueError:
            return False
