"""Archives in several files."""

import shutil
import subprocess

import numpy as np
import pytest

from hgn_converters import convert
from hgn_converters.archives.listing import list_files
from hgn_converters.archives.reading import read_entries
from hgn_converters.archives.source import Source
from support.archives import CROPS, LABELS, files_of, write_folder, write_tar, zip_of
from support.command import hgn
from support.stores import opened

needs_zip = pytest.mark.skipif(not shutil.which("zip"), reason="Info-ZIP is not installed")


def spanned(folder, files, *options):
    write_folder(folder / "files", files)
    (folder / "in").mkdir()
    command = ["zip", "-qr", "-s", "64k", *options, folder / "in" / "all.zip", "."]
    subprocess.run(command, cwd=folder / "files", check=True)
    return folder / "in"


@pytest.fixture(scope="module")
def files(capture):
    return files_of(zip_of(capture, 1, LABELS), zip_of(capture, 1, CROPS))


@needs_zip
@pytest.mark.parametrize("options", [(), ("-fz",)])
def test_every_member_of_a_spanned_zip_is_read(options, tmp_path):
    rng = np.random.default_rng(0)
    files = {f"a/{n}{'x' * 80}": rng.bytes(rng.integers(40_000) * (n < 40)) for n in range(900)}
    source = Source.at(spanned(tmp_path, files, *options) / "all.z02")
    entries = [entry for _, entry, _ in list_files(source)]
    assert len(source.pieces) > 10
    assert dict(zip((e.path for e in entries), read_entries(source, entries), strict=True)) == files


@needs_zip
def test_a_missing_piece_is_named(files, tmp_path):
    folder = spanned(tmp_path, files)
    convert(sorted(folder.iterdir()), tmp_path / "store", workers=1)
    assert hgn("verify", tmp_path / "store", "--source", tmp_path / "files").code == 0
    (folder / "all.z02").unlink()
    assert "needs its pieces .z01 to" in hgn("convert", folder, "-o", tmp_path / "other").err


def test_a_tar_that_was_cut_into_pieces(files, tmp_path):
    data = write_tar(tmp_path / "whole.tar.gz", files).read_bytes()
    third = len(data) // 3 + 1
    pieces = {f"x.tar.gz.parta{end}": data[n * third :][:third] for n, end in enumerate("abc")}
    convert(write_folder(tmp_path / "in", pieces), tmp_path / "store", workers=1)
    assert len(opened(tmp_path / "store")) == sum(name.endswith(".json") for name in files)
    (tmp_path / "in" / "x.tar.gz.partab").unlink()
    result = hgn("convert", tmp_path / "in", "-o", tmp_path / "other", "--workers", 1)
    assert "not a whole tar archive" in result.err
