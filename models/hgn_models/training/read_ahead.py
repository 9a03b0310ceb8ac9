"""Taking a batch from the workers while the step before it runs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hograspnet_io.torch.tensors import Tensors


def read_ahead(loader: Any) -> Iterator[Tensors]:
    """Receiving takes some milliseconds, most of it waiting for a busy worker to answer."""
    # The workers are forked here, while no other thread is at work.
    batches = iter(loader)
    if not loader.num_workers:
        yield from batches
        return
    with ThreadPoolExecutor(1, "hgn-read-ahead") as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch
