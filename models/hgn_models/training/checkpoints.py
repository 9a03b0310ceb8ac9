"""A run's folder: whether it may be used, and the state from which a run goes on."""

import pickle
from pathlib import Path
from typing import Any

import msgspec
import torch

from hgn_models.estimator import Estimator
from hgn_models.record import Record
from hgn_models.saving import CONFIG, Saved
from hgn_models.settings import flat
from hograspnet_io.errors import HgnError
from hograspnet_io.store.new_file import TEMPORARY_SUFFIX, NewFile

CHECKPOINT, LOGS = "checkpoint.pt", "logs"


def earlier_state(root: Path, model: Estimator[Any], record: Record) -> dict[str, Any] | None:
    """Return the checkpoint of this very run, or None if the folder is free."""
    if not (root / CHECKPOINT).exists():
        found = [each.name for each in root.glob("[!.]*") if each.suffix != TEMPORARY_SUFFIX]
        if set(found) - {LOGS}:
            what = f"a model with no {CHECKPOINT}" if CONFIG in found else "other files"
            raise HgnError(f"{root} holds {what}. Train into a new folder.")
        return None
    try:
        state: dict[str, Any] = torch.load(root / CHECKPOINT, "cpu", weights_only=True)
        then, now = dict(state["identity"]), _identity(model, record)
    except OSError, RuntimeError, EOFError, KeyError, TypeError, pickle.UnpicklingError:
        raise HgnError(
            f"{root / CHECKPOINT} is damaged. Restore it, or train into a new folder."
        ) from None
    if (root / CONFIG).exists():
        Saved(root)
    if name := next((name for name in now if then.get(name) != now[name]), None):
        raise HgnError(
            f"{root} is a run whose {name} is {then.get(name)}, not {now[name]}. Repeat its "
            "command to resume it, or train into a new folder."
        )
    return state


def save_state(root: Path, model: Estimator[Any], record: Record, **states: Any) -> None:
    """The checkpoint alone is enough to resume, so it is written first."""
    state = {
        "identity": _identity(model, record),
        "record": msgspec.to_builtins(record),
        "model": model.state_dict(),
    }
    with NewFile(root, CHECKPOINT) as file:
        torch.save(state | states, file)  # type: ignore[arg-type]
        file.finish()
    model.save_pretrained(root)


def _identity(model: Estimator[Any], record: Record) -> dict[str, Any]:
    data = [f"{d.protocol} {d.split}, {d.rows:,} rows ({d.keys_sha256[:8]})" for d in record.data]
    return {"model": model.name, **flat(model.config, record.training), "data": "; ".join(data)}
