"""One download, held every way that is compared. Each copy is built once and then kept."""

import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import hograspnet_io as hgn
from hograspnet_io.loading.crop_cache import cached_files
from inputs import CROPS_AND_MASKS, FULL_FRAMES, download
from loading.decoders import blosc_frame, fastest_for_png
from loading.peers import CONTAINERS, Container, LooseFiles, Peer
from loading.records import LABEL_NAMES, Record

HGN = str(Path(sys.executable).with_name("hgn"))
# Saves disk, and can only help the peers.
_MOST_CACHED_ROWS_FOR_PEERS = 3000


def built_once(folder: Path, build: Callable[[Path], object]) -> Path:
    done = folder.with_name(f"{folder.name}.done")
    if not (done.exists() and folder.exists()):
        done.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        print(f"Building {folder}", file=sys.stderr, flush=True)
        build(folder)
        done.touch()
    return folder


def command(*arguments: object) -> None:
    subprocess.run([HGN, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@dataclass(frozen=True)
class Corpus:
    """Every copy has the store's order of rows. `rows` are taken from each subject."""

    folder: Path
    zips: Path
    rows: int
    image_kinds: tuple[str, ...] = ()

    def unpacked(self) -> Path:
        return built_once(self.folder / "loose", self._unpack)

    def store(self) -> Path:
        source = self.unpacked()
        return built_once(self.folder / "store", partial(command, "convert", source, "-q", "-o"))

    def loose_files(self) -> LooseFiles:
        keys = hgn.open(self.store()).frames["key"].to_pylist()
        return LooseFiles(self.unpacked(), np.array(keys, "S"), self.image_kinds)

    def peers(self) -> list[Peer]:
        loose = self.loose_files()
        decoder = fastest_for_png(next(loose.records()).depth)
        containers = [kind(self.folder / kind.name.lower(), decoder) for kind in CONTAINERS]
        return [*(_filled(each, loose.records) for each in containers), loose]

    def peers_on_the_crop_cache(self) -> list[Peer]:
        command("derive", self.store(), "crops", "-q")
        containers = [
            kind(self.folder / f"{kind.name.lower()}-cached", blosc_frame) for kind in CONTAINERS
        ]
        return [_filled(each, self.cached_records) for each in containers]

    @property
    def cached_rows_in_peers(self) -> int:
        return min(self.rows, _MOST_CACHED_ROWS_FOR_PEERS)

    def cached_records(self) -> Iterator[Record]:
        ds = hgn.open(self.store())
        labelled = ds.stream("full").select(*LABEL_NAMES)
        for key, files, _, cache_from_frame in islice(cached_files(ds), self.cached_rows_in_peers):
            labels = {name: np.asarray(value) for name, value in labelled[key].items()}
            linear, shift = cache_from_frame[:2, :2], cache_from_frame[:2, 2]
            labels["intrinsics"] = cache_from_frame @ labels["intrinsics"]
            labels["joints_2d"] = labels["joints_2d"] @ linear.T + shift
            labels["grasp_id"] = labels["grasp_id"].astype(np.int32)
            yield Record(bytes(files["rgb"]), bytes(files["depth"]), labels)

    def _unpack(self, folder: Path) -> None:
        for path in self.zips.glob("*.zip"):
            with zipfile.ZipFile(path) as archive:
                for kind in ("annotation", *self.image_kinds):
                    names = [name for name in archive.namelist() if f"/{kind}/" in name]
                    archive.extractall(folder, names[: self.rows])


def _filled(container: Container, records: Callable[[], Iterator[Record]]) -> Container:
    built_once(container.folder, lambda _: container.write(records()))
    return container


def crops(scratch: Path, rows: int) -> Corpus:
    zips = download(scratch / f"crops-{rows}", rows, CROPS_AND_MASKS)
    return Corpus(scratch / f"load-crops-{rows}", zips, rows, ("rgb_crop", "depth_crop"))


def full_frames(scratch: Path, rows: int) -> Corpus:
    # Five copies of the whole download would take 10 GB.
    downloaded, kept = 1500, min(max(rows // 50, 60), 1500)
    zips = download(scratch / f"full-{downloaded}", downloaded, FULL_FRAMES)
    return Corpus(scratch / f"load-full-{kept}", zips, kept, ("rgb", "depth"))


def ten_subjects(scratch: Path, rows: int) -> Corpus:
    zips = download(scratch / f"labels-{rows}x10", rows, (), 10)
    return Corpus(scratch / f"load-labels-{rows}x10", zips, rows)
