"""A dataset repository on the Hub as the destination of an export."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    RepositoryNotFoundError,
)
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from hograspnet_io.errors import HgnError
from hograspnet_io.hub.destination import MovedOnError
from hograspnet_io.remote.faults import with_retries
from hograspnet_io.store.files import StoreFiles

_ADDRESS = re.compile(r"(?:hf://|https://(?:huggingface|hf)\.co/)?(?:datasets/)?([^/]+/[^/]+)/?")
_PRECONDITION_FAILED = 412


class Repository:
    def __init__(self, address: str, token: str | None) -> None:
        self.id = _repository_id(address)
        self.name = f"hf://datasets/{self.id}"
        self._api, self._token = HfApi(token=token), token
        self._staged: dict[str, CommitOperationAdd] = {}
        self._readers: dict[str, StoreFiles] = {}
        logging.getLogger("huggingface_hub.utils._http").addFilter(_drop_signatures)

    @property
    def url(self) -> str:
        return f"{self._api.endpoint}/datasets/{self.id}"

    def is_private(self) -> bool | None:
        """Return None if there is no such repository, or none that this token may see."""

        def ask() -> bool | None:
            try:
                return bool(self._api.dataset_info(self.id, expand=["private"]).private)
            except RepositoryNotFoundError:
                return None

        return self._retried(ask)

    def create(self, private: bool) -> None:
        self._call(self._api.create_repo, private=private, exist_ok=True)

    def listing(self) -> tuple[str, dict[str, int]]:
        head = self._retried(lambda: self._api.dataset_info(self.id, expand=["sha"]).sha)
        assert head

        def sizes() -> dict[str, int]:
            tree = self._api.list_repo_tree(
                self.id, recursive=True, revision=head, repo_type="dataset"
            )
            return {entry.path: entry.size for entry in tree if isinstance(entry, RepoFile)}

        return head, self._retried(sizes)

    def read(self, head: str, path: str) -> bytes:
        if head not in self._readers:
            self._readers = {head: StoreFiles(f"{self.name}@{head}", {"token": self._token})}
        return self._readers[head].read_unchecked(path)

    def stage(self, root: Path, paths: Sequence[str]) -> None:
        additions = [CommitOperationAdd(path, root / path) for path in paths]
        self._call(self._api.preupload_lfs_files, additions=additions)
        for addition in additions:
            file = root / addition.path_in_repo
            if addition.path_or_fileobj:
                # The Hub takes a small file inside the commit itself.
                addition.path_or_fileobj = file.read_bytes()
            file.unlink()
            self._staged[addition.path_in_repo] = addition

    def commit(
        self,
        message: str,
        staged: Sequence[str] = (),
        written: Mapping[str, bytes] = {},
        deleted: Sequence[str] = (),
        parent: str | None = None,
    ) -> str:
        operations: list[Any] = [self._staged[path] for path in staged]
        operations += (CommitOperationAdd(path, data) for path, data in written.items())
        operations += (CommitOperationDelete(path, is_folder=False) for path in deleted)

        def send() -> str | None:
            try:
                return self._api.create_commit(
                    self.id,
                    operations,
                    commit_message=message,
                    repo_type="dataset",
                    parent_commit=parent,
                ).oid
            except HfHubHTTPError as error:
                if error.response.status_code != _PRECONDITION_FAILED:
                    raise
                return None

        if (head := self._retried(send)) is None:
            raise MovedOnError
        return head

    def tags(self) -> list[str]:
        return [tag.name for tag in self._call(self._api.list_repo_refs).tags]

    def add_tag(self, name: str, head: str) -> None:
        # It may exist because the reply to an earlier try was lost.
        self._call(self._api.create_tag, tag=name, revision=head, exist_ok=True)

    def _call[T](self, method: Callable[..., T], **options: Any) -> T:
        return self._retried(lambda: method(self.id, repo_type="dataset", **options))

    def _retried[T](self, attempt: Callable[[], T]) -> T:
        return with_retries(self.name, attempt)


def _repository_id(address: str) -> str:
    found = _ADDRESS.fullmatch(address.strip())
    try:
        validate_repo_id(found[1] if found else "")
    except HFValidationError:
        found = None
    if not found:
        raise HgnError(
            "A repository is named ORG/NAME, where ORG is your user or organisation. Use letters, "
            "digits, -, _ and . in each."
        )
    return found[1]


def _drop_signatures(record: logging.LogRecord) -> bool:
    """The client's warnings quote upload URLs, whose queries grant access."""
    record.msg, record.args = re.sub(r"(://[^\s?]*)\?\S*", r"\1", record.getMessage()), ()
    return True
