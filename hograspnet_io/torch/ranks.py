"""Which of a job's processes this is."""

import os

import torch

from hograspnet_io.errors import HgnError


def place(rank: int | None = None, world_size: int | None = None) -> tuple[int, int]:
    """Return the rank and the world's size: those given, or else those of `torch.distributed`."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if rank is not None or world_size is not None:
        raise HgnError("Give both rank and world_size, or neither.")
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        # A launcher started us, and the process group is yet to be made.
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
