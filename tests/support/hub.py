"""A Hugging Face Hub on loopback, for dataset repos and the unmodified clients.

with LoopbackHub(folder) as hub, hub.as_default():
    HfApi().create_repo("org/name", repo_type="dataset")
"""

import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

from support import hub_api, hub_clients, hub_transfers
from support.hub_repos import Blobs, Repo, is_large
from support.hub_server import serving

_OWN_TOKEN = object()
_OUR_PACKAGES = ("hograspnet_io", "hgn_schemas", "hgn_converters")


class LoopbackHub:
    """Large files arrive by LFS, or with `xet` by Xet: True for V2 repos, "v1" for older ones.

    `fault` is asked about each request. It returns None, an HTTP status, "drop" (hang up),
    "lose_reply" (act, then hang up) or "cut" (send half of the reply's body).
    """

    token = "hf_dummyWriteToken"
    read_token = "hf_dummyReadToken"
    # Of another user, who owns no repo.
    stranger_token = "hf_dummyStrangerToken"

    def __init__(self, folder, xet=False):
        self.folder = Path(folder).resolve()
        self.xet = xet
        self.blobs = Blobs(self.folder / "blobs")
        self.repos = {}
        self.lock = threading.RLock()
        self.log = []
        self.fault = None
        self.latency = 0.0
        self.page_size = 1000
        self.rate_limit_reset = 0
        self.link_lifetime = 3600
        self.signing_key = 0
        # Send small files on to another address of the Hub, which also wants the token.
        self.redirects_small_files = False
        self.cdn_saw_token = False

    def __enter__(self):
        with ExitStack() as stack:
            self.url = stack.enter_context(serving(self, hub_api.ROUTES + hub_transfers.ROUTES))
            self.cdn_url = stack.enter_context(serving(self, hub_transfers.CDN_ROUTES, is_cdn=True))
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()

    def create(self, repo_id, private=True, files=None, gated=False):
        self.repos[repo_id] = Repo(self.blobs, private, gated)
        if files:
            self.put(repo_id, files)
        return self.repos[repo_id]

    def put(self, repo_id, files, branch="main"):
        """Make somebody else's commit, in which None deletes a file. Return its sha."""
        repo = self.repo(repo_id)
        with self.lock:
            tree = dict(repo.at(branch).tree)
            for path, data in files.items():
                if data is None:
                    del tree[path]
                else:
                    tree[path] = self.blobs.add(data, is_large(path, len(data), data[:512]))
            return repo.commit(branch, tree, "Change files").sha

    def repo(self, repo_id):
        return self.repos[repo_id]

    def expire_links(self):
        """Refuse every CDN address that was signed so far."""
        self.signing_key += 1

    @property
    def bytes_served(self):
        return sum(entry.file_bytes for entry in self.log if entry.kind in ("resolve", "cdn"))

    @property
    def bytes_received(self):
        return sum(entry.file_bytes for entry in self.log if entry.kind in ("upload", "commit"))

    def environment(self, token=_OWN_TOKEN):
        """Return the variables that point a new process, with empty caches, at this hub."""
        home = tempfile.mkdtemp(prefix="home-", dir=self.folder)
        token = self.token if token is _OWN_TOKEN else token
        return hub_clients.environment(self.url, home, token, self.xet)

    def as_default(self, token=_OWN_TOKEN):
        """Point this process's clients at this hub, and fail if they try any other host."""
        return hub_clients.pointed_at(self.environment(token))

    def python(self, code, *arguments, token=_OWN_TOKEN, without_us=False, **options):
        """Run code in a process that may reach only loopback. Its output is captured as text."""
        guard = str(Path(__file__).with_name("hub_guard.py"))
        hidden = _OUR_PACKAGES if without_us else ()
        prelude = f"__import__('runpy').run_path({guard!r})['guard_process']({hidden!r})"
        return subprocess.run(
            [sys.executable, "-c", f"{prelude}; exec({code!r})", *map(str, arguments)],
            env={**hub_clients.neutral_environment(), **self.environment(token)},
            **{"capture_output": True, "text": True, "timeout": 600, **options},
        )
