"""`fit`: from sources and settings to a run's folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from hgn_models import leaks
from hgn_models.devices import device_of, one_blas_thread, workers_of
from hgn_models.estimator import Estimator
from hgn_models.record import Record
from hgn_models.settings import Machine, Settings, Training, checked
from hgn_models.training.checkpoints import earlier_state
from hgn_models.training.loop import Loop
from hgn_models.training.sources import (
    Source,
    described,
    training_loader,
    training_split,
    validation_loaders,
)
from hgn_models.training.stopping import worker_options
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, is_url, local_path
from hograspnet_io.progress import Progress
from hograspnet_io.torch.tensors import Tensors

_USUAL = Machine()


def fit[Model: Estimator[Any]](
    kind: type[Model],
    config: Settings,
    training: Training,
    sources: Sequence[Source],
    run: Location,
    machine: Machine = _USUAL,
    *,
    allow_leak: bool = False,
) -> Model:
    """Train a model, or go on with the run in the folder `run`.

    On SIGTERM or Ctrl-C it saves and returns early: see `model.record.is_finished`.
    """
    if is_url(run) or not sources:
        raise HgnError("Give at least one store, and a local folder for the run.")
    root, infos = Path(local_path(run)), [own.info for own in sources]
    config, training = (
        kind.suited(checked(config, type(config)), infos),
        checked(training, Training),
    )
    with _accelerator(training, machine) as accelerator:
        ranks = accelerator.num_processes
        if training.batch_size % ranks:
            raise HgnError(
                f"batch_size counts all {ranks} processes, so make it a multiple of that."
            )
        torch.manual_seed(training.seed)
        model = kind(config)
        splits = [training_split(own, training.split) for own in sources]
        keys = [own.keys(model, split) for own, split in zip(sources, splits, strict=True)]
        data = list(map(described, sources, splits, keys, strict=True))
        model.training_keys = pa.concat_tables(each.table for each in keys)
        for own in () if allow_leak else sources:
            tested = own.keys(model, "test").table
            leaks.refuse(leaks.leak(model.training_keys, tested, model.sees_pixels))

        loading = partial(
            training_loader, model, sources, data, cache=machine.cache, chunked=machine.chunked
        )
        options = worker_options(workers_of(machine))
        options["seed"] = training.seed
        options["pin_memory"] = accelerator.device.type == "cuda"
        size, rank = training.batch_size // ranks, accelerator.process_index
        loader = loading(size, rank=rank, world_size=ranks, **options)
        record = Record(
            preset=_preset_name(model, training, sources),
            training=training,
            data=data,
            total_steps=training.length(len(loader)),
        )

        def first_batches() -> Iterator[Tensors]:
            yield from loading(size, rank=0, world_size=1)

        if state := earlier_state(root, model, record):
            model.load_state_dict(state["model"])
            record = msgspec.convert(state["record"], Record)
        else:
            model.initialise(first_batches())
        model.record = record
        accelerator.wait_for_everyone()
        if not record.is_finished:
            held_out = [own for own, split in zip(sources, splits, strict=True) if split == "train"]
            most = training.validation_rows * bool(held_out)
            validation = validation_loaders(model, held_out or sources, size, most, **options)
            progress = Progress(machine.progress and accelerator.is_main_process)
            progress.say(_plan(model, record, accelerator))
            Loop(root, model, record, loader, validation, accelerator, machine, progress).run(state)
        elif accelerator.is_main_process:
            model.save_pretrained(root)
    return model.eval()


@contextmanager
def _accelerator(training: Training, machine: Machine) -> Iterator[Accelerator]:
    is_cpu = device_of(machine) == "cpu"
    if is_cpu and training.precision == "fp16":
        raise HgnError("fp16 needs a GPU. Set precision to fp32 or bf16.")
    precision = "no" if training.precision == "fp32" else training.precision
    try:
        # cuDNN's quickest algorithms add in any order, which makes runs differ.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True), one_blas_thread():
            yield Accelerator(cpu=is_cpu, mixed_precision=precision)
    finally:
        # Accelerate keeps the first run's device and precision for the whole process.
        AcceleratorState._reset_state(reset_partial_state=True)


def _preset_name(model: Estimator[Any], training: Training, sources: Sequence[Source]) -> str:
    for name, (config, own) in model.presets.items():
        is_same = msgspec.structs.replace(own, seed=training.seed) == training
        if is_same and model.suited(config, [each.info for each in sources]) == model.config:
            return name
    return "custom"


def _plan(model: Estimator[Any], record: Record, accelerator: Accelerator) -> str:
    weights = sum(each.numel() for each in model.parameters())
    lines = [
        f"{model.name}, {record.preset} settings, {weights:,} parameters, on "
        f"{accelerator.num_processes} x {accelerator.device.type}."
    ]
    for each in record.data:
        lacking = f" {each.left_out:,} more lack the model's input." * bool(each.left_out)
        lines.append(f"{each.title}, {each.protocol} {each.split}: {each.rows:,} rows.{lacking}")
    return "\n".join(lines + [f"Resuming after step {record.steps:,}."] * bool(record.steps))
