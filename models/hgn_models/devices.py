"""Where a model runs, and how many processes load for it."""

import os
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from hgn_models.settings import Machine
from hograspnet_io.errors import HgnError
from hograspnet_io.workers import available_cores

_MOST_WORKERS = 8


def device_of(machine: Machine) -> str:
    if machine.device not in ("auto", "cpu", "cuda"):
        raise HgnError(f"The device is auto, cpu or cuda, not {machine.device!r}.")
    if machine.device == "cuda" and not torch.cuda.is_available():
        raise HgnError("PyTorch finds no CUDA device. Leave out --device, or check its build.")
    return "cuda" if machine.device != "cpu" and torch.cuda.is_available() else "cpu"


def workers_of(machine: Machine) -> int:
    """On a CPU, the model has a use for every core."""
    if machine.workers is not None or device_of(machine) == "cpu":
        return machine.workers or 0
    return min(available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), _MOST_WORKERS)


def one_blas_thread() -> Any:
    """NumPy's threads spin after each small product, which halves a loader's speed.

    The result is a context manager that undoes this.
    """
    return ThreadpoolController().select(internal_api="openblas").limit(limits=1)
