"""What decides a run's result, and what only decides where it runs."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from hograspnet_io.errors import HgnError

Count = Annotated[int, Meta(ge=1, le=1 << 40)]
Size = Annotated[int, Meta(ge=1, le=8192)]
Weight = Annotated[float, Meta(ge=0, le=1e9)]

_MODEL = "model."


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Training(Settings, frozen=True, kw_only=True):
    """Adam, under a schedule.

    Attributes:
        batch_size: of all processes together.
        steps: the run's length, in place of `epochs`.
        schedule: `steps` multiplies the rate by `decay` every `decay_epochs`. `cosine` warms up
            for a twentieth of the run and ends at 0.
        split: `trainval` is the official training set, which may leave nothing to validate on.
        validation_rows: about the most that are read after each epoch.
    """

    epochs: Count
    batch_size: Count
    learning_rate: Weight
    steps: Count | None = None
    schedule: Literal["steps", "cosine"] = "cosine"
    decay: Weight = 1
    decay_epochs: Count = 1
    weight_decay: Weight = 0
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    split: Literal["train", "trainval"] = "train"
    validation_rows: Annotated[int, Meta(ge=0)] = 2000
    seed: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0

    def length(self, epoch_steps: int) -> int:
        return self.steps or self.epochs * epoch_steps

    def rate(self, step: int, epoch_steps: int) -> float:
        if self.schedule == "steps":
            return self.learning_rate * self.decay ** (step // epoch_steps // self.decay_epochs)
        done = (step + 0.5) / self.length(epoch_steps)
        return self.learning_rate * min(20 * done, 1) * (1 + math.cos(math.pi * done)) / 2


class Machine(Settings, frozen=True, kw_only=True):
    """
    Attributes:
        device: by default, CUDA if there is any.
        workers: that load for each process. By default none on a CPU, and up to 8 for a GPU.
        cache: train from the crop cache.
        chunked: let Dask read runs of rows ahead. By default, for stores behind a URL.
    """

    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: int | None = None
    cache: bool = False
    chunked: bool | None = None
    checkpoint_minutes: float = 10
    progress: bool = False


def changed[Config: Settings](
    config: Config, training: Training, changes: Iterable[str]
) -> tuple[Config, Training]:
    """Apply each `NAME=VALUE` or `model.NAME=VALUE`. A list is written as `1,2,3`."""
    values = flat(config, training)
    for change in changes:
        name, is_given, typed = (piece.strip() for piece in change.partition("="))
        if not is_given or (name := name.lower().replace("-", "_")) not in values:
            raise HgnError(f"--set takes NAME=VALUE, not {change!r}. Names: {', '.join(values)}.")
        values[name] = typed
        with suppress(ValueError):
            is_list = isinstance(flat(config, training)[name], tuple)
            values[name] = json.loads(f"[{typed.strip('[]()')}]" if is_list else typed.lower())
    own = {n.removeprefix(_MODEL): values.pop(n) for n in list(values) if n.startswith(_MODEL)}
    return checked(own, type(config)), checked(values, Training)


def checked[Kind: Settings](values: Any, kind: type[Kind]) -> Kind:
    try:
        return msgspec.convert(msgspec.to_builtins(values), kind)
    except msgspec.ValidationError as error:
        raise HgnError(f"A setting is wrong: {str(error).replace('`$.', '`')}.") from None


def flat(config: Settings, training: Training) -> dict[str, Any]:
    own = {_MODEL + name: value for name, value in msgspec.structs.asdict(config).items()}
    return msgspec.structs.asdict(training) | own
