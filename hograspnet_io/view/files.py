"""Writing a take in the format that a file's name asks for."""

import io
import os
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from hograspnet_io.errors import HgnError
from hograspnet_io.progress import Progress
from hograspnet_io.store.new_file import write_file
from hograspnet_io.view import animation, sheets
from hograspnet_io.view.take import Take
lazy from hograspnet_io.view.mesh_files import glb_file, obj_files
lazy from hograspnet_io.view.recording import recording

SUFFIXES = (".png", ".gif", ".webp", ".glb", ".obj", ".rrd")


def require_rerun() -> None:
    if find_spec("rerun") is None:
        raise HgnError(
            "The viewer and .rrd files need Rerun. Install this package's `view` extra, "
            "or write a picture with -o FILE.png."
        )


def check_request(path: Path, size: int | None) -> None:
    """Refuse what cannot be written, before any work is done."""
    if path.is_dir() or path.suffix.lower() not in SUFFIXES:
        cause = "it is a folder" if path.is_dir() else "no such format is known"
        raise HgnError(f"{path}: {cause}. Name a file that ends in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise HgnError(f"{path}: {path.parent} is not a folder that you can write in. Use another.")
    if size is not None:
        sheets.check_size(size)
    if path.suffix.lower() == ".rrd":
        require_rerun()


def save(
    take: Take,
    path: str | os.PathLike[str],
    *,
    size: int | None = None,
    progress: Progress | None = None,
) -> None:
    """Write a sheet, an animation, meshes or a recording. The file appears whole or not at all.

    Args:
        size: the side of each panel of a sheet or an animation, in pixels.
    """
    path, progress = Path(path), progress or Progress()
    check_request(path, size)
    if not isinstance(take, Take):
        raise HgnError("Give a take: view.save(view.Take(ds), path).")
    match path.suffix.lower()[1:]:
        case "png":
            files = {path.name: _png(take, size or sheets.TILE_PX)}
        case "gif" | "webp" as kind:
            files = {
                path.name: animation.animation(take, kind, size or animation.TILE_PX, progress)
            }
        case "glb" | "obj" as kind:
            files = {path.name: glb_file(take)} if kind == "glb" else obj_files(take, path.name)
        case _:
            files = {path.name: recording(take, progress)}
    for name, data in files.items():
        write_file(path.parent, name, data)


def _png(take: Take, size: int) -> bytes:
    out = io.BytesIO()
    Image.fromarray(sheets.sheet(take, size)).save(out, "PNG")
    return out.getvalue()
