"""What goes with the rows: split manifests, key lists, the subject table and the store itself."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from hgn_schemas.dataset import Protocol
from hgn_schemas.export import ExportedPart
from hgn_schemas.manifest import File, Manifest, SplitManifest, files_in
from hograspnet_io.errors import HgnError
from hograspnet_io.hub.choice import Choice
from hograspnet_io.hub.items import Item
from hograspnet_io.splits.assignment import split_manifest, write_split_manifest
from hograspnet_io.splits.custom import PartMembers, freeze
from hograspnet_io.splits.membership import read_protocol, row_codes
from hograspnet_io.store.tables import write_table


class SideFiles(NamedTuple):
    protocols: dict[str, SplitManifest]
    splits: dict[str, File]
    split_members: dict[str, File]
    subjects: File | None
    items: list[Item]


def side_files(choice: Choice, parts: Sequence[ExportedPart]) -> SideFiles:
    """Describe the chosen rows only: the keys and subjects that are left out stay unnamed."""
    store = choice.view.store
    with tempfile.TemporaryDirectory(prefix="hgn-") as folder:
        root = Path(folder)
        protocols = {
            name: split_manifest(name, protocol, {part.name: part.splits[name] for part in parts})
            for name, protocol in store.info.protocols.items()
        }
        protocols |= {
            name: _custom(root, choice, parts, name) for name in store.manifest.split_members
        }
        splits = {name: write_split_manifest(root, each) for name, each in protocols.items()}
        members = {name: each.members for name, each in protocols.items() if each.members}
        subjects = _subjects(root, choice)
        written = files_in((splits, members, subjects))
        items = [Item.holding(file.path, (root / file.path).read_bytes()) for file in written]
    items += (
        Item.copy_of(store.files, file) for file in dict.fromkeys(files_in(store.manifest.objects))
    )
    return SideFiles(protocols, splits, members, subjects, items)


def _custom(root: Path, choice: Choice, parts: Sequence[ExportedPart], name: str) -> SplitManifest:
    store = choice.view.store
    stored = read_protocol(store, name)
    codes = row_codes(store, stored)
    starts: Mapping[str, int] = {
        part.entry.name: start for part, start in zip(store.parts, store.starts, strict=False)
    }
    members = {
        entry.name: PartMembers(
            part.column("key").take(rows), codes[starts[entry.name] + rows], entry.keys_sha256
        )
        for entry, (part, rows) in zip(parts, choice.parts, strict=True)
    }
    rule, parameters = stored.rule, stored.parameters
    if "keys" in parameters:
        # Both name the user's own files.
        rule, parameters = "An imported list of keys.", {}
    return freeze(root, name, Protocol(rule, stored.carved_val), parameters, members)


def _subjects(root: Path, choice: Choice) -> File | None:
    store = choice.view.store
    if not (store.manifest.subjects and "subject" in store.column_names):
        return None
    present = store.column("subject").take(choice.view.store_rows).cast(pa.string()).unique()
    table = store.subjects()
    table = table.filter(pc.is_in(table["subject"], present))
    if not choice.personal:
        names = table.select(["subject"]).to_pylist()
        table = pa.Table.from_pylist(names, table.schema)
    return write_table(root, "shared/subjects.parquet", table)


def public_manifest(choice: Choice, side: SideFiles) -> Manifest:
    """List the store's own files, without those that name local paths or describe people."""
    manifest = choice.view.store.manifest
    is_whole = choice.fields == manifest.fields and all(
        len(rows) == part.entry.rows
        and all(each.stream in choice.streams for each in part.entry.images if each.count)
        for part, rows in choice.parts
    )
    if not is_whole:
        raise HgnError(
            "--zarr copies whole subjects with all their fields and streams, which is more than "
            "you chose. Choose by subject alone. Or export without --zarr, convert that export "
            "into a smaller store, and publish this one."
        )
    return Manifest(
        converter=manifest.converter,
        dataset=manifest.dataset,
        default_stream=choice.label_stream,
        selected_from=choice.store_rows,
        fields=manifest.fields,
        parts=tuple(
            msgspec.structs.replace(part.entry, skipped=None, crop_cache=None)
            for part, _ in choice.parts
        ),
        splits=side.splits,
        split_members=side.split_members,
        objects=manifest.objects,
        subjects=side.subjects,
    )
