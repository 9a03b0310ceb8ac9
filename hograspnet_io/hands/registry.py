"""The user's own MANO and SMPL files, registered once and kept as plain arrays."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from hograspnet_io.errors import DamagedMemberError, HgnError
from hograspnet_io.hands.files import MOST_BYTES, read_arrays
from hograspnet_io.hands.model import Array
from hograspnet_io.locations import Location, local_path
from hograspnet_io.store.new_file import write_file

# What each is called in its makers' downloads, in any letter case.
_FILE_NAMES = {
    "mano-right": r"mano_right",
    "mano-left": r"mano_left",
    "smpl-neutral": r"smpl_neutral|basicmodel_neutral_lbs.*",
    "smpl-female": r"smpl_female|basicmodel_f_lbs.*",
    "smpl-male": r"smpl_male|basicmodel_m_lbs.*",
}
NAMES = tuple(_FILE_NAMES)
DOWNLOADS = {
    "mano": "Sign up at https://mano.is.tue.mpg.de, download mano_v1_2.zip (Models & Code)",
    "smpl": "Sign up at https://smpl.is.tue.mpg.de, download SMPL for Python",
}


class ModelMissingError(HgnError):
    """A hand or body model is not available, or is not the one that the data belongs to."""


def models_folder() -> Path:
    if chosen := os.environ.get("HGN_MODELS"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hgn/models"


def registered() -> list[str]:
    return [name for name in NAMES if (models_folder() / f"{name}.npz").is_file()]


def register(location: Location, name: str | None = None) -> dict[str, str]:
    """Register every model in a file, a zip or a folder, and return where each was found.

    Args:
        name: which model one file is, if its file name does not say.
    """
    if name not in (None, *NAMES):
        raise HgnError(f"No model is named {name!r}. Use one of: {', '.join(NAMES)}.")
    found: dict[str, tuple[str, dict[str, Array]]] = {}
    for own, place, data in _model_files(Path(local_path(location)), name):
        arrays = _arrays(own, place, data)
        other, first = found.setdefault(own, (place, arrays))
        if not all(np.array_equal(first[key], arrays[key]) for key in first):
            raise HgnError(f"{other} and {place} differ, and both are {own}. Give one of them.")
    if not found:
        raise HgnError(
            f"{location}: no file there has a model's name, such as MANO_RIGHT.pkl or "
            "SMPL_NEUTRAL.pkl. For a renamed file, say which it is with --as."
        )
    for own, (_, arrays) in found.items():
        packed = io.BytesIO()
        np.savez(packed, **arrays)  # type: ignore[arg-type]
        write_file(models_folder(), f"{own}.npz", packed.getbuffer())
    return {own: place for own, (place, _) in found.items()}


def arrays_of(name: str, path: Location | None = None) -> dict[str, Array]:
    """Read the model from `path`, or else the registered one."""
    file = Path(local_path(path)) if path else models_folder() / f"{name}.npz"
    if path and _name_of(file.name) not in (None, name):
        raise HgnError(f"{file}: by its name this is {_name_of(file.name)}, not {name}.")
    if not path and not file.is_file():
        raise ModelMissingError(
            f"The model {name} is not registered, and its licence forbids shipping it. "
            f"{DOWNLOADS[name.partition('-')[0]]}, and run `hgn models FILE.zip`."
        )
    return _arrays(name, str(file), _contents(file))


def _arrays(name: str, place: str, data: bytes) -> dict[str, Array]:
    wanted = name.partition("-")[0]
    try:
        kind, arrays = read_arrays(data)
        if kind != wanted:
            raise DamagedMemberError(f"it is {kind.upper()}, not {wanted.upper()}")
    except DamagedMemberError as error:
        raise HgnError(f"{place}: {error}. {DOWNLOADS[wanted]}, and register that.") from None
    return arrays


def _name_of(file_name: str) -> str | None:
    names = (
        n
        for n, stem in _FILE_NAMES.items()
        if re.fullmatch(f"({stem})[.](pkl|npz)", file_name, re.I)
    )
    return next(names, None)


def _model_files(path: Path, name: str | None) -> Iterator[tuple[str, str, bytes]]:
    """Yield each model's name, place and bytes."""
    is_zip = path.suffix.lower() == ".zip"
    if name and (is_zip or path.is_dir()):
        raise HgnError(f"{path}: --as names one .pkl or .npz file, and this may hold several.")
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if _name_of(file.name):
                yield from _model_files(file, None)
    elif is_zip:
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    if own := _name_of(PurePosixPath(member.filename.replace("\\", "/")).name):
                        _require_size(path, member.file_size)
                        yield own, f"{path}: {member.filename}", archive.read(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise HgnError(f"{path}: cannot unzip it ({error}). Download it again.") from None
    else:
        data = _contents(path)
        if own := name or _name_of(path.name):
            yield own, str(path), data


def _contents(file: Path) -> bytes:
    _require_size(file, file.stat().st_size)
    return file.read_bytes()


def _require_size(file: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise HgnError(f"{file}: a model file has at most {MOST_BYTES:,} bytes. Choose another.")
