"""`publish`: who may see a repository, and which tag a version gets."""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Unpack

from hgn_schemas.dataset import DatasetInfo
from hograspnet_io.dataset import Dataset
from hograspnet_io.errors import HgnError
from hograspnet_io.hub import layout
from hograspnet_io.hub.choice import Choice
from hograspnet_io.hub.destination import State
from hograspnet_io.hub.exporting import Options, report_of
from hograspnet_io.hub.plan import Plan
from hograspnet_io.hub.report import Report
from hograspnet_io.hub.transfer import share_budget
from hograspnet_io.hub.update import Update
from hograspnet_io.locations import Location, local_path
from hograspnet_io.progress import Progress
from hograspnet_io.store.writer import file_lock
lazy from hograspnet_io.hub.repository import Repository

_SCRATCH, _LOCK = "hgn-publish-", ".lock"


def publish(
    source: Location | Dataset,
    repository: str,
    *,
    public: bool = False,
    have_permission: bool = False,
    tag: str | None = None,
    dry_run: bool = False,
    scratch: Location | None = None,
    scratch_bytes: int = 4_000_000_000,
    token: str | None = None,
    workers: int | None = None,
    progress: bool = False,
    **options: Unpack[Options],
) -> Report:
    """Publish a store, or a view of one, to the dataset repository `ORG/NAME`.

    The arguments are those of `hgn publish`. With more than one worker, a script must call this
    under `if __name__ == "__main__":`.
    """
    if find_spec("huggingface_hub") is None:
        raise HgnError("Publishing needs huggingface_hub. Install this package's `hub` extra.")
    remote, choice = Repository(repository, token), Choice.of(source, **options)
    is_private = remote.is_private()
    visibility = _visibility(remote.id, choice.view.info, is_private, public, have_permission)
    plan = Plan.of(choice)
    update = Update(
        plan, remote, State.empty() if is_private is None else State.of(remote), remote.id
    )
    share_budget(update.missing, scratch_bytes, workers)
    if tag is not None:
        _check_tag(remote, plan, tag, exists=is_private is not None)
    if dry_run:
        sizes = {item.path: update.before.sizes.get(item.path, item.size) for item in plan.items}
        missing = [item.path for item in update.missing]
        return report_of(update, remote.url, sizes, missing, dry_run=True, visibility=visibility)
    with _scratch_folder(scratch) as folder:
        if is_private is None:
            remote.create(private=not public)
            # Creating leaves alone a repository that somebody made meanwhile.
            _visibility(remote.id, choice.view.info, remote.is_private(), public, have_permission)
            update = Update(plan, remote, State.of(remote), remote.id)
        head, files, sent = update.run(folder, scratch_bytes, workers, Progress(progress))
    tag = tag or _numbered_tag(remote, plan)
    if tag not in remote.tags():
        remote.add_tag(tag, head)
    sizes, paths = {file.path: file.size for file in files}, [file.path for file in sent]
    return report_of(update, remote.url, sizes, paths, visibility=visibility, tag=tag)


def _visibility(
    name: str, info: DatasetInfo, is_private: bool | None, public: bool, have_permission: bool
) -> str:
    is_public = public if is_private is None else not is_private
    if (public or is_public) and not (info.redistributable or have_permission):
        remedy = (
            f"{name} is public, even if gated. Choose a private one"
            if is_private is False
            else "Leave out --public"
        )
        raise HgnError(
            f"The licence of {info.title} does not let you make it public. {remedy}, or "
            "add --have-permission if its owners have allowed this."
        )
    if public and not is_public:
        raise HgnError(
            f"{name} is private, and making it public would show all its earlier versions too. "
            "Publish under a new name, or change that in the repository's settings."
        )
    return "public" if is_public else "private"


def _check_tag(remote: Repository, plan: Plan, tag: str, exists: bool) -> None:
    if not re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", tag) or tag == "main":
        raise HgnError(f"{tag!r} cannot name a tag. Use letters, digits, ., _ and -, as in v2.1.")
    if exists and tag in remote.tags() and not _holds(remote, tag, plan):
        raise HgnError(
            f"{remote.id} has the tag {tag} on another version, and results may depend on it. "
            "Choose another tag."
        )


def _numbered_tag(remote: Repository, plan: Plan) -> str:
    found = (re.fullmatch(r"v([1-9][0-9]{0,8})", tag) for tag in remote.tags())
    last = max((int(each[1]) for each in found if each), default=0)
    return f"v{last if last and _holds(remote, f'v{last}', plan) else last + 1}"


def _holds(remote: Repository, tag: str, plan: Plan) -> bool:
    try:
        index = layout.decode_index(remote.name, remote.read(tag, layout.INDEX))
    except FileNotFoundError:
        return False
    return index.content == plan.index.content


@contextmanager
def _scratch_folder(parent: Location | None) -> Iterator[Path]:
    """Make a private folder, after deleting those that killed runs left."""
    base = Path(local_path(parent or tempfile.gettempdir()))
    base.mkdir(parents=True, exist_ok=True)
    for lock in base.glob(f"{_SCRATCH}*/{_LOCK}"):
        with suppress(OSError):
            if lock.parent.lstat().st_uid == os.getuid():
                with file_lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=base, ignore_cleanup_errors=True) as name,
        file_lock(new := Path(name, f"{_LOCK}.new")),
    ):
        # Named only once it is held, or another run could take the folder for a dead one.
        new.rename(Path(name, _LOCK))
        yield Path(name)
