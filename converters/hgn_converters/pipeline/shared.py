"""Small files that all parts share, such as calibration. The store keeps a copy of them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from hgn_converters.interface import CONTEXT, Converter
from hgn_converters.pipeline.members import read_members
from hgn_converters.pipeline.plan import Plan, changed_error
from hgn_converters.takes.take import as_damage
from hgn_schemas.manifest import Fault, File, Manifest
from hograspnet_io.errors import CorruptStoreError, DamagedMemberError
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.tables import read_table, write_table


class SharedContext(Mapping[str, Any]):
    """The shared files as a converter reads them, each on first use."""

    def __init__(self, converter: Converter, files: Mapping[str, bytes]) -> None:
        self._converter, self._files = converter, files
        self._read: dict[str, Any] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._read:
            self._read[key] = self._converter.read_context(key, self._files[key])
        return self._read[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def stored_context(
    files: StoreFiles, manifest: Manifest, repairing: bool = False
) -> dict[str, bytes]:
    if manifest.context is None:
        return {}
    try:
        return dict(zip(*read_table(files, manifest.context).to_pydict().values(), strict=True))
    except CorruptStoreError:
        if repairing:
            return {}
        raise


def write_context(root: Path, context: Mapping[str, bytes]) -> File:
    keys = sorted(context)
    table = pa.table({"key": keys, "data": [context[key] for key in keys]})
    return write_table(root, "shared/context.parquet", table)


def supplied_context(
    converter: Converter, plan: Plan, stored: Mapping[str, bytes], replace: bool
) -> tuple[dict[str, bytes], list[Fault]]:
    """Return the sound files among those supplied, and the faults of the rest."""
    disputed = {fault.key for fault in plan.faults}
    members = [member for key, member in plan.supplied[CONTEXT].items() if key not in disputed]
    context, faults = {}, []
    for member, data in zip(members, read_members(plan.origins, members), strict=True):
        try:
            if isinstance(data, DamagedMemberError):
                raise data
            with as_damage():
                data = converter.condensed(member.key, data)
                converter.read_context(member.key, data)
        except DamagedMemberError as error:
            faults.append(member.fault(plan.origins, error))
            continue
        if not replace and stored.get(member.key, data) != data:
            raise changed_error([member], plan.origins)
        context[member.key] = data
    return context, faults
