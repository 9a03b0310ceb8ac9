"""The steps of a run. Each depends on the seed, its number and the state before it alone."""

import itertools
import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
lazy from torch.utils.tensorboard import SummaryWriter

from hgn_models.estimator import Estimator
from hgn_models.record import Record
from hgn_models.settings import Machine
from hgn_models.training.checkpoints import LOGS, save_state
from hgn_models.training.means import Means, total_loss
from hgn_models.training.read_ahead import read_ahead
from hgn_models.training.stopping import stop_requests
from hograspnet_io.errors import HgnError
from hograspnet_io.loading.draws import joined_seed
from hograspnet_io.progress import Progress
from hograspnet_io.torch import Loader
from hograspnet_io.torch.tensors import Tensors

_LOG_STEPS = 20


@dataclass
class Loop:
    root: Path
    model: Estimator[Any]
    record: Record
    loader: Any
    validation: Sequence[Any]
    accelerator: Accelerator
    machine: Machine
    progress: Progress

    def run(self, state: dict[str, Any] | None) -> None:
        record, accelerator = self.record, self.accelerator
        self.model.to(accelerator.device).train()
        learned = [each for each in self.model.parameters() if each.requires_grad]
        adam = torch.optim.Adam(learned, weight_decay=record.training.weight_decay, fused=True)
        self._wrapped, self._optimizer = accelerator.prepare(self.model, adam)
        if state:
            self._restore(state)
        self._means, self._writer = Means(), None
        if accelerator.is_main_process:
            self._writer = SummaryWriter(self.root / LOGS, purge_step=record.steps + 1)
        try:
            self._steps()
        finally:
            if self._writer:
                self._writer.close()
            accelerator.unwrap_model(self._wrapped, keep_fp32_wrapper=False)
        accelerator.wait_for_everyone()

    def _steps(self) -> None:
        record, saved_at = self.record, time.monotonic()
        with (
            stop_requests() as requests,
            self.progress.stage("Training", record.total_steps, "steps") as stage,
            closing(self._batches()) as batches,
        ):
            stage.advance(record.steps, needed_work=False)
            for batch in batches:
                self._step(batch)
                stage.advance(1)
                is_due = time.monotonic() - saved_at > 60 * self.machine.checkpoint_minutes
                stops, saves = self._on_any_rank(bool(requests), is_due)
                saves |= stops or record.is_finished
                ends_epoch = record.is_finished or not record.steps % len(self.loader)
                if saves or ends_epoch or not record.steps % _LOG_STEPS:
                    self._log_training()
                if ends_epoch and self._writer and not stops:
                    self._validate()
                if saves and self._writer:
                    self._save()
                    saved_at = time.monotonic()
                if stops or record.is_finished:
                    return

    def _batches(self) -> Generator[Tensors]:
        first, done = divmod(self.record.steps, len(self.loader))
        for epoch in itertools.count(first):
            self.loader.set_epoch(epoch)
            # A stream has no place to return to, so it is read up to there.
            skipped = done if epoch == first and not isinstance(self.loader, Loader) else 0
            yield from itertools.islice(read_ahead(self.loader), skipped, None)

    def _step(self, batch: Tensors) -> None:
        record, rank = self.record, self.accelerator.process_index
        torch.manual_seed(joined_seed(record.training.seed, record.steps, rank))
        for group in self._optimizer.param_groups:
            group["lr"] = record.training.rate(record.steps, len(self.loader))
        terms = self._wrapped(self.model.moved(batch))
        self.accelerator.backward(total_loss(terms))
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._means.add(terms)
        record.steps += 1
        record.samples += record.training.batch_size

    def _on_any_rank(self, *flags: bool) -> list[bool]:
        if self.accelerator.num_processes == 1:
            return list(flags)
        own = torch.tensor(flags, dtype=torch.int32, device=self.accelerator.device)
        return list(map(bool, self.accelerator.reduce(own).tolist()))

    def _log_training(self) -> None:
        record = self.record
        means, masked = self._means.take(self.accelerator.reduce)
        if broken := [name for name, value in means.items() if not math.isfinite(value)]:
            raise HgnError(
                f"By step {record.steps:,}, {broken[0]} is no longer finite. The last checkpoint "
                "is kept. Train into a new folder with a lower learning_rate."
            )
        record.masked = {name: record.masked.get(name, 0) + rows for name, rows in masked.items()}
        self._write("train", means | {"learning_rate": self._optimizer.param_groups[0]["lr"]})

    def _validate(self) -> None:
        means, record = Means(), self.record
        self.model.eval()
        with torch.no_grad():
            for batch in itertools.chain(*self.validation):
                means.add(self.model(self.model.moved(batch)))
        self.model.train()
        record.validation = {n: v for n, v in means.take()[0].items() if math.isfinite(v)}
        self._write("val", record.validation)
        if shown := [
            f"{n} {v:.3g}" for n, v in record.validation.items() if n not in record.masked
        ]:
            epoch = record.steps / len(self.loader)
            self.progress.say(f"Epoch {epoch:.3g}, on val: {', '.join(shown)}")

    def _write(self, group: str, values: dict[str, float]) -> None:
        for name, value in values.items() if self._writer else ():
            self._writer.add_scalar(f"{group}/{name}", value, self.record.steps)  # type: ignore[union-attr]
        if self._writer and group == "val":
            self._writer.flush()

    def _save(self) -> None:
        scaler, place = self.accelerator.scaler, None
        if isinstance(self.loader, Loader):
            # The loader itself is a batch ahead.
            epoch, done = divmod(self.record.steps, len(self.loader))
            place = self.loader.state_dict() | {"epoch": epoch, "batches": done}
        save_state(
            self.root,
            self.model,
            self.record,
            optimizer=self._optimizer.state_dict(),
            scaler=scaler and scaler.state_dict(),
            loader=place,
        )

    def _restore(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"] and self.accelerator.scaler:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        if state["loader"] and isinstance(self.loader, Loader):
            self.loader.load_state_dict(state["loader"])
