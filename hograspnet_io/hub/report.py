"""What an export or a publication did, or would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.filesize import decimal

from hograspnet_io.cli.output import counted

# Private storage, as the Hub's documents state it.
_QUOTAS = {"a free account's 100 GB": 100e9, "a PRO account's 1 TB": 1e12}


@dataclass(frozen=True)
class Report:
    """The result of `export` and `publish`. In a dry run, sizes are estimates.

    Attributes:
        files: the size of each file of this version, by its path.
        sent: the paths of those that were not there before.
        deleted: the size of each file that only the earlier version had.
        visibility: `private` or `public`, for a repository.
    """

    place: str
    title: str
    rows: int
    configs: Sequence[str]
    files: Mapping[str, int]
    sent: Sequence[str]
    deleted: Mapping[str, int]
    dry_run: bool = False
    visibility: str = ""
    tag: str = ""

    def __str__(self) -> str:
        total, sent = sum(self.files.values()), sum(self.files[path] for path in self.sent)
        whole = f"{counted(self.rows, 'row')} of {self.title} in {counted(len(self.files), 'file')}"
        new = f"{counted(len(self.sent), 'file')} ({decimal(sent)})"
        if not self.dry_run:
            lines = [
                f"{'Sent' if self.visibility else 'Wrote'} {new}."
                if self.sent
                else "No file is new."
            ]
            lines.append(f"{self.place} holds {whole} ({decimal(total)}).")
        else:
            lines = [f"{decimal(self.files[path]):>10}  {path}" for path in self.sent]
            lines.append(f"Dry run, with estimated sizes. Would send {new}.")
            lines.append(f"{self.place} would hold {whole} ({decimal(total)}).")
            shares = (f"{total / quota:.1%} of {name}" for name, quota in _QUOTAS.items())
            lines.append(f"As private storage, that is {' and '.join(shares)}.")
        if self.deleted:
            old = f"{counted(len(self.deleted), 'file')} ({decimal(sum(self.deleted.values()))})"
            lines.append(
                f"{'Would delete' if self.dry_run else 'Deleted'} {old} of the last version."
            )
        lines.append(f"Configs: {', '.join(self.configs)}.")
        if self.visibility:
            lines.append(f"Visibility: {self.visibility}." + f" Tag: {self.tag}." * bool(self.tag))
        return "\n".join(lines)
