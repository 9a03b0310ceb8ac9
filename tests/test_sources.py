"""The same data gives the same store, however it is packed and wherever it lies."""

import asyncio
import io
import random
import shutil
import subprocess
import threading
import zipfile

import fsspec
import pytest
from aiohttp import web

from hgn_converters import convert
from hgn_converters.archives.source import Source
from support.archives import (
    CROPS,
    LABELS,
    MASKS,
    files_of,
    write_folder,
    write_tar,
    write_zip,
    zip_of,
)
from support.command import hgn
from support.stores import content, snapshot


@pytest.fixture(scope="module")
def zips(capture):
    return [
        zip_of(capture, subject, kind) for subject in (1, 74) for kind in (LABELS, MASKS, CROPS)
    ]


@pytest.fixture(scope="module")
def files(zips):
    """Two subjects' files, mixed together."""
    items = list(files_of(*zips).items())
    random.Random(0).shuffle(items)
    return dict(items)


@pytest.fixture(scope="module")
def expected(zips, tmp_path_factory):
    store = tmp_path_factory.mktemp("from_zips")
    convert(zips, store, workers=1)
    return content(store)


def converted(sources, tmp_path):
    convert(sources, tmp_path / "store", workers=1)
    return content(tmp_path / "store")


def renamed(files, rename):
    return {rename(name): data for name, data in files.items()}


def with_litter(files):
    forks = {f"__MACOSX/{name}": b"\0\5\x16\7" for name in files}
    hidden = {"{}/._{}".format(*name.rsplit("/", 1)): b"\0\5\x16\7" for name in files}
    return files | forks | hidden | {".DS_Store": b"\0", "notes.txt": b"mine"}


PACKINGS = {
    "folder": lambda files, at: write_folder(at / "unpacked", files),
    "tar": lambda files, at: write_tar(at / "all.tar", files),
    "tar.gz": lambda files, at: write_tar(at / "all.tar.gz", files),
    "stored zip": lambda files, at: write_zip(at / "all.zip", files, zipfile.ZIP_STORED),
    "wrapper": lambda files, at: write_zip(at / "a.zip", renamed(files, "My data/v1/{}".format)),
    "dot": lambda files, at: write_tar(at / "a.tgz", renamed(files, "./{}".format)),
    "capitals": lambda files, at: write_zip(at / "A.ZIP", renamed(files, str.upper)),
    "backslashes": lambda files, at: write_zip(
        at / "a.zip", renamed(files, lambda n: n.replace("/", "\\"))
    ),
    "litter": lambda files, at: write_zip(at / "a.zip", with_litter(files)),
    "misnamed": lambda files, at: write_tar(at / "a.tar", files).rename(at / "a.tar.gz"),
    "no suffix": lambda files, at: write_zip(at / "download?dl=1", files),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_packing_does_not_matter(packing, files, expected, tmp_path):
    assert converted(PACKINGS[packing](files, tmp_path), tmp_path) == expected


@pytest.mark.skipif(not shutil.which("tar"), reason="needs the tar command")
def test_archive_made_by_the_tar_command(files, expected, tmp_path):
    write_folder(tmp_path / ("long" * 30), files)
    subprocess.run(["tar", "czf", "all.tar.gz", "long" * 30], cwd=tmp_path, check=True)
    assert converted(tmp_path / "all.tar.gz", tmp_path) == expected


def test_zips_beside_their_unpacked_copy_and_the_store(zips, files, expected, tmp_path):
    write_folder(tmp_path / "data", files)
    for path in zips:
        shutil.copy(path, tmp_path)
    (tmp_path / "data" / "loop").symlink_to(tmp_path)
    report = convert(tmp_path, tmp_path / "store", workers=1)
    assert content(tmp_path / "store") == expected
    assert report.passed_over == {"that another source also holds": len(files)}


def test_folder_below_the_sequence(files, tmp_path):
    name = next(name for name in files if name.endswith(".json"))
    folder = write_folder(tmp_path / "data", files) / name.rpartition("/")[0]
    assert len(converted(folder, tmp_path)["frames"]) == len(list(folder.iterdir()))


def test_sources_are_not_modified(capture, tmp_path):
    before = snapshot(capture)
    convert(capture, tmp_path / "store", workers=1, fields=["joints_3d"])
    assert snapshot(capture) == before


def test_tar_gz_is_read_forwards_once(files, expected, tmp_path, monkeypatch):
    path = write_tar(tmp_path / "all.tar.gz", files)
    passes = []

    class Stream(io.FileIO):
        def seek(self, *where):
            raise AssertionError("sought in a stream")

    def open_as_stream(source, *size):
        if source.container != "tar.gz":
            return open(source.path, "rb")
        passes.append(source)
        return Stream(source.path)

    monkeypatch.setattr(Source, "open", open_as_stream)
    convert(path, tmp_path / "store", format="hograspnet", workers=1)
    convert(path, tmp_path / "store", format="hograspnet", workers=1)
    assert len(passes) == 1
    assert content(tmp_path / "store") == expected
    assert not list((tmp_path / "store").rglob("*.spool"))


@pytest.fixture(scope="module")
def served(zips, files, tmp_path_factory):
    """A web server on loopback, and its folder."""
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(
        zips[0].parent, folder / "zips", ignore=lambda _, names: set(names) - {z.name for z in zips}
    )
    write_tar(folder / "all.tar.gz", files)
    write_tar(folder / "all.tar", files)
    app = web.Application()
    app.router.add_static("/", folder, show_index=True)
    runner, loop = web.AppRunner(app), asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", folder
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


@pytest.mark.parametrize("name", ["zips", "all.tar.gz", "all.tar"])
def test_source_by_url(name, served, expected, tmp_path):
    assert converted(f"{served[0]}/{name}", tmp_path) == expected


def test_unpacked_folder_by_url(files, expected, tmp_path):
    fsspec.filesystem("memory").pipe(renamed(files, "/unpacked/{}".format))
    assert converted("memory://unpacked", tmp_path) == expected


def test_urls_reach_worker_processes_and_tokens_are_not_kept(zips, served, expected, tmp_path):
    urls = [f"{served[0]}/zips/{path.name}?token=secret" for path in zips]
    result = hgn("convert", *urls, "-o", tmp_path / "store", "--workers", 2)
    assert content(tmp_path / "store") == expected
    assert "secret" not in result.out + result.err + (tmp_path / "store/manifest.json").read_text()


def test_store_by_url(zips, served, expected):
    convert(zips, served[1] / "store", workers=1)
    assert content(f"{served[0]}/store") == expected
    assert hgn("verify", f"{served[0]}/store", "--workers", 1).code == 0


def test_missing_url(served, tmp_path):
    result = hgn("convert", f"{served[0]}/absent.zip", "-o", tmp_path / "store")
    assert result.code == 1
    assert "absent.zip: no such file" in result.err
