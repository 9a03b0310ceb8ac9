"""MATLAB and CDF files, through the libraries that know them."""

import io
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import cdflib
lazy from scipy.io import loadmat

from hograspnet_io.errors import DamagedMemberError
from hograspnet_io.store.labels import Array


def read_mat(data: bytes, *names: str) -> dict[str, Any]:
    """Return the named variables, or all of them."""
    with _as_damage("MATLAB 5"):
        return dict(loadmat(io.BytesIO(data), variable_names=names or None))


def read_cdf(data: bytes, name: str) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file.cdf")).write_bytes(data)
        with _as_damage("CDF"):
            values: Array = cdflib.CDF(path).varget(name)
    return values


@contextmanager
def _as_damage(kind: str) -> Iterator[None]:
    """These readers let through whatever a damaged file makes them raise."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise DamagedMemberError(f"not a sound {kind} file ({error})") from None
