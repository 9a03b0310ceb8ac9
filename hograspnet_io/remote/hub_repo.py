"""One commit of a dataset repo on the Hugging Face Hub, and the listing of its files."""

from collections.abc import Mapping
from typing import Any

from huggingface_hub import HfApi, HfFileSystem, constants, hf_hub_url, parse_hf_uri


class HubRepo:
    """The listing methods of fsspec. Paths leave the commit out, so a later one renames nothing."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        place = parse_hf_uri(url)
        self.endpoint: str = (options.get("endpoint") or constants.ENDPOINT).rstrip("/")
        self.token: str | bool | None = options.get("token")
        self._id = place.id
        self._root = f"datasets/{place.id}"
        self.path = f"{self._root}/{place.path_in_repo}".rstrip("/")
        self.commit = (
            HfApi(self.endpoint, self.token)
            .dataset_info(
                place.id,
                revision=place.revision,
                expand=["sha"],
                timeout=constants.HF_HUB_ETAG_TIMEOUT,
            )
            .sha
        )

    def url_of(self, path: str) -> str:
        name = path.removeprefix(f"{self._root}/")
        return hf_hub_url(
            self._id, name, repo_type="dataset", revision=self.commit, endpoint=self.endpoint
        )

    def info(self, path: str) -> dict[str, Any]:
        return self._facts(self._listings().info(self._pinned(path)))

    def size(self, path: str) -> Any:
        return self.info(path)["size"]

    def isdir(self, path: str) -> bool:
        # HfFileSystem's own would take a failed request for a no.
        try:
            return bool(self.info(path)["type"] == "directory")
        except FileNotFoundError:
            return False

    def find(self, path: str, detail: bool = False) -> Any:
        listed: Any = self._listings().find(self._pinned(path), detail=True)
        found = {facts["name"]: facts for facts in map(self._facts, listed.values())}
        return found if detail else list(found)

    def invalidate_cache(self, path: str) -> None:
        """A commit never changes."""

    def _listings(self) -> HfFileSystem:
        return HfFileSystem(endpoint=self.endpoint, token=self.token)

    def _pinned(self, path: str) -> str:
        return f"{self._root}@{self.commit}{path.removeprefix(self._root)}"

    def _facts(self, listed: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "name": self._root + listed["name"].removeprefix(self._pinned(self._root)),
            "type": listed["type"],
            "size": listed["size"],
            "ETag": listed.get("blob_id"),
        }
