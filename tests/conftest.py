import multiprocessing
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from hgn_converters import convert
from hgn_converters.synth import synthesise
from hograspnet_io.hub import export
from support.hub import LoopbackHub

# Tests run side by side, and torch's threads spin while they wait for a core.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# A user's script imports it for the fork server. Here each worker would, which takes seconds.
multiprocessing.set_forkserver_preload(["torch"])


@pytest.fixture(scope="session")
def samples():
    """The folder of real files, which cannot be part of the repository."""
    folder = Path(os.environ.get("HGN_SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip(f"no real samples at {folder}; set HGN_SAMPLES")
    return folder


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """A synthetic download of subjects 1, 74 and 10, of every kind. Do not change it."""
    folder = tmp_path_factory.mktemp("capture")
    synthesise(folder, sequences=3, max_frames=2)
    return folder


@pytest.fixture(scope="session")
def store(capture, tmp_path_factory):
    """All of `capture`, converted. Do not change it."""
    folder = tmp_path_factory.mktemp("store")
    convert(capture, folder, workers=1)
    return folder


@pytest.fixture(scope="session")
def exported(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    export(store, folder, workers=1)
    return folder


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A loopback Hub that this process's clients use, and retry with no long pauses."""
    import datasets  # noqa: F401 (so that it is pointed at the hub too)

    monkeypatch.setattr("hograspnet_io.remote.faults.FIRST_PAUSE", 0.001)
    with LoopbackHub(tmp_path_factory.mktemp("hub")) as running, running.as_default():
        yield running


@pytest.fixture
def own_store(store, tmp_path):
    """A copy of `store` that a test may change."""
    return Path(shutil.copytree(store, tmp_path / "own_store"))


@pytest.fixture(scope="session", autouse=True)
def _no_registered_models(tmp_path_factory):
    """The developer's own MANO must neither help a test nor be replaced by one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HGN_MODELS", str(tmp_path_factory.mktemp("no_models")))
        yield


@pytest.fixture
def models(tmp_path, monkeypatch):
    """An empty folder of registered models."""
    monkeypatch.setenv("HGN_MODELS", str(tmp_path / "registered"))
    return tmp_path / "registered"
