"""One file of a model, from a folder or the Hub."""

import os
import re
from pathlib import Path

lazy from huggingface_hub import hf_hub_download
lazy from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from hograspnet_io.errors import HgnError
from hograspnet_io.locations import Location, local_path

HUB_PREFIX = "hf://"


def fetched(place: Location, name: str, revision: str | None = None) -> Path:
    """Only `hf://ORG/NAME` goes to the Hub, so a mistyped folder is never a stranger's model."""
    if not (typed := os.fspath(place)).startswith(HUB_PREFIX):
        if not (path := Path(local_path(place), name)).is_file():
            hint = f" For the Hub, write {HUB_PREFIX}{typed}." * bool(
                re.fullmatch(r"[\w.-]+/[\w.-]+", typed)
            )
            raise HgnError(f"{typed} has no {name}. Give the folder of a model.{hint}")
        return path
    try:
        return Path(hf_hub_download(typed.removeprefix(HUB_PREFIX), name, revision=revision))
    except (OSError, EntryNotFoundError, HFValidationError) as error:
        raise HgnError(
            f"{typed}: cannot get {name} ({str(error).splitlines()[0]}). Check the name and "
            "`hf auth login`. With no network, run `hf download` beforehand, or give a folder."
        ) from None
