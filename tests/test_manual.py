"""The pages whose examples need only the store that reading.md makes."""

import shutil
from pathlib import Path

import pytest

from hgn_converters import convert
from hgn_converters.synth import synthesise
from support.manual import run_examples

PAGES = [
    "deriving",
    "format",
    "hands",
    "reading",
    "report",
    "splits",
    "torch",
    "training",
    "viewing",
    "xarray",
]


@pytest.fixture(scope="module")
def default_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    synthesise(folder / "capture")
    convert(folder / "capture", folder / "store", workers=1)
    return folder / "store"


def is_skipped(arguments):
    opens_a_window = arguments[0] == "view" and "-o" not in arguments
    return arguments[0] in ("synth", "convert") or opens_a_window


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, default_store, tmp_path, monkeypatch):
    shutil.copytree(default_store, tmp_path / "store")
    monkeypatch.chdir(tmp_path)
    assert run_examples(f"{page}.md", is_skipped)
    if page == "viewing":
        assert {path.suffix for path in Path().iterdir()} >= {".png", ".webp", ".glb", ".rrd"}
