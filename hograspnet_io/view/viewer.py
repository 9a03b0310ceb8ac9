"""Opening a take in Rerun's own window."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hograspnet_io.errors import HgnError
from hograspnet_io.progress import Progress
from hograspnet_io.view.files import require_rerun, save
from hograspnet_io.view.take import Take

_ELSEWHERE = "Write a picture with -o FILE.png, or a recording to open elsewhere with -o FILE.rrd."
_SETTINGS = '{"app": "(app_options: (check_for_updates_on_startup: false))"}'


def require_window() -> None:
    require_rerun()
    if sys.platform != "darwin" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise HgnError(f"There is no display to open the viewer on. {_ELSEWHERE}")


def show(take: Take, progress: Progress | None = None) -> None:
    """Open the take in the viewer, and wait until its window is closed."""
    require_window()
    with TemporaryDirectory(prefix="hgn-view-") as name:
        folder = Path(name)
        save(take, folder / "take.rrd", progress=progress)
        options = ["--bind", "127.0.0.1", "--port", "auto", "--hide-welcome-screen"]
        done = subprocess.run(
            [sys.executable, "-m", "rerun_cli", *options, folder / "take.rrd"],
            env=_quiet_environment(folder),
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise HgnError(f"Rerun's viewer failed: {cause}\n{_ELSEWHERE}")


def _quiet_environment(folder: Path) -> dict[str, str]:
    """Keep the viewer off the network, with no change to the user's own settings of Rerun."""
    for data in folder, folder / "Library/Application Support":
        (data / "rerun").mkdir(parents=True)
        (data / "rerun/app.ron").write_text(_SETTINGS)
    home = "HOME" if sys.platform == "darwin" else "XDG_DATA_HOME"
    # Rerun collects no analytics where CI is set, unless it is forced to.
    return {**os.environ, home: str(folder), "CI": "1", "FORCE_RERUN_ANALYTICS": "0"}
