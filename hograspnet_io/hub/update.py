"""Taking a destination from one version to the next, so that one of them always loads."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from hgn_schemas.export import Export
from hgn_schemas.manifest import File
from hograspnet_io.errors import HgnError
from hograspnet_io.hub import configs, layout
from hograspnet_io.hub.card_text import card_text
from hograspnet_io.hub.destination import Destination, MovedOnError, State, receipt
from hograspnet_io.hub.items import Item, entry_of
from hograspnet_io.hub.plan import Plan
from hograspnet_io.hub.transfer import COMMIT_FILES, Transfer, share_budget
from hograspnet_io.progress import Progress
from hograspnet_io.store.manifest_file import MANIFEST
from hograspnet_io.workers import Workers

_MOST_RESTARTS = 100


@dataclass(frozen=True)
class Update:
    """`before` is the destination at the start. `repository` goes into the card's code."""

    plan: Plan
    destination: Destination
    before: State
    repository: str | None

    def __post_init__(self) -> None:
        if not (old := self.before.export):
            return
        new, name = self.plan.index, self.destination.name
        if _dataset_of(old) != _dataset_of(new):
            raise HgnError(
                f"{name} holds {old.dataset.title}, which this {new.dataset.title} would replace. "
                "Choose a new place."
            )
        if self._is_foreign(MANIFEST) and any(file.path == MANIFEST for file in old.files):
            raise HgnError(
                f"{name}: the store in it has changed since it was exported, and a new version "
                "would delete its files. Choose a new place."
            )

    @cached_property
    def superseded(self) -> dict[str, int]:
        kept = {*self.roots, *(item.path for item in self.plan.items)}
        return {path: file.size for path, file in self.before.ours.items() if path not in kept}

    @cached_property
    def roots(self) -> dict[str, bytes]:
        roots = dict(self.plan.roots)
        if self._is_foreign(layout.LICENCE):
            del roots[layout.LICENCE]
        return roots

    @cached_property
    def missing(self) -> list[Item]:
        for path in (*self.roots, *(item.path for item in self.plan.items)):
            if self._is_foreign(path):
                raise HgnError(
                    f"{self.destination.name}/{path}: hgn did not write this, or it was changed "
                    "since, so it is left alone. Move or delete it, or choose a new place."
                )
        ours = self.before.ours
        return [
            item
            for item in self.plan.items
            if item.path not in ours or item.file not in (None, ours[item.path])
        ]

    def run(
        self, scratch: Path, budget: int | None, workers: int | None, progress: Progress
    ) -> tuple[str, list[File], list[File]]:
        """Return the new head, the files of this version, and those of them that were sent."""
        count, batch_bytes = share_budget(self.missing, budget, workers)
        held = [item.path for item in self.missing if item.path in self.before.sizes]
        estimates = {item.path: item.size for item in self.missing}
        with Workers(count) as pool:
            if not self.before.card.is_ours:
                text = "This dataset is still being written.\n"
                card = self.before.card.filled(configs.unfinished_header(), {}, text)
                self.destination.commit("Start the dataset", written={layout.CARD: card})
            with progress.stage("Exporting", sum(estimates.values())) as stage:
                sent = Transfer(self.destination, scratch, batch_bytes, held).run(
                    self.missing, pool, lambda file: stage.advance(estimates[file.path])
                )
        known = {**self.before.ours, **{file.path: file for file in sent}}
        files = [known[item.path] for item in self.plan.items]
        files += (entry_of(path, data) for path, data in self.roots.items())
        for _ in range(_MOST_RESTARTS):
            # Our own commit moves the head on as well, if its reply is lost.
            with suppress(MovedOnError):
                return self._switch(files, held), files, sent
        raise HgnError(f"{self.destination.name} keeps changing. Run this again when it is quiet.")

    def _switch(self, files: Sequence[File], held: Sequence[str]) -> str:
        """Put the card and the index in place with one commit, and then delete what is stale."""
        destination, state = self.destination, State.of(self.destination)
        content = state.export and state.export.content
        if content not in (
            self.before.export and self.before.export.content,
            self.plan.index.content,
        ):
            raise HgnError(
                f"{destination.name}: another version arrived meanwhile, and is left as it is. "
                "To replace it, run this again."
            )
        wanted = {file.path: file for file in files}
        held = [path for path in held if state.ours.get(path) != wanted[path]]
        unplaced = {*self.roots, *held}
        for file in files:
            if file.path not in unplaced and state.sizes.get(file.path) != file.size:
                raise HgnError(
                    f"{destination.name}/{file.path}: it was sent, and is not there. If a "
                    ".gitignore matches it, change that. Then run this again."
                )
        stale = [file for path, file in state.ours.items() if path not in wanted]
        # A store's manifest must not outlive the files that it lists.
        stale_roots = [file.path for file in stale if "/" not in file.path]
        stale = [file for file in stale if "/" in file.path]
        head, receipts = state.head, list(state.receipts)
        written = self._changed(state, files)
        if written or held or stale_roots:
            # A folder changes a file at a time, so what is replaced must stay ours meanwhile.
            replaced = [state.ours[p] for p in (*written, *stale_roots) if p in state.ours]
            claim = receipt(stale + replaced)
            head = destination.commit("Publish a version", held, claim | written, stale_roots, head)
            receipts += claim.keys() - receipts
        doomed = [*(file.path for file in stale), *receipts]
        for low, high in pairwise([*range(0, len(doomed), COMMIT_FILES), len(doomed)]):
            head = destination.commit(
                "Delete what is superseded", deleted=doomed[low:high], parent=head
            )
        return head

    def _changed(self, state: State, files: Sequence[File]) -> dict[str, bytes]:
        plan = self.plan
        card = state.card.filled(
            configs.header(plan), configs.defaults(plan), card_text(plan, self.repository)
        )
        wanted = {layout.INDEX: plan.index_of(files), **self.roots, layout.CARD: card}
        return {
            path: data
            for path, data in wanted.items()
            if state.sizes.get(path) != len(data) or self.destination.read(state.head, path) != data
        }

    def _is_foreign(self, path: str) -> bool:
        return path in self.before.sizes and path not in self.before.ours


def _dataset_of(index: Export) -> tuple[str, ...]:
    return index.converter, index.dataset.title, index.dataset.edition
