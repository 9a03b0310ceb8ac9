"""Which of an export's rows to fetch, given those that the store has."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hgn_converters.exports.part import PartRequest
from hgn_converters.exports.protocols import members_of
from hgn_converters.exports.source import OpenExport
from hgn_converters.pipeline.job import digest_of
from hgn_schemas.export import ExportedPart, FileSet
from hgn_schemas.fields import Field
from hgn_schemas.manifest import Manifest, Part, Source
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.conditions import protocol_and_split
from hograspnet_io.hub.layout import CONFIG_SPLITS
from hograspnet_io.store.derived import own_groups

_ALL = "all"


class Wanted(NamedTuple):
    """`splits` are all that the part is to hold, each as PROTOCOL/SPLIT."""

    request: PartRequest
    splits: frozenset[str]

    def record(self, part: Part) -> Source:
        export, entry = self.request.export, self.request.entry
        name = export.files.name.rpartition("/")[2] if export.files.is_local else export.files.name
        fingerprint = _fingerprint(entry, self.request.fields, part)
        selection = " ".join(sorted(self.splits))
        return Source(
            f"{name}/{entry.name}", self.request.size, fingerprint, selection, (entry.name,), False
        )


class Chooser:
    def __init__(self, export: OpenExport, fields: Mapping[str, Field], split: str | None) -> None:
        self._export, self._fields = export, fields
        self._members: dict[str, pa.Table] = {}
        self._split = _ALL if split is None else self._checked(split)

    def has_rows(self, entry: ExportedPart) -> bool:
        return bool(self._request(entry, frozenset({self._split})).sets)

    def wanted(self, entry: ExportedPart, store: Manifest, replace: bool) -> Wanted | None:
        """Another split of the same version joins those that the part has. None if it has this."""
        splits = frozenset({self._split})
        if not replace and (part := next((p for p in store.parts if p.name == entry.name), None)):
            fingerprint = _fingerprint(entry, self._fields, part)
            record = next((each for each in store.sources if each.fingerprint == fingerprint), None)
            if record is None:
                raise HgnError(
                    f"The store has {entry.name} from another source or version, or with other "
                    "fields. Add --replace to take this export's instead, or use another folder."
                )
            held = frozenset(record.selection.split())
            if _ALL in held or splits <= held:
                return None
            splits |= held
        return Wanted(self._request(entry, splits), splits)

    def _checked(self, typed: str) -> str:
        protocol, split = protocol_and_split(typed)
        names = {name.lower(): name for name in self._export.index.splits}
        if protocol.lower() not in names:
            raise HgnError(
                f"No protocol is named {protocol!r}. Use one of: {', '.join(names.values())}."
            )
        if split not in CONFIG_SPLITS:
            raise HgnError(f"No split is named {split!r}. Use train, val, test or trainval.")
        return f"{names[protocol.lower()]}/{split}"

    def _request(self, entry: ExportedPart, splits: frozenset[str]) -> PartRequest:
        export = self._export
        if _ALL in splits:
            return PartRequest(export, entry, self._fields, entry.sets, None)
        pairs = [protocol_and_split(each) for each in sorted(splits)]
        built_in = [pair for pair in pairs if pair[0] not in export.index.split_members]

        def is_wanted(files: FileSet) -> bool:
            return any(files.splits.get(p) in CONFIG_SPLITS[split] for p, split in built_in)

        sets = list(filter(is_wanted, entry.sets))
        listed = [self._keys(entry, *pair) for pair in pairs if pair not in built_in]
        if not any(map(len, listed)):
            return PartRequest(export, entry, self._fields, sets, None)
        # Files go by the built-in protocols, so any of them may hold a custom split's rows.
        listed += (export.file(path).table()["key"] for each in sets for path in each.labels)
        keys = pa.concat_arrays([each.combine_chunks() for each in listed]).unique()
        return PartRequest(export, entry, self._fields, entry.sets, keys)

    def _keys(self, entry: ExportedPart, protocol: str, split: str) -> pa.ChunkedArray:
        if protocol not in self._members:
            self._members[protocol] = members_of(self._export, protocol)
        # The table has each part's rows in turn, with the parts sorted by name.
        start = sum(each.rows for each in self._export.index.parts if each.name < entry.name)
        own = self._members[protocol].slice(start, entry.rows)
        return own["key"].filter(pc.is_in(own["split"], pa.array(CONFIG_SPLITS[split])))


def _fingerprint(entry: ExportedPart, fields: Mapping[str, Field], part: Part) -> str:
    """Cover the part too: whatever was added to it since would be lost by building it again."""
    own = [
        name
        for name in fields
        if name in entry.shapes or any(name in n for n in entry.images.values())
    ]
    return digest_of(
        entry, own, msgspec.structs.replace(part, crop_cache=None, labels=own_groups(part))
    )
