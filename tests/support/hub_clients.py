"""Pointing `huggingface_hub` and `datasets` at the loopback Hub."""

import multiprocessing
import os
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

from support.hub_guard import loopback_only

TIMEOUT = 30


def environment(url, home, token, xet):
    return {
        "HF_ENDPOINT": url,
        "HF_HOME": home,
        **({"HF_TOKEN": token} if token else {}),
        "HF_HUB_DISABLE_XET": "0" if xet else "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_XET_TELEMETRY_ENABLED": "0",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_DOWNLOAD_TIMEOUT": str(TIMEOUT),
        "HF_HUB_ETAG_TIMEOUT": str(TIMEOUT),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


def neutral_environment():
    """Return this process's variables, less the user's own Hub settings and proxies."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HF_", "HUGGING")) and not name.lower().endswith("_proxy")
    }


@contextmanager
def pointed_at(variables):
    """Replace what the clients read from the environment when they were imported."""
    from huggingface_hub import HfFileSystem, close_session, constants, hf_api, hf_file_system

    url, home = variables["HF_ENDPOINT"], variables["HF_HOME"]
    patches = [
        mock.patch.dict(os.environ, {**neutral_environment(), **variables}, clear=True),
        mock.patch.multiple(constants, **_hub_constants(url, home, variables)),
        mock.patch.object(hf_api.api, "endpoint", url),
        mock.patch.object(hf_file_system.hffs, "endpoint", url),
        mock.patch.object(hf_file_system.hffs._api, "endpoint", url),
    ]
    if config := sys.modules.get("datasets.config"):
        patches.append(mock.patch.multiple(config, **_datasets_config(url, Path(home))))
    with loopback_only(), ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        for forget in (HfFileSystem.clear_instance_cache, close_session):
            forget()
            stack.callback(forget)
        # A fork server's workers would have none of this, and an earlier test's variables.
        method = multiprocessing.get_start_method()
        stack.callback(multiprocessing.set_start_method, method, force=True)
        multiprocessing.set_start_method("fork", force=True)
        yield


def _hub_constants(url, home, variables):
    return {
        "ENDPOINT": url,
        "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": home,
        "HF_HUB_CACHE": f"{home}/hub",
        "HF_ASSETS_CACHE": f"{home}/assets",
        "HF_XET_CACHE": f"{home}/xet",
        "HF_TOKEN_PATH": f"{home}/token",
        "HF_STORED_TOKENS_PATH": f"{home}/stored_tokens",
        "HF_PROFILE": None,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_XET": variables["HF_HUB_DISABLE_XET"] == "1",
        "HF_HUB_DOWNLOAD_TIMEOUT": TIMEOUT,
        "HF_HUB_ETAG_TIMEOUT": TIMEOUT,
    }


def _datasets_config(url, home):
    return {
        "HF_ENDPOINT": url,
        "HUB_DATASETS_URL": url + "/datasets/{repo_id}/resolve/{revision}/{path}",
        "HF_CACHE_HOME": str(home),
        "HF_DATASETS_CACHE": home / "datasets",
        "HF_MODULES_CACHE": home / "modules",
        "DOWNLOADED_DATASETS_PATH": home / "datasets" / "downloads",
        "EXTRACTED_DATASETS_PATH": home / "datasets" / "downloads" / "extracted",
        "HF_HUB_OFFLINE": False,
        "HF_UPDATE_DOWNLOAD_COUNTS": False,
        "USE_PARQUET_EXPORT": False,
        # Each pass over a shuffled stream would end with five idle seconds.
        "SLEEP_TIME_ON_THREADS_SHUTDOWN": 0,
    }
