"""Sending a model to the Hub."""

from collections.abc import Callable
from tempfile import TemporaryDirectory

from huggingface_hub import HfApi
from huggingface_hub.errors import HFValidationError

from hgn_models.downloads import HUB_PREFIX
from hograspnet_io.errors import HgnError
from hograspnet_io.remote.faults import with_retries


def push(save: Callable[[str], None], name: str, private: bool, token: str | None) -> str:
    api, name = HfApi(token=token), name.removeprefix(HUB_PREFIX)

    def send(folder: str) -> str:
        try:
            made = api.create_repo(name, private=private, exist_ok=True).repo_id
        except HFValidationError:
            raise HgnError(f"A repository is named ORG/NAME, not {name!r}.") from None
        # Making one that exists leaves its visibility as it was.
        if private and not api.model_info(made, expand=["private"]).private:
            raise HgnError(f"{made} is public. Pass private=False, or choose another name.")
        api.upload_folder(repo_id=made, folder_path=folder, commit_message="Add the model")
        return HUB_PREFIX + made

    with TemporaryDirectory() as folder:
        save(folder)
        return with_retries(HUB_PREFIX + name, lambda: send(folder))
