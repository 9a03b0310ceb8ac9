"""Opening what the user names: predictions in any form, and a split of a store."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import hograspnet_io as hgn
from hgn_models.scoring.blocks import Block, Predictions, checked
from hgn_models.scoring.formats.keyed_csv import read_csv
from hgn_models.scoring.formats.npz import read_npz
from hgn_models.scoring.slips import refuse_slips
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import CorruptStoreError, HgnError

Location = str | os.PathLike[str]
Source = Location | Mapping[str, Any] | Iterable[Mapping[str, Any]]


class Chosen(NamedTuple):
    view: Dataset
    protocol: str | None
    split: str | None


def require_choice(what: str, typed: str, known: Iterable[str]) -> str:
    if typed.lower() not in known:
        raise HgnError(f"No {what} is named {typed!r}. Use one of: {', '.join(known)}.")
    return typed.lower()


def chosen_rows(
    store: Location | Dataset, benchmark: str | None, protocol: str | None, split: str | None
) -> Chosen:
    """With no benchmark, protocol or split, this is every row."""
    view = store if isinstance(store, Dataset) else hgn.open(os.fspath(store))
    manifest, name = view.store.manifest, view.store.files.name
    if benchmark:
        if manifest.converter != benchmark:
            raise HgnError(f"{name}: this is {view.info.title}. Give a store of {benchmark}.")
        protocol = protocol or ("s0" if benchmark == "dexycb" else "official")
    if split and not protocol:
        if len(manifest.splits) != 1:
            known = ", ".join(manifest.splits) or "none"
            raise HgnError(f"--split needs --protocol. The store has: {known}.")
        (protocol,) = manifest.splits
    if protocol:
        split = (split or "test").lower()
        if not len(view := view.split(protocol, split)):
            raise HgnError(f"{name}: {protocol} {split} has no rows. `hgn split` counts them.")
    return Chosen(view, protocol, split)


def keyed(source: Source) -> Predictions:
    """Open an .npz, a CSV, a block or several blocks."""
    if not isinstance(source, str | os.PathLike):
        blocks: Any = [source] if isinstance(source, Mapping) else source
        return Predictions("The predictions", blocks)
    path = Path(source)
    if path.suffix.lower() in (".npz", ".zip"):
        return read_npz(path)
    if path.suffix.lower() in (".npy", ".pkl", ".pt", ".pth", ".json", ".xlsx", ".parquet"):
        raise HgnError(
            f"{path}: give an .npz or a CSV that has `key`, or name the file's format with "
            "--benchmark."
        )
    return read_csv(path)


def vetted(predictions: Predictions, root_relative: bool) -> Predictions:
    """Check each block's shapes and units as it is read."""
    root_relative = root_relative or predictions.root_relative

    def blocks() -> Iterator[Block]:
        for given in predictions.blocks:
            with blaming(predictions.name):
                block = checked(given)
                refuse_slips(block, root_relative)
            yield block

    return predictions._replace(blocks=blocks(), root_relative=root_relative)


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except CorruptStoreError:
        raise
    except HgnError as error:
        raise HgnError(f"{name}: {error}") from None
