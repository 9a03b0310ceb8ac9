"""An export's custom protocols, carried over to the rows that a store has."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgn_converters.exports.source import OpenExport, blamed_on
from hgn_schemas.dataset import Protocol
from hgn_schemas.manifest import Manifest, SplitManifest
from hograspnet_io.errors import HgnError
from hograspnet_io.splits.assignment import UNASSIGNED, codes_of, write_split_manifest
from hograspnet_io.splits.custom import Draft, freeze_draft
from hograspnet_io.splits.membership import read_protocol, row_codes
from hograspnet_io.store.files import StoreFiles
from hograspnet_io.store.reader import Store


def members_of(export: OpenExport, name: str) -> pa.Table:
    return export.file(export.index.split_members[name].path).table()


def with_custom_protocols(
    root: Path, manifest: Manifest, export: OpenExport, replace: bool
) -> Manifest:
    store = Store(StoreFiles(root), manifest)
    splits, members = dict(manifest.splits), dict(manifest.split_members)
    for name in export.index.split_members:
        with blamed_on(f"{export.files.name}: protocol {name}"):
            stated = msgspec.json.decode(
                export.files.read(export.index.splits[name]), type=SplitManifest
            )
            listed = members_of(export, name)
            places = pc.index_in(store.column("key"), listed["key"].combine_chunks())
            codes = codes_of(listed["split"].take(places).combine_chunks())
        for known in [each for each in members if each.lower() == name.lower()]:
            old = row_codes(store, read_protocol(store, known))
            if not replace and ((old != codes) & (np.maximum(old, codes) != UNASSIGNED)).any():
                raise HgnError(
                    f"{root} has a protocol {known} with other members, and results may depend on "
                    "them. Convert into another folder, or add --replace."
                )
            codes = np.where(
                places.is_null().to_numpy(), old, codes if replace else np.minimum(old, codes)
            )
            del splits[known], members[known]
        draft = Draft(Protocol(stated.rule, stated.carved_val), stated.parameters, codes)
        frozen = freeze_draft(root, store, name, draft)
        assert frozen.members
        splits[name], members[name] = write_split_manifest(root, frozen), frozen.members
    return msgspec.structs.replace(manifest, splits=splits, split_members=members)
