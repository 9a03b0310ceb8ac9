"""The estimators by name. Another package adds one to the entry points `hgn.estimators`."""

from typing import Any

from hgn_models.estimator import Estimator
from hgn_models.saving import Saved
from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location
from hograspnet_io.plugins import load_plugins


def estimator_named(name: str) -> type[Estimator[Any]]:
    installed: dict[str, type[Estimator[Any]]] = load_plugins("estimators")
    if (plain := name.lower().replace("-", "")) not in installed:
        raise HgnError(f"No model is named {name!r}. Use one of: {', '.join(sorted(installed))}.")
    return installed[plain]


def from_pretrained(place: Location, *, revision: str | None = None) -> Estimator[Any]:
    """Load any estimator from a run's folder, or from `hf://ORG/NAME`."""
    kind = estimator_named(Saved(place, revision).config.estimator)
    return kind.from_pretrained(place, revision=revision)
