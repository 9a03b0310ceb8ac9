"""The facts that `hgn info` shows."""

from collections import Counter
from typing import Any

import msgspec

from hgn_schemas.manifest import Fault, files_in
from hograspnet_io.splits.groups import group_rows
from hograspnet_io.splits.report import report
from hograspnet_io.store.derived import derivations
from hograspnet_io.store.gc import collect_garbage
from hograspnet_io.store.manifest_file import MANIFEST
from hograspnet_io.store.reader import Store


def summarise(store: Store) -> dict[str, Any]:
    """Describe a store in plain values that JSON can hold."""
    manifest, info = store.manifest, store.manifest.dataset
    live = set(files_in(manifest))
    reports = [report(store, name) for name in manifest.splits] if store.parts else []
    notes: Counter[str] = Counter()
    for part in manifest.parts:
        notes.update(part.notes)
    summary = {
        "path": store.files.name,
        "format_version": manifest.format_version,
        "format": manifest.converter,
        **(msgspec.to_builtins(info) if info else {}),
        "selected_from": manifest.selected_from,
        "complete": bool(store.parts) and not manifest.unfinished,
        "rows": len(store),
        "parts": {part.name: part.rows for part in manifest.parts},
        "distinct": {
            name: len(group_rows(store, name).values)
            for name in ("subject", "sequence", "camera", "object_name", "grasp_id")
            if name in store.column_names
        },
        "default_stream": manifest.default_stream,
        "fields": _fields(store),
        "meshes": sorted(manifest.objects),
        "derived": _derived(store),
        "crop_cache": {
            "parts": [part.name for part in manifest.parts if part.crop_cache],
            "bytes": sum(file.size for file in files_in([p.crop_cache for p in manifest.parts])),
        },
        "splits": {each.protocol.name: each.counts for each in reports if each.counts},
        "split_notes": {each.protocol.name: each.notes for each in reports if each.notes},
        "notes": dict(notes),
        "skipped_rows": sum(part.skipped_rows for part in manifest.parts),
        "skipped": [
            *(
                _fault(fault)
                for part in manifest.parts
                for fault in store.part_reader(part).skipped()
            ),
            *map(_fault, manifest.skipped),
        ],
        "unfinished": {
            name: list(map(_fault, faults)) for name, faults in manifest.unfinished.items()
        },
        "sources": sorted({source.name for source in manifest.sources}),
        "files": len(live) + 1,
        "bytes": sum(file.size for file in live) + len(store.files.read_unchecked(MANIFEST)),
    }
    if store.files.is_local:
        garbage = collect_garbage(store.files.root, dry_run=True)
        summary["unlisted"] = {"files": garbage.files, "bytes": garbage.size}
    return summary


def _fields(store: Store) -> dict[str, dict[str, Any]]:
    fields = {}
    for name, field in store.manifest.fields.items():
        streams: Counter[str] = Counter()
        rows = 0
        for part in store.parts:
            own = {each.stream: each.count for each in part.entry.images if each.field == name}
            streams.update(own)
            is_label = name in part.label_groups or name in part.column_names
            rows += part.entry.rows if is_label else max(own.values(), default=0)
        fields[name] = {
            "dtype": field.dtype,
            "dims": field.dims,
            "shape": None if field.is_image else store.row_shapes.get(name, ()),
            "unit": field.unit,
            "frame": field.frame,
            "rows": rows,
            "streams": dict(streams),
        }
    return fields


def _derived(store: Store) -> list[dict[str, Any]]:
    """List each way in which fields were derived, with the parts that it made."""
    ways: dict[bytes, dict[str, Any]] = {}
    for part in store.parts:
        for each in derivations(part.entry).values():
            facts = {
                name: getattr(each, name) for name in ("what", "method", "parameters", "outputs")
            }
            way = ways.setdefault(msgspec.json.encode(facts), facts | {"parts": []})
            way["parts"].append(part.entry.name)
    return list(ways.values())


def _fault(fault: Fault) -> dict[str, str]:
    return {name: getattr(fault, name) for name in ("key", "archive", "member", "cause")}
